"""Walks lowered IR. Orchestration drives the runtime's session, and a kernel runs when the runtime starts its task."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pypto.language import ScopeMode
from pypto.ops import control, primitives
from pypto_core import (
    NO_TASK,
    Block,
    Error,
    Executable,
    Function,
    Launch,
    Op,
    OpDef,
    Primitive,
    Program,
    Report,
    RunOptions,
    Runtime,
    Session,
    Task,
    UnsupportedError,
    Value,
)

_WAITS = (primitives.barrier, primitives.pipe_push, primitives.pipe_pop, primitives.pipe_free)
_counting = threading.Lock()  # a runtime may run tasks on several threads


class _LoopEnded(Exception):
    pass


def _meaning(kind: OpDef[..., Any]) -> Callable[..., Any]:
    """The NumPy form of a primitive."""
    assert isinstance(kind, Primitive) and kind.meaning, f"{kind.name} has no meaning"
    return kind.meaning


class _Frame:
    """One call of a function: control flow, and the primitives by their NumPy meanings."""

    def __init__(self) -> None:
        self.values: dict[Value, Any] = {}

    def read(self, arg: Any) -> Any:
        if isinstance(arg, tuple):
            return tuple(map(self.read, arg))
        return self.values[arg] if isinstance(arg, Value) else arg

    def run(self, block: Block, args: Sequence[Any] = ()) -> Sequence[Any]:
        self.values.update(zip(block.params, args, strict=True))
        for op in block.ops:
            try:
                results = self.apply(op, {name: self.read(arg) for name, arg in op.args.items()})
            except Error as error:
                raise error.at(op.span) from None
            self.values.update(zip(op.results, results, strict=False))
        return self.read(block.results)

    def apply(self, op: Op, args: dict[str, Any]) -> Sequence[Any]:
        kind, carries = op.definition, args.get("init_values", ())
        if kind is control.if_:
            return self.run(op.regions[0 if args["condition"] else 1])
        if kind is control.for_:
            if args["step"] == 0:
                raise control.zero_step()
            for index in range(args["start"], args["stop"], args["step"]):
                carries = self.run(op.regions[0], (index, *carries))
            return carries
        if kind is control.while_:
            try:
                while True:
                    carries = self.run(op.regions[0], carries)
            except _LoopEnded:
                return carries
        if kind is control.cond:
            if not args["condition"]:
                raise _LoopEnded
            return ()
        return [_meaning(kind)(op, *args.values())]


class _Strand(_Frame):
    def __init__(self, block: int, blocks: int, member: int, counts: Counter[str]) -> None:
        super().__init__()
        self._place: dict[OpDef[..., Any], int] = {
            primitives.block_idx: block,
            primitives.block_num: blocks,
            primitives.member_idx: member,
        }
        self._counts = counts

    def apply(self, op: Op, args: dict[str, Any]) -> Sequence[Any]:
        kind = op.definition
        if kind in self._place:
            return [self._place[kind]]
        if kind is primitives.contract:
            self._counts["multiply-adds"] += math.prod(args["extent"])
        elif kind in (primitives.load, primitives.store, primitives.accumulate):
            size = math.prod(args["extent"]) * args["tensor"].itemsize
            self._counts["bytes loaded" if kind is primitives.load else "bytes stored"] += size
        return super().apply(op, args)


def _apart(function: Function, args: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """A runtime takes the tensors and the scalars apart."""
    pairs = list(zip(function.params, args, strict=True))
    return [arg for param, arg in pairs if param.is_tensor], [arg for param, arg in pairs if not param.is_tensor]


def _task_ids(deps: Sequence[Any]) -> list[int]:
    return [int(task) for dep in deps for task in np.ravel(dep) if task != NO_TASK]


class _Orchestration(_Frame):
    def __init__(self, program: Program, function: Function, session: Session, counts: Mapping[str, Counter[str]]):
        super().__init__()
        self._program, self._function, self._session, self._counts = program, function, session, counts

    def apply(self, op: Op, args: dict[str, Any]) -> Sequence[Any]:
        kind, session = op.definition, self._session
        if kind is control.call:
            return self._call(op, self._program.functions[args["callee"]], args)
        if kind is control.join:
            return [session.submit(Task(Launch("task_dummy", op.span, (), ()), None, deps=_task_ids(args["deps"])))]
        if kind is control.scope:
            session.open_scope(op.span, manual=args["mode"] is ScopeMode.MANUAL)
            results = self.run(op.regions[0])
            session.close_scope()
            return results
        if kind is primitives.allocate:
            shape, dtype = args["shape"], args["dtype"]
            size = math.prod(shape) * dtype.get_byte() if min(shape) >= 0 else -1  # which the runtime refuses
            memory = session.allocate(size, op.result.name, op.span, manual_dep=args["manual_dep"]).view(dtype.numpy)
            if args["init"] is not None:
                memory[:] = _meaning(primitives.fill)(op, args["init"], (1,), dtype, False)
            return [memory.reshape(shape)]
        if kind in (primitives.get, primitives.put) and op.tensors:
            element = self.read(op.tensors[0])[tuple(slice(n, n + 1) for n in args["indices"])]
            session.access(element, op.tensors[0].name, op.span, write=kind is primitives.put)
        return super().apply(op, args)

    def _call(self, op: Op, callee: Function, args: dict[str, Any]) -> Sequence[Any]:
        tensors, scalars = _apart(callee, args["args"])
        launch = control.launch_of(op, self._function)
        if callee.func_type.is_kernel:
            blocks = 1 if args["core_num"] is None else max(args["core_num"], 0)
            return [
                self._session.submit(Task(launch, self._run_task, tensors, scalars, blocks, _task_ids(args["deps"])))
            ]

        def body() -> None:
            _Orchestration(self._program, callee, self._session, self._counts).run(callee.body, args["args"])

        self._session.call_graph(callee.name, tensors, launch.writes, scalars, body, op.span)
        return ()

    def _run_task(self, task: Task) -> None:
        """The arguments come from the task, since a Graph's replay patches them."""
        kernel, tensors, scalars = self._program.functions[task.launch.name], iter(task.tensors), iter(task.scalars)
        args = [next(tensors if param.is_tensor else scalars) for param in kernel.params]
        counts = Counter[str]()
        with np.errstate(all="ignore"):
            for block in range(task.blocks):
                for member in range(kernel.attributes.get("members", 1)):
                    _Strand(block, task.blocks, member, counts).run(kernel.body, args)
        with _counting:
            self._counts[kernel.name].update(counts)


def executable(program: Program, runtime: Runtime, counts: Mapping[str, Counter[str]]) -> Executable:
    for op in (op for function in program.functions.values() for op in function.body.walk()):
        if op.definition in _WAITS:
            raise UnsupportedError("the counting backend has no barriers or pipes", op.span, fix='use backend="sim"')

    def run(args: Sequence[Any], options: RunOptions) -> Report:
        session = runtime.start(options)
        _Orchestration(program, program.entry, session, counts).run(program.entry.body, args)
        return session.finish()

    return run
