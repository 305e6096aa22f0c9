"""The kernel side: from planned machine code to synchronised, proven PTO-ISA C++."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from pypto.ops.chips import CHIPS
from pypto_core import Program, Target, Task
from pypto_machine import MACHINE_CODE

if TYPE_CHECKING:
    from pypto_machine.code import Kernel


class KernelSource(NamedTuple):
    """One C++ file. A mixed kernel has both cores, and its "aiv" file must be launched on both vector lanes."""

    core: Literal["aic", "aiv"]
    text: str


def proven_kernel(program: Program, name: str, target: Target) -> Kernel:
    """A kernel's machine code with its flags in place. Raises where the chip could not run it."""
    from pypto_machine import text

    from . import hazards, legality, sync

    chip = CHIPS[target.chip]
    kernel = text.loads(program.functions[name].attributes[MACHINE_CODE])
    legality.check(kernel, chip)
    kernel = sync.synchronised(kernel, chip)
    hazards.check(kernel, chip)
    return kernel


def emit(program: Program, target: Target) -> dict[str, list[KernelSource]]:
    """The sources of each kernel, by the name that orchestration launches."""
    from . import cpp

    names = [name for name, function in program.functions.items() if MACHINE_CODE in function.attributes]
    return {name: cpp.sources(proven_kernel(program, name, target), target.chip) for name in names}


def planned_kernel(program: Program, name: str, target: Target) -> Callable[[Task], None]:
    """Runs one task of a kernel on its planned addresses, in NumPy."""
    from . import planned

    return planned.Runner(proven_kernel(program, name, target), CHIPS[target.chip]).run
