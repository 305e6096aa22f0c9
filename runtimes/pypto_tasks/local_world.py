"""A world whose ranks all live in this process. Another fabric can build on it."""

from __future__ import annotations

from collections.abc import Sequence

from pypto_core import Array, Dispatch, Memory, Placement, Report, RunOptions, Target, Windows

from .dispatching import Dispatcher, zeroed_pages


def domains_of(dispatches: Sequence[Dispatch]) -> list[Memory]:
    """The domains whose windows these dispatches are given."""
    placed = (arg.memory for dispatch in dispatches for arg in dispatch.args if isinstance(arg, Placement))
    return [memory for memory in dict.fromkeys(placed) if memory.is_domain]


class LocalWorld:
    """Each copy of a memory is a NumPy array, which every rank can address."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._copies: dict[Memory, list[Array]] = {}

    def allocate(self, memory: Memory) -> None:
        self._copies[memory] = [zeroed_pages(memory.size) for _ in memory.devices]

    def clear(self, memory: Memory) -> None:
        for copy in self._copies[memory]:
            copy.fill(0)

    def free(self, memory: Memory) -> None:
        del self._copies[memory]

    def write(self, memory: Memory, offset: int, data: Array) -> None:
        self._copies[memory][0][offset : offset + data.size] = data

    def read(self, memory: Memory, offset: int, into: Array) -> None:
        into[...] = self._copies[memory][0][offset : offset + into.size]

    def run(self, dispatches: Sequence[Dispatch], options: RunOptions) -> Report:
        windows = Windows({memory: self._copies[memory] for memory in domains_of(dispatches)})
        engine = self._target.backend.engine(self._target, dispatches, windows, options)
        return Dispatcher(dispatches, engine, self._copy_of).run()

    def _copy_of(self, memory: Memory, device: int) -> Array:
        return self._copies[memory][memory.devices.index(device)]

    def close(self) -> None:
        self._copies.clear()
