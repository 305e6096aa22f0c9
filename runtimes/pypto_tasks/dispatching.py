"""Starts the dispatches of one call on a backend's engine, each when its edges allow."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pypto_core import Array, Dispatch, Engine, Memory, ParamDirection, Placement, Report, RunError, TaskRecord

from .deadlocks import deadlock
from .options import DISPATCHES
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
    return Report(tuple(tasks)).with_section(DISPATCHES, tuple(each))


class Dispatcher:
    """One call whose ranks all live in this process. `copy_of(memory, device)` gives the bytes that a world holds."""

    def __init__(self, dispatches: Sequence[Dispatch], engine: Engine, copy_of: Callable[[Memory, int], Array]) -> None:
        self._dispatches, self._engine, self._copy_of = dispatches, engine, copy_of
        self._unstarted: dict[int | None, collections.deque[int]] = collections.defaultdict(collections.deque)
        for number, dispatch in enumerate(dispatches):
            self._unstarted[dispatch.device].append(number)
        self._stand_ins: dict[int, list[tuple[Array, Array]]] = {}
        """For each running dispatch: its strided outputs, each with the dense copy that it really writes."""
        self._ended: dict[int, Report] = {}

    def run(self) -> Report:
        """Return when all dispatches have ended."""
        with contextlib.closing(self._engine) as engine:
            while len(self._ended) < len(self._dispatches):
                if ready := self._ready(in_program_order=True):
                    for number in ready:
                        self._start(number)
                elif ended := engine.advance():
                    for number, report in ended.items():
                        self._end(number, report)
                else:
                    self._break_stall()
            return engine.finish(merged_report(self._dispatches, self._ended))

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

    def _break_stall(self) -> None:
        stall = self._engine.stall()
        if stall.can_overtake:
            self._engine.overtake()
        elif ready := self._ready(in_program_order=False):
            self._start(ready[0])
        else:
            raise deadlock(stall.waiters, self._dispatches, self._ended)

    def _start(self, number: int) -> None:
        dispatch = self._dispatches[number]
        self._unstarted[dispatch.device].remove(number)
        if dispatch.device is None:
            assert callable(dispatch.work)
            dispatch.work(list(dispatch.args))
            self._ended[number] = Report()
            return
        args: list[Any] = []
        stand_ins = self._stand_ins[number] = []
        for arg, direction in zip(dispatch.args, dispatch.directions, strict=True):
            given = arg.within(self._copy_of(arg.memory, dispatch.device)) if isinstance(arg, Placement) else arg
            if isinstance(given, np.ndarray) and not (given.flags.c_contiguous and given.flags.aligned):
                args.append(given.copy())
                if direction is not ParamDirection.In:
                    stand_ins.append((given, args[-1]))
            else:
                args.append(given)
        self._engine.start(number, args)

    def _end(self, number: int, report: Report) -> None:
        for original, dense in self._stand_ins.pop(number):
            original[...] = dense
        self._ended[number] = report
