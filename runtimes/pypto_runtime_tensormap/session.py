"""The Python form of `tensormap`. A task runs as it is submitted, so orchestration never has to wait."""

from __future__ import annotations

from pypto_core import Array, RunOptions, Span, Task
from pypto_tasks.session import BaseSession


class TensormapSession(BaseSession):
    """Runs each task as soon as it is submitted, and takes memory back as scopes close."""

    def __init__(self, options: RunOptions) -> None:
        super().__init__(options, reclaims=True)

    def submit(self, task: Task) -> int:
        self.rings.take_slot(task.launch.name, task.launch.span)
        self.admit(task)
        if task.run:
            task.run(task)
        return task.id

    def access(self, element: Array, name: str, span: Span | None, *, write: bool) -> None:
        """Every submitted task has already run."""
