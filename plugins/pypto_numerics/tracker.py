"""Follows wrong elements through the tiles, scalars and tensors of one run, and reports those that matter.

They matter if they are in an argument at the end, go to another rank, or become an index or a run-time integer.
So nothing is said of padding, nor of what a mask takes away. A sound tile has no marks, and costs only its test.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pypto.debugging.shadows import TensorShadows, TileShadows, accessed_box
from pypto.findings import Finding
from pypto.ops import primitives as prim
from pypto.ops.function_attributes import DEFAULT_CASTS
from pypto.ops.meanings import corner, padded, places
from pypto_core import Array, Observation, Op, OpDef, Program, Site, Span, Watcher

from . import faults, marks, spreading
from .events import Arrival, Events

_HASH_MULTIPLIER = 1 << 20
"""An odd constant above this is taken for the multiplier of a hash or of a random generator."""


def _is_hashing(op: Op) -> bool:
    constants = [arg for arg in op["args"] if type(arg) is int] if op.definition is prim.map_ else []
    is_multiplier = any(constant % 2 and abs(constant) > _HASH_MULTIPLIER for constant in constants)
    return is_multiplier and op["fn"] == "mul" and op.result.dtype.is_integer


class Tracker(Observation):
    """The marks of one run."""

    def __init__(self, program: Program, args: Sequence[Any]) -> None:
        self._tiles: TileShadows[Array] = TileShadows()
        self._tensors = TensorShadows(program, args, marks.DTYPE)
        self._scalars: dict[int, tuple[float, int]] = {}
        """The marked floats by identity. Each is kept, so that no other takes its place."""
        self._events = Events()
        self._stores: dict[tuple[str, Op], Span | None] = {}
        """By a tensor's name and the op at fault: the line that last put wrong elements there."""
        self._found: dict[Span | None, Finding] = {}
        spans = (span for f in program.functions.values() for span in f.attributes.get(DEFAULT_CASTS, ()))
        self._default_casts = {Span(*span) for span in spans}

    def watcher(self, op: Op) -> Watcher | None:
        if op.definition in _ALWAYS:
            return functools.partial(_ALWAYS[op.definition], self, op)
        if op.definition in _ONCE_MARKED:
            return self._once_marked(functools.partial(_ONCE_MARKED[op.definition], self, op))
        if op.definition in spreading.MOVING:
            return self._making_a_tile(op, spreading.MOVING[op.definition], None)
        if len(op.results) == 1 and op.result.is_tile and op.operands and not op.tensors:
            rule = spreading.COMPUTING.get(op.definition, spreading.everywhere)
            return self._making_a_tile(op, rule, faults.test_for(op, self._default_casts))
        return None

    def _once_marked(self, method: Watcher) -> Watcher:
        def watch(site: Site, args: Sequence[Any], result: Any) -> None:
            if self._tiles or self._scalars or not self._tensors.is_blank:
                method(site, args, result)

        return watch

    def _marks_of(self, item: Any) -> Any:
        if isinstance(item, float):
            return self._scalars.get(id(item), (0.0, 0))[1]
        found = self._tiles.get(item)
        return 0 if found is None else found

    def _has_marks(self, args: Sequence[Any]) -> bool:
        for arg in args:
            if self._has_marks(arg) if type(arg) is tuple else self._tiles.get(arg) is not None:
                return True
            if id(arg) in self._scalars:
                return True
        return False

    def _mark(self, tile: Array, found: Any) -> None:
        if np.count_nonzero(found):
            self._tiles.set(tile, np.broadcast_to(found, tile.shape))

    def _making_a_tile(self, op: Op, rule: Callable[..., Any], test: faults.Test | None) -> Watcher:
        is_hashing = _is_hashing(op)

        def watch(site: Site, args: Sequence[Any], result: Array) -> None:
            wrong = test(args, result) if test else None
            is_given_marks = (self._tiles or self._scalars) and self._has_marks(args)
            if wrong is None and not is_given_marks:
                return
            found = rule(op, self._marks_of, result, *args) if is_given_marks else 0
            if wrong is not None and np.count_nonzero(new := wrong & (found == 0)):
                own = new * marks.ON_PURPOSE if is_hashing else self._events.add(op, site, args, result, new)
                found = np.maximum(found, own)
            self._mark(result, found)

        return watch

    def _scalar(self, op: Op, site: Site, args: Sequence[Any], result: Any) -> None:
        """Arithmetic on floats, or a cast. Integers have no identity to follow, so they are judged at once."""
        operands = args[1] if op.definition is prim.scalar else args[:1]
        if op.result.dtype.is_float:
            if math.isfinite(result):
                return
            mark = max(map(self._marks_of, operands))
            if not mark and all(map(math.isfinite, operands)):
                mark = int(self._events.add(op, site, args, np.array(result), np.array(True)))
            if mark:
                self._scalars[id(result)] = result, mark
        elif op.definition is prim.scalar_cast and op.result.dtype.is_integer and isinstance(args[0], float):
            mark, (low, high) = self._marks_of(args[0]), op.result.dtype.limits
            if not mark and not low - 1 < args[0] < high + 1:
                mark = int(self._events.add(op, site, args, np.array(result), np.array(True)))
            self._arrive(mark, Arrival("an integer scalar", None, ""))

    def _allocate(self, op: Op, site: Site, args: Sequence[Any], tensor: Array) -> None:
        self._tensors.add(op.result.name, tensor)

    def _shadow_of(self, op: Op, role: str, data: Array) -> Array | None:
        return self._tensors.get(data) if op[role].is_tensor else self._tiles.get(data)

    def _load(self, op: Op, site: Site, args: Sequence[Any], result: Array) -> None:
        tensor, offsets, shape, extent, _ = args
        if (shadow := self._tensors.get(tensor)) is not None:
            part = shadow[accessed_box(tensor.shape, offsets, extent)]
            if np.count_nonzero(part):
                self._mark(result, padded(part.copy(), shape))

    def _write(self, op: Op, tensor: Array, index: Any, found: Any) -> None:
        """The elements at a NumPy index have these marks now."""
        if not np.count_nonzero(found):
            if (shadow := self._tensors.get(tensor)) is not None and np.count_nonzero(shadow[index]):
                shadow[index] = 0
            return
        self._tensors.make(tensor)[index] = found
        name = self._tensors.storage_of(tensor).name
        for mark in self._first_marks(found):
            self._stores[name, self._events.op_of(marks.event_of(mark))] = op.span

    def _part(self, tile: Array, shape: tuple[int, ...]) -> Any:
        found = self._tiles.get(tile)
        return 0 if found is None else found[corner(shape)]

    def _store(self, op: Op, site: Site, args: Sequence[Any], result: None) -> None:
        tile, tensor, offsets, extent = args
        box = accessed_box(tensor.shape, offsets, extent)
        self._write(op, tensor, box, self._part(tile, tensor[box].shape))

    def _accumulate(self, op: Op, site: Site, args: Sequence[Any], result: None) -> None:
        tile, tensor, offsets, extent = args
        box = accessed_box(tensor.shape, offsets, extent)
        total, shadow = tensor[box], self._tensors.get(tensor)
        added = tile[corner(total.shape)]
        found = np.maximum(self._part(tile, total.shape), 0 if shadow is None else shadow[box])
        wrong: Array | None = None
        if op["tensor"].dtype.is_float:
            wrong = ~np.isfinite(total) & np.isfinite(added)
        elif faults.can_wrap(op["tensor"].dtype):  # wrapping back gives what was there before
            wrong = faults.outside((total - added).astype(np.float64) + added, op["tensor"].dtype)
        if wrong is not None and np.count_nonzero(new := wrong & (found == 0)):
            found = np.maximum(found, self._events.add(op, site, [added], total, new))
        self._write(op, tensor, box, found)

    def _insert(self, op: Op, site: Site, args: Sequence[Any], result: Array) -> None:
        target, source, offsets, extent = args
        if self._has_marks((target, source)):
            box = accessed_box(target.shape, offsets, extent)
            found = np.zeros(target.shape, marks.DTYPE) + self._marks_of(target)
            found[box] = self._part(source, found[box].shape)
            self._mark(result, found)

    def _get(self, op: Op, site: Site, args: Sequence[Any], result: Any) -> None:
        source, place = args
        if (shadow := self._shadow_of(op, "source", source)) is None or not (mark := int(shadow[place])):
            return
        if isinstance(result, float):
            self._scalars[id(result)] = result, mark
        else:
            self._arrive(mark, Arrival("an integer scalar", op.span, "it is read here"))

    def _put(self, op: Op, site: Site, args: Sequence[Any], result: None) -> None:
        tensor, place, value = args
        self._write(op, tensor, place, self._marks_of(value))

    def _take(self, op: Op, site: Site, args: Sequence[Any], result: Array) -> None:
        source, indices, extent = args
        if (shadow := self._shadow_of(op, "source", source)) is not None or self._has_marks([indices]):
            found = 0 if shadow is None else shadow[places(op, "source", source, indices, extent)]
            self._mark(result, padded(np.maximum(found, self._part(indices, extent)), indices.shape))

    def _scatter(self, op: Op, site: Site, args: Sequence[Any], result: Array | None) -> None:
        target, indices, source, extent = args
        self._arrive(self._part(indices, extent), Arrival("an index", op.span, "it is used here"))
        if result is None:
            self._write(op, target, places(op, "target", target, indices, extent), self._part(source, extent))
        elif self._has_marks((target, source)):
            found = np.zeros(target.shape, marks.DTYPE) + self._marks_of(target)
            found[places(op, "target", target, indices, extent)] = self._part(source, extent)
            self._mark(result, found)

    def _send(self, op: Op, site: Site, args: Sequence[Any], result: None) -> None:
        tile, *_, extent = args
        self._arrive(self._part(tile, extent), Arrival("another rank", op.span, "it is sent here"))

    def _first_marks(self, found: Any) -> list[int]:
        """Of each op at fault, the mark of its first event."""
        wrong = np.asarray(found)[np.asarray(found) > marks.ON_PURPOSE]
        events, firsts = np.unique(marks.event_of(wrong), return_index=True)
        by_op: dict[Op, int] = {}
        for event, first in zip(events.tolist(), firsts.tolist(), strict=True):
            by_op.setdefault(self._events.op_of(event), int(wrong[first]))
        return list(by_op.values())

    def _arrive(self, found: Any, arrival: Arrival) -> None:
        for mark in self._first_marks(found) if np.count_nonzero(found) else ():
            span = self._events.op_of(marks.event_of(mark)).span
            if span not in self._found:
                self._found[span] = self._events.finding(mark, arrival)

    def findings(self) -> Iterator[Finding]:
        for name, tensor, shadow in self._tensors.of_arguments():
            for mark in self._first_marks(shadow):
                op = self._events.op_of(marks.event_of(mark))
                place = [int(n) for n in np.unravel_index((shadow == mark).argmax(), shadow.shape)]
                store = self._stores.get((self._tensors.storage_of(tensor).name, op))
                self._arrive(
                    mark, Arrival(f"the output `{name}`{place}", store, "it is written here", name, str(place))
                )
        yield from self._found.values()


_ALWAYS: dict[OpDef[..., Any], Callable[..., None]] = {
    prim.allocate: Tracker._allocate,
    prim.accumulate: Tracker._accumulate,
    prim.scalar: Tracker._scalar,
    prim.scalar_cast: Tracker._scalar,
}

_ONCE_MARKED: dict[OpDef[..., Any], Callable[..., None]] = {
    prim.load: Tracker._load,
    prim.store: Tracker._store,
    prim.insert: Tracker._insert,
    prim.get: Tracker._get,
    prim.put: Tracker._put,
    prim.take: Tracker._take,
    prim.scatter: Tracker._scatter,
    prim.peer_store: Tracker._send,
    prim.peer_accumulate: Tracker._send,
}
"""Ops that only move data have nothing to follow until something is marked."""
