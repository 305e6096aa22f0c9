"""The kernel side: machine code as PTO-ISA C++, or run in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from pypto.ops.chips import CHIPS
from pypto_core import Program, Target, Task


class KernelSource(NamedTuple):
    """One C++ file. A mixed kernel has both cores, and its "aiv" file must be launched on both vector lanes."""

    core: Literal["aic", "aiv"]
    text: str


def emit(program: Program, target: Target) -> dict[str, list[KernelSource]]:
    """The sources of each kernel, by the name that orchestration launches."""
    from pypto_machine.attribute import kernels_of

    from . import cpp

    return {name: cpp.sources(kernel, CHIPS[target.chip]) for name, kernel in kernels_of(program).items()}


def planned_kernel(program: Program, name: str, target: Target) -> Callable[[Task], None]:
    """Runs one task of a kernel on its planned addresses, in NumPy."""
    from pypto_machine.attribute import machine_code

    from . import planned

    return planned.Runner(machine_code(program.functions[name]), CHIPS[target.chip]).run
