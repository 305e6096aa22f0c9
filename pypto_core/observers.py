"""How a plugin sees the operands and results of each op, on a backend that `can_observe`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs

from .backend import Target
from .nodes import Op, Program
from .options import Option
from .tasks import NO_TASK, Report, RunOptions, Task

_GIVEN = "given observers"


class Site(NamedTuple):
    """Who runs an op. Tasks are numbered from 0 as they start, and orchestration is `NO_TASK`."""

    task: int
    kernel: str
    block: int = 0
    member: int = 0

    def __str__(self) -> str:
        return "orchestration" if self.task == NO_TASK else f"task {self.task} (`{self.kernel}`), block {self.block}"


Watcher: TypeAlias = Callable[[Site, Sequence[Any], Any], None]
"""Is called after an op has run, with its arguments in the order of `op.args`, and what it has returned.

Tiles and tensors are arrays, which it must not change. A tile stays one object, and keeps its elements.
"""


class Observation:
    """What one observer does in one run on one chip. This one does nothing."""

    def watcher(self, op: Op) -> Watcher | None:
        """Is asked once for each primitive that runs, but for waits and integer arithmetic on scalars."""
        return None

    def task_starts(self, site: Site, task: Task) -> None:
        """No block of this task has run yet."""

    def task_ends(self, site: Site, task: Task) -> None:
        """All blocks of this task have run."""

    def findings(self) -> Iterable[Any]:
        """Under the checker: `pypto.findings.Finding`s, which join its own. It is asked even if the run has stopped."""
        return ()

    def finish(self, report: Report) -> Report:
        """The run has come to its end. Returns the report, perhaps with a section filled in."""
        return report


@attrs.frozen(eq=False)
class Observer:
    """From the hook `pypto_observers`. It takes part wherever one of its `switches` is chosen."""

    name: str
    switches: tuple[Option[Any], ...]
    """Each must shape compilation."""
    start: Callable[[Program, Sequence[Any], RunOptions], Observation]
    """Is given the lowered program and the entry's arguments, before each run."""
    requires: tuple[str, ...] = ()
    """The IR properties that it needs."""

    def given_in(self, target: Target) -> Target:
        """The same target, with this observer taking part though no plugin lists it."""
        return attrs.evolve(target, values={**target.values, _GIVEN: (*target.values.get(_GIVEN, ()), self)})


def observers_of(target: Target) -> list[Observer]:
    """Those that take part in the runs of a target."""
    from .plugins import installed  # which imports this module

    listed = installed().observers.values()
    chosen = [one for one in listed if any(target[switch] != switch.default for switch in one.switches)]
    return [*chosen, *target.values.get(_GIVEN, ())]
