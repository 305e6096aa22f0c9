"""The `sim` backend: the reference. It runs the primitives' NumPy meanings, and needs no compiler."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from pypto.ops import properties
from pypto_core import Backend, Executable, Program, Target, hookimpl

PYPTO_API_VERSION = 1


class SimBackend(Backend):
    name = "sim"
    requires = (properties.OUTLINED, properties.PRIMITIVE, properties.SIMPLIFIED, properties.SELF_CONTAINED)

    def needs(self, target: Target) -> tuple[str, ...]:
        return (*self.requires, properties.MEMORY_MEASURED) if target.check else self.requires

    def load(self, directory: Path, target: Target, lowered: Callable[[], Program]) -> Executable:
        if target.check:
            from .checker.simulation import CheckedSimulation

            return CheckedSimulation(lowered(), target)
        from .machine import Simulation

        return Simulation(lowered(), target)


@hookimpl
def pypto_backends() -> list[Backend]:
    return [SimBackend()]
