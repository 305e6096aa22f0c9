"""One process's part of a call: an engine for its own ranks, and their link to the others."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import get_args

from pypto_core import Array, Dispatch, Memory, Placement, Report, RunOptions, Windows
from pypto_tasks.dispatching import Starter

from .channel import Channel
from .hosting import HostedWorld
from .link import MessageLink, Receiver, Transfer
from .messages import Standstill
from .options import SHARED_MEMORY


class Part:
    """One thread drives it. `dispatches` are this process's, and each is named by its place among them."""

    def __init__(
        self,
        channel: Channel,
        call: int,
        world: HostedWorld,
        dispatches: Sequence[Dispatch],
        domains: Sequence[Memory],
        options: RunOptions,
    ) -> None:
        self.call, self.dispatches = call, dispatches
        copies = {memory: _addressed(world, memory, shares=options[SHARED_MEMORY]) for memory in domains}
        are_shared = any(
            copy is not None and not world.is_own(device)
            for memory in domains
            for device, copy in zip(memory.devices, copies[memory], strict=True)
        )
        self._link = MessageLink(channel, call, world.owners, confirms_all=are_shared)
        self.engine = world.target.backend.engine(
            world.target, dispatches, Windows(copies, self._link, are_shared), options
        )
        self.receiver = Receiver(channel, world, self.engine)
        self._starter = Starter(self.engine, world.copy_of)
        self.standstill = Standstill.of_idle_process(call)
        """How things stood when `advance` last returned nothing."""
        self.has_moved = False
        """Whether anything ran in the last `advance`."""

    @property
    def is_given_up(self) -> bool:
        return self._link.is_given_up

    def start(self, place: int, args: Sequence[Array | Placement | int | float]) -> None:
        self._starter.start(place, self.dispatches[place], args)

    def advance(self) -> Mapping[int, Report]:
        """As `Engine.advance`. What has ended has nothing under way any more."""
        received = self.receiver.received  # the engine might not see what arrives from now on
        if self._starter.is_busy and (ended := self._starter.advance()):
            self._link.flush()
            self.has_moved = True
            return ended
        if not self.is_given_up:
            now = Standstill.of_idle_process(self.call, self._link.sent, received)
            if self._starter.is_busy:
                now = now._replace(stall=self.engine.stall())
            self.has_moved = now.stall.progress != self.standstill.stall.progress
            self.standstill = now
        return {}

    def give_up(self) -> None:
        """Any thread may call it, while it holds the channel's lock."""
        self._link.is_given_up = True
        self.engine.interrupt()


def _addressed(world: HostedWorld, memory: Memory, *, shares: bool) -> Sequence[Array | None]:
    if shares:
        return world.copies[memory]
    return [world.copy_of(memory, device) if world.is_own(device) else None for device in memory.devices]


class Parts:
    """The parts that are under way in this process, which it hands their transfers.

    There are several if a sub-worker or a second thread makes a call. Calls begin in the order of their numbers.
    """

    def __init__(self, channel: Channel) -> None:
        self.by_call: dict[int, Part] = {}
        self._channel = channel
        self._newest_call = -1
        self._early: dict[int, list[tuple[int, Transfer]]] = collections.defaultdict(list)
        """From processes that have begun a call before this one."""
        channel.handlers.update(dict.fromkeys(get_args(Transfer), self._route))

    def _route(self, sender: int, message: Transfer) -> None:
        if part := self.by_call.get(message.call):
            if not part.is_given_up:
                part.receiver.apply(sender, message)
        elif message.call > self._newest_call:
            self._early[message.call].append((sender, message))

    def add(self, part: Part) -> None:
        with self._channel.lock:
            self.by_call[part.call], self._newest_call = part, part.call
            for sender, message in self._early.pop(part.call, ()):
                self._route(sender, message)

    def give_up(self, call: int) -> None:
        with self._channel.lock:
            if part := self.by_call.get(call):
                part.give_up()

    def close(self, call: int) -> None:
        """Stop a call's part, if it has one. Whatever still arrives for it is dropped."""
        with self._channel.lock:
            part = self.by_call.pop(call, None)
            self._early.pop(call, None)
            self._newest_call = max(self._newest_call, call)
        if part:
            part.engine.close()
