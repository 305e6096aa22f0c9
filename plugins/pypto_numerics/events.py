"""The runs of ops that have made wrong elements, and the words for them."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto.findings import Finding, Severity
from pypto.ops import primitives as prim
from pypto.ops.casts import finite_range
from pypto_core import Array, DataType, Op, Site, Span

from . import faults, marks

_KEPT_WHOLE = 32
"""How many events of each op keep their operands. A later one describes only its first wrong element."""

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_FIXES = {
    "exp": "subtract the row's maximum before pl.exp, or limit the operand with pl.minimum",
    "div": "keep the divisor away from 0: add an epsilon, or use pl.maximum",
    "sqrt": "keep the operand from going below 0: add an epsilon, or use pl.maximum",
    "log": "keep the operand above 0: add an epsilon, or use pl.maximum",
}


class Cause(NamedTuple):
    """One wrong element, in words."""

    kind: str
    message: str
    note: str
    fix: str
    severity: Severity = "error"


class Arrival(NamedTuple):
    """Where wrong elements get to: `what`, such as "the output `y`", at a line."""

    what: str
    span: Span | None
    note: str
    tensor: str = ""
    region: str = ""


def _text(number: Any) -> str:
    return f"{float(number):.7g}".replace("nan", "NaN") if not isinstance(number, int | np.integer) else str(number)


def _numbers(op: Op, args: Sequence[Any], shape: tuple[int, ...], place: tuple[int, ...]) -> list[Any]:
    """All that one element of the result is made from."""
    if op.definition is prim.map_:
        return [np.broadcast_to(operand, shape)[place] for operand in faults.operands_of(op, args)]
    if op.definition is prim.reduce:
        _, x, axis, count = args
        return list(x[(*place[:axis], slice(count), *place[axis + 1 :])])
    if op.definition is prim.contract:
        (a, b, acc, (_, _, k)), (row, column) = args, place
        return [*a[row, :k], *b[:k, column], *([] if acc is None else [acc[place]])]
    if op.definition is prim.scalar:
        return list(args[1])
    tiles = [arg for arg in args if isinstance(arg, np.ndarray)]
    return [tile[place] for tile in tiles if tile.shape == shape] if tiles else [args[0]]


def _formula(op: Op, numbers: list[Any]) -> str:
    fn = op.args.get("fn", op.name)
    if op.definition in (prim.reduce, prim.contract):
        largest = max(numbers, key=lambda number: (number != number, abs(float(number))))
        what = (
            "a matrix product of numbers" if op.definition is prim.contract else f"the {fn} of {len(numbers)} numbers"
        )
        return f"{what} that reach {_text(largest)}"
    texts = list(map(_text, numbers))
    if op.definition in (prim.convert, prim.scalar_cast):
        return f"the cast of {texts[0]}"
    if op.definition is prim.accumulate:
        return f"the atomic add of {texts[0]}"
    return f" {_SIGNS[fn]} ".join(texts) if fn in _SIGNS else f"{fn}({', '.join(texts)})"


def _range_of(dtype: DataType) -> str:
    low, high = finite_range(dtype)
    return f"{dtype} holds {_text(low)} to {_text(high)}"


def _cause(op: Op, site: Site, args: Sequence[Any], result: Array, number: int) -> Cause:
    place = tuple(int(n) for n in np.unravel_index(number, result.shape))
    numbers, made = _numbers(op, args, result.shape, place), result[place]
    dtype, fn = op["tensor"].dtype if op.definition is prim.accumulate else op.result.dtype, op.args.get("fn", "")
    message = f"{_formula(op, numbers)} gives {_text(made)} in {dtype}"
    name = f" of `{op.result.name}`" if op.results and op.result.name else ""
    note = f"in {site}" + (f", at element {list(place)}{name}" if place else "")
    is_cast = op.definition in (prim.convert, prim.scalar_cast)
    if any(number != number for number in numbers):
        fix = "no op has made this NaN: look for it in the arguments, and keep unused ones out with valid_shape="
        return Cause("non-finite", message, note, fix, "warning")
    if is_cast:
        saturate = 'say saturation_mode="on"' if op.result.is_tile else "limit it with pl.min and pl.max"
        return Cause("overflow", message, note, f"{_range_of(dtype)}: scale it first, use a wider type, or {saturate}")
    if dtype.is_integer:
        return Cause("overflow", message, note, f"{_range_of(dtype)}: cast the operands to a wider type first")
    if any(np.isinf(float(number)) for number in numbers):
        fix = "mask, and start a running maximum, with a finite number such as -1e30; or choose with pl.sel"
        return Cause("non-finite", message, note, fix)
    is_by_range = fn not in _FIXES or (fn == "div" and numbers[1] != 0)
    wider = "compute this in FP32, or scale it first" if dtype.bits < 32 else "scale the operands first"
    return Cause("non-finite", message, note, f"{_range_of(dtype)}: {wider}" if is_by_range else _FIXES[fn])


class Events:
    """Numbers each run of an op that makes wrong elements."""

    def __init__(self) -> None:
        self._events: list[tuple[Op, Cause | tuple[Site, Sequence[Any], Array]]] = []
        self._counts: collections.Counter[Op] = collections.Counter()

    def add(self, op: Op, site: Site, args: Sequence[Any], result: Array, mask: Array) -> Array:
        """Returns the marks of the result."""
        self._counts[op] += 1
        if self._counts[op] <= _KEPT_WHOLE:
            self._events.append((op, (site, args, result.copy())))  # a copy, so that the tile itself can die
        else:
            self._events.append((op, _cause(op, site, args, result, int(mask.argmax()))))
        is_limit = op.args.get("fn") == "exp" or (op.args.get("fn") == "div" and op.result.dtype.bits == 32)
        return marks.marks_of(len(self._events) - 1, mask, is_limit=is_limit)

    def op_of(self, event: int) -> Op:
        return self._events[event][0]

    def finding(self, mark: int, arrival: Arrival) -> Finding:
        op, kept = self._events[marks.event_of(mark)]
        if isinstance(kept, Cause):
            cause = kept
        else:
            site, args, result = kept
            cause = _cause(op, site, args, result, marks.place_of(mark))
        notes = ((op.span, cause.note), *([(arrival.span, arrival.note)] if arrival.span else []))
        message = f"{cause.message}, and that reaches {arrival.what}"
        return Finding(cause.kind, message, notes, cause.fix, arrival.tensor, arrival.region, severity=cause.severity)
