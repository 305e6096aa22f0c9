"""What to change. Each kind is tried on the model: the run is scheduled again as if one kernel had been changed."""

from __future__ import annotations

import collections
import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from pypto.ops.chips import Chip
from pypto_core import Span

from .jobs import Jobs, microseconds
from .pipes import BlockTime
from .schedule import Block, Job, Schedule

_KERNELS_TRIED = 6
_LEAST_GAIN = 0.02
"""Of the run. Less is lost in the estimate's own error."""


@attrs.frozen
class Advice:
    """One change, and what it would gain by the estimate, if nothing else changed."""

    kind: str
    kernel: str
    span: Span | None
    text: str
    microseconds: float


class _Change(NamedTuple):
    kind: str
    span: Span | None
    text: str
    job: Callable[[int], Job]
    """What becomes of one of the kernel's tasks, by its place."""


def _greatest(by_line: Mapping[Span | None, float]) -> Span | None:
    return max(by_line, key=by_line.__getitem__)


class Adviser:
    """For one run."""

    def __init__(self, jobs: Jobs, schedule: Schedule, chip: Chip) -> None:
        self._jobs, self._schedule, self._chip = jobs, schedule, chip

    def advice(self) -> list[Advice]:
        """For the kernels that take most of the critical path, with the greatest gain first."""
        on_path: dict[str, float] = collections.defaultdict(float)
        for number in self._schedule.critical_path():
            timing = self._schedule.timings[number]
            on_path[self._jobs.jobs[number].name] += timing.end - timing.ready
        longest = heapq.nlargest(_KERNELS_TRIED, on_path, key=on_path.__getitem__)
        found = [advice for name in longest for advice in self._for_kernel(name)]
        return sorted(found, key=lambda advice: -advice.microseconds)

    def _for_kernel(self, name: str) -> Iterator[Advice]:
        places = [number for number, job in enumerate(self._jobs.jobs) if job.name == name]
        times = [time for number in places for time in self._jobs.times(number)]
        for change in self._changes(places, times) if times else ():
            jobs = list(self._jobs.jobs)
            for number in places:
                jobs[number] = change.job(number)
            gain = self._schedule.microseconds - Schedule(jobs, self._chip).microseconds
            if gain > _LEAST_GAIN * self._schedule.microseconds:
                yield Advice(change.kind, name, change.span, change.text, gain)

    def _changes(self, places: Sequence[int], times: Sequence[BlockTime]) -> Iterator[_Change]:
        jobs, rates, first = self._jobs, self._chip.rates, self._jobs.jobs[places[0]]
        cores = self._chip.cores.vector if first.kind == "vector" else self._chip.cores.cube
        typical = max({id(time): time for time in times}.values(), key=lambda time: sum(time.phases))
        work = microseconds(sum(typical.phases), rates)
        if any(typical.waste.values()):
            text = f"these rows are shorter than the memory's least of {rates.burst_bytes} bytes: widen the tile"
            line = _greatest(typical.waste)
            yield _Change("short-rows", line, text, lambda n: jobs.job(n, jobs.times(n, waste=0)))
        if typical.unstaged_loads:
            text = "the core waits for this load in each turn of its loop: write the loop as pl.pipeline(..., stage=2)"
            yield _Change("pipelining", _greatest(typical.unstaged_loads), text, self._pipelined)
        if len(times) > cores:
            text = f"{len(times)} blocks of {work:.1f} us pay much for their dispatch: give more work to each of fewer"
            yield _Change("small-tasks", first.span, text, self._regrouped(places, cores))
        elif len(times) < cores:
            text = f"this keeps {len(times)} of {cores} cores busy: share its work out among more blocks"
            share = cores // len(places)
            yield _Change("idle-cores", first.span, text, lambda n: self._with_blocks(n, share))

    def _pipelined(self, number: int) -> Job:
        """The busiest pipe, and one round trip to the memory at each end, are then all that is left."""

        def overlapped(time: BlockTime) -> BlockTime:
            least = max(time.busy.values(), default=0) + 2 * self._chip.rates.memory_latency
            share = min(1.0, least / max(1.0, sum(time.phases)))
            return attrs.evolve(time, phases=[phase * share for phase in time.phases])

        return self._jobs.job(number, list(map(overlapped, self._jobs.times(number))))

    def _with_blocks(self, number: int, count: int) -> Job:
        """The same work in so many equal blocks, each of which has to start, and to wait for its first load."""
        job, rates = self._jobs.jobs[number], self._chip.rates
        fixed = rates.block_microseconds + microseconds(2 * rates.memory_latency, rates)
        work = sum(max(0.0, block.work - fixed) for block in job.blocks)
        block = Block(fixed + work / count, sum(block.memory for block in job.blocks) / count)
        return attrs.evolve(job, blocks=[block] * count if job.blocks else [])

    def _regrouped(self, places: Sequence[int], cores: int) -> Callable[[int], Job]:
        """One block for each core. If there are more tasks than that, every few of them become one."""
        group = -(-len(places) // cores)
        order = {number: n for n, number in enumerate(places)}

        def job(number: int) -> Job:
            own = self._with_blocks(number, min(len(self._jobs.jobs[number].blocks), max(1, cores // len(places))) or 1)
            if order[number] % group:
                return attrs.evolve(own, blocks=[], submit=0)
            return attrs.evolve(own, blocks=[Block(work * group, memory * group) for work, memory in own.blocks])

        return job
