"""Estimates a program's time on a chip, from its machine code and its real task graph. It needs no vendor file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pypto_core import Backend, Estimator, Executable, Program, ReportSection, Target, hookimpl

PYPTO_API_VERSION = 1

ESTIMATE: ReportSection[Any] = ReportSection("estimate", None, "under `pypto estimate`: the run's time on the chip")


def _load(target: Target, lower: Callable[[Backend], Program]) -> Executable:
    from .executable import EstimatingExecutable

    return EstimatingExecutable(target, lower)


@hookimpl
def pypto_estimators() -> list[Estimator]:
    return [Estimator("pipes", _load, ESTIMATE)]


@hookimpl
def pypto_options() -> list[ReportSection[Any]]:
    return [ESTIMATE]
