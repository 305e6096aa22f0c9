"""How a kernel that runs in Python reaches its peers' windows, and the errors that every backend gives about them."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from pypto_core import Array, Error, Memory, Placement, RunError, Span, Waiter, Windows

from .regions import address_of, view_at

_ATOMIC = threading.Lock()
"""Held for each add to a window and each notify, since a fabric's thread applies those of other processes."""


def no_window(name: str, span: Span | None) -> RunError:
    """The error of a remote access, or a question about ranks, through a tensor that is no window."""
    return RunError(
        f"{f'`{name}`' if name else 'this tensor'} is no window, so it has no copies on other ranks",
        span,
        fix="make it with pld.alloc_window_buffer and pld.window in a host function, and pass it down from there",
        code="window",
    )


def no_peer(name: str, peer: int, ranks: int, span: Span | None) -> RunError:
    """The error of a peer that a window's domain lacks."""
    return RunError(
        f"peer {peer} is out of bounds: the domain of `{name or 'this window'}` has the ranks 0 to {ranks - 1}",
        span,
        fix="count peers within the domain; since % truncates, the left neighbour is (me + n - 1) % n",
        code="out-of-bounds",
    )


def on_rank(error: Error, device: int) -> Error:
    """The same error, which now names the rank that it stopped."""
    error.cause = f"on rank {device}: {error.cause}"
    error.args = (error.cause,)
    return error


def low_word(number: int, *, signed: bool = True) -> int:
    """The low 32 bits of an integer, which are all that a signal's cell holds."""
    return (number + (1 << 31)) % (1 << 32) - (1 << 31) if signed else number % (1 << 32)


def accumulate(target: Array, data: Array) -> None:
    """Add to a view of a window, atomically within this process."""
    with _ATOMIC:
        target += data


def notify(cell: Array, value: int, *, add: bool) -> None:
    """Set a signal's cell or add to it, atomically within this process."""
    with _ATOMIC:
        cell[...] = low_word(cell.item() + value if add else value)


class Wait(NamedTuple):
    """One `signal_wait` that has begun. `cell` is a view of one element."""

    cell: Array
    signal: str
    place: tuple[int, ...]
    comparison: str
    expected: int
    deferred: bool
    span: Span | None

    def passes(self) -> bool:
        value, expected = self._compared()
        return value == expected if self.comparison == "eq" else value >= expected

    def waiter(self, device: int) -> Waiter:
        value, expected = self._compared()
        return Waiter(device, self.span, self.signal, self.place, value, self.comparison, expected)

    def _compared(self) -> tuple[int, int]:
        signed = not self.deferred
        return low_word(self.cell.item(), signed=signed), low_word(self.expected, signed=signed)


class _Domain(NamedTuple):
    """A domain, from one of its ranks."""

    memory: Memory
    rank: int
    start: int


class RankWindows:
    """The windows of one device. A `view` is any view of its own copy, and `name` is what messages call that."""

    def __init__(self, windows: Windows, device: int) -> None:
        self._windows = windows
        self._domains: list[_Domain] = []
        for memory, copies in windows.copies.items():
            if device in memory.devices and (own := copies[memory.devices.index(device)]) is not None:
                self._domains.append(_Domain(memory, memory.devices.index(device), address_of(own)))

    def _domain_of(self, view: Array, name: str) -> _Domain:
        address = address_of(view)
        for domain in self._domains:
            if 0 <= address - domain.start < domain.memory.size:
                return domain
        raise no_window(name, None)

    def rank_in(self, view: Array, name: str) -> int:
        return self._domain_of(view, name).rank

    def devices_of(self, view: Array, name: str) -> tuple[int, ...]:
        """The device of each rank of the view's domain."""
        return self._domain_of(view, name).memory.devices

    def start_of(self, view: Array, name: str) -> int:
        """The address of this rank's copy of the view's domain."""
        return self._domain_of(view, name).start

    def copies_at(self, start: int) -> tuple[int, Sequence[Array | None]]:
        """This rank's number in the domain whose own copy starts there, and the copies of all its ranks."""
        (domain,) = (domain for domain in self._domains if domain.start == start)
        return domain.rank, self._windows.copies[domain.memory]

    def at_peer(self, view: Array, peer: int, name: str) -> Array | Placement:
        """The same elements of a peer's copy, or where they lie if this process cannot address them."""
        memory, _, start = self._domain_of(view, name)
        if not 0 <= peer < len(memory.devices):
            raise no_peer(name, peer, len(memory.devices), None)
        copy, offset = self._windows.copies[memory][peer], address_of(view) - start
        if copy is None:
            return Placement(memory, offset, view.shape, view.strides, view.dtype)
        return view_at(address_of(copy) + offset, view.shape, view.strides, view.dtype, owner=copy)

    def read(self, view: Array, peer: int, name: str) -> Array:
        """A copy of the peer's elements."""
        theirs = self.at_peer(view, peer, name)
        if not isinstance(theirs, Placement):
            return theirs.copy()
        assert self._windows.link
        fetched = view.copy()
        self._windows.link.get(theirs, theirs.memory.devices[peer], fetched)
        return fetched

    def write(self, view: Array, peer: int, name: str, data: Array, *, add: bool) -> None:
        theirs = self.at_peer(view, peer, name)
        if isinstance(theirs, Placement):
            assert self._windows.link
            self._windows.link.put(theirs, theirs.memory.devices[peer], data, add=add)
        elif add:
            accumulate(theirs, data)
        else:
            theirs[...] = data

    def notify(self, cell: Array, peer: int, name: str, value: int, *, add: bool) -> None:
        theirs = self.at_peer(cell, peer, name)
        if isinstance(theirs, Placement):
            assert self._windows.link
            self._windows.link.notify(theirs, theirs.memory.devices[peer], low_word(value), add=add)
        else:
            notify(theirs, value, add=add)


class RunningRank(Protocol):
    """One dispatch, to the Python that runs its orchestration or one of its tasks."""

    device: int
    windows: RankWindows

    def wait(self, waits: Sequence[Wait]) -> None:
        """Pause the running task until one of these passes."""


RANK: contextvars.ContextVar[RunningRank] = contextvars.ContextVar("pypto_rank")
"""The dispatch that the running code belongs to. A program for one chip has none."""


def running_rank(name: str, span: Span | None) -> RunningRank:
    """The rank whose code is about to use a tensor of this name as a window."""
    if (rank := RANK.get(None)) is None:
        raise no_window(name, span)
    return rank
