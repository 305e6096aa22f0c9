"""Gives a schedule's buffers their offsets in scratch memory. Those that are never in use together share bytes."""

from __future__ import annotations

import bisect
import heapq
import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..code import Nest, Step
from .steps import Schedule, TileStep
from .tiles import Buffer

ALIGNMENT = 64
HISTORY_BYTES = 32
"""sizeof(pt_history). These records come first, and share their bytes with nothing."""


class Layout(NamedTuple):
    """Where a kernel's buffers lie, and the bytes that they take in all."""

    offsets: Mapping[Buffer, int]
    size: int


class _FreeBytes:
    """The gaps in scratch memory, in order. The last has no end."""

    def __init__(self, start: int) -> None:
        self._gaps = [(start, sys.maxsize)]

    def take(self, size: int) -> int:
        """The start of the lowest gap that holds this many bytes."""
        place, (start, end) = next(pair for pair in enumerate(self._gaps) if pair[1][0] + size <= pair[1][1])
        self._gaps[place : place + 1] = [(start + size, end)] if start + size < end else []
        return start

    def give_back(self, start: int, end: int) -> None:
        first = last = bisect.bisect(self._gaps, (start, end))
        if first and self._gaps[first - 1][1] == start:
            first -= 1
            start = self._gaps[first][0]
        if self._gaps[last][0] == end:
            end = self._gaps[last][1]
            last += 1
        self._gaps[first:last] = [(start, end)]


class _LiveRanges:
    """The numbers of the first and the last step that need each buffer."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.first: dict[Buffer, int] = {}
        self.last: dict[Buffer, int] = {}
        self._now = 0
        self._visit(steps)

    def _visit(self, steps: Iterable[Step]) -> set[Buffer]:
        """Returns the buffers that these steps use."""
        used: set[Buffer] = set()
        for step in steps:
            self._now += 1
            if isinstance(step, TileStep):
                used |= step.uses
                for buffer in step.uses:
                    self.first.setdefault(buffer, self._now)
                    self.last[buffer] = self._now
            elif isinstance(step, Nest):
                start = self._now
                inside = self._visit(step.steps)
                used |= inside
                if step.repeats:  # what a loop takes from outside stays in use until its last iteration
                    self.last.update({buffer: self._now for buffer in inside if self.first[buffer] < start})
        return used


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def lay_out(schedule: Schedule, history_count: int) -> Layout:
    """Each buffer, in order of first use, takes the lowest gap that holds it."""
    live = _LiveRanges(schedule.steps)
    offsets: dict[Buffer, int] = {}
    total = _aligned(history_count * HISTORY_BYTES)
    free = _FreeBytes(total)
    taken: list[tuple[int, int, int]] = []  # a heap of each buffer's last step, start and end
    for buffer in sorted((buffer for buffer in schedule.buffers if buffer in live.first), key=live.first.__getitem__):
        while taken and taken[0][0] < live.first[buffer]:
            free.give_back(*heapq.heappop(taken)[1:])
        size = _aligned(buffer.size)
        offset = offsets[buffer] = free.take(size)
        if size:
            heapq.heappush(taken, (live.last[buffer], offset, offset + size))
        total = max(total, offset + size)
    return Layout(offsets, total)
