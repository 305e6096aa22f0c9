"""All that processes send each other. A `call` is the number that process 0 has given to one run of a world."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pypto_core import Error, ParamDirection, Report, RunOptions, Span, Stall

from .parcels import PackedArguments, Parcel, Spot


class Request(NamedTuple):
    """Asks a server to call a method of its `Host`."""

    ticket: int
    method: str
    args: tuple[Any, ...]


class Reply(NamedTuple):
    """Answers the message that had this ticket."""

    ticket: int
    value: Any = None
    error: Error | None = None


class Quit(NamedTuple):
    """The script has ended."""

    ticket: int


# From process 0 to the servers that take part in a call


class Outline(NamedTuple):
    """A dispatch without its arguments and edges. `key` names a program that the server has loaded."""

    name: str
    span: Span | None
    device: int
    key: str
    directions: Sequence[ParamDirection]


class Begin(NamedTuple):
    """Announces all that a server will run in a call. Later messages name a dispatch by its `place` in this list."""

    call: int
    world: int
    dispatches: Sequence[Outline]
    domains: Sequence[int]
    options: RunOptions
    starts: Sequence[Start]


class Start(NamedTuple):
    """The edges of a dispatch allow it to run."""

    call: int
    place: int
    arguments: PackedArguments


class Census(NamedTuple):
    """Asks for a `Standstill`, as soon as nothing can run there."""

    call: int


class Overtake(NamedTuple):
    """Nothing can run anywhere: see `Engine.overtake`."""

    call: int


class End(NamedTuple):
    """The call is over. If it has failed there is a ticket, whose reply says that nothing runs any more."""

    call: int
    ticket: int | None


# From those servers to process 0


class Ended(NamedTuple):
    """A dispatch is over, and all that it has put has arrived. `outputs` are the host tensors that it may write."""

    call: int
    place: int
    report: Report
    outputs: Sequence[Parcel]


class Failed(NamedTuple):
    """A rank's error."""

    call: int
    error: Error


class Standstill(NamedTuple):
    """Nothing could run in a process when so many puts and notifies had left it and reached it."""

    call: int
    stall: Stall
    sent: int
    received: int

    @classmethod
    def of_idle_process(cls, call: int, sent: int = 0, received: int = 0) -> Standstill:
        """Where no dispatch is running."""
        return cls(call, Stall((), can_overtake=False), sent, received)


class Printed(NamedTuple):
    """What kernels have written to standard output."""

    call: int
    text: str


class Warned(NamedTuple):
    """A warning of a server's."""

    call: int
    text: str
    span: Span


# From a kernel to the process that holds a peer's window


class Put(NamedTuple):
    """See `Link.put`."""

    call: int
    spot: Spot
    device: int
    data: Parcel
    adds: bool


class Notify(NamedTuple):
    """See `Link.notify`."""

    call: int
    spot: Spot
    device: int
    value: int
    adds: bool


class Get(NamedTuple):
    """See `Link.get`. The reply holds a `Parcel`."""

    call: int
    ticket: int
    spot: Spot
    device: int


class Flush(NamedTuple):
    """Its reply says that all earlier messages have been applied."""

    call: int
    ticket: int
