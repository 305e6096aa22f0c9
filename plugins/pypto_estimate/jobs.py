"""From the tasks that a run has made to what the scheduler needs of each."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from pypto.ops.chips import Chip, Rates
from pypto_tasks.regions import Region

from .pipes import BlockTime
from .recording import RecordedTask
from .schedule import Block, Job


def microseconds(cycles: float, rates: Rates) -> float:
    return cycles / rates.cycles_per_microsecond


class Jobs:
    """`jobs` has one for each task. The estimate is of a warm run, whose data is in L2 if all of it fits there."""

    def __init__(self, tasks: Sequence[RecordedTask], chip: Chip, *, orchestrates_on_chip: bool) -> None:
        self._rates, self._orchestrates_on_chip = chip.rates, orchestrates_on_chip
        self.tasks = tasks
        self._first_touched = self._first_touches()
        self._missed = max(0.0, 1 - chip.rates.l2_bytes / max(1, sum(self._first_touched)))
        self.jobs = [self.job(number, self.times(number)) for number in range(len(tasks))]

    def times(self, number: int, *, waste: float = 1) -> list[BlockTime]:
        """Of each block of a task."""
        task = self.tasks[number]
        return [task.model.time(traces, waste=waste) for traces in task.blocks]

    def fill_time(self, size: int) -> float:
        """What so many bytes of `init_value` take the orchestrator. Under a host's graph the cores fill them."""
        return size / self._rates.fill_bytes_per_microsecond if self._orchestrates_on_chip else 0

    def _first_touches(self) -> list[int]:
        """For each task, about how many bytes no earlier one has moved. A view is taken to be gone through evenly."""
        touched: collections.Counter[Region] = collections.Counter()
        firsts = []
        for number, task in enumerate(self.tasks):
            moved: collections.Counter[int] = collections.Counter()
            for time in self.times(number):
                moved.update(time.moved)
            firsts.append(0)
            for place, region in enumerate(view.region for view in task.views):
                new = min(moved[place], region.size - touched[region])
                touched[region] += new
                firsts[-1] += new
        return firsts

    def job(self, number: int, times: Sequence[BlockTime]) -> Job:
        """A task, if its blocks took these times."""
        task, rates = self.tasks[number], self._rates
        sizes = [time.moved.total() for time in times]
        from_hbm = self._missed * self._first_touched[number] / max(1, sum(sizes))
        per_byte = from_hbm / rates.hbm_bytes_per_microsecond + (1 - from_hbm) / rates.l2_bytes_per_microsecond
        cycles = [sum(time.phases) for time in times]
        if any(len(time.phases) > 1 for time in times):  # at each barrier all wait for the slowest
            phases = list(map(max, zip(*(time.phases for time in times), strict=False)))
            cycles = [sum(phases) + (len(phases) - 1) * rates.barrier_cycles] * len(times)
        blocks = [
            Block(rates.block_microseconds + microseconds(own, rates), size * per_byte)
            for own, size in zip(cycles, sizes, strict=True)
        ]
        submit = rates.submit_microseconds if self._orchestrates_on_chip else 0
        submit += self.fill_time(sum(size for _, size in task.fills))
        return Job(task.model.name, task.span, task.model.kind, blocks, task.deps, submit, task.awaited)
