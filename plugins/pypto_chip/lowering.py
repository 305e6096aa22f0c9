"""A kernel's ops as one run of machine code. Each tile gets a new buffer, and the planner merges them later."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.primitives.arithmetic import COMPARISONS
from pypto_core import (
    Aliases,
    Block,
    DataType,
    Error,
    Function,
    Op,
    UnsupportedError,
    Value,
    values_in,
    warn,
)
from pypto_machine import code
from pypto_machine.chips import Chip
from pypto_machine.scalars import Expr, Facts, Var, calc, dot, is_multiple

from . import copies, cube, parameters, sorting, strided, tensors, transfers, vector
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


def _checked_indices(op: Op) -> Value:
    """A gather marks wrong indices with -1, so that a CPU can report them. The chip cannot, and needs no marks."""
    indices: Value = op["indices"]
    marking = indices.producer
    return marking["a"] if marking and marking.definition is prim.select and marking["b"] == -1 else indices


def _unused(body: Block) -> set[Op]:
    """The pure ops on tiles that only those marks needed."""
    used = set(values_in(tuple(region.results for op in body.walk() for region in op.regions)))
    unused = set()
    for op in reversed(list(body.walk())):
        if op.results and not op.regions and op.result.is_tile and not op.effects.ordered and op.result not in used:
            unused.add(op)
        else:
            used.update(
                op.with_args(indices=_checked_indices(op)).operands if op.definition is prim.take else op.operands
            )
    return unused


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
        self._homes = Homes(function.body, chip, strategy.spaces)
        self._tiles = Tiles(out, self._homes, self._channel, self._scalar, strategy.frugal)
        self._unused = _unused(function.body)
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

    def _scalar(self, arg: Any) -> Any:
        if isinstance(arg, tuple):
            return tuple(map(self._scalar, arg))
        return self._scalars[arg] if isinstance(arg, Value) else int(arg) if isinstance(arg, bool) else arg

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
            if kind not in _RULES:
                raise no_instruction(f"pl.{op.name.removeprefix('op.')}", "write it with the standard ops")
            made = _RULES[kind](self, op)
            if isinstance(made, strided.Strided):
                self._tiles.vectors[op.result] = made
            elif made is not None:
                self._scalars[op.result] = self._out.let(op.result.name, made)

    def _carries(self, values: Sequence[Value]) -> Carries:
        return Carries(self._out, self._tiles, self._homes, self._scalars, self._views, self._scalar, values)

    def _region(self, block: Block, ops: Sequence[Op], carries: Carries, draft: Draft) -> code.Code:
        with self._out.into(draft):
            self._ops(ops)
            carries.take(block.results)
        return finished(draft)

    def _for(self, op: Op) -> None:
        (region,), bounds = op.regions, self._scalar((op["start"], op["stop"], op["step"]))
        self._out.require(calc("eq", calc("eq", bounds[2], 0), 0), "the step of this loop is 0")
        carries, draft = self._carries(op.results), Draft()
        carries.take(op["init_values"])
        carries.stand_for(region.params[1:], draft)
        self._scalars[region.params[0]] = index = Var(region.params[0].name, facts=index_facts(*bounds))
        body = self._region(region, region.ops, carries, draft)
        stages = (op["stage"] or 2) if op["kind"] == "pipeline" else 1
        self._out.draft.append(code.Loop(index, bounds[0], bounds[1], bounds[2], body, stages))
        carries.stand_for(op.results, self._out.draft)

    def _while(self, op: Op) -> None:
        (region,), carries, draft = op.regions, self._carries(op.results), Draft()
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
        carries = self._carries(op.results)
        arms = [list(self._region(region, region.ops, carries, [])) for region in op.regions]
        self._out.choose(self._scalar(op["condition"]), *arms)
        carries.stand_for(op.results, self._out.draft, merged=True)

    def _box(self, op: Op, shape: tuple[int, ...]) -> tensors.Box:
        return tensors.box_of(self._views[op["tensor"]], self._scalar(op["offsets"]), shape, self._scalar(op["extent"]))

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
        if source.is_tile:
            return copies.element(self._out, self._tiles.vector(source), indices)
        value = Var(op.result.name, source.dtype.is_float)
        self._out.emit("read", value, self._views[source].element(indices))
        return value

    def _put(self, op: Op) -> None:
        view = self._views[op["tensor"]]
        self._out.emit(
            "write", view.element(self._scalar(op["indices"])), calc(view.dtype.name, self._scalar(op["value"]))
        )
        self._tiles.stores += 1

    def _map(self, op: Op) -> strided.Strided | None:
        if op["fn"] in COMPARISONS:
            return None
        if op.result.dtype is DataType.BOOL:
            raise no_instruction(
                f"`{op['fn']}` of BOOL tiles", "combine the results of pl.cmp with pl.mul or pl.maximum"
            )
        args = list(op["args"])
        for n in reversed(range(len(args))):
            is_tile = [isinstance(arg, Value) and arg.is_tile for arg in args]
            if all(is_tile) and len(args) == 2 and (number := self._tiles.constant(args[n])) is not None:
                args[n] = number
        inputs = [self._tiles.input(arg) for arg in args]
        return vector.elementwise(self._out, op["fn"], inputs, op.result.shape, op.result.dtype)

    def _chosen(self, op: Op, mask: Value, choices: Sequence[Any]) -> strided.Strided:
        test = mask.producer
        if test is None or test.definition is not prim.map_ or test["fn"] not in COMPARISONS:
            raise no_instruction("choosing by a stored BOOL tile", "compare numbers at this place")
        compared, inputs = ([self._tiles.input(arg) for arg in args] for args in (test["args"], choices))
        return vector.select(self._out, test["fn"], compared, inputs, op.result.shape, op.result.dtype)

    def _convert(self, op: Op) -> strided.Strided | None:
        if op["x"].dtype is DataType.BOOL:
            return self._chosen(op, op["x"], (1, 0))
        if self._tiles.total(op.result):
            return None
        return vector.convert(self._out, self._tiles.vector(op["x"]), op["dtype"], op["mode"])

    def _reduce(self, op: Op) -> strided.Strided:
        x = self._tiles.vector(op["x"])
        return vector.reduce(self._out, op["fn"], x, op["axis"], self._scalar(op["count"]), op.result.dtype)

    def _contract(self, op: Op) -> strided.Strided | None:
        out, tiles, a, acc, result = self._out, self._tiles, op["a"], op["acc"], op.result
        shape = (result.shape[0], result.shape[1])
        term = cube.Term(tiles.operand(a), tiles.operand(op["b"]), a.dtype, a.shape[1], self._scalar(op["extent"][2]))
        earlier = acc and tiles.total(acc)
        is_first = acc is None or self._homes.is_blank(acc)
        if not cube.fits_acc(out.chip, shape, a.dtype):
            chained = earlier.terms if isinstance(earlier, cube.Product) else ()
            tiles.totals[result] = cube.Product((*chained, term), shape)
            is_first = is_first or bool(chained)
        else:
            size = cube.padded(shape, a.dtype)
            adds = not is_first and self._homes.of(result) == "Acc"
            total = tiles.accumulator(acc, size) if adds else cube.new_accumulator(out, size, result.dtype)
            cube.multiply(out, total, term, (0, 0), adds=adds)
            tiles.totals[result], is_first = total, is_first or adds
        if is_first:
            return None
        product = tiles.vector(result)
        del tiles.totals[result]
        return vector.elementwise(out, "add", [tiles.vector(acc), product], result.shape, result.dtype)

    def _insert(self, op: Op) -> strided.Strided | None:
        out, tiles, target, source = self._out, self._tiles, op["target"], op["source"]
        offsets, wanted = self._scalar(op["offsets"]), self._scalar(op["extent"])
        room = [calc("sub", size, at) for size, at in zip(target.shape, offsets, strict=True)]
        extent = [
            n if size == 1 else out.let("extent", calc("min", n, left))
            for n, size, left in zip(wanted, source.shape, room, strict=True)
        ]
        if self._homes.of(op.result) == "Mat":
            self._insert_in_mat(op, (0, *offsets)[-2:], (1, *extent)[-2:])
            return None
        padding, number = tiles.constant(target), tiles.constant(source)
        if source.shape == target.shape and not any(op["offsets"]):
            if wanted == target.shape:
                return tiles.vector(source)
            if padding is not None and (result := vector.pad(out, tiles.vector(source), wanted, padding)):
                return result
        if number is not None and set(source.shape) == {1} and set(wanted) == {1}:
            result = copies.duplicate(out, tiles.vector(target))
            out.emit("set", copies.everything(result), dot(offsets, result.strides), number)
            return result
        part = tiles.vector(source)
        result = copies.duplicate(out, tiles.vector(target))
        copies.copy(out, result.window(offsets, source.shape), part, extent)
        return result

    def _insert_in_mat(self, op: Op, place: Any, extent: Any) -> None:
        out, tiles, source, shape = self._out, self._tiles, op["source"], pair(op["source"].shape)
        assert shape is not None
        total, box = tiles.total(source), tiles.box(source)
        box = box and box.reshaped(shape)
        tiles.matrices[op.result] = matrix = tiles.updatable_matrix(op["target"], op.result)
        is_aligned = all(is_multiple(n, cube.unit_of(source.dtype)) for n in (*place, *shape))
        if (
            total
            and source.dtype.bits == 16
            and is_aligned
            and extent == shape == cube.extent_of(total)
            and matrix.tile.layout == "NZ"
        ):
            cube.insert(out, matrix, total, place)
        elif box and cube.can_load_into(matrix, part := tensors.box_of(box.view, (0, 0), shape, extent), place):
            cube.load_into(out, matrix, part, place)
        else:
            with tiles.handed_to_cube(source) as slot:
                part = tensors.box_of(slot.view, (0, 0), shape, extent)
                if not cube.can_load_into(matrix, part, place):
                    raise no_instruction("writing part of a 32-byte block in Mat", "write whole blocks of each row")
                cube.load_into(out, matrix, part, place)

    def _each_index(self, op: Op, indices: Value, use: Callable[[Sequence[Expr], Expr], None]) -> None:
        """The scalar unit follows the indices one by one, for what no vector instruction can index."""
        places = self._tiles.vector(indices)
        with self._out.loops(self._scalar(op["extent"])) as at:
            use(at, copies.element(self._out, places, at))

    def _take(self, op: Op) -> strided.Strided:
        out, source, indices = self._out, op["source"], _checked_indices(op)
        if source.is_tile and source.dtype.get_byte() in copies.WORDS:
            table, places = self._tiles.vector(source), self._tiles.vector(indices)
            return vector.take(out, table, places.broadcast(op.result.shape), self._scalar(op["extent"]))
        origin = self._views[source] if source.is_tensor else self._tiles.vector(source)
        result = copies.filled(out, 0, op.result.shape, source.dtype)

        def fetch(at: Sequence[Expr], number: Expr) -> None:
            if isinstance(origin, strided.Strided):
                value = copies.element(out, origin, _unravelled(number, origin.shape))
            else:
                value = Var("element", source.dtype.is_float)
                out.emit("read", value, origin.element(_unravelled(number, origin.extents)))
            out.emit("set", copies.everything(result), dot(at, result.strides), value)

        self._each_index(op, indices, fetch)
        return result

    def _scatter(self, op: Op) -> strided.Strided | None:
        out, target, source = self._out, op["target"], self._tiles.vector(op["source"])
        result = copies.duplicate(out, self._tiles.vector(target)) if target.is_tile else None

        def place(at: Sequence[Expr], number: Expr) -> None:
            value = copies.element(out, source, at)
            if result:
                out.emit(
                    "set", copies.everything(result), dot(_unravelled(number, result.shape), result.strides), value
                )
            else:
                out.emit("write", self._views[target].element(_unravelled(number, self._views[target].extents)), value)

        self._each_index(op, _checked_indices(op), place)
        self._tiles.stores += 1
        return result

    def _merge_lists(self, op: Op) -> strided.Strided:
        lists = [self._tiles.vector(part) for part in op["lists"]]
        return vector.merge_lists(self._out, lists, self._scalar(op["lengths"]), op.result.shape)

    def _barrier(self, op: Op) -> None:
        self._out.draft.append(code.Meet(len(self._kernel.tensors) - 1))
        self._tiles.stores += 1


def _unravelled(number: Expr, shape: Sequence[Expr]) -> list[Expr]:
    places = []
    for size in reversed(shape[1:]):
        places.append(calc("mod", number, size))
        number = calc("floordiv", number, size)
    return [number, *reversed(places)]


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
    prim.map_: Lowering._map,
    prim.select: lambda self, op: self._chosen(op, op["mask"], (op["a"], op["b"])),
    prim.convert: Lowering._convert,
    prim.reduce: Lowering._reduce,
    prim.contract: Lowering._contract,
    prim.insert: Lowering._insert,
    prim.iota: lambda self, op: vector.iota(self._out, op["shape"], op["axis"]),
    prim.take: Lowering._take,
    prim.scatter: Lowering._scatter,
    sorting.sort_blocks: lambda self, op: vector.sort_blocks(self._out, *map(self._tiles.vector, op.operands)),
    sorting.merge_runs: lambda self, op: vector.merge_runs(
        self._out, self._tiles.vector(op["records"]), self._scalar(op["length"])
    ),
    sorting.merge_lists: Lowering._merge_lists,
}
