"""How a kernel's function holds its machine code."""

from __future__ import annotations

import attrs

from pypto.ops.externals import external_of
from pypto_core import Function, Program, ProgramError

from . import MACHINE_CODE
from .code import Kernel


def machine_code(function: Function) -> Kernel:
    """A kernel's machine code. IR that was parsed holds it as text, which is read here."""
    held = function.attributes.get(MACHINE_CODE)
    if isinstance(held, str):
        from .parser import parse

        return parse(held)
    if not isinstance(held, Kernel):
        raise ProgramError(f"`{function.name}` has no machine code", function.span)
    return held


def with_machine_code(function: Function, kernel: Kernel) -> Function:
    """The same function with other machine code."""
    return attrs.evolve(function, attributes={**function.attributes, MACHINE_CODE: kernel})


def kernels_of(program: Program) -> dict[str, Kernel]:
    """The machine code of every kernel but the external ones, by the name that orchestration launches."""
    return {
        name: machine_code(f) for name, f in program.functions.items() if f.func_type.is_kernel and not external_of(f)
    }
