"""The task interface, where backends and runtimes meet.

A backend turns kernels into code and drives a `Session`. A runtime decides edges, lifetimes and when tasks
start, and knows nothing of what a task computes.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import attrs
from numpy.typing import NDArray

from . import compatibility
from .errors import Span
from .options import Option, ReportSection

T = TypeVar("T")

Array = NDArray[Any]

NO_TASK = -1
"""The task id that names no task. Waiting for it is free."""


class ArgDirection(enum.Enum):
    """How a task's view takes part in the chip's edges."""

    Input = 0
    """Waits for the writers of the view."""
    OutputExisting = 1
    """Becomes a writer of the view, and waits for nobody."""
    InOut = 2
    """Both; it replaces the writers whose views it covers."""
    NoDep = 3
    """Neither."""


@attrs.frozen
class Launch:
    """What is the same for every task that one line of orchestration submits."""

    name: str
    span: Span | None
    directions: tuple[ArgDirection, ...]
    """One per tensor."""
    writes: tuple[bool, ...]
    """Whether the kernel writes each tensor, whatever its direction claims."""
    scalar_sources: tuple[int | None, ...] = ()
    """In a Graph function: for each scalar, the boundary scalar that it is, or None. Replay patches only those."""


@attrs.define
class Task:
    """One launch of a kernel, as a backend submits it to a session."""

    launch: Launch
    run: Callable[[Task], None] | None
    """Runs every block of the task that it is given (replay passes a patched copy). None only joins `deps`."""
    tensors: Sequence[Array] = ()
    """Views. A predicate's tensor is one of them, and `run` evaluates it."""
    scalars: Sequence[int | float] = ()
    blocks: int = 1
    deps: Sequence[int] = ()
    id: int = NO_TASK
    """Set on submission, counting from 0."""
    waits_for: Sequence[int] = ()
    """Set on submission when `RunOptions.report` is on: ids by the chip's rule, `deps` included."""
    declared: Sequence[int] = ()
    """Set with it: those of them that `deps` names, itself or through a join."""


@attrs.frozen
class TaskRecord:
    """One kernel launch. `deps` indexes `Report.tasks`: whom it waits for by the chip's rule."""

    name: str
    blocks: int
    deps: tuple[int, ...]
    span: Span | None = None
    seconds: float | None = attrs.field(default=None, eq=False)
    """Under `profile`: the time that threads spent on its blocks, added up."""


@attrs.frozen
class Report(compatibility._ReleasedReport):
    """What happened in one run: its `tasks`, and the sections that plugins fill in, each as an attribute.

    A join (`task_dummy`) is not listed: its waiters inherit its edges.
    """

    sections: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True, hash=False)
    """What has been filled in, by name."""

    def with_section(self, section: ReportSection[T], value: T) -> Report:
        """The same report, with one section filled in."""
        released, others = compatibility.split_off({section.name: value}, compatibility.REPORT_FIELDS)
        return attrs.evolve(self, **released, sections={**self.sections, **others})

    def __getattr__(self, name: str) -> Any:
        from .plugins import installed  # which imports this module

        if not name.startswith("_") and name not in attrs.fields_dict(Report):
            if name in self.sections:
                return self.sections[name]
            if name in installed().report_sections:
                return installed().report_sections[name].default
        raise AttributeError(f"a report has no section {name!r}")


@attrs.frozen
class RunOptions(compatibility._ReleasedRunOptions):
    """The settings of one run: whether a `report` is wanted, and the value of every option."""

    values: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True, hash=False)
    """The chosen options, by name. Read one as `options[option]`."""

    @classmethod
    def of(cls, values: Mapping[str, Any], *, report: bool = False) -> RunOptions:
        """The settings of a run with these options, by name."""
        released, others = compatibility.split_off(values, compatibility.RUN_FIELDS)
        return cls(report, **released, values=others)

    def __getitem__(self, option: Option[T]) -> T:
        """The value of an option in this run."""
        if option.name in compatibility.RUN_FIELDS:
            return cast(T, getattr(self, option.name))
        return cast(T, self.values.get(option.name, option.default))


class Session(Protocol):
    """One run of a program, as orchestration sees its runtime. Methods raise `RunError` at the given span."""

    def allocate(self, size: int, name: str, span: Span | None, *, manual_dep: bool) -> Array:
        """`size` zeroed bytes, which live until the current scope has closed and its tasks have ended."""

    def open_scope(self, span: Span | None, *, manual: bool) -> None:
        """Begin a tier of the heap. In a `manual` scope no edges are inferred."""

    def close_scope(self) -> None:
        """End the innermost scope, whose tensors may then be reclaimed."""

    def submit(self, task: Task) -> int:
        """Returns the task's id."""

    def access(self, element: Array, name: str, span: Span | None, *, write: bool) -> None:
        """Return when orchestration may read or write this one-element view of the tensor `name`."""

    def call_graph(
        self,
        key: str,
        tensors: Sequence[Array],
        writes: Sequence[bool],
        scalars: Sequence[int | float],
        body: Callable[[], None],
        span: Span | None,
    ) -> None:
        """Call a Graph function: run `body`, which submits its tasks, or replay what it submitted before."""

    def finish(self) -> Report:
        """Return when every task has run."""


@attrs.frozen
class Runtime:
    """A runtime's descriptor."""

    name: str
    wire_name: str
    start: Callable[[RunOptions], Session]
    requires: tuple[str, ...] = ()
    """The IR properties that it needs."""
    records_graphs: bool = False
    """If not, Graph functions are inlined and `call_graph` is never used."""
    limits: Mapping[str, int] = attrs.field(factory=dict)
    """Any of "graphs", "graph_tasks", "graph_tensors" and "graph_scalars", and for the checker "task_edges"."""
    c_sources: tuple[Path, ...] = ()
    """The C form of the same interface, if it has one."""
