"""Changes to one kernel: its tiles, its loops, and how its work is cut into blocks."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Callable, Iterator, Mapping

import attrs

from pypto.ops.chips import Chip
from pypto_core import Span
from pypto_machine.code import instructions

from ..jobs import Jobs, microseconds
from ..pipes import BlockTime
from ..schedule import Block, Job, cores_for
from .change import Change

_SMALL = 4
"""A block is small if its work takes less than so many times what it costs to start one."""


def _costliest(by_line: Mapping[Span | None, float]) -> Span | None:
    return max(by_line, key=by_line.__getitem__)


def _shortened(time: BlockTime, cycles: float) -> BlockTime:
    share = min(1.0, cycles / max(1.0, sum(time.phases)))
    return attrs.evolve(time, phases=[phase * share for phase in time.phases])


class KernelChanges:
    """Those that make sense for the kernel of this name."""

    def __init__(self, jobs: Jobs, name: str, chip: Chip) -> None:
        self._jobs, self._name, self._chip, self._rates = jobs, name, chip, chip.rates
        self._places = [number for number, job in enumerate(jobs.jobs) if job.name == name]
        self._first = jobs.jobs[self._places[0]]
        self._cores = cores_for(self._first.kind, chip)

    def all(self) -> Iterator[Change]:
        if times := [time for number in self._places for time in self._jobs.times(number)]:
            yield from self._of_code(max(times, key=lambda time: sum(time.phases)))
            yield from self._of_grid(len(times))

    def _change(self, kind: str, span: Span | None, text: str, job: Callable[[int], Job]) -> Change:
        return Change(kind, self._name, span, text, {number: job(number) for number in self._places})

    def _of_code(self, longest: BlockTime) -> Iterator[Change]:
        jobs = self._jobs
        if any(longest.waste.values()):
            text = (
                f"the memory moves at least {self._rates.burst_bytes} bytes of a row, and these rows are shorter: "
                "widen the tile, or store the tensor transposed"
            )
            yield self._change(
                "short-rows", _costliest(longest.waste), text, lambda n: jobs.job(n, jobs.times(n, waste=0))
            )
        if longest.unstaged_loads:
            text = "the core waits for this load in each turn of its loop: write the loop as pl.pipeline(..., stage=2)"
            yield self._change("pipelining", _costliest(longest.unstaged_loads), text, self._each(self._overlapped))
        if longest.looped_loads and self._has_room_to_double():
            text = "each turn of this loop does little, and the buffers have room: take tiles of twice the size"
            yield self._change(
                "small-tiles", _costliest(longest.looped_loads), text, self._each(self._in_half_the_turns)
            )

    def _each(self, changed: Callable[[BlockTime], BlockTime]) -> Callable[[int], Job]:
        def job(number: int) -> Job:
            times = self._jobs.times(number)
            distinct = {id(time): time for time in times}
            new = {key: changed(time) for key, time in distinct.items()}
            return self._jobs.job(number, [new[id(time)] for time in times])

        return job

    def _least(self, time: BlockTime) -> float:
        """The busiest pipe, and one round trip to the memory at each end."""
        return max(time.busy.values(), default=0) + 2 * self._rates.memory_latency

    def _overlapped(self, time: BlockTime) -> BlockTime:
        """With two stages, no more than two turns are under way at once."""
        return _shortened(time, max(self._least(time), sum(time.phases) / 2))

    def _in_half_the_turns(self, time: BlockTime) -> BlockTime:
        """The pipes have as much to do, and wait half as often."""
        work = sum(cycles for (_, pipe), cycles in time.busy.items() if pipe != "S") + 2 * self._rates.memory_latency
        return _shortened(time, (sum(time.phases) + min(work, sum(time.phases))) / 2)

    def _has_room_to_double(self) -> bool:
        ends: dict[str, int] = collections.defaultdict(int)
        for instruction in instructions(self._jobs.tasks[self._places[0]].model.kernel.code):
            for buffer in (tile.buffer for tile in instruction.tiles):
                ends[buffer.space] = max(ends[buffer.space], buffer.address + buffer.size)
        return all(2 * ends[space] <= self._chip.capacity[space] for space in ("Vec", "Mat"))

    def _of_grid(self, blocks: int) -> Iterator[Change]:
        cores, span = self._cores, self._first.span
        work = statistics.fmean(block.work for number in self._places for block in self._jobs.jobs[number].blocks)
        if blocks < cores:
            text = f"this keeps {blocks} of {cores} cores busy: share its work out among more blocks"
            share = max(1, cores // len(self._places))
            yield self._change("idle-cores", span, text, lambda number: self._with_blocks(number, share))
        elif work < _SMALL * self._start_of_a_block():
            text = f"{blocks} blocks of {work:.1f} us pay much for their dispatch: give more work to each of fewer"
            yield self._change("small-tasks", span, text, self._regrouped())
        else:
            text = f"some of the {cores} cores wait while others finish these {blocks} blocks: give each an equal share"
            yield self._change("uneven-blocks", span, text, self._regrouped())

    def _start_of_a_block(self) -> float:
        """Until it has its first tile, and again for its last store."""
        return self._rates.block_microseconds + microseconds(2 * self._rates.memory_latency, self._rates)

    def _with_blocks(self, number: int, count: int) -> Job:
        """The same work in so many equal blocks."""
        job, start = self._jobs.jobs[number], self._start_of_a_block()
        work = sum(max(0.0, block.work - start) for block in job.blocks)
        block = Block(start + work / count, sum(block.memory for block in job.blocks) / count)
        return attrs.evolve(job, blocks=[block] * count if job.blocks else [])

    def _regrouped(self) -> Callable[[int], Job]:
        """One block for each core. If there are more tasks than that, every few of them become one."""
        group = -(-len(self._places) // self._cores)
        order = {number: n for n, number in enumerate(self._places)}

        def job(number: int) -> Job:
            own = self._with_blocks(number, max(1, self._cores // len(self._places)))
            if order[number] % group:
                return attrs.evolve(own, blocks=[], submit=0)
            return attrs.evolve(own, blocks=[Block(work * group, memory * group) for work, memory in own.blocks])

        return job
