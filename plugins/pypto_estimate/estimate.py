"""What `compiled.estimate` gives."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from pypto.ops.chips import Chip
from pypto.run_page.record import Timeline
from pypto_core import Span

from .advice import Advice, Adviser
from .jobs import Jobs, microseconds
from .pipes import UNITS
from .recording import RecordedTask
from .schedule import Schedule, Timing

_LINKS_SHOWN = 12


@attrs.frozen
class KernelEstimate:
    """One kernel, over all its tasks."""

    microseconds: float
    """Of its mean block, from its start on a core to its end."""
    tasks: int
    blocks: int
    bound: str
    """What takes most of that: "cube", "vector", "loads", "stores", "scalar" or "dispatch"."""
    busy: Mapping[str, float]
    """The microseconds of each of those in the mean block. They overlap, as far as the kernel lets them."""
    span: Span | None


@attrs.frozen
class TaskEstimate:
    """One task on the timeline."""

    name: str
    span: Span | None
    timing: Timing


@attrs.frozen
class Estimate:
    """A run's time on a chip. `accuracy` says how far such estimates have been from measured times."""

    chip: str
    microseconds: float
    kernels: Mapping[str, KernelEstimate]
    tasks: Sequence[TaskEstimate]
    critical_path: Sequence[int]
    """Places in `tasks`: the chain that bounds the run."""
    advice: Sequence[Advice]
    accuracy: str
    recorded: Sequence[RecordedTask] = attrs.field(default=(), repr=False, eq=False)
    """What each of `tasks` was estimated from."""

    def timeline(self) -> Timeline:
        """For the run page."""
        from .timeline import timeline_of

        return timeline_of(self)

    def as_json(self) -> dict[str, Any]:
        def line(span: Span | None) -> str | None:
            return str(span) if span else None

        def fields(item: KernelEstimate | Advice) -> dict[str, Any]:
            named = attrs.asdict(item, recurse=False)
            return {name: value for name, value in named.items() if name != "span"} | {"line": line(item.span)}

        path = [self.tasks[number] for number in self.critical_path]
        return {
            "format": 1,
            "chip": self.chip,
            "microseconds": self.microseconds,
            "accuracy": self.accuracy,
            "kernels": {name: fields(kernel) for name, kernel in self.kernels.items()},
            "critical_path": [{"kernel": task.name, "line": line(task.span), "end": task.timing.end} for task in path],
            "advice": list(map(fields, self.advice)),
        }

    def __str__(self) -> str:
        width = max(map(len, ["kernel", *self.kernels]))
        lines = [f"an estimate for {self.chip}: {self.microseconds:.1f} us", f"  {self.accuracy}", ""]
        lines.append(f"  {'kernel':{width}}  tasks  blocks  us/block  bound by")
        for name, k in sorted(self.kernels.items(), key=lambda item: -item[1].microseconds * item[1].blocks):
            lines.append(f"  {name:{width}}  {k.tasks:5}  {k.blocks:6}  {k.microseconds:8.1f}  {k.bound}")
        names = [self.tasks[number].name for number in self.critical_path]
        if len(names) > _LINKS_SHOWN:
            names[_LINKS_SHOWN // 2 : -_LINKS_SHOWN // 2] = [f"({len(names) - _LINKS_SHOWN} more)"]
        lines += ["", f"  the chain that bounds it: {' > '.join(names) or 'there is no task'}"]
        for advice in self.advice:
            lines += ["", f"{advice.span}: {advice.text} [{advice.kind}]"]
            lines.append(f"  in `{advice.kernel}`, for an estimated gain of up to {advice.microseconds:.1f} us")
        return "\n".join(lines)


def _kernel(places: Sequence[int], jobs: Jobs, schedule: Schedule, chip: Chip) -> KernelEstimate:
    rates = chip.rates
    durations = [block.end - block.start for number in places for block in schedule.timings[number].blocks]
    by_pipe: collections.Counter[tuple[str, str]] = collections.Counter()
    for number in places:
        for time in jobs.times(number):
            by_pipe.update(time.busy)
    busy = dict.fromkeys(UNITS.values(), 0.0)
    for (_, pipe), cycles in by_pipe.items():
        busy[UNITS[pipe]] = max(busy[UNITS[pipe]], microseconds(cycles, rates) / len(durations))
    busy["dispatch"] = rates.dispatch_microseconds + rates.pickup_microseconds + rates.block_microseconds
    mean = statistics.fmean(durations) if durations else 0.0
    return KernelEstimate(
        mean, len(places), len(durations), max(busy, key=busy.__getitem__), busy, jobs.jobs[places[0]].span
    )


def estimate_of(tasks: Sequence[RecordedTask], chip: Chip, *, orchestrates_on_chip: bool) -> Estimate:
    jobs = Jobs(tasks, chip, orchestrates_on_chip=orchestrates_on_chip)
    schedule = Schedule(jobs.jobs, chip)
    places: dict[str, list[int]] = collections.defaultdict(list)
    for number, job in enumerate(jobs.jobs):
        places[job.name].append(number)
    return Estimate(
        chip.name,
        schedule.microseconds,
        {name: _kernel(own, jobs, schedule, chip) for name, own in places.items()},
        [TaskEstimate(job.name, job.span, timing) for job, timing in zip(jobs.jobs, schedule.timings, strict=True)],
        schedule.critical_path(),
        Adviser(jobs, schedule, chip).advice(),
        chip.rates.accuracy,
        tasks,
    )
