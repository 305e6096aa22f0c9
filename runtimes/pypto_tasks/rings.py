"""The chip's budget of heap bytes and task slots, which open scopes hold. `c/scopes.c` is the C form."""

from __future__ import annotations

import os

import attrs

from pypto_core import RunOptions, Span

from . import messages
from .options import RING_HEAP, RING_TASK_WINDOW, RINGS

ALIGNMENT = 1024
DEFAULT_LIMITS = {"ring_heap": 256 << 20, "ring_task_window": 16384}
MACHINE_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@attrs.define
class _Holder:
    """An open scope, and how much of its ring it holds."""

    span: Span | None
    ring: int
    held: dict[str, int] = attrs.field(factory=lambda: dict.fromkeys(DEFAULT_LIMITS, 0))


class Rings:
    """With `reclaims`, a scope's depth picks its ring, and closing it gives back what it took.

    Without, there is one ring, and nothing comes back.
    """

    def __init__(self, options: RunOptions, *, reclaims: bool) -> None:
        self.heap_peak_bytes = 0
        self._reclaims = reclaims
        self._chosen = {option.name: options[option] for option in (RING_HEAP, RING_TASK_WINDOW)}
        self._used = {option: [0] * RINGS for option in DEFAULT_LIMITS}
        self._holders = [_Holder(None, 0)]
        self._warned: set[str] = set()

    def open_scope(self, span: Span | None) -> None:
        if self._reclaims:
            self._holders.append(_Holder(span, min(len(self._holders), RINGS - 1)))

    def close_scope(self) -> None:
        if self._reclaims:
            holder = self._holders.pop()
            for option, amount in holder.held.items():
                self._used[option][holder.ring] -= amount

    def take_bytes(self, size: int, name: str, span: Span | None) -> None:
        if not 0 <= size <= MACHINE_BYTES:
            raise messages.bad_allocation(name, size, span)
        self._take("ring_heap", -(-size // ALIGNMENT) * ALIGNMENT, name, span)
        self.heap_peak_bytes = max(self.heap_peak_bytes, sum(self._used["ring_heap"]))

    def take_slot(self, name: str, span: Span | None) -> None:
        self._take("ring_task_window", 1, name, span)

    def _take(self, option: str, amount: int, name: str, span: Span | None) -> None:
        ring = self._holders[-1].ring
        self._holders[-1].held[option] += amount
        self._used[option][ring] += amount
        needed, chosen = self._used[option][ring], self._chosen[option][ring]
        limit = chosen or DEFAULT_LIMITS[option]
        if needed > limit and (chosen or option not in self._warned):
            self._warned.add(option)
            holder = max(self._holders[ring:], key=lambda holder: holder.held[option]).span
            messages.ring_is_full(
                option, name, needed, limit, span, holder, chosen=bool(chosen), reclaims=self._reclaims
            )
