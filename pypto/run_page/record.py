"""What a checker and an estimator tell the run page. All times are in microseconds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pypto_core import Span, Task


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
    """One block on the chip. Cores are numbered through the cubes, and then through the vector cores."""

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
    tasks: Sequence[TimedTask]
    critical_path: Sequence[int]
    """Task ids."""
    kernels: Mapping[str, TimedKernel]
    pipes: Sequence[Sequence[Pipe]]
    advice: Sequence[Tip]
