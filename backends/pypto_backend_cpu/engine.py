"""Runs the ranks of one process in a native world, which `world.h` describes."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Mapping, Sequence
from ctypes import c_int, c_int64, c_void_p, py_object
from typing import NamedTuple

from pypto_core import (
    Array,
    DataType,
    Dispatch,
    Error,
    Report,
    RunOptions,
    Stall,
    Target,
    UnsupportedError,
    Waiter,
    Windows,
)
from pypto_tasks.regions import address_of
from pypto_tasks.windows import RankWindows, low_word, on_rank

from . import abi, events
from .executable import NativeProgram, can_be_interrupted

_FUNCTIONS = {
    "open": (c_void_p, [c_int]),
    "start": (c_int, [c_void_p, c_int64, c_void_p, c_void_p, c_void_p, c_void_p, py_object]),
    "advance": (c_int, [c_void_p, c_int, c_int, c_void_p]),
    "progress": (c_int64, [c_void_p]),
    "can_overtake": (c_int, [c_void_p]),
    "overtake": (None, [c_void_p]),
    "waiters": (c_int64, [c_void_p, c_void_p, c_int64]),
    "notify": (None, [c_void_p, c_void_p, c_int, c_int]),
    "interrupt": (None, [c_void_p]),
    "close": (None, [c_void_p]),
}
"""The result and the parameters of each `pt_world_…`."""


@functools.cache
def _with_world_functions(library: ctypes.CDLL) -> ctypes.CDLL:
    for name, (result, parameters) in _FUNCTIONS.items():
        function = getattr(library, f"pt_world_{name}")
        function.restype, function.argtypes = result, parameters
    return library


def _program_of(dispatch: Dispatch) -> NativeProgram:
    assert not callable(dispatch.work)
    program = dispatch.work.load()
    assert isinstance(program, NativeProgram)
    return program


def _dtype_of(array: Array) -> DataType:
    """One of those that it may stand for, which all add alike."""
    storable = (dtype for dtype in DataType if dtype not in (DataType.HF4, DataType.HF8))
    return next(dtype for dtype in storable if dtype.numpy == array.dtype)


class _Running(NamedTuple):
    """A dispatch that has started, with all that C points to until it ends."""

    device: int
    program: NativeProgram
    outcome: events.Outcome
    args: Sequence[Array | int | float]
    domains: ctypes.Array[abi.Domain]


def engine_for(target: Target, dispatches: Sequence[Dispatch], windows: Windows, options: RunOptions) -> CpuEngine:
    if not target.runtime.c_sources:
        raise UnsupportedError(
            f"the runtime {target.runtime.name} has no C form, and the cpu backend needs one to run several ranks",
            fix='use backend="sim" or another runtime, or give this one `c_sources`',
        )
    return CpuEngine(dispatches, windows, options)


class CpuEngine:
    """All ranks share the process's threads, which work only within `advance`."""

    def __init__(self, dispatches: Sequence[Dispatch], windows: Windows, options: RunOptions) -> None:
        self._dispatches, self._windows, self._options = dispatches, windows, options
        self._programs = {
            n: _program_of(dispatch) for n, dispatch in enumerate(dispatches) if dispatch.device is not None
        }
        self._running: dict[int, _Running] = {}
        self._unstarted = len(dispatches)
        self._copies = {
            memory: (c_void_p * len(copies))(*[None if copy is None else address_of(copy) for copy in copies])
            for memory, copies in windows.copies.items()
        }
        self._ended = (c_int64 * len(dispatches))()
        self._world: int | None = None
        if self._programs:
            self._first = next(iter(self._programs.values()))
            self._library = _with_world_functions(self._first.library)
            self._world = self._library.pt_world_open(windows.are_shared)
            if not self._world:
                raise events.out_of_memory()

    def _domains_of(self, device: int) -> ctypes.Array[abi.Domain]:
        domains = []
        for memory, copies in self._copies.items():
            if device in memory.devices:
                rank = memory.devices.index(device)
                domains.append(abi.Domain(copies[rank], memory.size, rank, len(copies), copies))
        return (abi.Domain * (len(domains) + 1))(*domains)

    def start(self, number: int, args: Sequence[Array | int | float]) -> None:
        program, device = self._programs[number], self._dispatches[number].device
        assert device is not None
        outcome = events.Outcome(program.manifest)
        if self._windows.link:
            outcome.windows = RankWindows(self._windows, device)
        domains = self._domains_of(device)
        self._running[number] = _Running(device, program, outcome, args, domains)
        self._unstarted -= 1
        prepared = program.prepared(self._options, interruptible=False)
        runtime = self._first.vtable  # a saved program may bring another build of it, which has other threads
        call = ctypes.addressof(prepared), program.packed(args)
        if not self._library.pt_world_start(self._world, number, runtime, *call, domains, outcome):
            raise on_rank(events.out_of_memory(), device)

    def advance(self) -> Mapping[int, Report]:
        if not self._running:
            return {}
        nothing_follows = not self._unstarted and not self._windows.link
        count = self._library.pt_world_advance(self._world, nothing_follows, can_be_interrupted(), self._ended)
        ended = self._ended[:count] if count >= 0 else self._running
        reports = {number: self._conclude(self._running.pop(number)) for number in sorted(ended)}
        return reports if count >= 0 else {}

    @staticmethod
    def _conclude(run: _Running) -> Report:
        try:
            return run.program.conclude(run.outcome)
        except Error as error:
            if error is run.outcome.link_failure:  # another rank's, or the fabric's own
                raise
            raise on_rank(error, run.device) from None

    def stall(self) -> Stall:
        if not self._world:
            return Stall((), can_overtake=False)
        found = (abi.Waiter * self._library.pt_world_waiters(self._world, None, 0))()
        self._library.pt_world_waiters(self._world, found, len(found))
        can_overtake = bool(self._library.pt_world_can_overtake(self._world))
        return Stall(list(map(self._described, found)), can_overtake, self._library.pt_world_progress(self._world))

    def _described(self, waiter: abi.Waiter) -> Waiter:
        run, wait = self._running[waiter.dispatch], waiter.wait
        site = run.program.manifest.site(wait.site)
        signed = wait.comparison != abi.Comparison.AT_LEAST_UNSIGNED
        return Waiter(
            run.device,
            site.span,
            site.name,
            tuple(wait.place[: len(site.shape)]),
            low_word(waiter.value, signed=signed),
            "eq" if wait.comparison == abi.Comparison.EQUAL else "ge",
            low_word(wait.expected, signed=signed),
        )

    def overtake(self) -> None:
        if self._world:
            self._library.pt_world_overtake(self._world)

    def accumulate(self, target: Array, data: Array) -> None:
        addition = abi.addition_of(_dtype_of(target))
        tensors = ctypes.byref(abi.tensor_of(target)), ctypes.byref(abi.tensor_of(data))
        self._first.own_library.pt_add_atomically(*tensors, addition)

    def notify(self, cell: Array, value: int, *, add: bool) -> None:
        self._library.pt_world_notify(self._world, address_of(cell), value, add)

    def interrupt(self) -> None:
        if world := self._world:
            self._library.pt_world_interrupt(world)

    def finish(self, report: Report) -> Report:
        return report

    def close(self) -> None:
        world, self._world = self._world, None
        if world:
            self._library.pt_world_close(world)
        self._running.clear()
