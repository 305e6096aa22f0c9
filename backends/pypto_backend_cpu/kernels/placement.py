"""Decides which buffer each tile goes into. It adds no steps, and `scratch` gives the buffers their bytes later.

A tile never changes, but its memory may: so a buffer is written only while no live tile refers to it.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Iterator, Set

from pypto_core import DataType, Liveness, Op, Shape, Value

from ..spelling import width
from .plan import Plan
from .tiles import VIEW_BYTES, Buffer, Stored, Tile, buffers_of, byte_size, can_overwrite, dense_strides, stored_parts


class _Tiles(collections.UserDict[Value, Tile]):
    """What stands for each tile, and in `buffers` what that refers to, which every op asks of all live tiles."""

    def __init__(self) -> None:
        self.buffers: dict[Value, frozenset[Buffer]] = collections.defaultdict(frozenset)
        super().__init__()

    def __setitem__(self, value: Value, tile: Tile) -> None:
        super().__setitem__(value, tile)
        self.buffers[value] = tile.buffers


class Placement:
    """Knows what stands for each tile so far, and finds room for the next."""

    def __init__(self, plan: Plan, liveness: Liveness) -> None:
        self.tiles = _Tiles()
        self.buffers: list[Buffer] = []
        self.views: set[Buffer] = set()
        self._plan = plan
        self._liveness = liveness
        self._preferred: dict[Value, Buffer] = {}

    # New buffers

    def _new_buffer(self, size: int, *, is_view: bool = False, may_bypass: bool = False) -> Buffer:
        buffer = Buffer(f"b{len(self.buffers)}", size, is_view, may_bypass)
        self.buffers.append(buffer)
        return buffer

    def new_view(self, like: Value, *, may_bypass: bool) -> Buffer:
        view = self._new_buffer(VIEW_BYTES + byte_size(like), is_view=True, may_bypass=may_bypass)
        self.views.add(view)
        return view

    def new_tile(self, shape: Shape, dtype: DataType) -> Stored:
        """A dense tile in a buffer of its own."""
        return _dense_in(self._new_buffer(math.prod(shape) * width(dtype)), shape, dtype)

    # Buffers that are busy

    def held_by(self, values: Iterable[Value]) -> frozenset[Buffer]:
        return frozenset().union(*map(self.tiles.buffers.__getitem__, values))

    def held_after(self, op: Op) -> frozenset[Buffer]:
        """The buffers of the tiles that are still needed when an op has run."""
        return self.held_by(self._liveness.tiles_after(op))

    # Choices

    def place_for(self, value: Value, busy: Set[Buffer], source: Tile | None = None) -> Stored:
        """Where to make a tile, element by element from `source` if there is one: best over what it is made from."""
        candidates = [self._preferred.get(value)]
        if source:
            candidates += [part.buffer for part in stored_parts(source) if part.is_whole_buffer(value.shape)]
        for buffer in candidates:
            if buffer and buffer not in busy and buffer.size == byte_size(value):
                target = _dense_in(buffer, value.shape, value.dtype)
                if source is None or can_overwrite(source, target):
                    return target
        return self.new_tile(value.shape, value.dtype)

    def place_for_result(self, op: Op, *inputs: Tile) -> Stored:
        """Where an op can make its result while it reads these tiles in any order."""
        return self.place_for(op.result, self.held_after(op) | buffers_of(inputs))

    def places_for_region_results(self, op: Op) -> dict[Value, Stored]:
        """One buffer for each tile that a loop carries or a branch yields: best one that it starts in."""
        busy = set(self.held_by(self._liveness.tiles_across(op)))
        places: dict[Value, Stored] = {}
        for result in op.results:
            if not result.is_tile:
                continue
            free = next((buffer for buffer in self._inherited_buffers(result) if buffer not in busy), None)
            place = _dense_in(free, result.shape, result.dtype) if free else self.new_tile(result.shape, result.dtype)
            places[result] = place
            busy.add(place.buffer)
        return places

    def prefer(self, value: Value, buffer: Buffer) -> None:
        """Try to make a tile, and those that it is an update of, in this buffer."""
        self._preferred.update(dict.fromkeys(self._lineage(value), buffer))

    def _inherited_buffers(self, result: Value) -> Iterator[Buffer]:
        for origin in self._lineage(result):
            tile = self.tiles.get(origin)
            if isinstance(tile, Stored) and tile.is_whole_buffer(result.shape):
                yield tile.buffer
        if result in self._preferred:
            yield self._preferred[result]

    def _lineage(self, value: Value) -> list[Value]:
        """The value and its origins, back to those that exist already."""
        found, pending = {value: None}, [value]
        while pending:
            latest = pending.pop()
            if latest not in self.tiles:
                unseen = [origin for origin in self._plan.origins.get(latest, ()) if origin not in found]
                found.update(dict.fromkeys(unseen))
                pending += unseen
        return list(found)


def _dense_in(buffer: Buffer, shape: Shape, dtype: DataType) -> Stored:
    return Stored(dtype, buffer, dense_strides(shape, width(dtype)))
