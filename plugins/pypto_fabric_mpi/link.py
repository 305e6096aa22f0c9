"""How kernels reach the windows of other processes by messages, and how those messages are applied."""

from __future__ import annotations

import collections
import threading
from collections.abc import Sequence

from pypto_core import Array, Engine, Placement, RunError

from .channel import Channel
from .hosting import HostedWorld
from .messages import Flush, Get, Notify, Put, Reply
from .parcels import Spot, array_in, parcel_of, placement_at, spot_of

Transfer = Put | Notify | Get | Flush

_MOST_UNFINISHED_SENDS = 64
"""Each holds a copy of its data."""


class MessageLink:
    """The `Link` of one process in one call.

    MPI keeps the order of messages to one process. But whoever sees a notify may tell a third process, so what has gone
    to other processes must have arrived before a notify leaves. If kernels can also notify a neighbour directly, which
    the link never sees, it `confirms_all` writes at once.
    """

    def __init__(self, channel: Channel, call: int, owners: Sequence[int], *, confirms_all: bool) -> None:
        self.is_given_up = False
        self._channel, self._call, self._owners, self._confirms_all = channel, call, owners, confirms_all
        self._counting = threading.Lock()
        self._sent = collections.Counter[int]()
        self._confirmed = collections.Counter[int]()

    @property
    def sent(self) -> int:
        """How many puts and notifies have left."""
        with self._counting:
            return self._sent.total()

    def get(self, source: Placement, device: int, into: Array) -> None:
        ticket = self._channel.new_ticket()
        self._channel.send(self._owners[device], Get(self._call, ticket, spot_of(source), device))
        into[...] = array_in(self._reply_to(ticket).value)

    def put(self, target: Placement, device: int, data: Array, *, add: bool) -> None:
        self._write(device, Put(self._call, spot_of(target), device, parcel_of(data.copy()), add))

    def notify(self, cell: Placement, device: int, value: int, *, add: bool) -> None:
        self.flush(but=self._owners[device])
        self._write(device, Notify(self._call, spot_of(cell), device, value, add))

    def flush(self, but: int | None = None) -> None:
        """Wait until all that has been sent has been applied, except in one process."""
        with self._counting:
            owed = {process: self._sent[process] for process in self._sent - self._confirmed if process != but}
        tickets = {process: self._channel.new_ticket() for process in owed}
        for process, ticket in tickets.items():
            self._channel.send(process, Flush(self._call, ticket))
        for process, ticket in tickets.items():
            self._reply_to(ticket)
            with self._counting:
                self._confirmed[process] = max(self._confirmed[process], owed[process])

    def _write(self, device: int, message: Put | Notify) -> None:
        channel, process = self._channel, self._owners[device]
        channel.wait_until(lambda: channel.backlog < _MOST_UNFINISHED_SENDS)
        if self.is_given_up:
            raise _given_up()
        channel.send(process, message)
        with self._counting:
            self._sent[process] += 1
        if self._confirms_all:
            self.flush()

    def _reply_to(self, ticket: int) -> Reply:
        reply = self._channel.reply_to(ticket, lambda: self.is_given_up)
        if reply is None:
            raise _given_up()
        return reply


def _given_up() -> RunError:
    """It only unwinds the kernel. The user sees the error that has caused it."""
    return RunError("another rank has failed")


class Receiver:
    """Applies the transfers of one call to this process's windows."""

    def __init__(self, channel: Channel, world: HostedWorld, engine: Engine) -> None:
        self.received = 0
        """How many puts and notifies have been applied."""
        self._channel, self._world, self._engine = channel, world, engine

    def apply(self, sender: int, message: Transfer) -> None:
        if isinstance(message, Flush):
            self._channel.send(sender, Reply(message.ticket))
            return
        view = self._view(message.spot, message.device)
        if isinstance(message, Get):
            self._channel.send(sender, Reply(message.ticket, parcel_of(view.copy())))
            return
        if isinstance(message, Notify):
            self._engine.notify(view, message.value, add=message.adds)
        elif message.adds:
            self._engine.accumulate(view, array_in(message.data))
        else:
            view[...] = array_in(message.data)
        self.received += 1

    def _view(self, spot: Spot, device: int) -> Array:
        placement = placement_at(spot, self._world.memories)
        return placement.within(self._world.copy_of(placement.memory, device))
