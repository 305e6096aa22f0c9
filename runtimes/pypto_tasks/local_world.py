"""A world whose ranks all live in this process. Another fabric can build on it."""

from __future__ import annotations

from collections.abc import Sequence

from pypto_core import Array, Dispatch, Memory, Placement, Report, RunOptions, Target, Windows, World

from .dispatching import Dispatcher, zeroed_pages


def domains_of(dispatches: Sequence[Dispatch]) -> list[Memory]:
    """The domains whose windows these dispatches are given."""
    placed = (arg.memory for dispatch in dispatches for arg in dispatch.args if isinstance(arg, Placement))
    return list(dict.fromkeys(memory for memory in placed if memory.is_domain))


class LocalWorld(World):
    """Each copy of a memory is a NumPy array. A subclass may leave copies to other processes."""

    def __init__(self, target: Target) -> None:
        self.target: Target = target
        self.copies: dict[Memory, Sequence[Array | None]] = {}
        """The bytes of each device of a memory, or None where this process cannot address them."""

    def copy_of(self, memory: Memory, device: int) -> Array:
        """The bytes of a device that this process can address."""
        copy = self.copies[memory][memory.devices.index(device)]
        assert copy is not None
        return copy

    def allocate(self, memory: Memory) -> None:
        self.copies[memory] = [zeroed_pages(memory.size) for _ in memory.devices]

    def clear(self, memory: Memory) -> None:
        for copy in self.copies[memory]:
            if copy is not None:
                copy.fill(0)

    def free(self, memory: Memory) -> None:
        del self.copies[memory]

    def write(self, memory: Memory, offset: int, data: Array) -> None:
        self.copy_of(memory, memory.devices[0])[offset : offset + data.size] = data

    def read(self, memory: Memory, offset: int, into: Array) -> None:
        into[...] = self.copy_of(memory, memory.devices[0])[offset : offset + into.size]

    def run(self, dispatches: Sequence[Dispatch], options: RunOptions) -> Report:
        windows = Windows({memory: self.copies[memory] for memory in domains_of(dispatches)})
        engine = self.target.backend.engine(self.target, dispatches, windows, options)
        return Dispatcher(dispatches, engine, self.copy_of).run()

    def close(self) -> None:
        self.copies.clear()
