"""Adds the findings of plugins' checks to those of a run under the checker, and raises or warns of them all."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from pypto_core import Check, Program, Report, RunOptions, Target
from pypto_core.plugins import installed

from ..findings import CHECK_WARNINGS, CheckError, Finding, concluded

Work = TypeVar("Work")


class Checks:
    """The checks that a run's options turn on, for one compiled program."""

    def __init__(self, program: Program, target: Target) -> None:
        self._program, self._target = program, target
        self._of_program: dict[Check, list[Finding]] = {}

    def run(self, execute: Callable[[Work, RunOptions], Report], work: Work, options: RunOptions) -> Report:
        """One run on a checking backend: of an executable with its arguments, or of a world with its dispatches."""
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
        findings += [finding for finding in dict.fromkeys(more) if not finding.is_silenced(options.check_ignore)]
        return concluded(findings, report)

    def _findings(self, check: Check, report: Report | None) -> list[Finding]:
        if check not in self._of_program:
            self._of_program[check] = list(check.of_program(self._program, self._target))
        of_run = () if report is None else check.of_run(self._program, self._target, report)
        return [*self._of_program[check], *of_run]
