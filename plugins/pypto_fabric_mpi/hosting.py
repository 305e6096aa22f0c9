"""What one process holds for the job: its ranks' memory in each open world, and the programs that they run."""

from __future__ import annotations

import collections
import os
import pickle
import shutil
import traceback
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from pypto_core import Array, ChipProgram, Error, Memory, PyptoWarning, RunError, Span, Target, installed
from pypto_tasks.dispatching import zeroed_pages
from pypto_tasks.local_world import LocalWorld
from pypto_tasks.regions import address_of

from .cluster import Cluster
from .options import SHARED_MEMORY
from .parcels import Parcel, array_in, parcel_of

_PAGE_BYTES = 4096
_SHARED_FOLDER = "/dev/shm"
"""Where MPI keeps shared memory on Linux. A page that does not fit there kills the process that touches it."""


class HostedWorld(LocalWorld):
    """This process's part of a world: the copies of its own devices, and any windows that its neighbours share."""

    def __init__(self, cluster: Cluster, device_count: int, target: Target) -> None:
        super().__init__(target)
        self.owners = [cluster.owner(device, device_count) for device in range(device_count)]
        """The process of each device."""
        self.memories: dict[int, Memory] = {}
        """By number."""
        self._cluster = cluster
        self._shared: dict[Memory, MPI.Win] = {}

    def is_own(self, device: int) -> bool:
        return self.owners[device] == self._cluster.me

    def allocate(self, memory: Memory) -> None:
        self.copies[memory] = [zeroed_pages(memory.size) if self.is_own(device) else None for device in memory.devices]
        self.memories[memory.number] = memory

    def allocate_shared(self, memory: Memory) -> None:
        """As `allocate`, in memory that the neighbours can address. All of them must call it at the same time."""
        cluster = self._cluster
        near = [device for device in memory.devices if cluster.are_neighbours(self.owners[device], cluster.me)]
        if len({self.owners[device] for device in near}) < 2:
            self.allocate(memory)
            return
        pitch = -(-memory.size // _PAGE_BYTES) * _PAGE_BYTES
        self._check_room(pitch * len(near))
        # Each process brings the pages of its own devices, and touches them first, so that they lie near its cores.
        counts = collections.Counter(self.owners[device] for device in near)
        size = counts[cluster.me] * pitch + _PAGE_BYTES
        window = self._shared[memory] = MPI.Win.Allocate_shared(size, comm=cluster.neighbours)
        neighbours = [process for process in range(cluster.size) if cluster.are_neighbours(process, cluster.me)]
        unused = {p: _from_first_page(window.Shared_query(neighbours.index(p))[0]) for p in counts}
        copies: dict[int, Array] = {}
        for device in near:
            pages = unused[self.owners[device]]
            copies[device], unused[self.owners[device]] = pages[: memory.size], pages[pitch:]
        self.copies[memory] = [copies.get(device) for device in memory.devices]
        self.memories[memory.number] = memory
        self.clear_own(memory)

    def _check_room(self, size: int) -> None:
        fits = not os.path.isdir(_SHARED_FOLDER) or size < shutil.disk_usage(_SHARED_FOLDER).free
        if not self._cluster.neighbours.allreduce(fits, MPI.LAND):
            raise RunError(
                f"the windows need {size} bytes of shared memory, and {_SHARED_FOLDER} has less room",
                fix=f"make that larger, or set {SHARED_MEMORY.variable}=0",
                code="window",
            )

    def clear_own(self, memory: Memory) -> None:
        for device in filter(self.is_own, memory.devices):
            self.copy_of(memory, device).fill(0)

    def free(self, memory: Memory) -> None:
        """It may be one whose allocation has failed here. All neighbours must free a shared one at the same time."""
        self.copies.pop(memory, None)
        self.memories.pop(memory.number, None)
        if memory in self._shared:
            self._shared.pop(memory).Free()

    def close(self) -> None:
        for memory in list(self.copies):
            self.free(memory)


def _from_first_page(buffer: Any) -> Array:
    whole = np.frombuffer(buffer, np.uint8)
    return whole[-address_of(whole) % _PAGE_BYTES :]


class Host:
    """Process 0 calls these methods in every process, in its own too. A `world` is a number that it has chosen."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.worlds: dict[int, HostedWorld] = {}
        self.programs: dict[str, ChipProgram] = {}
        """By key. They outlive worlds, since each plain call opens a new one."""

    def open(
        self, world: int, device_count: int, backend: str, runtime: str, platform: str, values: Mapping[str, Any]
    ) -> None:
        registry = installed()
        target = Target.of(registry.backends[backend], registry.runtimes[runtime], platform, values)
        self.worlds[world] = HostedWorld(self.cluster, device_count, target)

    def close(self, world: int) -> None:
        if world in self.worlds:  # unless it could not be opened here
            self.worlds.pop(world).close()

    def close_all(self) -> None:
        for world in list(self.worlds):
            self.close(world)

    def allocate(self, world: int, memory: Memory) -> None:
        self.worlds[world].allocate(memory)

    def allocate_shared(self, world: int, memory: Memory) -> None:
        self.worlds[world].allocate_shared(memory)

    def clear(self, world: int, memory: Memory) -> None:
        self.worlds[world].clear_own(memory)

    def free(self, world: int, memory: Memory) -> None:
        self.worlds[world].free(memory)

    def write(self, world: int, memory: Memory, offset: int, data: Parcel) -> None:
        self.worlds[world].write(memory, offset, array_in(data))

    def read(self, world: int, memory: Memory, offset: int, size: int) -> Parcel:
        return parcel_of(self.worlds[world].copy_of(memory, memory.devices[0])[offset : offset + size])

    def load(self, key: str, pickled: bytes) -> list[tuple[str, Span]]:
        """Build a program for this process's CPU, and return the warnings."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            program = pickle.loads(pickled)
            program.load()
        self.programs[key] = program
        return for_the_user(caught)


def for_the_user(caught: Iterable[warnings.WarningMessage]) -> list[tuple[str, Span]]:
    """The text and the line of each of the SDK's warnings."""
    ours: Sequence[warnings.WarningMessage] = [item for item in caught if issubclass(item.category, PyptoWarning)]
    return [(str(item.message), Span(item.filename, item.lineno)) for item in ours]


def portable(failure: Exception, where: str) -> Error:
    """A server's exception, as an error that process 0 can unpickle and show."""
    if not isinstance(failure, Error):
        return RunError(f"{where} has failed:\n{''.join(traceback.format_exception(failure)).rstrip()}")
    if type(failure).__module__ == Error.__module__:
        return failure
    return RunError(failure.cause, failure.span, fix=failure.fix, code=failure.code, related=failure.related)
