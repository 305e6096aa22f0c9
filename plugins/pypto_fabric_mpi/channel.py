"""Ordered messages between the processes of a job, and waiting without keeping a core busy."""

from __future__ import annotations

import collections
import itertools
import os
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from mpi4py import MPI
from mpi4py.util import pkl5

from pypto_core import RunError

from .messages import Reply

_SPIN_SECONDS = 0.001
_NAP_SHARE = 1 / 32
_LONGEST_NAP_SECONDS = 0.02
_SERVICE_NAP_SECONDS = 0.001


class Backoff:
    """Paces a loop that polls, since MPI's own waits spin. A nap is a small share of the time already spent idle."""

    def __init__(self) -> None:
        self._idle_since = time.perf_counter()

    @property
    def idle_seconds(self) -> float:
        return time.perf_counter() - self._idle_since

    @property
    def nap_seconds(self) -> float:
        return min(self.idle_seconds * _NAP_SHARE, _LONGEST_NAP_SECONDS)

    def reset(self) -> None:
        self._idle_since = time.perf_counter()

    def pace(self, moved: bool) -> None:
        """Call it once in each round, with whether anything has happened."""
        if moved:
            self.reset()
        elif self.idle_seconds < _SPIN_SECONDS:
            os.sched_yield()
        else:
            time.sleep(self.nap_seconds)


def abort_job() -> NoReturn:
    """End all processes over the exception that is being handled, which none of them could recover from."""
    traceback.print_exc()
    MPI.COMM_WORLD.Abort(1)


class Channel:
    """Whichever thread waits also receives, so a message costs no switch of threads.

    While all of them compute, a service thread receives instead. Handlers run one at a time under `lock`, in the order
    in which each process has sent. They may send, and must never wait.
    """

    def __init__(self, communicator: MPI.Intracomm) -> None:
        self.lock = threading.RLock()
        self.handlers: dict[type, Callable[[int, Any], None]] = {Reply: self._keep_reply}
        """By the type of the message. Each takes the sender and the message."""
        self.is_torn = False
        """Whether an exception, such as Ctrl-C, has hit the middle of a message."""
        self._raw, self._pickling = communicator, pkl5.Intracomm(communicator)
        self._unfinished_sends: collections.deque[pkl5.Request] = collections.deque()
        self._tickets = itertools.count()
        self._replies: dict[int, Reply] = {}
        self._last_polled = 0.0
        self._is_closed = False
        self._service: threading.Thread | None = None

    @property
    def backlog(self) -> int:
        """How many messages MPI has not yet taken."""
        return len(self._unfinished_sends)

    def send(self, process: int, message: object) -> None:
        """Return at once. A large buffer is not copied, and must stay as it is until the message has arrived."""
        self._unfinished_sends.append(self._pickling.isend(message, process))

    def poll(self) -> bool:
        """Handle what has arrived, unless another thread is doing so. Returns whether there was anything."""
        if self.is_torn:
            raise RunError("the mpi fabric has been interrupted, and cannot go on", fix="let the script end")
        if not self.lock.acquire(blocking=False):
            return False
        try:
            self._last_polled = time.perf_counter()
            return self._receive()
        except BaseException:
            self.is_torn = True
            raise
        finally:
            self.lock.release()

    def _receive(self) -> bool:
        status, has_received = MPI.Status(), False
        while self._raw.Iprobe(status=status):
            sender = status.Get_source()
            message = self._pickling.recv(source=sender)
            self.handlers[type(message)](sender, message)
            has_received = True
        while self._unfinished_sends and MPI.Request.Testall(self._unfinished_sends[0]):
            self._unfinished_sends.popleft()
        return has_received

    def wait_until(self, condition: Callable[[], bool]) -> None:
        backoff, moved = Backoff(), True
        while not condition():
            backoff.pace(moved)
            moved = self.poll()

    def new_ticket(self) -> int:
        """A number for a message that is answered with a `Reply`."""
        return next(self._tickets)

    def _keep_reply(self, sender: int, reply: Reply) -> None:
        self._replies[reply.ticket] = reply

    def reply_to(self, ticket: int, is_given_up: Callable[[], bool] = lambda: False) -> Reply | None:
        """Wait for it, or for None."""
        self.wait_until(lambda: ticket in self._replies or is_given_up())
        return self._replies.pop(ticket, None)

    def start_service(self, is_needed: Callable[[], bool]) -> None:
        self._service = threading.Thread(target=self._serve, args=(is_needed,), name="pypto-mpi", daemon=True)
        self._service.start()

    def _serve(self, is_needed: Callable[[], bool]) -> None:
        unneeded = Backoff()
        try:
            while not (self._is_closed or self.is_torn):
                time.sleep(max(_SERVICE_NAP_SECONDS, unneeded.nap_seconds))
                if not is_needed():
                    continue
                unneeded.reset()
                is_neglected = time.perf_counter() - self._last_polled > _SERVICE_NAP_SECONDS / 2
                if is_neglected and (self.poll() or self._unfinished_sends):
                    self._serve_burst()
        except Exception:
            if not self._is_closed:
                abort_job()

    def _serve_burst(self) -> None:
        """A kernel that fetches one tile will soon fetch the next, and a large message moves only while we poll."""
        backoff = Backoff()
        while backoff.idle_seconds < _SERVICE_NAP_SECONDS / 4:
            backoff.pace(self.poll())

    def close(self) -> None:
        self._is_closed = True
        if self._service:
            self._service.join()
