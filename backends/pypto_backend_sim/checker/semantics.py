"""What each op means under the checker: its plain meaning, and what the watch is told of it."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pypto.ops import control, marks
from pypto.ops import primitives as prim
from pypto.ops.meanings import corner
from pypto_core import (
    Array,
    Function,
    Op,
    OpDef,
    Operand,
    Program,
    Value,
    values_in,
)

from ..machine import (
    OF_THE_STRAND,
    Host,
    KernelSemantics,
    Meaning,
    OrchestrationSemantics,
    plain_meaning,
)
from . import taint
from .by_effects import run_by_effects
from .casts import warning_of_wraps
from .memory import Origin
from .products import with_padding
from .ranks.watch import RankWatch
from .watch import Watch

if TYPE_CHECKING:
    from .simulation import CheckedSimulation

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

_OF_RANKS: dict[OpDef[..., Any], Meaning] = {
    prim.peer_load: RankWatch.peer_load,
    prim.peer_store: RankWatch.peer_store,
    prim.peer_accumulate: RankWatch.peer_store,
    prim.signal_set: RankWatch.notify,
    prim.signal_add: RankWatch.notify,
    prim.enter_collective: RankWatch.enter_collective,
}
"""On one chip they keep their plain meanings, which refuse a tensor that is no window."""

_OF_MARKS: dict[OpDef[..., Any], Meaning] = {
    marks.mark_lane: lambda watch, strand, op, number: strand.enter_lane(number),
    marks.mark_shared_slot: Watch.shared_slot,
    marks.mark_flush: Watch.flush,
    marks.mark_one_sided_barrier: lambda watch, strand, op: watch.hand_offs.one_sided_barrier(strand),
}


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


def from_memory(program: Program) -> set[Value]:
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
        if method := (_ON_TENSORS.get(op.definition) if op.tensors else None) or _OF_MARKS.get(op.definition):
            return lambda context, *args: method(checked.watch, context, op, *args)
        meaning = plain_meaning(op)
        if op.definition in _OF_RANKS:
            return self._across_ranks(op, meaning)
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

    def _across_ranks(self, op: Op, meaning: Meaning) -> Meaning:
        checked, method = self._checked, _OF_RANKS[op.definition]

        def across_ranks(context: Any, *args: Any) -> Any:
            if isinstance(checked.watch, RankWatch):
                return method(checked.watch, context, op, *args)
            return meaning(context, *taint.plain(args))

        return across_ranks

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


class InKernel(_Watcher, KernelSemantics):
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
            checked.watch.hand_offs.tile_sent(context, sender)
            return meaning(context, *args)

        return receive


class InOrchestration(_Watcher, OrchestrationSemantics):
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
