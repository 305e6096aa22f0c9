"""A kernel's ops as one run of machine code. Each tile gets a new buffer, and the planner merges them later."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.chips import Chip
from pypto_core import (
    Aliases,
    Block,
    Error,
    Function,
    Op,
    UnsupportedError,
    Value,
    warn,
)
from pypto_machine import code
from pypto_machine.scalars import Expr, Facts, Var, calc

from . import arithmetic, copies, cube, indexing, parameters, strided, tensors, transfers, updates
from .carries import Carries
from .homes import Homes, pair
from .tiles import Load, Tiles
from .writer import Draft, Writer, finished, index_facts, no_instruction


class Strategy(NamedTuple):
    """How to trade speed for room. `spaces` may hold a tile that is updated; any other is updated in Vec."""

    frugal: bool = False
    spaces: frozenset[str] = frozenset({"Acc", "Mat"})


class Lowered(NamedTuple):
    """`kernel` has no code yet. Its tensors end with the workspace and the barriers' counter, used or not."""

    kernel: code.Kernel
    body: code.Code
    workspace_bytes: int


_DEFERRED = (prim.empty, prim.fill, prim.move, prim.reshape, prim.permute, prim.window, prim.broadcast, prim.bitcast)


class Lowering:
    def __init__(
        self, function: Function, known: Sequence[parameters.Knowledge], chip: Chip, strategy: Strategy
    ) -> None:
        self._out = out = Writer(chip)
        self._function = function
        self._scalars: dict[Value, Expr] = {}
        self._views: dict[Value, tensors.View] = {}
        self._kernel = self._signature(known)
        self._channel = transfers.Channel(out, len(known), self._kernel.block)
        homes = Homes(function.body, chip, strategy.spaces)
        self._tiles = Tiles(out, homes, self._channel, self._scalars, self._views, strategy.frugal)
        self._scalar = self._tiles.scalar
        self._unused = indexing.unused(function.body)
        written = Aliases(function.body).accesses(function.body.walk())[1]
        self._written = {known[self._views[root].tensor].memory for root in written if root in self._views}

    def _signature(self, known: Sequence[parameters.Knowledge]) -> code.Kernel:
        function, params, scalars = self._function, list[code.TensorParam](), []
        if function.attributes.get("members", 1) > 1:
            cause = "a Group whose kernels talk through pipes cannot be compiled for the chip"
            raise UnsupportedError(cause, function.span, fix="write one kernel: it is split into cube and vector parts")
        for param in function.params:
            if param.is_tensor:
                made, self._views[param] = parameters.bind(param, len(params), known[len(params)])
                params.append(made)
            else:
                self._scalars[param] = variable = Var(param.name, param.dtype.is_float)
                scalars.append(code.ScalarParam(variable, param.dtype))
        params += [code.TensorParam(name, None, 4, (), ()) for name in ("workspace", "arrivals")]
        block, blocks = Var("block", facts=Facts(0)), Var("blocks", facts=Facts(1))
        return code.Kernel(function.name, tuple(params), tuple(scalars), block, blocks, span=function.span)

    def run(self) -> Lowered:
        self._ops(self._function.body.ops)
        channel = self._channel
        start = [
            code.Assign(channel.slot_size, channel.slot_bytes),
            *(code.Assign(v, 0) for v in channel.turns.values()),
        ]
        return Lowered(self._kernel, finished([start, self._out.draft]), channel.bytes_per_block)

    def _ops(self, ops: Sequence[Op]) -> None:
        out = self._out
        for op in ops:
            if op in self._unused:
                continue
            out.span, out.name = op.span or out.span, op.results[0].name if op.results else ""
            self._tiles.blocks.update(dict.fromkeys(op.results, out.draft))
            try:
                self._op(op)
            except Error as error:
                error.at(out.span)
                raise

    def _op(self, op: Op) -> None:
        kind = op.definition
        if kind in tensors.VIEWS:
            view, *rest = op.args.values()
            self._views[op.result] = tensors.VIEWS[kind](self._out, self._views[view], *self._scalar(tuple(rest)))
        elif kind not in _DEFERRED:
            if kind not in _RULES and kind not in _TILE_RULES:
                raise no_instruction(f"pl.{op.name.removeprefix('op.')}", "write it with the standard ops")
            made = _RULES[kind](self, op) if kind in _RULES else _TILE_RULES[kind](self._tiles, op)
            if isinstance(made, strided.Strided):
                self._tiles.vectors[op.result] = made
            elif made is not None:
                self._scalars[op.result] = self._out.let(op.result.name, made)

    def _region(self, block: Block, ops: Sequence[Op], carries: Carries, draft: Draft) -> code.Code:
        with self._out.into(draft):
            self._ops(ops)
            carries.take(block.results)
        return finished(draft)

    def _for(self, op: Op) -> None:
        (region,), bounds = op.regions, self._scalar((op["start"], op["stop"], op["step"]))
        self._out.require(calc("eq", calc("eq", bounds[2], 0), 0), "the step of this loop is 0")
        carries, draft = Carries(self._tiles, op.results), Draft()
        carries.take(op["init_values"])
        carries.stand_for(region.params[1:], draft)
        self._scalars[region.params[0]] = index = Var(region.params[0].name, facts=index_facts(*bounds))
        body = self._region(region, region.ops, carries, draft)
        stages = (op["stage"] or 2) if op["kind"] == "pipeline" else 1
        self._out.draft.append(code.Loop(index, bounds[0], bounds[1], bounds[2], body, stages))
        carries.stand_for(op.results, self._out.draft)

    def _while(self, op: Op) -> None:
        (region,), carries, draft = op.regions, Carries(self._tiles, op.results), Draft()
        carries.take(op["init_values"])
        carries.stand_for(region.params, draft)
        at = next(n for n, inner in enumerate(region.ops) if inner.definition is control.cond)
        with self._out.into(draft):
            self._ops(region.ops[:at])
            split = len(draft)
            self._ops(region.ops[at + 1 :])
            carries.take(region.results)
        condition = self._scalar(region.ops[at]["condition"])
        self._out.draft.append(code.While(finished(draft[:split]), condition, finished(draft[split:])))
        carries.stand_for(op.results, self._out.draft)

    def _if(self, op: Op) -> None:
        carries = Carries(self._tiles, op.results)
        arms = [list(self._region(region, region.ops, carries, [])) for region in op.regions]
        self._out.choose(self._scalar(op["condition"]), *arms)
        carries.stand_for(op.results, self._out.draft, merged=True)

    def _box(self, op: Op, shape: tuple[int, ...]) -> tensors.Box:
        view, (offsets, extent) = self._views[op["tensor"]], self._scalar((op["offsets"], op["extent"]))
        self._out.require_inside(op["tensor"].name, offsets, view.extents, extent)
        return tensors.box_of(view, offsets, shape, extent)

    def _load(self, op: Op) -> None:
        box, place = self._box(op, op["shape"]), Draft()
        self._out.draft.append(place)
        is_constant = self._kernel.tensors[box.view.tensor].memory not in self._written
        self._tiles.loads[op.result] = Load(box, place, is_constant, self._tiles.stores)

    def _store(self, op: Op) -> None:
        tile, mode = op["tile"], "add" if op.definition is prim.accumulate else ""
        box, source = self._box(op, tile.shape), tile
        while source.producer and source.producer.definition is prim.reshape and not self._tiles.total(source):
            source = source.producer["x"]
        total, shape = self._tiles.total(source), pair(source.shape)
        plane = box.reshaped(shape) if total and shape else None
        if total and plane and plane.view.strides[1] == 1:
            cube.store(self._out, total, plane, mode)
        else:
            transfers.store(self._out, self._tiles.vector(tile), box, mode)
        self._tiles.stores += 1

    def _get(self, op: Op) -> Expr:
        source, indices = op["source"], self._scalar(op["indices"])
        self._out.require_inside(source.name, indices, source.shape if source.is_tile else self._views[source].extents)
        if source.is_tile:
            return copies.element(self._out, self._tiles.vector(source), indices)
        value = Var(op.result.name, source.dtype.is_float)
        self._out.emit("read", value, self._views[source].element(indices))
        return value

    def _put(self, op: Op) -> None:
        view = self._views[op["tensor"]]
        self._out.require_inside(op["tensor"].name, self._scalar(op["indices"]), view.extents)
        self._out.emit(
            "write", view.element(self._scalar(op["indices"])), calc(view.dtype.name, self._scalar(op["value"]))
        )
        self._tiles.stores += 1

    def _barrier(self, op: Op) -> None:
        self._out.draft.append(code.Meet(len(self._kernel.tensors) - 1))
        self._tiles.stores += 1


_RULES: dict[object, Callable[[Lowering, Op], Any]] = {
    control.for_: Lowering._for,
    control.while_: Lowering._while,
    control.if_: Lowering._if,
    prim.scalar: lambda self, op: calc(op["fn"], *self._scalar(op["args"])),
    prim.scalar_cast: lambda self, op: calc(op["dtype"].name, self._scalar(op["x"])),
    prim.extent_of: lambda self, op: self._views[op["tensor"]].extents[op["axis"]],
    prim.block_idx: lambda self, op: self._kernel.block,
    prim.block_num: lambda self, op: self._kernel.blocks,
    prim.require: lambda self, op: self._out.require(self._scalar(op["condition"]), op["message"]),
    prim.show: lambda self, op: warn("pl.print has no effect on the chip", op.span),
    prim.no_tensor: lambda self, op: None,
    prim.barrier: Lowering._barrier,
    prim.load: Lowering._load,
    prim.store: Lowering._store,
    prim.accumulate: Lowering._store,
    prim.get: Lowering._get,
    prim.put: Lowering._put,
}
_TILE_RULES = arithmetic.RULES | indexing.RULES | updates.RULES
