"""Races within a dispatch and across ranks, where signals can order two accesses too."""

from __future__ import annotations

from collections.abc import Hashable
from typing import cast

from pypto.findings import Finding
from pypto.ops import primitives as prim

from ..log import Log
from ..memory import Buffer
from ..races import READ, Access, History, RaceFinder, common_region
from .order import RankOrder, RankStrand
from .timeline import Clock, Timeline
from .windows import WindowCopy

_NOTIFIES = (prim.signal_add, prim.signal_set)


def party(access: Access) -> str:
    """Who makes an access, to a reader who thinks of all ranks."""
    strand = access.strand
    who = f"task `{strand.launch['callee']}`" if strand.launch else "orchestration"
    if strand.blocks > 1:
        who = f"block {strand.block} of {who}"
    if access.lane:
        who = f"lane {access.lane.number} of {who}"
    return f"on rank {strand.rank}, {who}"


def clock_of(access: Access) -> Clock:
    """For the access that is being made."""
    return cast(RankStrand, access.strand).clock()


class RankRaces(RaceFinder):
    """The finder of one dispatch. A window's history also holds the accesses of all others."""

    order: RankOrder

    def __init__(self, log: Log, order: RankOrder, timeline: Timeline) -> None:
        super().__init__(log, order)
        self._timeline = timeline
        self._window: WindowCopy | None = None
        self._relied_on: set[Hashable] = set()

    def aim_at(self, buffer: Buffer) -> None:
        """The next access is to this buffer."""
        self._window = buffer if isinstance(buffer, WindowCopy) else None

    def _reads_settled_data(self, history: History, new: Access) -> bool:
        return self._window is None and super()._reads_settled_data(history, new)

    def _is_ordered_without_signals(self, old: Access, new: Access) -> bool:
        first, second = old.strand, new.strand
        if first.dispatch != second.dispatch:
            return first.rank == second.rank
        if not (first.launch and second.launch):  # `WatchedHost` judges orchestration against its own tasks
            return True
        return super().is_ordered(old, new)

    def is_ordered(self, old: Access, new: Access) -> bool:
        return self._is_ordered_without_signals(old, new) or clock_of(new).past.has(old.moment)

    def _replaces(self, old: Access, new: Access) -> bool:
        return self._is_ordered_without_signals(old, new) and bool(new.strand.launch or not old.strand.launch)

    def _is_race(self, name: str, old: Access, new: Access) -> bool:
        if self._is_ordered_without_signals(old, new):
            return False
        clock = clock_of(new)
        if not clock.past.has(old.moment):
            return True
        if (key := (old.moment, clock, old.op, new.op)) not in self._relied_on:
            self._relied_on.add(key)
            self._timeline.do(self._confirm, self._window, name, old, new, clock)
        return False

    def _confirm(self, window: WindowCopy | None, name: str, old: Access, new: Access, clock: Clock) -> None:
        """A step of the timeline, since the waits that order the two may turn out to need less."""
        if not clock.past.has(old.moment):
            self._window = window
            self._report(name, old, new)

    def _report(self, name: str, old: Access, new: Access) -> None:
        if old.strand.dispatch == new.strand.dispatch:
            super()._report(name, old, new)
            return
        assert self._window is not None
        region = common_region(old, new)
        message = f"a race on the window `{name}`{region} of rank {self._window.rank}: no signal orders these accesses"
        notes = tuple((one.op.span, f"{party(one)} {_deed(one)} it here") for one in (old, new))
        self._log.whole.add(Finding("race", message, notes, _fix(old, new), name, region))


def _deed(access: Access) -> str:
    return "notifies" if access.op.definition in _NOTIFIES else access.mode


def _fix(old: Access, new: Access) -> str:
    if any(one.op.definition in _NOTIFIES for one in (old, new)) and READ not in (old.mode, new.mode):
        return (
            "clear a signal only after a wait that needs its last notify, and before anything that lets the peer send "
            "the next; or take the count back with a negative pld.NotifyOp.AtomicAdd"
        )
    return (
        "notify after the access that must come first, and before the other, wait for a value that the signal cannot "
        "reach without that notify; to use a window again, its reader must notify the writer too"
    )
