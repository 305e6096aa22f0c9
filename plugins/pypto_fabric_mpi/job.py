"""The start and the end of an MPI job, and process 0's hold on it in between."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import signal
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Any

from pypto_core import ConfigError, Error, RunError

from .channel import Channel, abort_job
from .cluster import Cluster, abort_at_exit, start_mpi
from .hosting import Host
from .messages import Ended, Failed, Printed, Quit, Reply, Request, Standstill, Warned
from .part import Parts
from .server import Server

_INTERRUPTED_STATUS = 128 + signal.SIGINT


def joined() -> Job:
    """Returns in process 0. The others serve it, and raise `SystemExit` when its script has ended."""
    start_mpi()
    cluster = Cluster()
    if mismatch := cluster.mismatch():
        if cluster.me == 0:
            raise mismatch
        raise SystemExit(0)  # one report is enough
    channel, host = Channel(cluster.everyone), Host(cluster)
    parts = Parts(channel)
    if cluster.me == 0:
        return Job(channel, host, parts)
    # A launcher hands Ctrl-C to all processes, and the script decides what it means. SIG_IGN would pass to compilers.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    try:
        server = Server(channel, host, parts)
        channel.start_service(lambda: bool(parts.by_call))
        server.serve()
        channel.close()
        channel.wait_until(lambda: not channel.backlog)
    except BaseException:
        abort_job()
    raise SystemExit(0)


class Job:
    """Any of the script's threads may use it. It ends when Python does, after the script's own exit handlers."""

    def __init__(self, channel: Channel, host: Host, parts: Parts) -> None:
        self.channel, self.host, self.parts, self.cluster = channel, host, parts, host.cluster
        self.everyone = range(self.cluster.size)
        self.in_order = threading.RLock()
        """Held for all that every process must see in one order."""
        self.numbers = itertools.count()
        """For worlds and calls."""
        self.listeners: dict[int, Callable[[int, Any], None]] = {}
        """By call: who handles what the servers say of it."""
        self.loaded: set[tuple[int, str]] = set()
        """Each server with the key of each program that it has."""
        self.abandoned_worlds: list[int] = []
        """Those that the script has dropped without closing them."""
        self._pid = os.getpid()
        self._is_interrupted = self._has_ended = False
        channel.handlers.update(dict.fromkeys((Ended, Failed, Standstill, Printed, Warned), self._route))
        if self.cluster.size > 1:
            channel.start_service(lambda: bool(self.listeners))
        atexit.register(self._end)

    def _route(self, sender: int, message: Any) -> None:
        if listener := self.listeners.get(message.call):
            listener(sender, message)

    @property
    def is_usable(self) -> bool:
        return not (self._is_interrupted or self._has_ended or self.channel.is_torn) and os.getpid() == self._pid

    @contextlib.contextmanager
    def noting_interrupts(self) -> Iterator[None]:
        """After Ctrl-C nobody knows what the servers have been told, or how long they will compute."""
        try:
            yield
        except KeyboardInterrupt:
            self._is_interrupted = True
            raise

    def check_usable(self) -> None:
        if os.getpid() != self._pid:
            raise ConfigError("a forked process cannot use the mpi fabric", fix='give it fabric="local"')
        if not self.is_usable:
            raise RunError("the MPI job has been interrupted or has ended", fix="start it again")

    def ask(self, processes: Collection[int], method: str, *args: Any) -> list[Any]:
        """Call a method of the `Host` of each of these processes, all at the same time, and return the results."""
        self.check_usable()
        with self.noting_interrupts(), self.in_order:
            tickets = {process: self.channel.new_ticket() for process in processes if process != 0}
            for process, ticket in tickets.items():
                self.channel.send(process, Request(ticket, method, args))
            try:
                own = [getattr(self.host, method)(*args)] if 0 in processes else []
            except Error:
                self.replies(tickets.values())
                raise
            replies = self.replies(tickets.values())
        for process, reply in zip(tickets, replies, strict=True):
            if reply.error:
                raise self._of_server(reply.error, process)
        return [*own, *(reply.value for reply in replies)]

    def replies(self, tickets: Collection[int]) -> list[Reply]:
        return [reply for ticket in tickets if (reply := self.channel.reply_to(ticket))]

    def _of_server(self, error: Error, process: int) -> Error:
        fix = error.fix
        if not isinstance(error, RunError) and (lacking := self.cluster.lacking_plugins(process)):
            fix = f"install there the plugins that only process 0 has: {', '.join(lacking)}"
        cause = f"in {self.cluster.title(process)}: {error.cause}"
        return type(error)(cause, error.span, fix=fix, code=error.code, related=error.related)

    def _end(self) -> None:
        if os.getpid() != self._pid:
            return
        self.channel.close()
        if not self.is_usable:
            abort_at_exit(_INTERRUPTED_STATUS if self._is_interrupted else 1)
            return
        self._has_ended = True
        try:
            tickets = [self.channel.new_ticket() for _ in self.everyone[1:]]
            for server, ticket in enumerate(tickets, 1):
                self.channel.send(server, Quit(ticket))
            self.host.close_all()
            self.replies(tickets)
            self.channel.wait_until(lambda: not self.channel.backlog)
        except BaseException:
            abort_job()
