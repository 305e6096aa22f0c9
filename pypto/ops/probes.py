"""What `breakpoint()`, `pl.dump_tag` and `dumps=` are in the IR. They change no result.

The first pass drops those that the run does not want, so that no other pass and no backend has to know of them.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from pypto_core import Op, OpDef, Operand, Program, Rewriter, Value, composite

from . import marks
from .boxes import valid
from .function_attributes import HAS_PROBES
from .kinds import Data, Scalar

__all__ = ["dump_tag", "dump_value", "has_probes", "pause", "without_probes"]


def _box(value: Operand) -> tuple[Any, ...]:
    return valid(value) if isinstance(value, Value) and value.is_tile else ()


@composite
def pause(names: tuple[str, ...], values: tuple[Data | Scalar, ...]) -> None:
    """`breakpoint()`, with the variables that can be seen from it."""
    marks.mark_pause(names, values, tuple(map(_box, values)))


@composite
def dump_tag(value: Data, once: bool = False) -> None:
    """Under `dump_args=1`, dump a tile here, or a tensor at each later launch that takes it. `once`: at the next."""


@composite
def dump_value(name: str, value: Data) -> None:
    """Keep a tensor, or the valid part of a tile, for the report."""
    marks.mark_dump(name, value, _box(value))


class _Dropper(Rewriter):
    """Leaves out some kinds of op."""

    def __init__(self, kinds: Container[OpDef[..., Any]]) -> None:
        super().__init__()
        self._kinds = kinds

    def rewrite(self, op: Op) -> Sequence[Operand]:
        return () if op.definition in self._kinds else self.keep(op)


def has_probes(program: Program) -> bool:
    """Whether its source has a `breakpoint()` or asks for a dump."""
    return any(HAS_PROBES in function.attributes for function in program.functions.values())


def without_probes(program: Program, *, keeps_pauses: bool = False) -> Program:
    """The program as if its source had none."""
    kinds = (dump_tag,) if keeps_pauses else (dump_tag, pause)
    functions = program.functions.values()
    return program.with_functions([_Dropper(kinds).function(f) if HAS_PROBES in f.attributes else f for f in functions])
