"""`pypto.stand_in`: what a CPU runs in place of an external C++ kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from pypto_core import Function, FunctionType, ProgramError

from ..language.parser.assembly import Assembly
from ..ops.externals import STAND_INS, external_of
from ..tracebacks import caller_span

F = TypeVar("F")

_KERNELS = (FunctionType.InCore, FunctionType.AIC, FunctionType.AIV, FunctionType.Inline)


def stand_in(kernel: Any) -> Callable[[F], F]:
    """Decorate a PyPTO kernel or a Python function that takes the parameters of an external kernel.

    `kernel` is a `@pl.jit.extern` function, or an external function of a program.
    """
    source = Assembly.source_for(kernel)
    declared = external_of(kernel) if isinstance(kernel, Function) else source and source.external
    if not declared:
        raise ProgramError(
            "pypto.stand_in takes an external kernel",
            caller_span(),
            fix='pass a @pl.jit.extern function, or Program.get_function("name")',
        )

    def register(function: F) -> F:
        own = Assembly.source_for(function)
        if (own.func_type not in _KERNELS or own.external) if own else not callable(function):
            raise ProgramError(
                "this cannot stand in for a kernel",
                caller_span(),
                fix="give a Python function, or one under @pl.jit.incore",
            )
        STAND_INS[declared.key] = function
        return function

    return register
