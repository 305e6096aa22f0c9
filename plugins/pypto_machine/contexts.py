"""How a window's domain reaches a kernel on the chip: as a scalar, the address of the runtime's *context* for it.

A context holds the rank's number, the count of ranks, and where each rank's copy of the domain starts.
"""

from __future__ import annotations

from pypto.ops.kinds import Tensor
from pypto_core import Array, DataType, Function, Op, ScalarType, Value, primitive

CONTEXT_DTYPE = DataType.INT64


@primitive(strict=True)
def context_of(window: Tensor) -> Value:
    """The context of a parameter of the entry. Its dispatch passes that, after the entry's own scalars."""
    return Value(ScalarType(CONTEXT_DTYPE))


@context_of.means
def _start_of_own_copy(op: Op, window: Array) -> int:
    """Without the vendor's runtime, this address stands for the context."""
    from pypto_tasks.windows import running_rank  # every start imports this module, for its op

    name = op["window"].name
    return running_rank(name, op.span).windows.start_of(window, name)


def windows_of(entry: Function) -> dict[Value, Op]:
    """The parameters whose contexts a dispatch must pass, in that order, each with an op that asks for it."""
    asked = {op["window"]: op for op in entry.body.walk() if op.definition is context_of}
    return {param: asked[param] for param in entry.params if param in asked}
