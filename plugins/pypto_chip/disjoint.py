"""The tensors of which a kernel's stores reach each element at most once. Those stores need not wait for each other."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pypto.ops import primitives as prim
from pypto_core import Aliases, Function, Op, Value
from pypto_machine.scalars import Expr, Var, facts

from .parameters import Knowledge
from .symbols import Symbols, combined, linear

_MAX_STORES = 256
"""They are compared in pairs."""


class _Span(NamedTuple):
    """Where a store lies along one axis: from `start` to `end`, moved by some terms and by each loop's iterations."""

    terms: frozenset[tuple[Expr, int]]
    strides: frozenset[tuple[Op, int]]
    start: float
    end: float


_ANYWHERE = _Span(frozenset(), frozenset(), -math.inf, math.inf)


class _Stores(NamedTuple):
    """One store, or the box around several that move together."""

    loops: tuple[Op, ...]
    axes: tuple[_Span, ...]


def _span(symbols: Symbols, offset: Expr, size: float, loops: Sequence[Op]) -> _Span:
    form, strides = linear(offset), dict[Op, int]()
    for loop in reversed(loops):  # an inner loop may start at an outer one's index
        index = next((term for term in form if isinstance(term, Var) and symbols.indices.get(term) is loop), None)
        if index and isinstance(step := symbols.of(loop["step"]), int):
            factor = form.pop(index)
            strides[loop] = factor * step
            form = combined((1, form), (factor, linear(symbols.of(loop["start"]))))
    start = form.pop(1, 0)
    if any(symbols.varies_in(term, loop) for term in form for loop in loops):
        return _ANYWHERE
    return _Span(frozenset(form.items()), frozenset(strides.items()), start, start + size)


def _placed(symbols: Symbols, store: Op) -> _Stores:
    loops = symbols.loops_around[store]
    sizes = (
        min(n, facts(symbols.of(count)).high) for n, count in zip(store["tile"].shape, store["extent"], strict=True)
    )
    offsets = map(symbols.of, store["offsets"])
    return _Stores(loops, tuple(_span(symbols, *axis, loops) for axis in zip(offsets, sizes, strict=True)))


def _travel(symbols: Symbols, loop: Op, stride: int) -> float:
    """How far a loop's last iteration lies from its first."""
    trips = symbols.trips(loop)
    return stride * (math.inf if trips is None else max(trips - 1, 0)) if stride else 0


def _never_returns(symbols: Symbols, stores: _Stores) -> bool:
    """Whether each loop steps, along some axis, past all that the loops of smaller strides cover."""
    undecided = {loop for loop in stores.loops if symbols.trips(loop) not in (0, 1)}

    def steps_past(loop: Op, span: _Span) -> bool:
        strides = dict(span.strides)
        others = sum(abs(_travel(symbols, other, strides.get(other, 0))) for other in undecided - {loop})
        return abs(strides.get(loop, 0)) >= max(span.end - span.start, 1) + others

    while decided := next((loop for loop in undecided if any(steps_past(loop, span) for span in stores.axes)), None):
        undecided.remove(decided)
    return not undecided


def _around(together: Sequence[_Stores]) -> _Stores:
    axes = zip(*(stores.axes for stores in together), strict=True)
    hulls = (spans[0]._replace(start=min(s.start for s in spans), end=max(s.end for s in spans)) for spans in axes)
    return _Stores(together[0].loops, tuple(hulls))


def _in_all_iterations(symbols: Symbols, stores: _Stores) -> _Stores:
    def covered(span: _Span) -> _Span:
        travels = [_travel(symbols, loop, stride) for loop, stride in span.strides]
        start, end = span.start + sum(min(n, 0) for n in travels), span.end + sum(max(n, 0) for n in travels)
        return _Span(span.terms, frozenset(), start, end)

    return _Stores((), tuple(map(covered, stores.axes)))


def _are_apart(boxes: Sequence[_Stores]) -> bool:
    return all(
        any(a.terms == b.terms and (a.end <= b.start or b.end <= a.start) for a, b in zip(x.axes, y.axes, strict=True))
        for x, y in itertools.combinations(boxes, 2)
    )


def _are_disjoint(symbols: Symbols, stores: Sequence[Op]) -> bool:
    moving_together: defaultdict[object, list[_Stores]] = defaultdict(list)
    for placed in (_placed(symbols, store) for store in stores):
        moving_together[placed.loops, tuple((span.terms, span.strides) for span in placed.axes)].append(placed)
    hulls = list(map(_around, moving_together.values()))
    return (
        all(map(_are_apart, moving_together.values()))
        and all(_never_returns(symbols, hull) for hull in hulls)
        and _are_apart([_in_all_iterations(symbols, hull) for hull in hulls])
    )


def written_once(kernel: Function, known: Sequence[Knowledge], symbols: Symbols) -> set[int]:
    """The places, among a kernel's tensors, of those that it never reads, and stores no element of twice."""
    tensors, aliases = [param for param in kernel.params if param.is_tensor], Aliases(kernel.body)
    memory_of = {tensor: fact.memory for tensor, fact in zip(tensors, known, strict=True)}
    users: defaultdict[int, list[Op]] = defaultdict(list)
    for op in kernel.body.walk():
        if not op.regions and op.definition is not prim.extent_of:
            roots = (root for operand in op.operands if operand.is_tensor for root in aliases.roots(operand))
            for memory in {memory_of[root] for root in roots if root in memory_of}:
                users[memory].append(op)

    def is_written_once(tensor: Value) -> bool:
        ops = users[memory_of[tensor]]
        are_stores = all(op.definition is prim.store and op["tensor"] is tensor for op in ops)
        return are_stores and 0 < len(ops) <= _MAX_STORES and _are_disjoint(symbols, ops)

    return {n for n, tensor in enumerate(tensors) if is_written_once(tensor)}
