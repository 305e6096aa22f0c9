"""What `compiled.estimate` gives."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from pypto.ops.chips import Chip, Rates
from pypto.run_page.record import Timeline
from pypto_core import Function, Span

from .advice import Advice, advice_for
from .jobs import Jobs, microseconds
from .needs import Needs
from .pipes import UNITS, BlockTime
from .recording import RecordedTask
from .schedule import Schedule, Timing, cores_for

_LINKS_SHOWN = 12
_ADVICE_SHOWN = 8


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
    roofline: float
    """The least for the mean block, by its arithmetic, and by its bytes at one core's share of HBM's bandwidth."""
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
    roofline: float
    """What the run's arithmetic would take on all cores, or its bytes through HBM, whichever is longer."""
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
            "roofline": self.roofline,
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
        for advice in self.advice[:_ADVICE_SHOWN]:
            lines += ["", f"{advice.span}: {advice.text} [{advice.kind}]"]
            lines.append(f"  in `{advice.kernel}`, for an estimated gain of up to {advice.microseconds:.1f} us")
        if rest := self.advice[_ADVICE_SHOWN:]:
            lines += ["", f"  {len(rest)} more changes would gain up to {rest[0].microseconds:.1f} us each"]
        return "\n".join(lines)


def _by_unit(totals: Iterable[Mapping[tuple[str, str], float]], rates: Rates) -> dict[str, float]:
    """Summed microseconds. Of the pipes that do one kind of work side by side, the busiest counts."""
    by_pipe: collections.Counter[tuple[str, str]] = collections.Counter()
    for total in totals:
        by_pipe.update(total)
    by_unit = dict.fromkeys(UNITS.values(), 0.0)
    for (_, pipe), cycles in by_pipe.items():
        by_unit[UNITS[pipe]] = max(by_unit[UNITS[pipe]], microseconds(cycles, rates))
    return by_unit


def _roofline(times: Sequence[BlockTime], chip: Chip) -> float:
    """For all these blocks, on the whole chip."""

    def arithmetic(pipe: str, kind: str) -> float:
        cycles = sum(cycles for time in times for (_, own), cycles in time.busy.items() if own == pipe)
        return microseconds(cycles, chip.rates) / cores_for(kind, chip)

    memory = sum(time.moved.total() for time in times) / chip.rates.hbm_bytes_per_microsecond
    return max(memory, arithmetic("M", "cube"), arithmetic("V", "vector"))


def _kernel(places: Sequence[int], jobs: Jobs, schedule: Schedule, chip: Chip) -> KernelEstimate:
    rates, first = chip.rates, jobs.jobs[places[0]]
    times = [time for number in places for time in jobs.times(number)]
    count = max(1, len(times))
    mean = sum(block.end - block.start for number in places for block in schedule.timings[number].blocks) / count
    busy = {unit: total / count for unit, total in _by_unit((time.busy for time in times), rates).items()}
    busy["dispatch"] = rates.dispatch_microseconds + rates.pickup_microseconds + rates.block_microseconds
    held_up = dict(busy)
    if 2 * max(busy.values()) < mean:  # the pipes mostly wait for results
        for unit, total in _by_unit((time.latency for time in times), rates).items():
            held_up[unit] += total / count
    roofline = _roofline(times, chip) * cores_for(first.kind, chip) / count
    bound = max(held_up, key=held_up.__getitem__)
    return KernelEstimate(mean, len(places), len(times), bound, busy, roofline, first.span)


def estimate_of(
    tasks: Sequence[RecordedTask], kernels: Mapping[str, Function], chip: Chip, *, orchestrates_on_chip: bool
) -> Estimate:
    """`kernels` are the lowered functions that the tasks have run."""
    jobs = Jobs(tasks, chip, orchestrates_on_chip=orchestrates_on_chip)
    schedule = Schedule(jobs.jobs, chip)
    places: dict[str, list[int]] = collections.defaultdict(list)
    for number, job in enumerate(jobs.jobs):
        places[job.name].append(number)
    return Estimate(
        chip.name,
        schedule.microseconds,
        _roofline([time for number in range(len(tasks)) for time in jobs.times(number)], chip),
        {name: _kernel(own, jobs, schedule, chip) for name, own in places.items()},
        [TaskEstimate(job.name, job.span, timing) for job, timing in zip(jobs.jobs, schedule.timings, strict=True)],
        schedule.critical_path(),
        advice_for(jobs, schedule, Needs(tasks, kernels), chip),
        chip.rates.accuracy,
        tasks,
    )
