"""Finds waits that can take all the cores of a chip, while a block that has something to send still needs one."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction

import attrs

from pypto.findings import Finding
from pypto_core import Op, Task

from ..limits import KIND, LaunchLimits
from ..races import Access
from .order import Node
from .timeline import Clock


@attrs.define(eq=False)
class _Signaller:
    """A task that uses signals."""

    name: str
    limits: LaunchLimits
    node: Node
    start: Clock
    waiting_blocks: set[int] = attrs.field(factory=set)
    wait: Op | None = None
    notify: Op | None = None

    @property
    def share(self) -> Fraction:
        """How much of the chip its waits can hold."""
        return Fraction(len(self.waiting_blocks), self.limits.cores)

    def follows(self, other: _Signaller) -> bool:
        return self.start.past.has(other.node.moment)


class CoreUse:
    """The waits and notifies of one dispatch."""

    def __init__(self) -> None:
        self._tasks: dict[int, _Signaller] = {}

    def start(self, task: Task, limits: LaunchLimits, node: Node, clock: Clock) -> None:
        self._tasks[task.id] = _Signaller(task.launch.name, limits, node, clock)

    def waits(self, access: Access) -> None:
        """A block holds its core until another has notified it."""
        task = self._tasks[access.strand.task]
        task.waiting_blocks.add(access.strand.block)
        task.wait = task.wait or access.op

    def notifies(self, access: Access) -> None:
        task = self._tasks[access.strand.task]
        task.notify = task.notify or access.op

    def findings(self) -> Iterator[Finding]:
        waiters = [task for task in self._tasks.values() if task.wait]
        if sum(task.share for task in waiters) < 1:
            return
        for sender in (task for task in self._tasks.values() if task.notify):
            if sender.share > 1:
                yield _starved(sender, [sender])
            elif crowd := _crowd_beside(sender, waiters):
                yield _starved(sender, crowd)


def _crowd_beside(sender: _Signaller, waiters: list[_Signaller]) -> list[_Signaller]:
    """Tasks that can all wait at once before the sender has started, if they fill the chip."""
    crowd: list[_Signaller] = []
    for task in waiters:
        if task is sender or task.follows(sender) or sender.follows(task):
            continue
        crowd = [*(other for other in crowd if not task.follows(other)), task]
        if sum(other.share for other in crowd) >= 1:
            return crowd
    return []


def _starved(sender: _Signaller, crowd: list[_Signaller]) -> Finding:
    first, blocks = crowd[0], sum(len(task.waiting_blocks) for task in crowd)
    assert first.wait and sender.notify
    message = (
        f"{blocks} blocks can wait at once, and the chip has {first.limits.cores} {first.limits.core} cores: "
        "a wait holds its core, so the ranks hang if a block that must notify gets none"
    )
    notes = (
        (first.wait.span, f"task `{first.name}` waits here"),
        (sender.notify.span, f"task `{sender.name}` notifies here"),
    )
    fix = "wait in one task of one block, and give the others deps= on it; or use pld.system.defer_wait"
    return Finding(KIND, message, notes, fix, severity="warning")
