"""Finds two accesses to the same elements, one of them a write, that nothing orders."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import attrs

from pypto.findings import Finding, Severity
from pypto.ops import primitives as prim
from pypto.run_page.record import Race
from pypto_core import Op
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import Region

from . import race_fixes
from .log import Log, region_text
from .order import Lane, TaskOrder, WatchedStrand

READ, WRITE, ATOMIC = "reads", "writes", "adds to"
CONFLICTS = {READ: (WRITE, ATOMIC), WRITE: (READ, WRITE, ATOMIC), ATOMIC: (READ, WRITE)}
_MANY_WRITERS = 32


class Access(NamedTuple):
    """One read or write of a box: who made it, and when by that strand's clock."""

    strand: WatchedStrand
    time: int
    lane: Lane | None
    op: Op
    mode: str
    view: Region
    box: tuple[slice, ...]
    changes_nothing: bool = False
    """For a lane's store: whether the elements hold its values already."""
    moment: int = 0


class History:
    """The accesses to one buffer that a later one could still race with."""

    def __init__(self) -> None:
        self.indexes: dict[str, RegionIndex[Access]] = {}
        self.writers: set[int] = set()
        """The tasks that have written it, until there are too many to ask about each."""
        self.verdict = -1, False
        """A task, and whether it comes after all of those."""


class RaceFinder:
    """Compares each new access with the earlier ones to its buffer."""

    def __init__(self, log: Log, order: TaskOrder) -> None:
        self.order = order
        self.found: list[Race] = []
        self.newest_tasks: dict[Op | None, int] = {}
        """Of each launch."""
        self._log = log
        self._known: set[Hashable] = set()
        self._reported: dict[Hashable, int] = {}
        """Places in `found`, by the pair of accesses."""

    def access(self, history: History, name: str, region: Region, new: Access) -> None:
        own = history.indexes.get(new.mode) or history.indexes.setdefault(new.mode, RegionIndex())
        kept = new
        for mode in () if self._reads_settled_data(history, new) else CONFLICTS[new.mode]:
            if (index := history.indexes.get(mode)) is None:
                continue
            for other in index.overlapping(region):
                for old in index[other]:
                    if self._is_race(name, old, new) and self._is_news(name, old, new):
                        self._report(name, old, new)
                    elif new.changes_nothing and other == region and _repeats_other_lane(old, new):
                        kept = new._replace(lane=None)  # either lane may count on it
                # Whoever races with what this write replaces, races with this write too.
                if new.mode is WRITE and (other == region or region.covers(other)):
                    index.remove(other)
        own.add(region, ())
        alike = own[region]
        if alike and alike[-1].op is new.op and self._replaces(alike[-1], new):
            alike[-1] = kept
        elif len(alike) < 2 or not all(old.op is new.op and _same_phase(old, new) for old in alike[-2:]):
            alike.append(kept)  # two strands of a task stand for all: any other strand differs from one of them

    def _is_race(self, name: str, old: Access, new: Access) -> bool:
        """For two accesses that conflict."""
        return not self.is_ordered(old, new)

    def _is_news(self, name: str, old: Access, new: Access) -> bool:
        """For two accesses that race. Each pair of launches needs a fix of its own, so each is reported."""
        case = _pair(name, old, new), self._is_of_newest_task(old)
        is_known = case in self._known
        self._known.add(case)
        return not is_known

    def _is_of_newest_task(self, access: Access) -> bool:
        return self.newest_tasks.get(access.strand.launch) == access.strand.task

    def _replaces(self, old: Access, new: Access) -> bool:
        """For two of one op to the same elements: whether all that races with the old one races with the new one."""
        return self.is_ordered(old, new)

    def _reads_settled_data(self, history: History, new: Access) -> bool:
        """Most reads come after every write to their buffer, and then no element needs a look."""
        task, writers = new.strand.task, history.writers
        if len(writers) >= _MANY_WRITERS:
            return False
        if new.mode is not READ:
            writers.add(task)
            history.verdict = -1, False
        if task in writers:
            return False
        if history.verdict[0] != task:
            history.verdict = task, all(map(self.order.precedes, writers))
        return history.verdict[1]

    def is_ordered(self, old: Access, new: Access) -> bool:
        if old.strand is new.strand:
            return new.lane is None or not _are_lanes_side_by_side(old, new)
        if old.strand.task == new.strand.task:
            return new.strand.known.get(old.strand, -1) >= old.time
        return self.order.precedes(old.strand.task)

    def _report(self, name: str, old: Access, new: Access) -> None:
        region = common_region(old, new)
        notes = tuple((access.op.span, f"{actor(access, old, new)} {access.mode} it here") for access in (old, new))
        message = f"a race on `{name}`{region}: nothing orders these two accesses on the chip"
        # Outside one region, the lanes may be far enough apart, and one core may do the work of both.
        severity: Severity = "warning" if old.strand is new.strand and not _in_one_region(old, new) else "error"
        launches = [strand.launch.span for strand in (old.strand, new.strand) if strand.launch]
        finding = Finding("race", message, notes, self._fix(old, new), name, region, severity=severity)
        if self._log.add(finding, launches=() if old.strand.task == new.strand.task else launches):
            self._reported[_pair(name, old, new)] = len(self.found)
            self.found.append(Race(self._log.findings[-1], old.strand.task, new.strand.task))
        elif (place := self._reported.get(_pair(name, old, new))) is not None and not self._is_of_newest_task(old):
            self._widen_fix(place, finding.fix)

    def _widen_fix(self, place: int, fix: str) -> None:
        """The race is with an older task of a loop too, so an edge to its newest would not be enough."""
        race, findings = self.found[place], self._log.findings
        wider = findings[findings.index(race.finding)] = attrs.evolve(race.finding, fix=fix)
        self.found[place] = race._replace(finding=wider)

    def _fix(self, old: Access, new: Access) -> str:
        if old.strand.task == new.strand.task:
            return _fix_within_a_task(old, new)
        first, second = old.strand.launch, new.strand.launch
        assert first is not None and second is not None
        is_newest = self._is_of_newest_task(old)
        return race_fixes.between_tasks(first, second, is_newest=is_newest, earlier_reads=old.mode is READ)


def _pair(name: str, old: Access, new: Access) -> Hashable:
    is_one_task = old.strand.task == new.strand.task
    return name, old.op, new.op, old.strand.launch, new.strand.launch, is_one_task


def common_region(old: Access, new: Access) -> str:
    box = new.box
    if old.view == new.view and len(old.box) == len(box):
        box = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(old.box, box, strict=True))
    return region_text(box)


def _are_of_two_lanes(old: Access, new: Access) -> bool:
    return bool(old.strand is new.strand and old.lane and new.lane and old.lane.number != new.lane.number)


def _repeats_other_lane(old: Access, new: Access) -> bool:
    """Both lanes often compute the same tile, and each stores it."""
    return new.changes_nothing and old.mode is WRITE and _are_of_two_lanes(old, new)


def _are_lanes_side_by_side(old: Access, new: Access) -> bool:
    """Whether two accesses are of the two lanes of one strand, which have not met between them."""
    if not (old.lane and new.lane and _are_of_two_lanes(old, new)):
        return False
    have_met = (old.time, old.lane.meetings) != (new.time, new.lane.meetings)
    return _in_one_region(old, new) or not (have_met or _repeats_other_lane(old, new))


def _in_one_region(old: Access, new: Access) -> bool:
    return bool(old.lane and new.lane and old.lane.region and old.lane.region is new.lane.region)


def _same_phase(old: Access, new: Access) -> bool:
    a, b = old.strand, new.strand
    is_alike = (a.member, old.time, old.moment) == (b.member, new.time, new.moment)
    return a.task == b.task and is_alike and not (a.known or b.known)


def actor(access: Access, old: Access, new: Access) -> str:
    strand = access.strand
    task = f"task `{strand.launch['callee']}`" if strand.launch else "a task"
    if old.strand.dispatch != new.strand.dispatch:
        return f"{task} on rank {strand.rank}"
    if old.strand.task != new.strand.task:
        return f"an earlier {task}" if access is old and old.strand.launch is new.strand.launch else task
    if old.strand is new.strand and access.lane:
        return f"lane {access.lane.number} of {task}"
    part = f"member {strand.member} of " if old.strand.block == new.strand.block else ""
    return f"{part}block {strand.block} of {task}"


def _fix_within_a_task(old: Access, new: Access) -> str:
    who = "lane" if old.strand is new.strand else "member" if old.strand.block == new.strand.block else "block"
    ways = [f"give each {who} its own elements"]
    if READ not in (old.mode, new.mode) and {old.op.definition, new.op.definition} <= {prim.store, prim.accumulate}:
        ways.append("for a sum, store with atomic=pl.AtomicType.Add")
    if old.op is not new.op:
        ways.append("put pl.system.syncall() between")
    return "; or ".join(ways)
