"""Several ranks on `sim`. One thing runs at a time, in a fixed order, so every run of a program is the same.

A rank runs its tasks in program order, and stands still while one waits. Only when no rank can go on does one start
a later task, as the chip would: the first whose edges allow it.
"""

from __future__ import annotations

import collections
import contextvars
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import greenlet

from pypto_core import Array, Dispatch, Error, Report, RunOptions, Session, Span, Stall, Target, Task, Windows
from pypto_tasks.regions import overlap, region_of
from pypto_tasks.windows import RANK, RankWindows, Wait, accumulate, notify, on_rank

from .machine import Host, Simulation
from .translate import failing_span


class Fiber:
    """Orchestration or one task, which can pause anywhere. It goes on when `can_go_on` says so."""

    def __init__(self, rank: Rank, body: Callable[[], None], task: Task | None = None) -> None:
        self.task = task
        self.waits: Sequence[Wait] = ()
        self.can_go_on: Callable[[], bool] = lambda: True
        self._greenlet = greenlet.greenlet(body)
        context = self._greenlet.gr_context = contextvars.copy_context()
        context.run(RANK.set, rank)

    @property
    def has_ended(self) -> bool:
        return self._greenlet.dead

    def resume(self) -> None:
        self._greenlet.switch()

    def pause(self, until: Callable[[], bool]) -> None:
        self.can_go_on = until
        assert self._greenlet.parent is not None
        self._greenlet.parent.switch()

    def abandon(self) -> None:
        self._greenlet.throw()


class _RankSession:
    """A runtime's session, whose tasks join the rank's queue when the runtime would run them."""

    def __init__(self, session: Session, rank: Rank) -> None:
        self._session, self._rank = session, rank

    def submit(self, task: Task) -> int:
        if run := task.run:
            task.run = lambda given: self._rank.enqueue(given, run)
        number = self._session.submit(task)
        self._rank.let_tasks_run()
        return number

    def access(self, element: Array, name: str, span: Span | None, *, write: bool) -> None:
        self._session.access(element, name, span, write=write)
        self._rank.await_users_of(element, write=write)

    def finish(self) -> Report:
        report = self._session.finish()
        self._rank.await_all()
        return report

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)


class Rank:
    """One dispatch, while it runs."""

    def __init__(self, device: int, windows: RankWindows, orchestrate: Callable[[Rank], Report]) -> None:
        self.device, self.windows = device, windows
        self.report: Report | None = None
        self._queued: collections.deque[tuple[Task, Callable[[Task], None]]] = collections.deque()
        self._started: list[Fiber] = []
        self._unfinished: dict[int, Task] = {}

        def body() -> None:
            self.report = orchestrate(self)

        self._running = self._orchestration = Fiber(self, body)

    def session(self, runtimes: Session) -> Session:
        """The session that orchestration must use, in place of the runtime's own."""
        return _RankSession(runtimes, self)

    def enqueue(self, task: Task, run: Callable[[Task], None]) -> None:
        self._queued.append((task, run))
        self._unfinished[task.id] = task

    def let_tasks_run(self) -> None:
        if self._queued:
            self._orchestration.pause(lambda: True)

    def await_users_of(self, element: Array, *, write: bool) -> None:
        region = region_of(element)
        users = {
            task.id
            for task in self._unfinished.values()
            for view, writes in zip(task.tensors, task.launch.writes, strict=True)
            if (write or writes) and overlap(region, region_of(view))
        }
        if users:
            self._orchestration.pause(lambda: self._unfinished.keys().isdisjoint(users))

    def await_all(self) -> None:
        if self._unfinished:
            self._orchestration.pause(lambda: not self._unfinished)

    def wait(self, waits: Sequence[Wait]) -> None:
        """Pause the running task until one of these passes."""
        fiber = self._running
        fiber.waits = waits
        fiber.pause(lambda: any(wait.passes() for wait in waits))

    def advance(self, is_interrupted: Callable[[], bool]) -> bool:
        """Go on in program order as far as that leads. Returns whether anything ran."""
        moved = False
        while self.report is None and not is_interrupted() and (fiber := self._next_in_order()):
            self.resume(fiber)
            moved = True
        return moved

    def _next_in_order(self) -> Fiber | None:
        if self._started:
            return next((fiber for fiber in self._started if fiber.can_go_on()), None)
        return self._start(0) if self._queued else self._orchestration

    def _first_unblocked(self) -> int | None:
        unblocked = (
            n for n, (task, _) in enumerate(self._queued) if self._unfinished.keys().isdisjoint(task.waits_for)
        )
        return next(unblocked, None)

    def can_overtake(self) -> bool:
        return self._first_unblocked() is not None or self._orchestration.can_go_on()

    def overtake(self) -> None:
        place = self._first_unblocked()
        self.resume(self._orchestration if place is None else self._start(place))

    def _start(self, place: int) -> Fiber:
        task, run = self._queued[place]
        del self._queued[place]
        self._started.append(Fiber(self, lambda: run(task), task))
        return self._started[-1]

    def resume(self, fiber: Fiber) -> None:
        self._running = fiber
        try:
            fiber.resume()
        except Error as error:
            raise on_rank(error.at(failing_span(error)), self.device) from None
        if fiber.task and fiber.has_ended:
            self._started.remove(fiber)
            del self._unfinished[fiber.task.id]

    def waits(self) -> list[Wait]:
        return [wait for fiber in self._started for wait in fiber.waits]

    def abandon(self) -> None:
        for fiber in (*self._started, self._orchestration):
            fiber.abandon()


class SimEngine:
    """Lets each rank in turn run until it has to wait."""

    def __init__(self, target: Target, dispatches: Sequence[Dispatch], windows: Windows, options: RunOptions) -> None:
        self._target, self._dispatches, self._windows = target, dispatches, windows
        self._options = attrs.evolve(options, report=True)  # which gives tasks their edges
        self._ranks: dict[int, Rank] = {}
        self._progress = 0
        self._is_interrupted = False

    def start(self, number: int, args: Sequence[Array | int | float]) -> None:
        dispatch = self._dispatches[number]
        assert dispatch.device is not None and not callable(dispatch.work)
        simulation = dispatch.work.load()
        assert isinstance(simulation, Simulation)

        def orchestrate(rank: Rank) -> Report:
            host = Host(rank.session(self._target.runtime.start(self._options)))
            return simulation.run(host, args, self._options)

        self._ranks[number] = Rank(dispatch.device, RankWindows(self._windows, dispatch.device), orchestrate)

    def advance(self) -> Mapping[int, Report]:
        while True:
            moved = [rank.advance(lambda: self._is_interrupted) for rank in self._ranks.values()]
            self._progress += sum(moved)
            ended = {number: rank.report for number, rank in self._ranks.items() if rank.report is not None}
            if ended or not any(moved):
                self._ranks = {number: rank for number, rank in self._ranks.items() if number not in ended}
                return ended

    def stall(self) -> Stall:
        waiters = [wait.waiter(rank.device) for rank in self._ranks.values() for wait in rank.waits()]
        return Stall(waiters, any(rank.can_overtake() for rank in self._ranks.values()), self._progress)

    def overtake(self) -> None:
        self._progress += 1
        for rank in self._ranks.values():
            if rank.can_overtake():
                rank.overtake()

    def accumulate(self, target: Array, data: Array) -> None:
        accumulate(target, data)

    def notify(self, cell: Array, value: int, *, add: bool) -> None:
        notify(cell, value, add=add)

    def interrupt(self) -> None:
        self._is_interrupted = True

    def finish(self, report: Report) -> Report:
        return report

    def close(self) -> None:
        for rank in self._ranks.values():
            rank.abandon()
