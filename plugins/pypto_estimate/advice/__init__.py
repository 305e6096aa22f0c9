"""What to change. Each change is tried on the model: the run is scheduled again as if it had been made."""

from __future__ import annotations

import collections
import itertools

import attrs

from pypto.ops.chips import Chip
from pypto_core import Span

from ..jobs import Jobs
from ..needs import Needs
from ..schedule import Schedule
from .graph import GraphChanges
from .kernels import KernelChanges

_LEAST_GAIN = 0.01
"""Of the run. Less is lost in the estimate's own error."""
_BLOCKS_SCHEDULED = 150_000
"""In all trials together, which bounds the time that advice takes."""
_FEWEST_TRIALS = 4
_MANY_BLOCKS = 0.25
"""Of all in the run."""


@attrs.frozen
class Advice:
    """One change, and what it would gain by the estimate, if nothing else changed."""

    kind: str
    kernel: str
    span: Span | None
    text: str
    microseconds: float


def _longest_on_path(jobs: Jobs, schedule: Schedule) -> list[str]:
    """The kernels of the critical path that are worth a change, with the longest first."""
    on_path: dict[str, float] = collections.defaultdict(float)
    for number in schedule.critical_path():
        timing = schedule.timings[number]
        since = 0 if timing.cause is None else schedule.timings[timing.cause].end
        on_path[jobs.jobs[number].name] += timing.end - since
    names = sorted(on_path, key=lambda name: -on_path[name])
    return [name for name in names if on_path[name] > _LEAST_GAIN * schedule.microseconds]


def _with_most_blocks(jobs: Jobs) -> list[str]:
    """The kernels that make so much of the schedulers' work that they can hold others up, from off the path too."""
    blocks: collections.Counter[str] = collections.Counter()
    for job in jobs.jobs:
        blocks[job.name] += len(job.blocks)
    return [name for name, count in blocks.most_common() if count > _MANY_BLOCKS * blocks.total()]


def advice_for(jobs: Jobs, schedule: Schedule, needs: Needs, chip: Chip) -> list[Advice]:
    """With the greatest gain first."""
    names = dict.fromkeys([*_with_most_blocks(jobs), *_longest_on_path(jobs, schedule)])
    of_kernels = (KernelChanges(jobs, name, chip).all() for name in names)
    changes = itertools.chain(GraphChanges(jobs, schedule, needs, chip).all(), *of_kernels)
    trials = max(_FEWEST_TRIALS, _BLOCKS_SCHEDULED // (1 + sum(1 + len(job.blocks) for job in jobs.jobs)))
    found = []
    for change in itertools.islice(changes, trials):
        changed = [change.jobs.get(number, job) for number, job in enumerate(jobs.jobs)]
        gain = schedule.microseconds - Schedule(changed, chip).microseconds
        if gain > _LEAST_GAIN * schedule.microseconds:
            found.append(Advice(change.kind, change.kernel, change.span, change.text, gain))
    return sorted(found, key=lambda advice: -advice.microseconds)
