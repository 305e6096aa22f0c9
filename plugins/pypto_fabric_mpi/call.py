"""Process 0's lead of one call whose ranks live in several processes."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import attrs

from pypto_core import Array, Dispatch, Memory, Report, RunOptions, warn
from pypto_tasks.dispatching import Schedule, call_on_host
from pypto_tasks.options import THREADS

from .censuses import Censuses
from .channel import Backoff
from .hosting import HostedWorld
from .job import Job
from .messages import Begin, End, Ended, Failed, Outline, Overtake, Printed, Standstill, Start, Warned
from .parcels import array_in, copy_changes, outputs_among, packed_arguments
from .part import Part

_SECONDS_BEFORE_A_CENSUS = 0.0005
"""It only saves messages: no verdict depends on time."""


def _may_run_out_of_order(dispatches: Sequence[Dispatch]) -> bool:
    """Whether two that share bytes may ever run at the same time."""
    return any(dispatches[earlier].device != later.device for later in dispatches for earlier in later.follows)


class Call:
    """The calling thread runs process 0's own ranks and the sub-workers.

    Whichever thread learns that a dispatch has ended takes its outputs, and starts its followers on the servers, so
    that these never wait for process 0's kernels. The channel's lock guards the schedule.
    """

    def __init__(self, job: Job, world: HostedWorld, dispatches: Sequence[Dispatch]) -> None:
        self._job, self._channel, self._world, self._dispatches = job, job.channel, world, dispatches
        self._schedule = Schedule(dispatches)
        self._numbers_in: dict[int, list[int]] = collections.defaultdict(list)
        """For each process: the numbers of its dispatches, by their places there."""
        self._places: dict[int, tuple[int, int]] = {}
        """For each dispatch on a rank: its process, and its place there."""
        for number, dispatch in enumerate(dispatches):
            if dispatch.device is not None:
                process = world.owners[dispatch.device]
                self._places[number] = process, len(self._numbers_in[process])
                self._numbers_in[process].append(number)
        self._servers = sorted(self._numbers_in.keys() - {0})
        self._may_run_out_of_order = _may_run_out_of_order(dispatches)
        self._outputs_as_sent: dict[int, list[Array]] = {}
        self._ready_here: collections.deque[int] = collections.deque()
        self._warnings: collections.deque[Warned] = collections.deque()
        self._events = 0
        """How often a dispatch has been handed out or has ended."""
        self._number = -1
        self._censuses = Censuses(job.channel, self._servers)
        self._failure: BaseException | None = None
        self._part: Part | None = None

    def run(self, world_number: int, domains: Sequence[Memory], options: RunOptions) -> Report:
        try:
            with self._job.in_order:
                self._number = next(self._job.numbers)
                self._begin_on_servers(world_number, domains, options)
                self._begin_here(domains, options)
            self._lead()
        except KeyboardInterrupt:
            self._close_here()  # the whole job ends
            raise
        except BaseException as failure:
            self._fail(failure)
        self._end()
        if self._failure:  # the first: what this process's engine has raised after it may only be its echo
            raise self._failure
        return self._schedule.report()

    def _options_of(self, process: int, options: RunOptions) -> RunOptions:
        if options[THREADS]:
            return options
        threads = self._job.cluster.fair_threads(process, frozenset(self._numbers_in))
        return attrs.evolve(options, threads=threads)

    def _domains_of(self, process: int, domains: Sequence[Memory]) -> list[Memory]:
        return [memory for memory in domains if any(self._world.owners[n] == process for n in memory.devices)]

    def _begin_on_servers(self, world_number: int, domains: Sequence[Memory], options: RunOptions) -> None:
        with self._channel.lock:
            starts: dict[int, list[Start]] = {server: [] for server in self._servers}
            for process, start in self._handed_out(self._schedule.take_ready()):
                starts[process].append(start)
            self._job.listeners[self._number] = self._hear
            for server in self._servers:
                outlines = [_outline(self._dispatches[number]) for number in self._numbers_in[server]]
                numbers = [memory.number for memory in self._domains_of(server, domains)]
                own_options = self._options_of(server, options)
                self._channel.send(
                    server, Begin(self._number, world_number, outlines, numbers, own_options, starts[server])
                )

    def _begin_here(self, domains: Sequence[Memory], options: RunOptions) -> None:
        if 0 in self._numbers_in:
            own = [attrs.evolve(self._dispatches[n], args=(), waits_for=(), follows=()) for n in self._numbers_in[0]]
            self._part = Part(
                self._channel,
                self._number,
                self._world,
                own,
                self._domains_of(0, domains),
                self._options_of(0, options),
            )
            self._job.parts.add(self._part)

    def _handed_out(self, numbers: Sequence[int]) -> list[tuple[int, Start]]:
        """Queue those that run here, and return the messages that start the others."""
        starts = []
        for number in numbers:
            self._events += 1
            dispatch, (process, place) = self._dispatches[number], self._places.get(number, (0, 0))
            if process == 0:
                self._ready_here.append(number)
                continue
            if self._may_run_out_of_order:
                self._outputs_as_sent[number] = [output.copy() for output in outputs_among(dispatch.args, dispatch)]
            starts.append((process, Start(self._number, place, packed_arguments(dispatch.args))))
        return starts

    def _start(self, numbers: Sequence[int]) -> None:
        for process, start in self._handed_out(numbers):
            self._channel.send(process, start)

    def _note_end(self, number: int, report: Report) -> None:
        with self._channel.lock:
            self._events += 1
            self._schedule.end(number, report)
            self._start(self._schedule.take_ready())

    def _hear(self, server: int, message: Any) -> None:
        if isinstance(message, Printed):
            self._print(message.text)
        elif isinstance(message, Warned):
            self._warnings.append(message)
        elif self._failure:
            return
        elif isinstance(message, Ended):
            number = self._numbers_in[server][message.place]
            self._take_outputs(number, list(map(array_in, message.outputs)))
            self._note_end(number, message.report)
        elif isinstance(message, Failed):
            self._fail(message.error)
        else:
            self._censuses.answers[server] = message

    def _fail(self, failure: BaseException) -> None:
        with self._channel.lock:
            self._failure = self._failure or failure
            self._job.parts.give_up(self._number)

    def _print(self, text: str) -> None:
        try:
            print(text, end="", flush=True)
        except (OSError, ValueError) as failure:  # the script's own output is closed, or cannot encode it
            self._fail(failure)

    def _take_outputs(self, number: int, results: Sequence[Array]) -> None:
        dispatch = self._dispatches[number]
        as_sent = self._outputs_as_sent.pop(number, None)
        for n, (target, result) in enumerate(zip(outputs_among(dispatch.args, dispatch), results, strict=True)):
            if as_sent:  # another rank may have written other parts meanwhile
                copy_changes(target, as_sent[n], result)
            else:
                target[...] = result

    def _lead(self) -> None:
        backoff = Backoff()
        while not (self._schedule.is_over or self._failure):
            self._show_warnings()
            events, is_answered = self._events, self._censuses.is_answered
            moved = self._run_here()
            if is_answered and events == self._events and not self._failure:
                self._conclude_census(events)
            elif not moved and backoff.idle_seconds > _SECONDS_BEFORE_A_CENSUS:
                self._censuses.open(self._number)
            backoff.pace(self._channel.poll() or moved or events != self._events)

    def _run_here(self) -> bool:
        """Returns whether a kernel has run."""
        while self._ready_here and not self._failure:
            number = self._ready_here.popleft()
            dispatch = self._dispatches[number]
            if dispatch.device is None:
                self._note_end(number, call_on_host(dispatch))
            else:
                assert self._part
                self._part.start(self._places[number][1], dispatch.args)
        if not self._part or self._failure:
            return False
        for place, report in self._part.advance().items():
            self._note_end(self._numbers_in[0][place], report)
        return self._part.has_moved

    def _conclude_census(self, events: int) -> None:
        own = self._part.standstill if self._part else Standstill.of_idle_process(self._number)
        if not (everywhere := self._censuses.conclude(own, events)):
            return
        if not any(each.stall.can_overtake for each in everywhere):
            waiters = [waiter for each in everywhere for waiter in each.stall.waiters]
            with self._channel.lock:
                self._start([self._schedule.take_out_of_order(waiters)])
            return
        for server, each in zip(self._servers, everywhere[1:], strict=True):
            if each.stall.can_overtake:
                self._channel.send(server, Overtake(self._number))
        if self._part and own.stall.can_overtake:
            self._part.engine.overtake()

    def _show_warnings(self) -> None:
        """In the calling thread, since the script's filters may make an exception of one."""
        while self._warnings:
            warning = self._warnings.popleft()
            warn(warning.text, warning.span)

    def _close_here(self) -> None:
        with self._channel.lock:
            self._job.listeners.pop(self._number, None)
        self._job.parts.close(self._number)

    def _end(self) -> None:
        """After a failure, wait until no server runs anything: the next call will clear the windows."""
        tickets = {server: self._channel.new_ticket() if self._failure else None for server in self._servers}
        for server, ticket in tickets.items():
            self._channel.send(server, End(self._number, ticket))
        self._job.parts.close(self._number)
        self._job.replies([ticket for ticket in tickets.values() if ticket is not None])
        self._close_here()
        self._show_warnings()


def _outline(dispatch: Dispatch) -> Outline:
    assert dispatch.device is not None and not callable(dispatch.work)
    return Outline(dispatch.name, dispatch.span, dispatch.device, dispatch.work.key, dispatch.directions)
