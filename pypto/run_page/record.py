"""What a checker and an estimator tell the run page. All times are in microseconds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from pypto_core import Program, RunOptions, Span, Task

from ..findings import Finding

_KEY = "run page"
"""No option can have this name."""


class RanTask(NamedTuple):
    """One task of a run, without its tensors. Its fields are those of its `Task` and its `Launch`."""

    id: int
    kernel: str
    span: Span | None
    blocks: int
    waits_for: Sequence[int]
    declared: Sequence[int]

    @classmethod
    def of(cls, task: Task) -> RanTask:
        """Of a task that has been submitted in a run with a report."""
        return cls(task.id, task.launch.name, task.launch.span, task.blocks, task.waits_for, task.declared)


class PlacedTile(NamedTuple):
    """The bytes of an on-chip buffer that one of the user's tiles takes."""

    name: str
    span: Span | None
    space: str
    address: int
    size: int


class PipeStep(NamedTuple):
    """So many instructions in a row on one pipe. `name` and `span` are those of the longest."""

    name: str
    span: Span | None
    start: float
    end: float
    instructions: int
    busy: float
    """How much of the time from `start` to `end` the pipe works."""


class Pipe(NamedTuple):
    """What one pipe of one core does during a block."""

    core: str
    name: str
    work: str
    """What users call it, such as "loads"."""
    steps: Sequence[PipeStep]


class TimedBlock(NamedTuple):
    """One block on the chip."""

    cores: Sequence[int]
    start: float
    end: float
    pipes: int | None
    """Its place in `Timeline.pipes`, if its pipes have been kept."""


class TimedTask(NamedTuple):
    """One task on the chip."""

    task: RanTask
    ready: float
    blocks: Sequence[TimedBlock]


class TimedKernel(NamedTuple):
    """One kernel on the chip."""

    span: Span | None
    bound: str
    """The kind of work that takes most of its time."""
    busy: Mapping[str, float]
    """The time of each kind of work in its mean block."""
    tiles: Sequence[PlacedTile]


class Tip(NamedTuple):
    """One piece of advice, with its estimated gain."""

    kind: str
    kernel: str
    span: Span | None
    text: str
    gain: float


class Timeline(NamedTuple):
    """A run on a chip's cores, by an estimate. The `timeline()` of an estimate gives it."""

    chip: str
    microseconds: float
    accuracy: str
    cores: Mapping[str, Sequence[int]]
    """The numbers of those that take blocks, by their kind."""
    tasks: Sequence[TimedTask]
    critical_path: Sequence[int]
    """Task ids."""
    kernels: Mapping[str, TimedKernel]
    pipes: Sequence[Sequence[Pipe]]
    advice: Sequence[Tip]


class Race(NamedTuple):
    """A finding about two tasks, by their ids. They are equal for a race within one."""

    finding: Finding
    earlier: int
    later: int


@attrs.define
class ChipRun:
    """What one chip did. `program` is what it ran, after the passes."""

    program: Program
    rank: int | None = None
    tasks: list[RanTask] = attrs.field(factory=list)
    races: list[Race] = attrs.field(factory=list)


@attrs.define
class Journal:
    """What a checker notes of one call while it runs, so that there is a page however the call ends."""

    runs: list[ChipRun] = attrs.field(factory=list)
    """Each gets a page."""
    findings: list[Finding] = attrs.field(factory=list)
    silenced: list[Finding] = attrs.field(factory=list)
    stopped_by: Exception | None = None
    """An error that has ended the call, and is no finding."""

    @staticmethod
    def of(options: RunOptions) -> Journal | None:
        """The one that a run is to fill in, if a page is wanted."""
        return options.values.get(_KEY)

    def given_in(self, options: RunOptions) -> RunOptions:
        """The same options, for a run that is to fill this in."""
        return attrs.evolve(options, values={**options.values, _KEY: self})
