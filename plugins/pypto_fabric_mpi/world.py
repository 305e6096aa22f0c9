"""The `World` that the SDK sees in process 0."""

from __future__ import annotations

import pickle
import weakref
from collections.abc import Sequence

from pypto_core import Array, ChipProgram, Dispatch, Error, Memory, Report, RunOptions, Target, warn
from pypto_tasks.local_world import domains_of

from .call import Call
from .job import Job
from .options import SHARED_MEMORY
from .parcels import array_in, parcel_of

_PIECE_BYTES = 1 << 22
"""A resident tensor travels in pieces, so that no process ever holds a second copy of it."""


class MpiWorld:
    """Every process has a `HostedWorld` for it, and this asks those that a step concerns."""

    def __init__(self, job: Job, device_count: int, target: Target) -> None:
        self._job, self._number = job, next(job.numbers)
        self._may_share = target.backend.shares_windows
        self._unmade: set[Memory] = set()
        """Domains are made by the first call that uses them, whose options say whether they are shared."""
        while job.abandoned_worlds:
            job.ask(job.everyone, "close", job.abandoned_worlds.pop())
        self._abandon = weakref.finalize(self, job.abandoned_worlds.append, self._number)
        names = target.backend.name, target.runtime.name, target.platform
        job.ask(job.everyone, "open", self._number, device_count, *names, dict(target.values))
        self._here = job.host.worlds[self._number]

    def _owners(self, memory: Memory) -> set[int]:
        return {self._here.owners[device] for device in memory.devices}

    def allocate(self, memory: Memory) -> None:
        if memory.is_domain:
            self._unmade.add(memory)
        else:
            self._job.ask(self._owners(memory), "allocate", self._number, memory)

    def _make(self, domain: Memory, options: RunOptions) -> None:
        method = "allocate_shared" if self._may_share and options[SHARED_MEMORY] else "allocate"
        try:
            self._job.ask(self._job.everyone, method, self._number, domain)
        except Error:
            self._job.ask(self._job.everyone, "free", self._number, domain)
            raise
        self._unmade.remove(domain)

    def clear(self, memory: Memory) -> None:
        if memory in self._unmade:
            return
        if memory.is_domain and all(copy is not None for copy in self._here.copies[memory]):
            self._here.clear(memory)  # which saves a round trip in each call
        else:
            self._job.ask(self._owners(memory), "clear", self._number, memory)

    def free(self, memory: Memory) -> None:
        if memory in self._unmade:
            self._unmade.remove(memory)
        elif self._job.is_usable:
            self._job.ask(
                self._job.everyone if memory.is_domain else self._owners(memory), "free", self._number, memory
            )

    def write(self, memory: Memory, offset: int, data: Array) -> None:
        for start in range(0, data.size, _PIECE_BYTES):
            piece = parcel_of(data[start : start + _PIECE_BYTES])
            self._job.ask(self._owners(memory), "write", self._number, memory, offset + start, piece)

    def read(self, memory: Memory, offset: int, into: Array) -> None:
        for start in range(0, into.size, _PIECE_BYTES):
            piece = into[start : start + _PIECE_BYTES]
            (parcel,) = self._job.ask(self._owners(memory), "read", self._number, memory, offset + start, piece.size)
            piece[...] = array_in(parcel)

    def run(self, dispatches: Sequence[Dispatch], options: RunOptions) -> Report:
        self._job.check_usable()
        domains = domains_of(dispatches)
        for domain in domains:
            if domain in self._unmade:
                self._make(domain, options)
        if not self._load_on_servers(dispatches):
            return self._here.run(dispatches, options)
        with self._job.noting_interrupts():
            return Call(self._job, self._here, dispatches).run(self._number, domains, options)

    def _load_on_servers(self, dispatches: Sequence[Dispatch]) -> bool:
        """Returns whether any server takes part."""
        needed: dict[ChipProgram, set[int]] = {}
        for dispatch in dispatches:
            if dispatch.device is not None and not callable(dispatch.work) and not self._here.is_own(dispatch.device):
                needed.setdefault(dispatch.work, set()).add(self._here.owners[dispatch.device])
        for program, servers in needed.items():
            if lacking := [server for server in servers if (server, program.key) not in self._job.loaded]:
                warnings = self._job.ask(lacking, "load", program.key, pickle.dumps(program))
                self._job.loaded.update((server, program.key) for server in lacking)
                for text, span in warnings[0]:
                    warn(text, span)
        return bool(needed)

    def close(self) -> None:
        if self._abandon.detach() and self._job.is_usable:
            self._job.ask(self._job.everyone, "close", self._number)
