"""The `mpi` fabric: ranks in the processes of one MPI job.

Process 0 runs the user's script, and the others serve it. Each process hosts a block of ranks.

| Module | Job |
|---|---|
| `job` | Starts and ends the job. Process 0 asks the others through it. |
| `world`, `call`, `censuses` | Process 0: what the SDK sees, the lead of one call, and the search for deadlocks |
| `server` | The loop of every other process |
| `hosting`, `part`, `link` | Every process: its memory, its part of one call, and its kernels' way to other processes |
| `channel`, `messages`, `parcels` | What travels, and how |
| `cluster` | Which processes there are, and on which machines |
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from pypto_core import ConfigError, Fabric, Option, Target, World, hookimpl

from .options import SHARED_MEMORY

if TYPE_CHECKING:
    from .job import Job

PYPTO_API_VERSION = 1

T = TypeVar("T")


class MpiFabric(Fabric):
    """It starts MPI only in `launch`, so that any other process of the user's stays out of the job."""

    name = "mpi"

    def __init__(self) -> None:
        self._job: Job | None = None

    def unavailable(self) -> str:
        if self._job:
            return ""
        try:
            import mpi4py
        except ImportError:
            return "mpi4py is missing: install pypto-sdk with the extra [mpi]"
        initializes, mpi4py.rc.initialize = mpi4py.rc.initialize, False
        try:
            import mpi4py.MPI
        except (ImportError, RuntimeError) as failure:
            why = textwrap.indent(str(failure), "    ")
            return f"mpi4py has no MPI to use: load your cluster's, or run `pip install mpich`\n{why}"
        finally:
            mpi4py.rc.initialize = initializes
        return ""

    def launch(self, script: Callable[[], T]) -> T:
        from .job import joined

        self._job = self._job or joined()
        with self._job.noting_interrupts():
            return script()

    def open(self, device_ids: Sequence[int], target: Target) -> World:
        if self._job is None:
            raise ConfigError(
                "the mpi fabric needs `pypto run`, which runs the script in one process and lets the others serve it",
                fix="start it as: mpiexec -n 2 pypto run --fabric mpi script.py -- ARGUMENTS",
            )
        from .world import MpiWorld

        return MpiWorld(self._job, len(device_ids), target)


@hookimpl
def pypto_fabrics() -> list[Fabric]:
    return [MpiFabric()]


@hookimpl
def pypto_options() -> list[Option[Any]]:
    return [SHARED_MEMORY]
