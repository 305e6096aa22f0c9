"""Runs a lowered program: orchestration drives the runtime's session, and kernels run when it starts their tasks."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.enums import ScopeMode
from pypto.ops.function_attributes import NAME_HINT, TASK_RUNNER
from pypto.ops.meanings import check_place, element
from pypto_core import (
    NO_TASK,
    Array,
    Error,
    Function,
    Launch,
    Op,
    OpDef,
    Primitive,
    Program,
    Report,
    RunError,
    RunOptions,
    Session,
    Site,
    Span,
    Target,
    Task,
    UnsupportedError,
    Value,
    observers_of,
)

from . import rank_ops
from .observing import ObservedSemantics, Observing
from .strands import Scheduler, Strand
from .translate import WAITS, Semantics, Translation, failing_span

Meaning = Callable[..., Any]


class Host:
    """The context of translated orchestration."""

    site = Site(NO_TASK, "")
    observing: Observing | None = None

    def __init__(self, session: Session) -> None:
        self.session = session

    def open_scope(self, span: Span | None, *, manual: bool) -> None:
        self.session.open_scope(span, manual=manual)

    def close_scope(self) -> None:
        self.session.close_scope()

    def submit(self, task: Task) -> int:
        return self.session.submit(task)

    def call_graph(
        self,
        key: str,
        tensors: Sequence[Array],
        writes: Sequence[bool],
        scalars: Sequence[int | float],
        body: Callable[[], None],
        span: Span | None,
    ) -> None:
        self.session.call_graph(key, tensors, writes, scalars, body, span)

    def side_by_side(self, loop: Op, indices: range) -> Iterable[int]:
        return indices


def _task_ids(deps: Sequence[Any]) -> list[int]:
    ids = [n for dep in deps for n in ([dep] if isinstance(dep, int) else dep.tolist())]
    return [n for n in ids if n != NO_TASK]


def _is_tensor(arg: object) -> bool:
    return isinstance(arg, Value) and arg.is_tensor


def plain_meaning(op: Op) -> Meaning:
    """A primitive's rule on `sim` is its own NumPy form."""
    own = op.definition.meaning if isinstance(op.definition, Primitive) else None
    meaning = rank_ops.MEANINGS.get(op.definition, own)
    if meaning is None:
        cause = f"the sim backend cannot run pl.{op.name}: it has no NumPy meaning"
        raise UnsupportedError(cause, op.span, fix="define one with its `means`", code="no-rule")
    return lambda context, *args: meaning(op, *args)


def arguments_named(op: Op, *names: str) -> Callable[[Sequence[Any]], Any]:
    """Picks some arguments from all those that a meaning is called with: a tuple of them, or the only one."""
    return operator.itemgetter(*map(list(op.args).index, names))


OF_THE_STRAND: dict[OpDef[..., Any], Meaning] = {
    prim.block_idx: operator.attrgetter("block"),
    prim.block_num: operator.attrgetter("blocks"),
    prim.member_idx: operator.attrgetter("member"),
}


class KernelSemantics:
    """What the ops of a kernel mean. Their context is a `Strand`."""

    def meaning(self, op: Op) -> Meaning:
        return OF_THE_STRAND.get(op.definition) or plain_meaning(op)

    def watches(self, op: Op) -> bool:
        return False


class Kernel:
    """A translated kernel, which runs the tasks that launch it."""

    def __init__(self, function: Function, semantics: Semantics) -> None:
        self.function = function
        self._call = Translation(function, semantics).call
        self._members = function.attributes.get("members", 1)
        self._waits = any(op.definition in WAITS for op in function.body.walk())
        self._is_tensor = [param.is_tensor for param in function.params]

    def strand(self, task: Task, block: int, member: int) -> Strand:
        return Strand(block, task.blocks, member)

    def _strands(self, task: Task, observing: Observing | None, site: Site | None) -> Iterator[Strand]:
        for block, member in itertools.product(range(task.blocks), range(self._members)):
            strand = self.strand(task, block, member)
            if site:
                strand.observing, strand.site = observing, Site(site.task, site.kernel, block, member)
            yield strand

    def run(self, task: Task, observing: Observing | None = None, site: Site | None = None) -> None:
        tensors, scalars = iter(task.tensors), iter(task.scalars)
        args = [next(tensors if is_tensor else scalars) for is_tensor in self._is_tensor]
        strands = self._strands(task, observing, site)
        with np.errstate(all="ignore"):  # the setting is per thread, and a runtime may call this from any
            if self._waits:
                Scheduler(self.function.name, {strand: self._call(strand, *args) for strand in strands}).run()
            else:
                for strand in strands:
                    self._call(strand, *args)


class OrchestrationSemantics:
    """What the ops of orchestration mean. Their context is a `Host`."""

    def __init__(self, simulation: Simulation, function: Function) -> None:
        self._simulation, self._function = simulation, function
        self._rules: dict[OpDef[..., Any], Callable[[Op], Meaning]] = {
            control.call: self._call,
            control.scope: _open_scope,
            control.join: _join,
            prim.allocate: lambda op: functools.partial(_allocate, op),
            prim.get: self._element_access,
            prim.put: self._element_access,
        }

    def watches(self, op: Op) -> bool:
        return False

    def meaning(self, op: Op) -> Meaning:
        if op.definition in self._rules:
            return self._rules[op.definition](op)
        if op.effects.reads or op.effects.writes:  # it would not wait for the tasks that use the same memory
            cause = f"pl.{op.name} reads or writes a tensor, which orchestration can do only one element at a time"
            raise UnsupportedError(cause, op.span, fix="move it into a kernel")
        return self.on_data(op)

    def on_data(self, op: Op) -> Meaning:
        """The meaning of an op that computes, and needs nothing of the runtime."""
        return plain_meaning(op)

    def _element_access(self, op: Op) -> Meaning:
        return functools.partial(_access, op, self.on_data(op)) if op.tensors else self.on_data(op)

    def _call(self, op: Op) -> Meaning:
        callee = self._simulation.program.functions[op["callee"]]
        return self._launch(op, callee) if callee.func_type.is_kernel else self._graph_call(op, callee)

    def _launch(self, op: Op, callee: Function) -> Meaning:
        run = callee.attributes.get(TASK_RUNNER) or self._simulation.kernel(callee).run
        tensors = [n for n, arg in enumerate(op["args"]) if _is_tensor(arg)]
        scalars = [n for n, arg in enumerate(op["args"]) if not _is_tensor(arg)]
        launch = control.launch_of(op, self._function)
        self._simulation.launch_ops[id(launch)] = op
        name = callee.attributes.get(NAME_HINT, callee.name)
        pick = arguments_named(op, "args", "core_num", "deps")

        def submit(host: Host, *arguments: Any) -> int:
            args, core_num, deps = pick(arguments)
            blocks = 1 if core_num is None else max(core_num, 0)
            views, numbers = [args[n] for n in tensors], [args[n] for n in scalars]
            start = run if host.observing is None else functools.partial(host.observing.run_task, run, name)
            return host.submit(Task(launch, start, views, numbers, blocks, _task_ids(deps)))

        return submit

    def _graph_call(self, op: Op, callee: Function) -> Meaning:
        if op.results:
            raise UnsupportedError(f"a replay of `{callee.name}` could not compute its results", op.span)
        body = self._simulation.orchestration(callee)
        tensors = [n for n, param in enumerate(callee.params) if param.is_tensor]
        scalars = [n for n, param in enumerate(callee.params) if not param.is_tensor]
        writes = [n in op.effects.writes for n in range(len(tensors))]
        pick = arguments_named(op, "args")

        def call(host: Host, *arguments: Any) -> None:
            args = pick(arguments)
            views, numbers = [args[n] for n in tensors], [args[n] for n in scalars]
            host.call_graph(callee.name, views, writes, numbers, lambda: body(host, *args), op.span)

        return call


def _open_scope(op: Op) -> Meaning:
    return lambda host, *_: host.open_scope(op.span, manual=op["mode"] is ScopeMode.MANUAL)


def _join(op: Op) -> Meaning:
    launch = Launch("task_dummy", op.span, (), ())
    return lambda host, deps: host.submit(Task(launch, None, deps=_task_ids(deps)))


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
    """The executable of `sim`: a program whose functions are translated once, when it is loaded."""

    def __init__(self, program: Program, target: Target) -> None:
        self.program, self.target = program, target
        self.launch_ops: dict[int, Op] = {}
        """The op behind each `Launch`, by its id."""
        self._observers = observers_of(target)
        self._translated: dict[str, Any] = {}
        self._entry = self.orchestration(program.entry)

    def kernel(self, function: Function) -> Kernel:
        if function.name not in self._translated:
            self._translated[function.name] = self.translate_kernel(function)
        return self._translated[function.name]  # type: ignore[no-any-return]

    def orchestration(self, function: Function) -> Meaning:
        if function.name not in self._translated:
            self._translated[function.name] = Translation(function, self.observed(self.semantics_for(function))).call
        return self._translated[function.name]  # type: ignore[no-any-return]

    def translate_kernel(self, function: Function) -> Kernel:
        return Kernel(function, self.observed(KernelSemantics()))

    def observed(self, semantics: Semantics) -> Semantics:
        return ObservedSemantics(semantics) if self._observers else semantics

    def semantics_for(self, function: Function) -> OrchestrationSemantics:
        return OrchestrationSemantics(self, function)

    def __call__(self, args: Sequence[Array | int | float], options: RunOptions) -> Report:
        return self.run(Host(self.target.runtime.start(options)), args, options)

    def run(self, host: Host, args: Sequence[Array | int | float], options: RunOptions) -> Report:
        if self._observers:
            host.observing = Observing([observer.start(self.program, args, options) for observer in self._observers])
        try:
            with np.errstate(all="ignore"):
                self._entry(host, *args)
                report = host.session.finish()
                return report if host.observing is None else host.observing.finish(report)
        except Error as error:
            error.at(failing_span(error))
            raise
        except MemoryError as failure:
            raise RunError(f"out of memory: {failure}", failing_span(failure), fix="use smaller tensors") from None
