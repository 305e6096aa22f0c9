"""Starts the dispatches of one call on a backend's engine, each when its edges allow."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pypto_core import (
    Array,
    Dispatch,
    Engine,
    Memory,
    ParamDirection,
    Placement,
    Report,
    RunError,
    Stall,
    TaskRecord,
    Waiter,
)

from .deadlocks import deadlock
from .options import DISPATCHES
from .profile import with_kernel_times
from .regions import address_of

_PAGE_BYTES = 4096


def zeroed_pages(size: int) -> Array:
    """Bytes that start a page, and cost memory only once they are touched."""
    try:
        spare = np.zeros(size + _PAGE_BYTES, np.uint8)
    except (MemoryError, ValueError):
        raise RunError(f"this machine cannot hold {size} more bytes for a rank", fix="use smaller tensors") from None
    start = -address_of(spare) % _PAGE_BYTES
    return spare[start : start + size]


def merged_report(dispatches: Sequence[Dispatch], reports: Mapping[int, Report]) -> Report:
    """The tasks of all dispatches in one list, and the report of each under `dispatches`."""
    tasks: list[TaskRecord] = []
    each = []
    for number, dispatch in enumerate(dispatches):
        if dispatch.device is not None:
            first = len(tasks)
            tasks += [attrs.evolve(task, deps=tuple(first + n for n in task.deps)) for task in reports[number].tasks]
            each.append((dispatch.name, dispatch.device, reports[number]))
    return with_kernel_times(Report(tuple(tasks)).with_section(DISPATCHES, tuple(each)))


class Schedule:
    """Which dispatches of one call may start. Each is named by its place in the call's list."""

    def __init__(self, dispatches: Sequence[Dispatch]) -> None:
        self._dispatches = dispatches
        self._unstarted: dict[int | None, collections.deque[int]] = collections.defaultdict(collections.deque)
        for number, dispatch in enumerate(dispatches):
            self._unstarted[dispatch.device].append(number)
        self._ended: dict[int, Report] = {}

    @property
    def is_over(self) -> bool:
        """Whether all have ended."""
        return len(self._ended) == len(self._dispatches)

    def take_ready(self) -> list[int]:
        """Those that can start now and still give the result of program order. The caller must start them."""
        return [self._take(number) for number in self._ready(in_program_order=True)]

    def take_out_of_order(self, waiters: Sequence[Waiter]) -> int:
        """When nothing else can run anywhere: the first that the chip's edges allow. Or it raises the deadlock."""
        if ready := self._ready(in_program_order=False):
            return self._take(ready[0])
        raise deadlock(waiters, self._dispatches, self._ended)

    def end(self, number: int, report: Report) -> None:
        """Note that a dispatch has ended, and that its outputs are in place."""
        self._ended[number] = report

    def report(self) -> Report:
        """That of the whole call, once it is over."""
        return merged_report(self._dispatches, self._ended)

    def _take(self, number: int) -> int:
        self._unstarted[self._dispatches[number].device].remove(number)
        return number

    def _ready(self, *, in_program_order: bool) -> list[int]:
        found = []
        for device, queue in self._unstarted.items():
            for number in queue:
                dispatch = self._dispatches[number]
                awaited = (*dispatch.waits_for, *dispatch.follows) if in_program_order else dispatch.waits_for
                if all(earlier in self._ended for earlier in awaited):
                    found.append(number)
                if device is not None:  # the others wait for this one
                    break
        return sorted(found)


class Starter:
    """Gives an engine the dense arrays that it needs. `copy_of(memory, device)` is the bytes that a world holds."""

    def __init__(self, engine: Engine, copy_of: Callable[[Memory, int], Array]) -> None:
        self._engine, self._copy_of = engine, copy_of
        self._stand_ins: dict[int, list[tuple[Array, Array]]] = {}
        """For each running dispatch: its strided outputs, each with the dense copy that it really writes."""

    @property
    def is_busy(self) -> bool:
        """Whether a dispatch has started and not ended."""
        return bool(self._stand_ins)

    def start(self, number: int, dispatch: Dispatch, args: Sequence[Array | Placement | int | float]) -> None:
        """As `Engine.start`, for any arguments that a dispatch may have."""
        assert dispatch.device is not None
        dense: list[Any] = []
        stand_ins = self._stand_ins[number] = []
        for arg, direction in zip(args, dispatch.directions, strict=True):
            given = arg.within(self._copy_of(arg.memory, dispatch.device)) if isinstance(arg, Placement) else arg
            if isinstance(given, np.ndarray) and not (given.flags.c_contiguous and given.flags.aligned):
                dense.append(given.copy())
                if direction is not ParamDirection.In:
                    stand_ins.append((given, dense[-1]))
            else:
                dense.append(given)
        self._engine.start(number, dense)

    def advance(self) -> Mapping[int, Report]:
        """As `Engine.advance`. The outputs of what has ended are in place."""
        ended = self._engine.advance()
        for number in ended:
            for original, dense in self._stand_ins.pop(number):
                original[...] = dense
        return ended


def call_on_host(dispatch: Dispatch) -> Report:
    """Run a dispatch that has no device."""
    assert callable(dispatch.work)
    dispatch.work(list(dispatch.args))
    return Report()


class Dispatcher:
    """One call whose ranks all live in this process."""

    def __init__(self, dispatches: Sequence[Dispatch], engine: Engine, copy_of: Callable[[Memory, int], Array]) -> None:
        self._dispatches, self._engine = dispatches, engine
        self._schedule, self._starter = Schedule(dispatches), Starter(engine, copy_of)

    def run(self) -> Report:
        """Return when all dispatches have ended."""
        with contextlib.closing(self._engine) as engine:
            while not self._schedule.is_over:
                if ready := self._schedule.take_ready():
                    for number in ready:
                        self._start(number)
                elif ended := self._starter.advance():
                    for number, report in ended.items():
                        self._schedule.end(number, report)
                elif (stall := engine.stall()).can_overtake:
                    engine.overtake()
                else:
                    self._start(self._next_despite(stall))
            return engine.finish(self._schedule.report())

    def _next_despite(self, stall: Stall) -> int:
        try:
            return self._schedule.take_out_of_order(stall.waiters)
        except RunError as error:
            raise stall.explain(error) if stall.explain else error from None

    def _start(self, number: int) -> None:
        dispatch = self._dispatches[number]
        if dispatch.device is None:
            self._schedule.end(number, call_on_host(dispatch))
        else:
            self._starter.start(number, dispatch, dispatch.args)
