"""Gives a schedule's buffers their offsets in scratch memory. Those that are never in use together share bytes."""

from __future__ import annotations

import bisect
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


class _Taken(NamedTuple):
    """Bytes that belong to a buffer up to some step."""

    start: int
    end: int
    last_step: int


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
    total = base = _aligned(history_count * HISTORY_BYTES)
    taken: list[_Taken] = []
    for buffer in sorted((buffer for buffer in schedule.buffers if buffer in live.first), key=live.first.__getitem__):
        taken = [other for other in taken if other.last_step >= live.first[buffer]]
        size, offset = _aligned(buffer.size), base
        for other in taken:
            if offset + size <= other.start:
                break
            offset = other.end
        bisect.insort(taken, _Taken(offset, offset + size, live.last[buffer]))
        offsets[buffer] = offset
        total = max(total, offset + size)
    return Layout(offsets, total)
