"""A run's tasks on the chip's cores. All times are in microseconds.

The orchestrator submits tasks one after another. The schedulers hand out the blocks of ready tasks, the oldest first
and one at a time, to free cores. Blocks that run together share the memory's bandwidth.
"""

from __future__ import annotations

import collections
import heapq
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs

from pypto.ops.chips import Chip
from pypto_core import Span

_KINDS = ("mixed", "cube", "vector")


class Block(NamedTuple):
    """What a block needs, if it has the memory to itself."""

    work: float
    memory: float
    """How long its bytes would take at the whole chip's bandwidth."""


@attrs.frozen
class Job:
    """One task."""

    name: str
    span: Span | None
    kind: str
    """"cube", "vector" or "mixed"."""
    blocks: Sequence[Block]
    deps: Sequence[int]
    """Places of earlier jobs."""
    submit: float
    """What the orchestrator spends on it."""
    awaited: Sequence[int] = ()
    """The jobs whose results the orchestrator reads before it goes on to this one."""
    is_merged: bool = False
    """For advice: it is a later part of the kernel that it waits for, so only a barrier lies between them."""


class Placed(NamedTuple):
    """One block on the timeline. A mixed block is placed on its cube core."""

    core: int
    start: float
    end: float


@attrs.define
class Timing:
    """One job on the timeline."""

    ready: float = 0
    end: float = 0
    cause: int | None = None
    """The job whose end made it ready. None if it waited longest for the orchestrator."""
    blocks: list[Placed] = attrs.field(factory=list)


def cores_for(kind: str, chip: Chip) -> int:
    """How many blocks of this kind can run at once."""
    return chip.rates.clusters * (chip.cores.vector // chip.cores.cube if kind == "vector" else 1)


class _Cores:
    """Which are free. Cluster n has cube core n, and after all cubes, two vector cores."""

    def __init__(self, chip: Chip) -> None:
        self._cubes, self._lanes = chip.cores.cube, chip.cores.vector // chip.cores.cube
        self._free = {*range(cores_for("cube", chip)), *range(self._cubes, self._cubes + cores_for("vector", chip))}

    def choices(self, kind: str) -> list[tuple[int, ...]]:
        free = sorted(self._free)
        if kind == "vector":
            return [(core,) for core in free if core >= self._cubes]
        cubes = [core for core in free if core < self._cubes]
        if kind == "cube":
            return [(core,) for core in cubes]
        clusters = [(n, *range(self._cubes + n * self._lanes, self._cubes + (n + 1) * self._lanes)) for n in cubes]
        return [cluster for cluster in clusters if self._free.issuperset(cluster)]

    def take(self, cores: tuple[int, ...]) -> None:
        self._free.difference_update(cores)

    def give(self, cores: tuple[int, ...]) -> None:
        self._free.update(cores)


class Schedule:
    """`timings` has an entry for each job."""

    def __init__(self, jobs: Sequence[Job], chip: Chip) -> None:
        self._jobs, self._rates, self._cores = jobs, chip.rates, _Cores(chip)
        self.timings = [Timing() for _ in jobs]
        self._followers: list[list[int]] = [[] for _ in jobs]
        for number, job in enumerate(jobs):
            for earlier in job.deps:
                self._followers[earlier].append(number)
        self._missing = [len(job.deps) + 1 for job in jobs]
        """Its unfinished dependencies, and its submission."""
        self._unfinished = [len(job.blocks) for job in jobs]
        self._ended: set[int] = set()
        self._ready: dict[str, collections.deque[int]] = {kind: collections.deque() for kind in _KINDS}
        self._events: list[tuple[float, int, Callable[..., None], tuple[object, ...]]] = []
        self._order = itertools.count()
        self._submitted = 0
        self._now = self._orchestrator = self._schedulers = self._demand = 0.0
        self._submit()
        while self._events:
            self._now, _, action, args = heapq.heappop(self._events)
            action(*args)
            if not self._events or self._events[0][0] > self._now:
                self._dispatch()

    @property
    def microseconds(self) -> float:
        return max((timing.end for timing in self.timings), default=0.0)

    def critical_path(self) -> list[int]:
        """The jobs that each waited for the one before, up to the one that ends last."""
        number = max(range(len(self._jobs)), key=lambda n: self.timings[n].end, default=None)
        path = []
        while number is not None:
            path.append(number)
            number = self.timings[number].cause
        return path[::-1]

    def _at(self, time: float, action: Callable[..., None], *args: object) -> None:
        heapq.heappush(self._events, (time, next(self._order), action, args))

    def _submit(self, cause: int | None = None) -> None:
        while self._submitted < len(self._jobs) and self._ended.issuperset(self._jobs[self._submitted].awaited):
            self._orchestrator = max(self._orchestrator, self._now) + self._jobs[self._submitted].submit
            self._at(self._orchestrator, self._release, self._submitted, cause)
            self._submitted += 1

    def _release(self, number: int, cause: int | None) -> None:
        self._missing[number] -= 1
        if self._missing[number]:
            return
        self.timings[number].ready, self.timings[number].cause = self._now, cause
        if self._jobs[number].blocks:
            self._ready[self._jobs[number].kind].append(number)
        else:
            self._end(number)

    def _dispatch(self) -> None:
        for kind in sorted(filter(self._ready.get, _KINDS), key=lambda kind: self.timings[self._ready[kind][0]].ready):
            queue, choices = self._ready[kind], self._cores.choices(kind)
            wave: list[tuple[int, Block, tuple[int, ...]]] = []
            placed = len(self.timings[queue[0]].blocks)
            for cores in choices:
                if not queue:
                    break
                wave.append((queue[0], self._jobs[queue[0]].blocks[placed], cores))
                placed += 1
                if placed == len(self._jobs[queue[0]].blocks):
                    queue.popleft()
                    placed = 0
            self._start(wave)

    def _start(self, wave: Sequence[tuple[int, Block, tuple[int, ...]]]) -> None:
        """A block's demand is the share of the bandwidth that it would use. Above 1 in all, each is slowed alike."""
        demands = [block.memory / block.work if block.memory else 0 for _, block, _ in wave]
        self._demand += sum(demands)
        for (number, block, cores), demand in zip(wave, demands, strict=True):
            self._cores.take(cores)
            start = self._now if self._jobs[number].is_merged else self._dispatched()
            fair_share = demand / self._demand if demand else 1
            end = start + max(block.work, block.memory / fair_share)
            self.timings[number].blocks.append(Placed(cores[0], start, end))
            self._at(end, self._finish, number, cores, demand)

    def _dispatched(self) -> float:
        """When the next block starts on its core."""
        self._schedulers = max(self._schedulers, self._now) + self._rates.dispatch_microseconds
        return self._schedulers + self._rates.pickup_microseconds

    def _hand_over(self, job: Job) -> float:
        if not job.is_merged:
            return self._rates.release_microseconds
        return self._rates.barrier_cycles / self._rates.cycles_per_microsecond if len(job.blocks) > 1 else 0

    def _finish(self, number: int, cores: tuple[int, ...], demand: float) -> None:
        self._cores.give(cores)
        self._demand = max(0.0, self._demand - demand)
        self._unfinished[number] -= 1
        if not self._unfinished[number]:
            self._end(number)

    def _end(self, number: int) -> None:
        self.timings[number].end = self._now
        self._ended.add(number)
        for follower in self._followers[number]:
            self._at(self._now + self._hand_over(self._jobs[follower]), self._release, follower, number)
        self._submit(number)
