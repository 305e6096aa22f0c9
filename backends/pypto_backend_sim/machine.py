"""Runs a lowered program: orchestration drives the runtime's session, and kernels run when it starts their tasks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.enums import ScopeMode
from pypto.ops.primitives.bounds import check_place
from pypto.ops.primitives.compute import element
from pypto_core import (
    NO_TASK,
    Array,
    Error,
    Function,
    Launch,
    Op,
    Primitive,
    Program,
    Report,
    RunError,
    RunOptions,
    Session,
    Target,
    Task,
    UnsupportedError,
    Value,
)

from .strands import Meeting, Strand
from .translate import WAITS, Translation, failing_span

Meaning = Callable[..., Any]


class Host:
    """The context of translated orchestration."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.close_scope = session.close_scope

    def side_by_side(self, loop: Op, indices: range) -> Iterable[int]:
        return indices


def _task_ids(deps: Sequence[Any]) -> list[int]:
    ids = [n for dep in deps for n in ([dep] if isinstance(dep, int) else dep.tolist())]
    return [n for n in ids if n != NO_TASK]


def _is_tensor(arg: object) -> bool:
    return isinstance(arg, Value) and arg.is_tensor


def plain_meaning(op: Op) -> Meaning:
    meaning = op.definition.meaning if isinstance(op.definition, Primitive) else None
    if meaning is None:
        raise UnsupportedError(f"pl.{op.name} has no NumPy meaning", op.span, fix="define one with its `means`")
    return lambda context, *args: meaning(op, *args)


class KernelSemantics:
    OF_THE_STRAND = {prim.block_idx: "block", prim.block_num: "blocks", prim.member_idx: "member"}  # noqa: RUF012

    def meaning(self, op: Op) -> Meaning:
        if field := self.OF_THE_STRAND.get(op.definition):  # type: ignore[call-overload]
            return lambda strand: getattr(strand, field)
        return plain_meaning(op)

    def watches(self, op: Op) -> bool:
        return False


class Kernel:
    def __init__(self, function: Function, semantics: KernelSemantics) -> None:
        self.function = function
        self._call = Translation(function, semantics).call
        self._members = function.attributes.get("members", 1)
        self._meets = any(op.definition in WAITS for op in function.body.walk())
        self._kinds = [param.is_tensor for param in function.params]

    def strand(self, task: Task, block: int, member: int) -> Strand:
        return Strand(block, task.blocks, member)

    def run(self, task: Task) -> None:
        tensors, scalars = iter(task.tensors), iter(task.scalars)
        args = [next(tensors if is_tensor else scalars) for is_tensor in self._kinds]
        strands = (self.strand(task, block, n) for block in range(task.blocks) for n in range(self._members))
        with np.errstate(all="ignore"):  # the setting is per thread, and a runtime may call this from any
            if self._meets:
                Meeting(self.function.name, {strand: self._call(strand, *args) for strand in strands}).run()
            else:
                for strand in strands:
                    self._call(strand, *args)


class OrchestrationSemantics:
    def __init__(self, simulation: Simulation, function: Function) -> None:
        self._simulation, self._function = simulation, function

    def watches(self, op: Op) -> bool:
        return False

    def meaning(self, op: Op) -> Meaning:
        kind = op.definition
        if kind is control.call:
            callee = self._simulation.program.functions[op["callee"]]
            return self._launch(op, callee) if callee.func_type.is_kernel else self._graph_call(op, callee)
        if kind is control.scope:
            return lambda host, mode: host.session.open_scope(op.span, manual=mode is ScopeMode.MANUAL)
        if kind is control.join:
            launch = Launch("task_dummy", op.span, (), ())
            return lambda host, deps: host.session.submit(Task(launch, None, deps=_task_ids(deps)))
        if kind is prim.allocate:
            return functools.partial(_allocate, op)
        if kind in (prim.get, prim.put) and op.tensors:
            return functools.partial(_access, op, self.on_data(op))
        return self.on_data(op)

    def on_data(self, op: Op) -> Meaning:
        return plain_meaning(op)

    def _launch(self, op: Op, callee: Function) -> Meaning:
        kernel = self._simulation.kernel(callee)
        tensors = [n for n, arg in enumerate(op["args"]) if _is_tensor(arg)]
        scalars = [n for n, arg in enumerate(op["args"]) if not _is_tensor(arg)]
        launch = control.launch_of(op, self._function)
        self._simulation.launch_ops[id(launch)] = op

        def submit(host: Host, _callee: str, args: Any, _named: bool, blocks: int | None, deps: Any, *_: Any) -> int:
            count = 1 if blocks is None else max(blocks, 0)
            task = Task(
                launch, kernel.run, [args[n] for n in tensors], [args[n] for n in scalars], count, _task_ids(deps)
            )
            return host.session.submit(task)

        return submit

    def _graph_call(self, op: Op, callee: Function) -> Meaning:
        if op.results:
            raise UnsupportedError(f"a replay of `{callee.name}` could not compute its results", op.span)
        body = self._simulation.orchestration(callee)
        kinds = [param.is_tensor for param in callee.params]
        writes = [n in op.effects.writes for n in range(sum(kinds))]

        def call(host: Host, _callee: str, args: Any, *_: Any) -> None:
            tensors, scalars = ([a for a, kind in zip(args, kinds, strict=True) if kind is w] for w in (True, False))
            key = callee.name
            host.session.call_graph(key, tensors, writes, scalars, lambda: body(host, *args), op.span)

        return call


def _allocate(op: Op, host: Host, shape: tuple[int, ...], dtype: Any, manual_dep: bool, init: float | None) -> Array:
    size = -1 if min(shape) < 0 else math.prod(shape) * dtype.get_byte()  # the runtime refuses a negative size
    memory = host.session.allocate(size, op.result.name, op.span, manual_dep=manual_dep)
    tensor: Array = memory.view(dtype.numpy).reshape(shape)
    if init is not None:
        tensor[...] = element(init, dtype)
    return tensor


def _access(op: Op, meaning: Meaning, host: Host, tensor: Array, place: tuple[int, ...], *value: Any) -> Any:
    name = op.tensors[0].name
    check_place(name, tensor.shape, place, op.span)
    host.session.access(tensor[tuple(slice(n, n + 1) for n in place)], name, op.span, write=bool(value))
    return meaning(host, tensor, place, *value)


class Simulation:
    def __init__(self, program: Program, target: Target) -> None:
        self.program, self.target = program, target
        self.launch_ops: dict[int, Op] = {}
        """The op behind each `Launch`, by its id."""
        self._translated: dict[str, Any] = {}
        self._entry = self.orchestration(program.entry)

    def kernel(self, function: Function) -> Kernel:
        if function.name not in self._translated:
            self._translated[function.name] = self.translate_kernel(function)
        return self._translated[function.name]  # type: ignore[no-any-return]

    def orchestration(self, function: Function) -> Meaning:
        if function.name not in self._translated:
            self._translated[function.name] = Translation(function, self.semantics_for(function)).call
        return self._translated[function.name]  # type: ignore[no-any-return]

    def translate_kernel(self, function: Function) -> Kernel:
        return Kernel(function, KernelSemantics())

    def semantics_for(self, function: Function) -> OrchestrationSemantics:
        return OrchestrationSemantics(self, function)

    def __call__(self, args: Sequence[Array | int | float], options: RunOptions) -> Report:
        return self.run(Host(self.target.runtime.start(options)), args)

    def run(self, host: Host, args: Sequence[Array | int | float]) -> Report:
        try:
            with np.errstate(all="ignore"):
                self._entry(host, *args)
                return host.session.finish()
        except Error as error:
            error.at(failing_span(error))
            raise
        except MemoryError as failure:
            raise RunError(f"out of memory: {failure}", failing_span(failure), fix="use smaller tensors") from None
