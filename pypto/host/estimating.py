"""Finds the estimator, and gives it the program as each backend would get it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from pypto_core import Backend, ConfigError, Program, Report, RunOptions, UnsupportedError
from pypto_core.passes import plan, run_pipeline
from pypto_core.plugins import installed

from ..collector import collecting_seldom
from ..findings import CHECK
from ..ops.function_attributes import has_host_level
from ..ops.probes import has_probes, without_probes
from .config import Settings
from .options import observer_switches


class Estimating:
    """One program, loaded by the estimator. Of several, the one of a third party is used."""

    @collecting_seldom()
    def __init__(self, program: Program, settings: Settings, lowered: Callable[[], Program] | None = None) -> None:
        """`lowered` gives the program as the backend of these settings has got it."""
        if has_host_level(program):
            cause = "the time of a program for several chips cannot be estimated"
            raise UnsupportedError(cause, program.entry.span, fix="estimate a chip's function that uses no window")
        if not (estimators := list(installed().estimators.values())):
            raise ConfigError("no plugin estimates times", fix="`pypto plugins` says what is not loaded")
        watching = {CHECK.name, *observer_switches()}
        values = tuple(pair for pair in settings.values if pair[0] not in watching)
        if values != settings.values or has_probes(program):
            lowered = None
        program, settings = without_probes(program), settings._replace(values=values)

        def lower(backend: Backend) -> Program:
            if lowered and backend is settings.target.backend:
                return lowered()
            target = attrs.evolve(settings.target, backend=backend)
            steps = plan(installed(), {*backend.needs(target), *target.runtime.requires}, settings.passes)
            is_only_timed = not backend.runs_on_host and not settings.passes
            return run_pipeline(installed(), steps, program, target, verifies=not is_only_timed)

        self._section, self._executable = estimators[-1].section, estimators[-1].load(settings.target, lower)
        self._lock = threading.Lock()

    @collecting_seldom()
    def run(self, args: Sequence[Any], options: RunOptions) -> tuple[Any, Report]:
        """Run it on these checked arguments, in place. Returns the estimate and the report."""
        with self._lock:
            report = self._executable(args, options)
        return report.sections[self._section.name], report
