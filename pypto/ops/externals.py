"""Kernels that are written in C++, and the stand-ins that run in their place on a CPU.

Such a kernel is a function with the attribute `EXTERNAL`. Its body is for the backends that cannot run its source: it
calls a PyPTO stand-in, or is one `external` op, which looks for a Python stand-in when it runs.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_core import Effects, Function, Op, ParamDirection, Primitive, RunError, Value

from . import control, scalars
from . import primitives as prim
from .function_attributes import EXTERNAL, declared_effects
from .kinds import Scalar

STAND_INS: dict[str, Any] = {}
"""What the user has registered, by the kernel's key."""

_declarations: collections.Counter[str] = collections.Counter()


class External(NamedTuple):
    """What is declared of an external kernel. Paths are absolute, and a core that it does not use has ""."""

    key: str
    """Names it among the stand-ins, in any process that declares the same kernels in the same order."""
    aic_source: str
    aiv_source: str
    include_dirs: tuple[str, ...]
    both_lanes: bool
    """Whether the vector source of a mixed kernel runs on both lanes."""
    parameter_count: int


def external_of(function: Function) -> External | None:
    """None for a function that is written in PyPTO."""
    declared = function.attributes.get(EXTERNAL)
    return External(*declared) if declared else None


def new_key(name: str, source: str) -> str:
    """A key that no other declaration has."""
    key = f"{name} of {source}"
    _declarations[key] += 1
    return key if _declarations[key] == 1 else f"{key} #{_declarations[key]}"


class _ExternalOp(Primitive[..., None]):
    """An op whose effects are stated in its arguments."""

    def effects(self, args: Mapping[str, Any]) -> Effects:
        return declared_effects(args["args"], [ParamDirection[name] for name in args["directions"]])


def _external(key: str, args: tuple[Value | Scalar, ...], directions: tuple[str, ...]) -> None:
    """Call the Python stand-in of an external kernel. `directions` names the `ParamDirection` of each argument."""


external = _ExternalOp(_external, reads="", writes="", aliases="", ordered=True, strict=True)
external.name = "op.external"


def emit_external(key: str, params: Sequence[Value], directions: Sequence[ParamDirection]) -> None:
    """The body of a kernel that has no PyPTO stand-in. A Python one does the work of all blocks."""

    def call() -> tuple[()]:
        external(key, tuple(params), tuple(direction.name for direction in directions))
        return ()

    control.branch(scalars.apply("eq", prim.block_idx(), 0), call)


def _read_only(array: Any) -> Any:
    view = array.view()
    view.flags.writeable = False
    return view


def run_stand_in(key: str, args: Sequence[Any], directions: Sequence[str]) -> None:
    """The meaning of `external`, on arrays and numbers."""
    name, stand_in = key.partition(" of ")[0], STAND_INS.get(key)
    if stand_in is None:
        raise RunError(
            f"`{name}` is an external C++ kernel, which cannot run on a CPU, and it has no stand-in",
            fix=f"put `@pypto.stand_in({name})` on a Python function or a @pl.jit.incore kernel with the same "
            f'parameters. In a @pl.program, write `@pypto.stand_in(Program.get_function("{name}"))`',
            code="no-stand-in",
        )
    if getattr(type(stand_in), "is_pypto_function", False) or not callable(stand_in):
        cause = f"the stand-in of `{name}` is a PyPTO kernel, and was given after this program was compiled"
        raise RunError(cause, fix="compile the program again", code="no-stand-in")
    pairs = zip(args, directions, strict=True)
    given = [_read_only(arg) if isinstance(arg, np.ndarray) and way == "In" else arg for arg, way in pairs]
    returned = stand_in(*given)
    for item in returned if isinstance(returned, tuple) else (returned,):
        if item is not None and not any(item is arg for arg in given):
            cause = f"the stand-in of `{name}` returns a new {type(item).__name__}, which nothing would see"
            raise RunError(cause, fix="write its outputs in place, as in `out[...] = result`")


@external.means
def _run(op: Op, key: str, args: tuple[Any, ...], directions: tuple[str, ...]) -> None:
    run_stand_in(key, args, directions)
