"""A simulation whose ops are watched."""

from __future__ import annotations

import operator
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from pypto.findings import CHECK_WARNINGS, CheckError, Finding
from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.meanings import corner
from pypto_core import (
    Aliases,
    Array,
    Function,
    Op,
    OpDef,
    Operand,
    Program,
    Report,
    RunError,
    RunOptions,
    Target,
    Task,
    Value,
    values_in,
)
from pypto_core.forking import Lock

from ..machine import (
    OF_THE_STRAND,
    Host,
    Kernel,
    KernelSemantics,
    Meaning,
    OrchestrationSemantics,
    Simulation,
    plain_meaning,
)
from ..options import CHECK_IGNORE, TRACE_DIR
from ..strands import Strand
from . import compiled, taint
from .by_effects import run_by_effects
from .cache_lines import cached_writes
from .casts import default_casts, warning_of_wraps
from .limits import LaunchLimits
from .log import Log
from .memory import Origin
from .mixed import HandOffs, Parts
from .orchestration import WatchedHost
from .order import WatchedStrand
from .page import TaskRun, write_trace
from .products import with_padding
from .watch import Watch

_ON_TENSORS: dict[OpDef[..., Any], Meaning] = {
    prim.load: Watch.load,
    prim.store: Watch.store,
    prim.accumulate: Watch.accumulate,
    prim.get: Watch.get,
    prim.put: Watch.put,
    prim.take: Watch.take,
    prim.scatter: Watch.scatter,
}
"""The ops of which the checker knows the very elements that they touch. It knows others by their effects."""


def _flows(op: Op, program: Program) -> Iterable[tuple[Sequence[Operand], Value]]:
    """Each value that an op defines or passes on, after all that it may be made from."""
    if op.definition is control.call:
        params = program.functions[op["callee"]].params
        return [([arg], param) for arg, param in zip(op["args"], params, strict=True)]
    if op.regions:
        return [(sources, value) for value, sources in op.feeds.items()]
    return [(op.operands, result) for result in op.results]


def _reads_data(op: Op) -> bool:
    if op.regions or op.definition is control.call:
        return False
    return bool(op.effects.reads) or any(value.is_tile for value in op.operands)


def _from_memory(program: Program) -> set[Value]:
    """The scalars that may come from a read, and so be garbage. All others run at full speed."""
    users: dict[Value, list[Value]] = {}
    pending: list[Value] = []
    for function in program.functions.values():
        for op in function.body.walk():
            if _reads_data(op):
                pending += [result for result in op.results if result.is_scalar]
            for sources, target in _flows(op, program):
                for source in values_in(tuple(sources)):
                    if source.is_scalar and target.is_scalar:
                        users.setdefault(source, []).append(target)
    found: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += users.get(value, ())
    return found


class _Watcher:
    """The meanings that kernels and orchestration share."""

    def __init__(self, simulation: CheckedSimulation) -> None:
        self._checked = simulation

    def watches(self, op: Op) -> bool:
        return any(value in self._checked.from_memory for value in values_in(tuple(op.steering.values())))

    def on_data(self, op: Op) -> Meaning:
        checked = self._checked
        if op.is_loop or op.definition.runs_once or op.definition.ends_loop:
            use = "a loop's bound" if op.is_loop else "a condition"
            steering = [n for n, name in enumerate(op.args) if name in op.steering]
            return lambda context, *args: checked.watch.garbage_in(op, tuple(args[n] for n in steering), use)
        if op.definition in _ON_TENSORS and op.tensors:
            method = _ON_TENSORS[op.definition]
            return lambda context, *args: method(checked.watch, context, op, *args)
        meaning = plain_meaning(op)
        if op.definition is prim.convert and op.span in checked.default_casts:
            return warning_of_wraps(op, self._following(op, meaning))
        if op.effects.reads or op.effects.writes:
            return lambda context, *args: run_by_effects(checked.watch, context, op, meaning, args)
        if op.definition is prim.empty:
            origin = Origin(op.result.name or "a tile", op.span, "it is created here, or left unbound on this path")
            return lambda context, *args: taint.Tainted(
                meaning(context, *args), np.full(args[0], checked.watch.origins.number(origin), np.uint8)
            )
        if op.definition is prim.window:
            return self._window(op, self._following(op, meaning))
        if op.definition is prim.contract:
            product = self._following(op, meaning)
            return lambda context, *args: with_padding(checked.watch.origins, op, product(context, *args), *args)
        if op.definition is prim.insert:
            return lambda context, *args: checked.watch.insert(context, op, *args)
        may_be_tainted = any(value.is_tile or value in checked.from_memory for value in op.operands)
        return self._following(op, meaning) if may_be_tainted else meaning

    def _window(self, op: Op, meaning: Meaning) -> Meaning:
        """Where a slice runs over the edge of its tile, the chip reads whatever lies there."""
        checked = self._checked
        origin = Origin(op["x"].name or "a tile", op.span, "this slice runs over its edge")

        def window(context: Any, tile: Any, offsets: tuple[int, ...], shape: tuple[int, ...]) -> Any:
            part = meaning(context, tile, offsets, shape)
            room = [size - start for size, start in zip(tile.shape, offsets, strict=True)]
            if all(map(operator.le, shape, room)):
                return part
            origins = np.full(shape, checked.watch.origins.number(origin), np.uint8)
            origins[corner(room)] = taint.origins_of(part)[corner(room)]
            return taint.Tainted(taint.plain(part), origins)

        return window

    def _following(self, op: Op, meaning: Meaning) -> Meaning:
        checked, rule = self._checked, taint.rule_for(op)
        addresses = [n for n, name in enumerate(op.args) if name in rule.addresses]
        nested = [n for n, arg in enumerate(op.args.values()) if isinstance(arg, tuple) and values_in(arg)]
        kinds = frozenset(taint.TAINTED)

        def follow(context: Any, *args: Any) -> Any:
            items = args
            for n in nested:
                items += args[n]
            if kinds.isdisjoint(map(type, items)):
                return meaning(context, *args)
            for n in addresses:
                checked.watch.garbage_in(op, args[n], rule.use)
            result = meaning(context, *taint.plain(args))
            if all(value.is_tensor for value in op.results):
                return result
            return taint.results(op, result, rule.origins(op, *args))

        return follow


class _InKernel(_Watcher, KernelSemantics):
    """The watched meanings of a kernel's ops."""

    def __init__(self, simulation: CheckedSimulation, kernel: Function) -> None:
        super().__init__(simulation)
        self._parts = simulation.parts[kernel.name]

    def meaning(self, op: Op) -> Meaning:
        if op.definition in OF_THE_STRAND:
            return super().meaning(op)
        checked, meaning = self._checked, self.on_data(op)
        if (sender := self._parts.senders.get(op)) is None:
            return meaning

        def receive(context: Any, *args: Any) -> Any:
            checked.watch.hand_offs.tile_sent(sender)
            return meaning(context, *args)

        return receive


class _InOrchestration(_Watcher, OrchestrationSemantics):
    """The watched meanings of orchestration's ops."""

    def __init__(self, simulation: CheckedSimulation, function: Function) -> None:
        _Watcher.__init__(self, simulation)
        OrchestrationSemantics.__init__(self, simulation, function)

    def meaning(self, op: Op) -> Meaning:
        meaning, checked = super().meaning(op), self._checked
        if op.definition in (control.call, control.join):
            return self._launching(op, meaning)
        if op.definition is not prim.allocate:
            return meaning

        def allocate(host: Host, shape: Any, *rest: Any) -> Array:
            checked.watch.garbage_in(op, shape, "a shape")
            tensor: Array = meaning(host, taint.plain(shape), *rest)
            checked.watch.allocated(op, tensor)
            return tensor

        return allocate

    def _launching(self, op: Op, meaning: Meaning) -> Meaning:
        """The runtime may drop a task of no blocks, so garbage is looked for before it is submitted."""
        checked, uses = self._checked, {"core_num": "a block count", "deps": "a dependency"}
        steering = [(n, uses[name]) for n, name in enumerate(op.args) if name in uses and values_in(op[name])]

        def launch(host: Host, *args: Any) -> Any:
            for n, use in steering:
                checked.watch.garbage_in(op, args[n], use)
            return meaning(host, *args)

        return launch if steering else meaning


class _WatchedKernel(Kernel):
    """A kernel whose tasks take their place in the order that races are judged by."""

    def __init__(self, simulation: CheckedSimulation, function: Function) -> None:
        super().__init__(function, _InKernel(simulation, function))
        self._checked, self._limits = simulation, LaunchLimits(function, simulation.target)

    def strand(self, task: Task, block: int, member: int) -> Strand:
        return WatchedStrand(block, task.blocks, member, task.id, self._checked.launch_ops[id(task.launch)])

    def run(self, task: Task) -> None:
        checked, launch = self._checked, self._checked.launch_ops[id(task.launch)]
        checked.watch.races.order.add(task.id, task.waits_for)
        for finding in self._limits.findings(launch, task):
            checked.watch.log.add(finding)
        started = time.perf_counter()
        try:
            super().run(task)
        finally:
            if checked.runs is not None:
                checked.runs.append(
                    TaskRun(task.id, launch, task.blocks, task.waits_for, task.deps, time.perf_counter() - started)
                )


def _fatal(error: RunError) -> Finding | None:
    """An error that stops any run, as a finding."""
    if error.code not in ("out-of-bounds", "deadlock"):
        return None
    tensor, region = getattr(error, "tensor", ""), getattr(error, "region", "")
    return Finding(error.code, error.cause, ((error.span, "here"), *error.related), error.fix, tensor, region)


class CheckedSimulation(Simulation):
    """The executable of `sim` under `check`. A run with errors raises a `CheckError`; its report lists warnings."""

    watch: Watch
    runs: list[TaskRun] | None

    def __init__(self, program: Program, target: Target) -> None:
        self.from_memory = _from_memory(program)
        self.default_casts = default_casts(program)
        self.parts = {name: Parts(f) for name, f in program.functions.items() if f.func_type.is_kernel}
        self._cached_writes = cached_writes(program)
        self._written = Aliases(program.entry.body).accesses(program.entry.body.walk())[1]
        self._one_run_at_a_time = Lock()
        super().__init__(program, target)

    def translate_kernel(self, function: Function) -> Kernel:
        return _WatchedKernel(self, function)

    def semantics_for(self, function: Function) -> OrchestrationSemantics:
        return _InOrchestration(self, function)

    def __call__(self, args: Sequence[Array | int | float], options: RunOptions) -> Report:
        with self._one_run_at_a_time:
            log, trace_dir = Log(options[CHECK_IGNORE]), options[TRACE_DIR]
            hand_offs = HandOffs(log, list(self.parts.values()))
            self.watch = Watch(log, self.program.entry, args, self._written, self._cached_writes, hand_offs)
            self.runs = [] if trace_dir else None
            try:
                report = self._checked_run(args, options)
                if self.runs is not None:
                    write_trace(Path(trace_dir), self.program, self.runs, log.findings, self.watch.races.racing)
            finally:
                del self.watch  # it holds the user's arrays, and shadows as large
        if log.has_errors or report is None:
            raise CheckError(log.findings, report)
        return report.with_section(CHECK_WARNINGS, tuple(log.findings))

    def _checked_run(self, args: Sequence[Array | int | float], options: RunOptions) -> Report | None:
        log, report = self.watch.log, None
        try:
            session = self.target.runtime.start(attrs.evolve(options, report=True))
            report = self.run(WatchedHost(session, self.target.runtime, log, self.watch.races.order), args)
            self.watch.finish()
        except RunError as error:
            # The run has stopped, so this cannot be silenced. Earlier findings may be its cause.
            if fatal := _fatal(error):
                log.findings.append(fatal)
            elif log.has_errors:
                raise CheckError(log.findings) from error
            else:
                raise
        for finding in compiled.findings_of(self.program, self.target):
            log.add(finding)
        return report
