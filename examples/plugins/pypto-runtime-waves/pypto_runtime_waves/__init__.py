"""The `waves` runtime: it gathers tasks that share no written memory, and runs each such wave on threads."""

import numpy as np

from pypto.ops import properties
from pypto_core import Array, Report, RunOptions, Runtime, Span, Task, hookimpl
from pypto_tasks.session import BaseSession

PYPTO_API_VERSION = 1

_WIDEST_WAVE = 64  # each new task is compared with all of its wave


class WaveSession(BaseSession):
    def __init__(self, options: RunOptions) -> None:
        super().__init__(options, reclaims=True)
        self._wave: list[Task] = []

    def _conflicts(self, view: Array, write: bool) -> bool:
        """The chip's edges are not enough: on a CPU, a write also waits for earlier reads."""
        uses = (use for task in self._wave for use in zip(task.tensors, task.launch.writes, strict=True))
        return any((write or written) and np.may_share_memory(view, other) for other, written in uses)

    def _run_wave(self) -> None:
        """It returns only when all have ended: a run that fails just drops its session."""
        from concurrent.futures import ThreadPoolExecutor

        wave, self._wave = self._wave, []
        with ThreadPoolExecutor(self.options.threads or None) as threads:
            list(threads.map(lambda task: task.run(task), wave))

    def submit(self, task: Task) -> int:
        self.admit(task)
        is_full = len(self._wave) == _WIDEST_WAVE
        if is_full or task.deps or any(map(self._conflicts, task.tensors, task.launch.writes)):
            self._run_wave()
        if task.run:
            self._wave.append(task)
        return task.id

    def access(self, element: Array, name: str, span: Span | None, *, write: bool) -> None:
        if self._conflicts(element, write):
            self._run_wave()

    def finish(self) -> Report:
        self._run_wave()
        return super().finish()


@hookimpl
def pypto_runtimes() -> list[Runtime]:
    needs = (properties.SCOPES_PLACED, properties.DIRECTIONS)
    return [Runtime("waves", wire_name="waves", start=WaveSession, requires=needs)]
