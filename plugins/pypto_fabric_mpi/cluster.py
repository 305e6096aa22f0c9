"""The processes of the job: where each runs, and what it has installed."""

from __future__ import annotations

import atexit
import collections
import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

from mpi4py import MPI
from mpi4py.run import set_abort_status

from pypto.digests import package_digest
from pypto_core import ConfigError, installed

_SDK_PACKAGES = ("pypto", "pypto_core", "pypto_tasks")
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
"""In these, the launchers of MPICH and of Open MPI say how many processes they have started."""


class Process(NamedTuple):
    """What one process says of itself."""

    host_name: str
    machine: int
    """The first of the processes that it can share memory with."""
    cores: frozenset[int]
    digests: dict[str, str]
    """Of the packages of the SDK and of its plugins."""


def _finalize(pid: int) -> None:
    if os.getpid() == pid:  # a forked child would take its parent out of the job
        MPI.Finalize()


def abort_at_exit(status: int) -> None:
    """End all processes once Python has ended here, instead of waiting for them."""
    atexit.unregister(_finalize)
    set_abort_status(status)


def start_mpi() -> None:
    if not MPI.Is_initialized():
        MPI.Init_thread(MPI.THREAD_MULTIPLE)
        atexit.register(_finalize, os.getpid())
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        cause = "this MPI does not let several threads call it (MPI_THREAD_MULTIPLE)"
        raise ConfigError(cause, fix="use one that does, such as that of `pip install mpich`")
    if MPI.COMM_WORLD.size == 1 and any(os.environ.get(name, "1") != "1" for name in _SIZE_VARIABLES):
        raise ConfigError(
            f"each process stands alone, since the launcher is not that of {MPI.get_vendor()[0]}, which mpi4py uses",
            fix="use the mpiexec that comes with that MPI",
        )


def _digests() -> dict[str, str]:
    of_plugins = (plugin.module.partition(".")[0] for plugin in installed().plugins if not plugin.problem)
    return {package: package_digest(package) for package in (*_SDK_PACKAGES, *of_plugins)}


class Cluster:
    """All processes make one at the same time."""

    def __init__(self) -> None:
        self.everyone = MPI.COMM_WORLD.Dup()  # the script may use MPI too
        self.neighbours = MPI.Intracomm(self.everyone.Split_type(MPI.COMM_TYPE_SHARED))
        """The processes of this machine."""
        self.me, self.size = self.everyone.rank, self.everyone.size
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
        own = Process(MPI.Get_processor_name(), self.neighbours.bcast(self.me), frozenset(cores), _digests())
        self.processes: Sequence[Process] = self.everyone.allgather(own)

    def title(self, process: int) -> str:
        return f"process {process} (on {self.processes[process].host_name})"

    def mismatch(self) -> ConfigError | None:
        """A plugin that a process lacks is an error only when a program needs it there."""
        ours = self.processes[0].digests
        for number, process in enumerate(self.processes):
            if differing := [name for name, digest in process.digests.items() if ours.get(name, digest) != digest]:
                return ConfigError(
                    f"{self.title(number)} has another version of {', '.join(differing)} than {self.title(0)}",
                    fix="install the same pypto-sdk and the same plugins for every process",
                )
        return None

    def lacking_plugins(self, process: int) -> list[str]:
        return [name for name in self.processes[0].digests if name not in self.processes[process].digests]

    def owner(self, device: int, device_count: int) -> int:
        """The process that hosts a device. Neighbouring devices stay together."""
        return device * min(self.size, device_count) // device_count

    def are_neighbours(self, first: int, second: int) -> bool:
        return self.processes[first].machine == self.processes[second].machine

    @functools.cache  # noqa: B019  # a process has one cluster for all its life
    def fair_threads(self, process: int, busy: frozenset[int]) -> int:
        """Its share of its cores, which the other busy processes of its machine may be using too."""
        own = self.processes[process].cores
        neighbours = [self.processes[other] for other in busy if self.are_neighbours(process, other)]
        users = collections.Counter(core for neighbour in neighbours for core in neighbour.cores & own)
        cores_by_users = collections.Counter(users.values())
        return max(1, sum(cores // count for count, cores in cores_by_users.items()))
