"""How the scalars of a block follow from the number that tells neighbours apart."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pypto.ops import primitives as prim
from pypto_core import Block, Op, Operand, Value

_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "min": min,
    "max": max,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_NEVER_WRAPS = 1 << 63


class Line(NamedTuple):
    """`slope * x + offset`."""

    slope: int
    offset: int

    def at(self, x: int) -> int:
        return self.slope * x + self.offset


class Numbers(NamedTuple):
    """The scalars that are made of the number and literals alone, as far as they are understood."""

    lines: Mapping[Operand, Line]
    varying: frozenset[Operand]
    """The lines, and the others that differ between neighbours."""
    steady: Mapping[Operand, int]
    """Those that do not, such as the valid width of all tiles but the last."""


def _line_of(op: Op, lines: Mapping[Operand, Line]) -> Line | None:
    a, b = (Line(0, arg) if type(arg) is int else lines.get(arg) for arg in op["args"])
    if a and b and op["fn"] != "mul":
        sign = 1 if op["fn"] == "add" else -1
        return Line(a.slope + sign * b.slope, a.offset + sign * b.offset)
    if a and b and not (a.slope and b.slope):
        return Line(a.slope * b.offset + b.slope * a.offset, a.offset * b.offset)
    return None


def numbers_in(block: Block, number: Value, values: range, given: Mapping[Operand, int]) -> Numbers:
    """While `number` goes through `values`, and the `given` scalars stay as they are.

    All that is followed only rises or only falls, so what is the same at both ends is the same in between.
    """
    lines: dict[Operand, Line] = {number: Line(1, 0)}
    ends: dict[Operand, tuple[int, int]] = {number: (values[0], values[-1])}
    ends |= {scalar: (value, value) for scalar, value in given.items()}
    for op in block.walk():
        fn = op["fn"] if op.definition is prim.scalar and op.operands else None
        if fn in ("add", "sub", "mul") and (line := _line_of(op, lines)):
            first, last = line.at(values[0]), line.at(values[-1])
            if max(abs(first), abs(last)) < _NEVER_WRAPS:
                lines[op.result], ends[op.result] = line, (first, last)
        elif fn in _MONOTONIC:
            a, b = ((arg, arg) if type(arg) is int else ends.get(arg) for arg in op["args"])
            if a and b and (a[0] == a[1] or b[0] == b[1]):
                ends[op.result] = _MONOTONIC[fn](a[0], b[0]), _MONOTONIC[fn](a[1], b[1])
    steady = {scalar: first for scalar, (first, last) in ends.items() if first == last and scalar not in lines}
    return Numbers(lines, frozenset(ends.keys() - steady.keys()), steady)
