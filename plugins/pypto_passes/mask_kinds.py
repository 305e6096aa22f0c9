"""Whether an integer mask holds the 0 and 1 of `pl.cmp`, or packed bits. Only where its elements come from tells."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.standard.masks import KEEP_ELEMENTS
from pypto_core import DataType, Op, ParamDirection, Program, ProgramError, Value, describe, values_in

Flow = tuple[Value, Value]
"""The elements of the first may end up in the second."""

_SOURCES = {
    prim.select: ("a", "b"),
    prim.load: ("tensor",),
    prim.take: ("source",),
    prim.scatter: ("target", "source"),
}


def _shared(view: Value, tensor: Value) -> Iterator[Flow]:
    yield from ((view, tensor), (tensor, view))


def _flows(op: Op, program: Program) -> Iterator[Flow]:
    if op.definition is control.call:
        params = [param for param in program.functions[op["callee"]].params if param.is_tensor]
        for n, (param, arg) in enumerate(zip(params, op.tensors, strict=False)):
            if n in op.effects.reads:
                yield arg, param
            if n in op.effects.writes:
                yield param, arg
    for value, sources in op.feeds.items():
        for source in values_in(sources):
            yield from _shared(value, source) if value.is_tensor else [(source, value)]
    for n in op.effects.aliases if op.results else ():
        yield from _shared(op.result, op.tensors[n])
    if op.definition in (prim.store, prim.accumulate):
        yield op["tile"], op["tensor"]
    elif op.definition is prim.scatter and not op.results:
        yield op["source"], op["target"]
    elif op.definition in _SOURCES:
        yield from ((source, op.result) for name in _SOURCES[op.definition] for source in values_in(op[name]))
    elif op.definition in KEEP_ELEMENTS or (op.definition is prim.reduce and op["fn"] in ("max", "min", "prod")):
        yield from ((source, op.result) for source in op.operands if source.is_tile)


def _reached(
    starts: Iterable[Value], onward: Mapping[Value, list[Value]], stops: Callable[[Value], bool]
) -> set[Value]:
    found = set(starts)
    pending = list(found)
    while pending:
        unseen = [value for value in onward.get(pending.pop(), ()) if value not in found and not stops(value)]
        found.update(unseen)
        pending += unseen
    return found


def holding_bits(program: Program, masks: Mapping[Op, Value]) -> set[Op]:
    """Those of some selections whose mask, a value of this expanded program, comes from no comparison."""
    onward: dict[Value, list[Value]] = collections.defaultdict(list)
    packed: list[Value] = []
    for op in (op for function in program.functions.values() for op in function.body.walk()):
        for source, value in _flows(op, program):
            onward[source].append(value)
        if op.definition is prim.reduce and op["fn"] == "sum":  # as bits are packed
            packed.append(op.result)
    entry = program.get_function(program.entry_name)
    params = zip(entry.params, entry.directions, strict=True) if entry else ()
    given = [param for param, direction in params if direction is not ParamDirection.Out]
    numbers = _reached((value for value in onward if value.dtype is DataType.BOOL), onward, lambda _: False)

    def is_computed_from_numbers(value: Value) -> bool:
        is_computed = value.producer is not None and value.producer.definition is prim.map_
        return value.dtype is DataType.BOOL or (is_computed and value in numbers)

    bits = _reached([*packed, *given], onward, is_computed_from_numbers)
    for op, mask in masks.items():
        if mask in numbers and mask in bits:
            raise ProgramError(
                f"{describe(op['mask'])} may hold packed bits, and may hold the 0 and 1 of a comparison",
                op.span,
                fix="make it in one way on every path, or say which here: `mask != 0` reads one number per element",
            )
    return {op for op, mask in masks.items() if mask not in numbers}
