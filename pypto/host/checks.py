"""Adds the findings of plugins' checks to those of a run under the checker, and raises or warns of them all."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pypto_core import Check, Program, Report, RunOptions, Target
from pypto_core.plugins import installed

from ..findings import CHECK_WARNINGS, CheckError, Finding, concluded
from ..run_page.record import Journal, Timeline
from .pages import journal_for_pages

Work = TypeVar("Work")


class Checks:
    """The checks that a run's options turn on, for one compiled program. `estimate` serves its pages."""

    def __init__(
        self, program: Program, target: Target, estimate: Callable[[Any, RunOptions], Timeline | Exception]
    ) -> None:
        self._program, self._target, self._estimate = program, target, estimate
        self._of_program: dict[Check, list[Finding]] = {}

    def run(self, execute: Callable[[Work, RunOptions], Report], work: Work, options: RunOptions) -> Report:
        """One run on a checking backend: of an executable with its arguments, or of a world with its dispatches."""
        if not options.trace_dir:
            return concluded(*self._gathered(execute, work, options))
        with journal_for_pages(Path(options.trace_dir), self._estimate(work, options)) as journal:
            findings, report = self._gathered(execute, work, journal.given_in(options))
        return concluded(findings, report)

    def _gathered(
        self, execute: Callable[[Work, RunOptions], Report], work: Work, options: RunOptions
    ) -> tuple[list[Finding], Report | None]:
        checks = [check for check in installed().checks.values() if options[check.switch]]
        report: Report | None
        try:
            report = execute(work, options)
            findings = list(report.sections.get(CHECK_WARNINGS.name, ()))
        except CheckError as error:
            if not checks:
                raise
            report, findings = error.report, [*error.findings, *error.warnings]
        more = [finding for check in checks for finding in self._findings(check, report)]
        silenced = [finding for finding in dict.fromkeys(more) if finding.is_silenced(options.check_ignore)]
        shown = [finding for finding in dict.fromkeys(more) if finding not in silenced]
        if journal := Journal.of(options):
            journal.findings += shown
            journal.silenced += silenced
        return findings + shown, report

    def _findings(self, check: Check, report: Report | None) -> list[Finding]:
        if check not in self._of_program:
            self._of_program[check] = list(check.of_program(self._program, self._target))
        of_run = () if report is None else check.of_run(self._program, self._target, report)
        return [*self._of_program[check], *of_run]
