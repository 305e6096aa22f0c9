"""Changes to what lies between the tasks: edges, hand-overs, and orchestration's own work."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator

import attrs

from pypto.ops.chips import Chip
from pypto_core import Span

from ..jobs import Jobs
from ..needs import Needs
from ..schedule import Job, Schedule, cores_for
from .change import Change

_EDGES_LOOKED_AT = 200
_SHORTEST_CHAIN = 3


class GraphChanges:
    """Those that make sense for one run."""

    def __init__(self, jobs: Jobs, schedule: Schedule, needs: Needs, chip: Chip) -> None:
        self._jobs, self._tasks, self._needs, self._chip = jobs.jobs, jobs.tasks, needs, chip
        self._fill_time, self._timings, self._path = jobs.fill_time, schedule.timings, schedule.critical_path()

    def all(self) -> Iterator[Change]:
        yield from self._unneeded_edges()
        yield from self._short_chain()
        yield from self._fills()

    def _unneeded_edges(self) -> Iterator[Change]:
        edges = [
            (earlier, later) for earlier, later in itertools.pairwise(self._path) if earlier in self._jobs[later].deps
        ]
        first_of: dict[tuple[str, str], tuple[int, int]] = {}
        for earlier, later in edges[:_EDGES_LOOKED_AT]:
            names = self._jobs[earlier].name, self._jobs[later].name
            if names not in first_of and not self._needs.share_data(earlier, later):
                first_of[names] = earlier, later
        for (waited_for, waiter), (earlier, later) in first_of.items():
            if self._tasks[earlier].ran.id in self._tasks[later].ran.declared:
                fix = "take it out of deps=, and name the tasks whose data this one needs"
            else:
                fix = "give each task a view of just its own part, or order them yourself in a pl.manual_scope"
            whom = "its own last task" if waited_for == waiter else f"`{waited_for}`"
            text = f"this waits for {whom}, though neither writes an element that the other touches: {fix}"
            yield Change("unneeded-edge", waiter, self._jobs[later].span, text, self._freed(waiter, waited_for))

    def _freed(self, waiter: str, waited_for: str) -> dict[int, Job]:
        """An edge also hands on others. So each task now names all that it needs, and had before it so far."""
        changed = {}
        for number, (job, needed) in enumerate(zip(self._jobs, self._needs.of_each_task, strict=True)):
            kept = {dep for dep in job.deps if (job.name, self._jobs[dep].name) != (waiter, waited_for)}
            had = {other for other in needed if self._timings[other].end <= self._timings[number].ready}
            changed[number] = attrs.evolve(job, deps=sorted(kept | had))
        return changed

    def _is_short(self, number: int) -> bool:
        """Whether it takes little longer than it took to get it started."""
        job, timing, rates = self._jobs[number], self._timings[number], self._chip.rates
        hand_over = rates.release_microseconds + rates.pickup_microseconds + rates.block_microseconds
        return len(job.blocks) <= cores_for(job.kind, self._chip) and timing.end - timing.ready < 4 * hand_over

    def _short_chain(self) -> Iterator[Change]:
        runs = (list(run) for is_short, run in itertools.groupby(self._path, self._is_short) if is_short)
        chain = max(runs, key=len, default=[])
        if len(chain) >= _SHORTEST_CHAIN:
            first, last = self._jobs[chain[0]], self._jobs[chain[-1]]
            text = (
                f"{len(chain)} short tasks, from here to `{last.name}`, each wait for the runtime to start them: "
                "merge them into one kernel, with pl.system.syncall where blocks need each other's results"
            )
            merged = {number: attrs.evolve(self._jobs[number], is_merged=True) for number in chain[1:]}
            yield Change("short-chain", first.name, first.span, text, merged)

    def _fills(self) -> Iterator[Change]:
        by_line: collections.Counter[Span | None] = collections.Counter()
        for span, size in (fill for task in self._tasks for fill in task.fills):
            by_line[span] += size
        if self._fill_time(by_line.total()):
            text = (
                f"the orchestrator fills {by_line.total():,} bytes, most of them here, and submits nothing meanwhile: "
                "leave init_value= out, and let a kernel write the tensor"
            )
            unfilled = {
                number: attrs.evolve(job, submit=job.submit - self._fill_time(sum(size for _, size in task.fills)))
                for number, (job, task) in enumerate(zip(self._jobs, self._tasks, strict=True))
                if task.fills
            }
            yield Change("host-fill", self._jobs[min(unfilled)].name, by_line.most_common(1)[0][0], text, unfilled)
