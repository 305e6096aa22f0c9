"""Lets compiled orchestration drive a runtime that has only a Python form. Kernels still run natively."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from pypto_core import ArgDirection, Array, DataType, Launch, Report, RunOptions, Runtime, Task
from pypto_tasks.profile import PROFILE, profiled
from pypto_tasks.regions import address_of, view_at

from . import abi, events
from .executable import NativeProgram, can_be_interrupted
from .manifest import Site


class _StoppedError(Exception):
    """Unwinds the runtime after a fault that the native run has already recorded."""


@attrs.frozen
class AdaptedProgram:
    """A loaded program under a runtime that has only a Python form."""

    program: NativeProgram
    runtime: Runtime

    def __call__(self, args: Sequence[Array | int | float], options: RunOptions) -> Report:
        bridge = _Bridge(self.program, self.runtime, options)
        methods = {name: kind(bridge.guarded(getattr(bridge, name))) for name, kind in abi.RUNTIME_METHODS.items()}
        vtable = abi.Runtime(**methods)
        prepared = bridge.prepare()
        prepared.runtime = ctypes.addressof(vtable)
        self.program.library.pt_call(ctypes.addressof(prepared), self.program.packed(args), bridge.outcome)
        events.conclude(bridge.outcome, reclaims=False)
        if options[PROFILE] and len(bridge.seconds) == len(bridge.report.tasks):
            return profiled(bridge.report, (bridge.seconds[task] for task in sorted(bridge.seconds)))
        return bridge.report


class _Bridge:
    """One run. Its methods are those of `pt_runtime`."""

    def __init__(self, program: NativeProgram, runtime: Runtime, options: RunOptions) -> None:
        self.outcome = events.Outcome(program.manifest)
        self.report = Report()
        self.seconds: dict[int, float] = {}
        """Under `profile`, of each task by its id."""
        self._program = program
        self._options = attrs.evolve(options, report=False)
        self._session = runtime.start(options)
        self._site = functools.cache(program.manifest.site)
        self._allocations: dict[int, Array] = {}
        self._scopes: list[list[int]] = [[]]

    def prepare(self) -> abi.PreparedCall:
        return self._program.prepare(self._options, can_be_interrupted())

    def guarded(self, method: Callable[..., None]) -> Callable[..., int]:
        def call(*arguments: Any) -> int:
            try:
                if not self.outcome.exception:
                    method(*arguments)
            except _StoppedError:
                return 1
            except BaseException as exception:
                self.outcome.exception = self.outcome.exception or exception
            return self.outcome.exception is not None

        return call

    def _view(self, tensor: abi.Tensor, dtype: str) -> Array:
        shape, strides = tuple(tensor.shape[: tensor.rank]), tuple(tensor.stride[: tensor.rank])
        if 0 in shape:
            return np.zeros(shape, DataType[dtype].numpy)
        return view_at(tensor.data, shape, strides, DataType[dtype].numpy, owner=self._allocations.get(tensor.buffer))

    def _arguments(self, site: Site, count: int, tensors: Any, scalars: Any) -> tuple[list[Array], list[int | float]]:
        views = [self._view(tensors[n], dtype) for n, dtype in enumerate(site.dtypes[:count])]
        return views, [events.scalar_value(scalars[n], DataType[dtype]) for n, dtype in enumerate(site.dtypes[count:])]

    def allocate(self, run: int, pointer: Any, number: int, flags: int) -> None:
        tensor, site = pointer.contents, self._site(number)
        shape = tensor.shape[: tensor.rank]
        size = -1 if min(shape) < 0 else math.prod(shape) * tensor.itemsize
        memory = self._session.allocate(size, site.name, site.span, manual_dep=bool(flags & abi.MANUAL_DEP))
        tensor.stride[: tensor.rank] = [math.prod(shape[axis + 1 :]) * tensor.itemsize for axis in range(tensor.rank)]
        tensor.data, tensor.buffer = address_of(memory), id(memory)
        self._allocations[id(memory)] = memory
        self._scopes[-1].append(id(memory))

    def open_scope(self, run: int, number: int, manual: int) -> None:
        self._session.open_scope(self._site(number).span, manual=bool(manual))
        self._scopes.append([])

    def close_scope(self, run: int) -> None:
        self._session.close_scope()
        for key in self._scopes.pop():
            self._allocations.pop(key, None)

    def submit(self, run: int, pointer: Any) -> None:
        native = pointer.contents
        fixed = native.launch.contents
        site, count = self._site(fixed.site), fixed.tensor_count
        sources = fixed.scalar_sources[: fixed.scalar_count] if fixed.scalar_sources else ()
        launch = Launch(
            site.name,
            site.span,
            tuple(map(ArgDirection, fixed.directions[:count])),
            tuple(map(bool, fixed.writes[:count])),
            tuple(source if source >= 0 else None for source in sources),
        )
        runner = functools.partial(self._run_task, fixed, site) if fixed.kernel else None
        views, scalars = self._arguments(site, count, native.tensors, native.scalars)
        native.id = self._session.submit(
            Task(launch, runner, views, scalars, native.blocks, native.deps[: native.dep_count])
        )

    def _run_task(self, launch: abi.Launch, site: Site, task: Task) -> None:
        """A native run of its own, so the runtime may call it at any time and from any thread."""
        tensors = (abi.Tensor * len(task.tensors))(*map(abi.tensor_of, task.tensors))
        typed = zip(task.scalars, site.dtypes[len(task.tensors) :], strict=True)
        scalars = [
            abi.Scalar(f=number) if DataType[dtype].is_float else abi.Scalar(i=number) for number, dtype in typed
        ]
        native = abi.Task(ctypes.pointer(launch), tensors, (abi.Scalar * len(scalars))(*scalars), blocks=task.blocks)
        prepared, outcome = self.prepare(), events.Outcome(self._program.manifest)
        self._program.library.pt_call_task(ctypes.addressof(prepared), ctypes.addressof(native), outcome)
        events.conclude(outcome, reclaims=False)
        if self._options[PROFILE]:
            self.seconds[task.id] = sum(outcome.seconds().values())

    def access(self, run: int, number: int, pointer: Any, address: int, write: int) -> None:
        tensor, site = pointer.contents, self._site(number)
        element = abi.Tensor(address, (1,) * tensor.rank, tensor.stride, tensor.rank, tensor.itemsize, tensor.buffer)
        self._session.access(self._view(element, site.dtypes[0]), site.name, site.span, write=bool(write))

    def call_graph(self, run: int, pointer: Any, tensors: Any, scalars: Any) -> None:
        def body() -> None:
            stopped = self._program.library.pt_call_graph_body(ctypes.c_void_p(run), pointer, tensors, scalars)
            if stopped or self.outcome.exception:
                raise _StoppedError

        graph = pointer.contents
        site = self._site(graph.site)
        views, numbers = self._arguments(site, graph.tensor_count, tensors, scalars)
        writes = tuple(map(bool, graph.writes[: graph.tensor_count]))
        self._session.call_graph(site.name, views, writes, numbers, body, site.span)

    def finish(self, run: int) -> None:
        self.report = self._session.finish()
