"""The interfaces of a program that runs on several chips.

The host lists the dispatches. A fabric says where the ranks live, and moves bytes between them. A backend's engine
runs the dispatches of one process side by side. A *device* is a place in the user's `device_ids`.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import attrs
import numpy as np

from .errors import Error, RunError, Span
from .nodes import ParamDirection
from .tasks import Array, Report, RunOptions

if TYPE_CHECKING:
    from .backend import Executable, Target

T = TypeVar("T")


@attrs.frozen
class Memory:
    """Bytes that a world holds: one copy on each of these devices. A resident tensor has one device.

    The windows of one domain lie in one memory, and a device's place in `devices` is its rank there.
    """

    number: int
    devices: tuple[int, ...]
    size: int
    is_domain: bool = False

    def __hash__(self) -> int:
        return self.number  # each call looks up dozens


@attrs.frozen
class Placement:
    """A strided view of a memory. The offset and the strides count bytes."""

    memory: Memory
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    def within(self, copy: Array) -> Array:
        """The view itself, given the bytes of one device's copy."""
        return np.ndarray(self.shape, self.dtype, copy.data, self.offset, self.strides)


class ChipProgram(Protocol):
    """A compiled program for one chip. Pickled, it holds its IR, and the process that loads it builds it anew."""

    @property
    def key(self) -> str:
        """Equal for equal programs and settings."""

    @property
    def directory(self) -> Path:
        """What `Backend.build` has written."""

    def load(self) -> Executable:
        """What `Backend.load` has returned."""


@attrs.frozen(eq=False)
class Dispatch:
    """One whole run of a program on one device, or a call of a Python function in the user's process."""

    name: str
    span: Span | None
    device: int | None
    """None for a Python function, which takes the arguments as one list."""
    work: ChipProgram | Callable[[list[Any]], object]
    args: Sequence[Array | Placement | int | float]
    """An array is a view of the user's memory, and may be strided."""
    directions: Sequence[ParamDirection]
    """What it really does to each argument."""
    waits_for: Sequence[int] = ()
    """The places of earlier dispatches that end before it starts: by the chip's edges, and its device's last one."""
    follows: Sequence[int] = ()
    """Others that touch the same bytes, with no edge on the chip. It waits for them unless nothing else can run."""


class World(Protocol):
    """Some devices and their memory, from `Fabric.open` until `close`. Methods raise a `RunError`."""

    def allocate(self, memory: Memory) -> None:
        """Make its copies, which hold zeros."""

    def clear(self, memory: Memory) -> None:
        """Zero all its copies."""

    def free(self, memory: Memory) -> None:
        """Let go of it."""

    def write(self, memory: Memory, offset: int, data: Array) -> None:
        """Copy these bytes into a memory that has one device."""

    def read(self, memory: Memory, offset: int, into: Array) -> None:
        """Fill these bytes from a memory that has one device."""

    def run(self, dispatches: Sequence[Dispatch], options: RunOptions) -> Report:
        """Return when all have ended. An error on one rank stops them all, and the world can run again afterwards."""

    def close(self) -> None:
        """Let go of all memory."""


class Fabric(abc.ABC):
    """Where ranks live. Creating one must be cheap: import late."""

    name: str

    def unavailable(self) -> str:
        """Why it cannot work on this machine, or ""."""
        return ""

    def launch(self, script: Callable[[], T]) -> T:
        """Run the user's script for `pypto run`. Any other process of a launcher's serves, and raises `SystemExit`."""
        return script()

    @abc.abstractmethod
    def open(self, device_ids: Sequence[int], target: Target) -> World:
        """A world with these devices, for programs that are compiled for this target."""


class Link(Protocol):
    """The way from a kernel to the copies of a window that this process cannot address. Any thread may call it.

    What one thread sends to one device arrives in order, and a notify arrives after all that was put before it. A call
    may block, needs a whole thread's stack, and raises if the run has been given up: `advance` hands that on.
    """

    def get(self, source: Placement, device: int, into: Array) -> None:
        """Fill an array from a device's copy."""

    def put(self, target: Placement, device: int, data: Array, *, add: bool) -> None:
        """Write an array to a device's copy, or add it atomically. The caller may change the array afterwards."""

    def notify(self, cell: Placement, device: int, value: int, *, add: bool) -> None:
        """Set one INT32 of a device's copy, or add to it atomically."""


@attrs.frozen
class Windows:
    """The domains of one call, as the kernels of one process see them."""

    copies: Mapping[Memory, Sequence[Array | None]]
    """For each domain, the bytes of each of its ranks, or None where only the `link` reaches them."""
    link: Link | None = None
    """None if all ranks live in this process. Otherwise `Engine.notify` can change a signal at any time."""
    are_shared: bool = False
    """Whether kernels of other processes address some of these copies, and so change signals without telling anybody.
    That is only for a backend that `shares_windows`."""


class Waiter(NamedTuple):
    """A kernel that waits for one cell of a signal."""

    device: int
    span: Span | None
    signal: str
    place: tuple[int, ...]
    value: int
    comparison: str
    """"eq" or "ge"."""
    expected: int


class Stall(NamedTuple):
    """Why an engine cannot go on."""

    waiters: Sequence[Waiter]
    can_overtake: bool
    """Whether the chip's edges would let something start that program order holds back."""
    progress: int = 0
    """A count that has risen if any kernel or orchestration has run since the last stall, and has not otherwise. Ranks
    in several processes are stuck when it stands still in all of them."""
    explain: Callable[[RunError], Error] | None = None
    """If this is a deadlock: gives what to raise in its place. The checker adds its findings so."""


class Engine(Protocol):
    """Runs the dispatches of one call that belong to this process, at most one on each device at a time.

    Where ranks live in several processes, it is made with this process's dispatches alone, without their arguments.
    Only then are `accumulate`, `notify` and `interrupt` called: from any thread, also during `advance`, until `close`.
    And `finish` is then not called, since the checker keeps all ranks in one process.
    """

    def start(self, number: int, args: Sequence[Array | int | float]) -> None:
        """Begin the dispatch at this place in the call's list. Its arrays are dense."""

    def advance(self) -> Mapping[int, Report]:
        """Run until some dispatches have ended, and return their reports by place. None means a stall.

        It raises a rank's error, and names the rank in it. Each call looks anew at every cell that is waited for, and
        after a stall nothing runs until the next. Where windows `are_shared`, it may poll for a moment first.
        """

    def stall(self) -> Stall:
        """Who waits, when `advance` has returned nothing."""

    def overtake(self) -> None:
        """Let something start ahead of program order. This is asked only when no rank anywhere can go on."""

    def accumulate(self, target: Array, data: Array) -> None:
        """Add another process's dense array to a view of a window, atomically against the kernels' own adds."""

    def notify(self, cell: Array, value: int, *, add: bool) -> None:
        """Apply another process's notify to a view of one INT32, atomically, after all that this thread has written."""

    def interrupt(self) -> None:
        """Another process has failed: let a running or a later `advance` return or raise soon. `close` follows."""

    def finish(self, report: Report) -> Report:
        """All dispatches have ended. The checker adds its warnings to the call's report here, or raises."""

    def close(self) -> None:
        """Stop whatever still runs. Nothing touches the arguments or the windows afterwards."""
