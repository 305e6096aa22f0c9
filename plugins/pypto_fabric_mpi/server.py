"""Every process but the first: it does what process 0 asks, until the script has ended."""

from __future__ import annotations

import collections
import contextlib
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from pypto_core import Array, Dispatch, Report

from .channel import Backoff, Channel
from .hosting import Host, for_the_user, portable
from .messages import Begin, Census, End, Ended, Failed, Overtake, Printed, Quit, Reply, Request, Start, Warned
from .parcels import outputs_among, parcel_of, unpacked_arguments
from .part import Part, Parts


class _Relay(io.StringIO):
    """A standard output that hands on its text whenever it is flushed."""

    def __init__(self, hand_on: Callable[[str], None]) -> None:
        super().__init__()
        self._hand_on = hand_on
        self._pieces: collections.deque[str] = collections.deque()

    def write(self, text: str) -> int:
        self._pieces.append(text)
        return len(text)

    def flush(self) -> None:
        pieces = []
        with contextlib.suppress(IndexError):  # several kernels may print at once
            while True:
                pieces.append(self._pieces.popleft())
        if pieces:
            self._hand_on("".join(pieces))


class _ServedCall:
    """Runs a server's part of one call, and tells process 0 what comes of it."""

    def __init__(self, channel: Channel, host: Host, begin: Begin) -> None:
        self._channel, self._call, self._wants_report = channel, begin.call, begin.options.report
        world = host.worlds[begin.world]
        self._memories = world.memories
        dispatches = [
            Dispatch(item.name, item.span, item.device, host.programs[item.key], (), item.directions)
            for item in begin.dispatches
        ]
        domains = [world.memories[number] for number in begin.domains]
        self.part = Part(channel, begin.call, world, dispatches, domains, begin.options)
        self.owes_standstill = False
        self._outputs: dict[int, list[Array]] = {}
        self._relay = _Relay(lambda text: channel.send(0, Printed(begin.call, text)))

    def start(self, start: Start) -> None:
        args = unpacked_arguments(start.arguments, self._memories)
        self._outputs[start.place] = outputs_among(args, self.part.dispatches[start.place])
        self.part.start(start.place, args)

    def overtake(self) -> None:
        with self._relaying():
            self.part.engine.overtake()

    def advance(self) -> bool:
        """Returns whether anything ran."""
        with self._relaying() if self._outputs else contextlib.nullcontext():
            ended = self.part.advance()
        for place, report in ended.items():
            outputs = list(map(parcel_of, self._outputs.pop(place)))
            self._channel.send(0, Ended(self._call, place, report if self._wants_report else Report(), outputs))
        if self.owes_standstill and not ended and not self.part.is_given_up:
            self.owes_standstill = False
            self._channel.send(0, self.part.standstill)
        return self.part.has_moved

    @contextlib.contextmanager
    def _relaying(self) -> Iterator[None]:
        """What kernels print and warn of goes to the script, whose redirections and filters then apply."""
        with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(self._relay):
            warnings.simplefilter("default")
            try:
                yield
            finally:
                self._relay.flush()
                for text, span in for_the_user(caught):
                    self._channel.send(0, Warned(self._call, text, span))


class Server:
    """Any thread may receive a command, but only the one in `serve` carries them out."""

    def __init__(self, channel: Channel, host: Host, parts: Parts) -> None:
        self._channel, self._host, self._parts = channel, host, parts
        self._title = host.cluster.title(host.cluster.me)
        self._commands: collections.deque[Any] = collections.deque()
        self._calls: dict[int, _ServedCall] = {}
        """Those that have neither ended nor failed here."""
        self._has_quit = False
        channel.handlers.update(dict.fromkeys((Request, Quit, Begin, Start, Census, Overtake, End), self._enqueue))

    def _enqueue(self, sender: int, command: Any) -> None:
        self._commands.append(command)
        if isinstance(command, End) and command.ticket is not None:
            self._parts.give_up(command.call)

    def serve(self) -> None:
        backoff = Backoff()
        while not self._has_quit:
            moved = self._channel.poll() or bool(self._commands)
            while self._commands:
                self._obey(self._commands.popleft())
            for number, call in list(self._calls.items()):
                with self._reporting_failure(number):
                    moved |= call.advance()
            backoff.pace(moved)

    def _obey(self, command: Any) -> None:
        match command:
            case Request():
                self._answer(command)
            case Quit():
                self._host.close_all()
                self._channel.send(0, Reply(command.ticket))
                self._has_quit = True
            case End():
                self._calls.pop(command.call, None)
                self._parts.close(command.call)
                if command.ticket is not None:
                    self._channel.send(0, Reply(command.ticket))
            case Begin():
                with self._reporting_failure(command.call):
                    self._begin(command)
            case _ if command.call in self._calls:
                with self._reporting_failure(command.call):
                    self._steer(self._calls[command.call], command)

    def _answer(self, request: Request) -> None:
        try:
            reply = Reply(request.ticket, getattr(self._host, request.method)(*request.args))
        except Exception as failure:
            reply = Reply(request.ticket, error=portable(failure, "the fabric"))
        self._channel.send(0, reply)

    def _begin(self, begin: Begin) -> None:
        call = self._calls[begin.call] = _ServedCall(self._channel, self._host, begin)
        self._parts.add(call.part)
        for start in begin.starts:
            call.start(start)

    @staticmethod
    def _steer(call: _ServedCall, command: Start | Census | Overtake) -> None:
        if isinstance(command, Start):
            call.start(command)
        elif isinstance(command, Census):
            call.owes_standstill = True
        else:
            call.overtake()

    @contextlib.contextmanager
    def _reporting_failure(self, call: int) -> Iterator[None]:
        try:
            yield
        except Exception as failure:
            if self._channel.is_torn:
                raise
            self._calls.pop(call, None)
            self._parts.give_up(call)
            self._channel.send(0, Failed(call, portable(failure, self._title)))
