"""The checker's buffers for windows. All dispatches of a call share them, so races and garbage cross ranks."""

from __future__ import annotations

import collections
from collections.abc import Iterable

import attrs

from pypto_core import Memory as Domain
from pypto_core import Placement, Windows
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import address_of, layout_of

from ..cache_lines import LINE_BYTES
from ..memory import Buffer, Memory
from ..races import Access, History


@attrs.define(eq=False, kw_only=True)
class WindowCopy(Buffer):
    """One rank's copy of a window buffer. It starts as sound data: zeros, or what an earlier call has left."""

    rank: int


@attrs.define
class _Stretch:
    """The bytes of a domain that overlapping windows cover."""

    name: str
    start: int
    stop: int


def _merged(stretches: Iterable[_Stretch]) -> list[_Stretch]:
    merged: list[_Stretch] = []
    for stretch in sorted(stretches, key=lambda stretch: stretch.start):
        if merged and stretch.start < merged[-1].stop:
            merged[-1].stop = max(merged[-1].stop, stretch.stop)
        else:
            merged.append(stretch)
    return merged


def window_memory(windows: Windows, arguments: Iterable[tuple[str, Placement]]) -> Memory:
    """Every copy of these windows. A buffer has the name of the first parameter that is given its start."""
    stretches: dict[Domain, list[_Stretch]] = collections.defaultdict(list)
    for name, window in arguments:
        reach = layout_of(window.shape, window.strides, window.dtype.itemsize).reach
        stretches[window.memory].append(_Stretch(name, window.offset, window.offset + reach))
    memory = Memory()
    for domain, listed in stretches.items():
        buffers = _merged(listed)
        for device, copy in zip(domain.devices, windows.copies[domain], strict=True):
            assert copy is not None
            history, lines = History(), RegionIndex[Access]()  # neighbouring buffers can share a cache line
            for buffer in buffers:
                start, size = address_of(copy) + buffer.start, buffer.stop - buffer.start
                shared = {"history": history, "cached_lines": lines, "line_offset": buffer.start % LINE_BYTES}
                memory.add(WindowCopy(buffer.name, start, size, rank=device, **shared))  # type: ignore[arg-type]
    return memory


class RankMemory(Memory):
    """The buffers of one dispatch, and the windows of all."""

    def __init__(self, windows: Memory) -> None:
        super().__init__()
        self._windows = windows

    def buffer_at(self, address: int) -> Buffer | None:
        return self._windows.buffer_at(address) or super().buffer_at(address)
