"""Decides which of a schedule's loops fetch the next tile of a tensor while they work on this one."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import NamedTuple

from ..code import walk
from ..spelling import width
from .steps import Schedule, VectorLoop
from .tiles import VIEW_BYTES, Number, Stored, product, stored_parts

_LEAST_STREAM_BYTES = 2048
_MOST_STREAM_BYTES = 128 << 10
"""A larger tile would leave the cache again before it is used, so only its own next rows are fetched."""
_LIGHT_PASS = 4
"""In instructions for each vector."""
_MOST_STREAMS = 6
"""A loop over more keeps the memory busy by itself, and has no registers to spare."""


class Prefetch(NamedTuple):
    """One operand of a loop whose successor is fetched."""

    loop: VectorLoop
    tile: Stored
    history: int
    """The number of the `pt_history` that learns the step from one tile to the next."""
    lead: Number
    """How many bytes ahead to fetch while that step is not known."""

    def distance(self, symbol: str) -> str:
        """An expression for the bytes from what the loop reads to what it fetches."""
        if _is_large(self.tile):
            return str(self.lead or (self.tile.strides[-2] if len(self.loop.shape) > 1 else 0))
        return forecast(symbol, self.history, self.tile, self.lead)


def choose_prefetches(schedule: Schedule) -> list[Prefetch]:
    """Of the loops over a tensor's tile, the one with the most to compute is best placed to fetch the next."""
    loops = [step for step in walk(schedule.steps) if isinstance(step, VectorLoop)]
    streams = {loop: _streams(loop) for loop in loops}
    fetchers = {tile.buffer: loop for loop in sorted(loops, key=lambda loop: loop.cost) for tile in streams[loop]}
    passes = collections.Counter(buffer for loop in loops for buffer in {tile.buffer for tile in streams[loop]})
    chosen = [
        (loop, tile)
        for loop in loops
        for tile in streams[loop]
        if fetchers[tile.buffer] is loop and not _only_streams(loop, (passes[each.buffer] for each in streams[loop]))
    ]
    return [
        Prefetch(loop, tile, history, _lead(loop, tile))
        for history, (loop, tile) in enumerate(chosen, start=schedule.history_count)
    ]


def forecast(symbol: str, history: int, tile: Stored, otherwise: Number) -> str:
    """An expression for the bytes from a tile to the one that the same place in a kernel will see next."""
    return f"pt_foresee(PT_HISTORY({history}), &{symbol}, {tile.address}, {otherwise})"


def _streams(loop: VectorLoop) -> list[Stored]:
    """A loop's operands that lie in tensors and are large enough to be worth prefetching."""
    views = [tile for tile in (*stored_parts(loop.source), loop.target) if tile and tile.buffer.is_view]
    streams = [tile for tile in dict.fromkeys(views) if tile.buffer.size >= _LEAST_STREAM_BYTES and not tile.borrowed]
    if len(streams) > _MOST_STREAMS:
        return []
    return [tile for tile in streams if not _is_followed_by_the_cpu(loop, tile)]


def _is_large(tile: Stored) -> bool:
    """Whether its successor would leave the cache again before it is used."""
    return tile.buffer.size > _MOST_STREAM_BYTES + VIEW_BYTES


def _is_followed_by_the_cpu(loop: VectorLoop, tile: Stored) -> bool:
    """Whether it is large, and has rows so long that fetching the next only costs time."""
    return _is_large(tile) and loop.shape[-1] * width(tile.dtype) >= _LEAST_STREAM_BYTES


def _only_streams(loop: VectorLoop, passes: Iterable[int]) -> bool:
    """Whether it is the one light pass over long rows. The memory is then never idle, and the CPU follows by itself."""
    has_long_rows = loop.shape[-1] * width(loop.source.dtype) >= _LEAST_STREAM_BYTES
    return has_long_rows and loop.cost_per_element <= _LIGHT_PASS and max(passes) == 1


def _lead(loop: VectorLoop, stream: Stored) -> Number:
    """Some rows further on in the same tile. Long rows need no help."""
    if len(loop.shape) == 1:
        return 0
    rows = _LEAST_STREAM_BYTES // (loop.shape[-1] * width(stream.dtype))
    return product(rows, stream.strides[-2])
