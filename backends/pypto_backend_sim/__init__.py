"""The `sim` backend: the reference. It runs the primitives' NumPy meanings, and needs no compiler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pypto.findings import CHECK, CHECK_WARNINGS
from pypto.ops import properties
from pypto_core import (
    Backend,
    Dispatch,
    Engine,
    Executable,
    Option,
    Program,
    ReportSection,
    RunOptions,
    Target,
    Windows,
    hookimpl,
    observers_of,
)

from .options import CHECK_IGNORE, TRACE_DIR

PYPTO_API_VERSION = 1


class SimBackend(Backend):
    """Interprets the lowered program, and under `check` watches every access that it makes."""

    name = "sim"
    can_check = True
    can_observe = True
    requires = (properties.OUTLINED, properties.PRIMITIVE, properties.SIMPLIFIED, properties.SELF_CONTAINED)

    def needs(self, target: Target) -> tuple[str, ...]:
        needed = (*self.requires, *(name for observer in observers_of(target) for name in observer.requires))
        return (*needed, properties.MEMORY_MEASURED) if target[CHECK] else needed

    def load(self, directory: Path, target: Target, lowered: Callable[[], Program]) -> Executable:
        if target[CHECK]:
            from .checker.simulation import CheckedSimulation

            return CheckedSimulation(lowered(), target)
        from .machine import Simulation

        return Simulation(lowered(), target)

    def engine(self, target: Target, dispatches: Sequence[Dispatch], windows: Windows, options: RunOptions) -> Engine:
        if target[CHECK]:
            from .checker.ranks.engine import CheckedEngine

            return CheckedEngine(target, dispatches, windows, options)
        from .ranks import SimEngine

        return SimEngine(target, dispatches, windows, options)


@hookimpl
def pypto_backends() -> list[Backend]:
    return [SimBackend()]


@hookimpl
def pypto_options() -> list[Option[Any] | ReportSection[Any]]:
    return [CHECK, CHECK_IGNORE, TRACE_DIR, CHECK_WARNINGS]
