"""Finds two accesses to the same elements, one of them a write, that nothing orders."""

from __future__ import annotations

from typing import NamedTuple

from pypto.findings import Finding, Severity
from pypto_core import Op
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import Region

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
        self.racing: set[tuple[Op | None, Op | None]] = set()
        """The launches between which a race was reported."""
        self._log = log

    def access(self, history: History, name: str, region: Region, new: Access) -> None:
        own = history.indexes.get(new.mode) or history.indexes.setdefault(new.mode, RegionIndex())
        kept = new
        for mode in () if self._reads_settled_data(history, new) else CONFLICTS[new.mode]:
            if (index := history.indexes.get(mode)) is None:
                continue
            for other in index.overlapping(region):
                for old in index[other]:
                    if self._is_race(name, old, new) and not self._log.has("race", name, old.op.span, new.op.span):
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
        if self._log.add(Finding("race", message, notes, _fix(old, new), name, region, severity=severity)):
            self.racing.add((old.strand.launch, new.strand.launch))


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


def _fix(old: Access, new: Access) -> str:
    first, second = old.strand.launch, new.strand.launch
    if old.strand.task == new.strand.task:
        who = "lane" if old.strand is new.strand else "block"
        return (
            f"give each {who} its own elements, add with atomic=pl.AtomicType.Add, or put pl.system.syncall() between"
        )
    assert first is not None and second is not None
    if first is second:
        return (
            f"the launches at {second.span} are not independent: give each its own elements, use pl.range for "
            "pl.parallel, or keep the last TaskId in a variable and add deps=[that]"
        )
    why = " (the chip does not hold a write back behind earlier reads)" if old.mode is READ else ""
    if first["named"] and first.results[-1].name:
        return f"add deps=[{first.results[-1].name}] to the launch at {second.span}{why}"
    return f"name the task at {first.span} with `as tid`, and add deps=[tid] to the launch at {second.span}{why}"
