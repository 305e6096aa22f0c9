"""A `split_aiv` region that the chip halves, rewritten as the work of one lane.

In mode UP_DOWN or LEFT_RIGHT, a region without `aiv_shard` and `aic_gather` is written on whole tiles. Each lane runs
it on its half of every tile along that axis: its loads and stores move on by half, and a unit axis stays whole.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.enums import AtomicType, SplitMode
from pypto.ops.kinds import Index, Indices
from pypto.ops.standard import gathers, lanes, memory, shapes, system
from pypto_core import ArrayType, Block, Builder, Op, Operand, OperandError, Rewriter, Shape, Value, values_in

_SCRATCH = ("tmp", "tmp_tile", "scratch")
_ADDRESSED_WHOLE = ("mem", "output_tensor")
"""Tensors whose elements an op finds by their numbers."""
_SPLIT_OF_AXIS: dict[int, lanes.Split] = {-2: 1, -1: 2}


class _NotHalvedError(Exception):
    """Upstream's compiler refuses this op in a halved region, or makes no sense of it."""


def _is_tile(item: Any) -> bool:
    return isinstance(item, Value) and item.is_tile and not isinstance(item.type, ArrayType)


def _is_data(item: Any) -> bool:
    return _is_tile(item) or (isinstance(item, Value) and item.is_tensor)


def _half_of(size: int) -> int:
    """Of an odd extent, lane 0 has the greater part."""
    return -(-size // 2)


def _with(entries: Sequence[Any], axis: int, entry: Any) -> tuple[Any, ...]:
    changed = list(entries)
    changed[axis] = entry
    return tuple(changed)


def _extent(shape: Shape, axis: int) -> int:
    return shape[axis] if -axis <= len(shape) else 1


def _in_rank(shape: Shape, rank: int) -> Shape:
    """The shape that a store gives its tile: with unit axes added in front, or without the first ones."""
    sizes = list(shape)
    while len(sizes) > rank and 1 in sizes:
        sizes.remove(1)
    return (1,) * (rank - len(sizes)) + tuple(sizes)


class _Halver(Rewriter):
    """Copies a region for the lane `lane`. Axes count from the end, as they do in a broadcast."""

    def __init__(self, mode: SplitMode, lane: Value, *, lanes_agree: bool) -> None:
        super().__init__()
        self._mode, self._lane = mode, lane
        self.lanes_agree = lanes_agree
        """Whether all that is not halved is the same for both lanes."""
        self._halves: dict[Value, tuple[int, int]] = {}
        """For each new tile that is a half: the axis, and the extent of the whole along it."""

    def _whole_shape(self, value: Value) -> Shape:
        return _with(value.shape, *self._halves[value]) if value in self._halves else value.shape

    def _split_axis(self, shape: Shape) -> int | None:
        """The axis that the mode halves. All axes but the last count as rows."""
        axes = [-1] if self._mode is SplitMode.LEFT_RIGHT else range(-len(shape), -1)
        return next((axis for axis in axes if shape[axis] > 1), None)

    def _axis_of(self, value: Value) -> int | None:
        return self._halves[value][0] if value in self._halves else self._split_axis(value.shape)

    def _start(self, size: int, offset: Index = 0) -> Index:
        start: Index = scalars.apply("add", offset, scalars.apply("mul", self._lane, _half_of(size)))
        return start

    def _share(self, count: Index, size: int) -> Index:
        """How many of the first `count` elements along an axis are this lane's."""
        if count == size and size % 2 == 0:
            return size // 2
        rest = scalars.apply("sub", scalars.apply("min", count, size), self._start(size))
        return scalars.clamp(rest, _half_of(size))

    def _box(self, shape: Shape, wanted: Indices | None, axis: int) -> tuple[Shape, Indices]:
        """This lane's half of a shape, and of the valid box in it."""
        box, size = wanted or shape, shape[axis]
        return _with(shape, axis, _half_of(size)), _with(box, axis, self._share(box[axis], size))

    def _noted(self, half: Value, axis: int, size: int) -> Value:
        self._halves[half] = axis, size
        return half

    def _half(self, data: Value, axis: int | None) -> Value:
        """This lane's half of a tile or a tensor, unless it is one already."""
        if data in self._halves:
            if self._halves[data][0] != axis:
                raise _NotHalvedError
            return data
        if axis is None or (size := _extent(data.shape, axis)) == 1:
            return data
        shape, box = self._box(data.shape, None, axis)
        corner = _with((0,) * len(shape), axis, self._start(size))
        return self._noted(shapes.slice_(data, shape, corner, box), axis, size)

    def whole(self, item: Operand) -> Operand:
        """What leaves the region: both lanes' halves as one tile."""
        if not isinstance(item, Value) or item not in self._halves:
            return item
        axis, _ = self._halves[item]
        if axis not in _SPLIT_OF_AXIS:
            raise _NotHalvedError
        shape = self._whole_shape(item)
        joined = lanes.aic_gather(item, split=_SPLIT_OF_AXIS[axis])
        corner = (0,) * len(joined.shape)
        return shapes.reshape(shapes.slice_(joined, _in_rank(shape, len(corner)), corner), shape)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.regions:
            return self._construct(op)
        if op.name.removeprefix("tile.").startswith(("matmul", "gemv")):
            raise _NotHalvedError
        return _RULES.get(op.definition, _Halver._each_operand)(self, op)

    def _again(self, op: Op, **changes: Any) -> list[Value]:
        """The op on other arguments, with the result types that those give."""
        args = {**op.args, **changes}
        given = values_in(tuple(args.values()))
        return [value for value in values_in(op.definition.apply(args)) if not (value.is_tensor and value in given)]

    def _unhalved(self, op: Op) -> Sequence[Operand]:
        """Both lanes run it. Where they would write the same to the same place, one is enough."""
        if any(operand in self._halves for operand in op.operands):
            self.lanes_agree = False
            return self._again(op)
        if self.lanes_agree and op.effects.writes and not op.results and op.args.get("atomic") is not AtomicType.Add:
            control.branch(scalars.apply("eq", self._lane, 0), lambda: self.keep(op))
            return ()
        return self.keep(op)

    def _each_operand(self, op: Op, **changes: Any) -> Sequence[Operand]:
        """An op that computes each part of its result from the same part of its operands."""
        data = {name: arg for name, arg in op.args.items() if _is_data(arg) and name not in _SCRATCH + _ADDRESSED_WHOLE}
        tiles = list(filter(_is_tile, op.results))
        if op.definition is gathers.gather and op["dim"] is None and op["index"] and op["input"].is_tensor:
            del data["input"]
        if not data or not (tiles or any(map(_is_tile, data.values()))):
            return self._unhalved(op)
        if any(op.tensors[n] in data.values() for n in op.effects.writes):
            raise _NotHalvedError
        leading = [arg for arg in data.values() if arg in self._halves] or list(data.values())
        axis = next((axis for axis in map(self._axis_of, leading) if axis is not None), None)
        if axis is None:
            return self._unhalved(op)
        results = self._again(op, **{name: self._half(arg, axis) for name, arg in data.items()}, **changes)
        for old, new in zip(op.results, results, strict=True):
            if _is_tile(old):
                size = _extent(old.shape, axis)
                is_packed_mask = op.name == "tile.cmp" and axis == -1
                if size == 1 or not (is_packed_mask or new.shape == _with(old.shape, axis, _half_of(size))):
                    raise _NotHalvedError  # a reduction along the axis, for one
                self._noted(new, axis, size)
        return results

    def _generator(self, op: Op) -> Sequence[Operand]:
        axis = self._split_axis(op.result.shape) if _is_tile(op.result) else None
        if axis is None:
            return self.keep(op)
        shape, box = self._box(op.result.shape, None, axis)
        (tile,) = self._again(op, shape=shape)
        half = tile if box == shape else shapes.slice_(tile, shape, (0,) * len(shape), box)
        return [self._noted(half, axis, op.result.shape[axis])]

    def _check_inside(self, half: Value, offsets: Indices, count: int) -> None:
        """A position in a half counts from the start of that half, so one that is meant for the whole may miss it."""
        axis, _ = self._halves[half]
        at = offsets[axis] if -axis <= len(offsets) else None
        if not isinstance(at, int) or at + count > half.shape[axis]:
            raise _NotHalvedError

    def _part(self, op: Op, source: Value, offset_name: str, shape_name: str) -> Sequence[Operand]:
        offsets, shape = op[offset_name], op[shape_name]
        axis = self._halves[source][0] if source in self._halves else self._split_axis(shape)
        if axis is None:
            return self.keep(op)
        size = _extent(shape, axis)
        if source in self._halves:
            self._check_inside(source, offsets, _half_of(size))
            if size == 1:
                return self._unhalved(op)
        else:
            offsets = _with(offsets, axis, self._start(size, offsets[axis]))
        half, box = self._box(shape, op["valid_shape"], axis)
        (tile,) = self._again(op, **{offset_name: offsets, shape_name: half, "valid_shape": box})
        dropped = {n % len(shape) - len(shape) for n in op.args.get("drop_dims") or ()}
        return [self._noted(tile, axis + sum(n > axis for n in dropped), size)]

    def _reshaped(self, tile: Value, shape: Shape) -> Value:
        """The split follows the elements: to the axis that has as many before it."""
        if tile not in self._halves:
            return tile if tile.shape == shape else shapes.reshape(tile, shape)
        (old, size), before = self._halves[tile], math.prod(tile.shape[: self._halves[tile][0]])
        for axis in range(-len(shape), 0):
            is_even = size % 2 == shape[axis] % 2 == 0
            if math.prod(shape[:axis]) == before and (is_even or shape[axis] == size):
                half = _with(shape, axis, _half_of(shape[axis]))
                is_same = (half, axis) == (tile.shape, old)
                return tile if is_same else self._noted(shapes.reshape(tile, half), axis, shape[axis])
        raise _NotHalvedError

    def _reshape(self, op: Op) -> Sequence[Operand]:
        return [self._reshaped(op["input"], op.result.shape)] if op["input"] in self._halves else self.keep(op)

    def _reinterpret(self, op: Op) -> Sequence[Operand]:
        if op["data"] not in self._halves:
            return self.keep(op)
        axis, size = self._halves[op["data"]]
        if axis == -1 and size % 2:
            raise _NotHalvedError
        (tile,) = self._again(op, shape=None)
        return [self._reshaped(self._noted(tile, axis, 2 * tile.shape[-1] if axis == -1 else size), op.result.shape)]

    def _transpose(self, op: Op) -> Sequence[Operand]:
        if any(operand in self._halves for name, operand in op.args.items() if name not in _SCRATCH):
            raise _NotHalvedError
        return self.keep(op)

    def _set_valid_shape(self, op: Op) -> Sequence[Operand]:
        axis = self._axis_of(op["input"])
        if axis not in _SPLIT_OF_AXIS:
            return self._each_operand(op)
        name = ("valid_rows", "valid_cols")[axis]
        return self._each_operand(op, **{name: self._share(op[name], op.result.shape[axis])})

    def _fillpad_expand(self, op: Op) -> Sequence[Operand]:
        shape, axis = op["shape"], self._axis_of(op["value"])
        if axis is not None and self._whole_shape(op["value"])[axis] != shape[axis]:
            raise _NotHalvedError
        return self._within_whole(op, {} if axis is None else {"shape": _with(shape, axis, _half_of(shape[axis]))})

    def _within_whole(self, op: Op, changes: dict[str, Any] | None = None) -> Sequence[Operand]:
        """An op that makes all of its result valid. The last element of an odd extent's second half is not."""
        (tile,) = self._each_operand(op, **(changes or {}))
        if not isinstance(tile, Value) or tile not in self._halves:
            return [tile]
        axis, size = self._halves[tile]
        shape, box = self._box(op.result.shape, None, axis)
        return [tile if box == shape else self._noted(shapes.slice_(tile, shape, (0,) * len(shape), box), axis, size)]

    def _write(self, op: Op, source_name: str, offset_name: str, target_name: str) -> Sequence[Operand]:
        source, offsets, target = op[source_name], op[offset_name], op[target_name]
        if not _is_data(target):
            return self._unhalved(op)
        source = self._half(source, self._axis_of(source))
        target = target if target.is_tensor else self._half(target, self._axis_of(target))
        if source not in self._halves and target not in self._halves:
            return self._unhalved(op)
        shape, window = self._whole_shape(source), op.args.get("shape") or op.args.get("shapes")
        fits_window = window and all(type(n) is int for n in window) and math.prod(window) == math.prod(shape)
        source = self._reshaped(source, window if window and fits_window else _in_rank(shape, len(offsets)))
        changes: dict[str, Any] = {source_name: source, target_name: target}
        if source in self._halves:
            axis, size = self._halves[source]
            if window:
                count = _half_of(size) if window[axis] == size else self._share(window[axis], size)
                changes["shape" if "shape" in op.args else "shapes"] = _with(window, axis, count)
            if target.is_tensor:
                return self._again(
                    op, **changes, **{offset_name: _with(offsets, axis, self._start(size, offsets[axis]))}
                )
        if target not in self._halves:
            raise _NotHalvedError
        axis, size = self._halves[target]
        self._check_inside(target, offsets, _extent(self._half(source, axis).shape, axis))
        return [self._noted(tile, axis, size) for tile in self._again(op, **changes)]

    def _element(self, op: Op) -> Sequence[Operand]:
        """`read` and `write`."""
        data, place = op.args.get("src", op.args.get("dst")), op["offset"]
        if data not in self._halves:
            return self._unhalved(op)
        self._check_inside(data, place if isinstance(place, tuple) else (place,), 1)
        if op.definition is memory.read:
            return self._unhalved(op)
        return [self._noted(tile, *self._halves[data]) for tile in self._again(op)]

    def _construct(self, op: Op) -> Sequence[Operand]:
        """A loop or a branch hands on halves, along the axis of the first that it is given."""
        axes: dict[int, int | None] = {}

        def handed_on(items: Sequence[Operand]) -> list[Operand]:
            return [
                self._half(item, axes.setdefault(n, self._axis_of(item)))
                if isinstance(item, Value) and _is_tile(item)
                else item
                for n, item in enumerate(items)
            ]

        def like(old: Sequence[Value], models: Sequence[Operand]) -> list[Value]:
            return [
                self._noted(Value(model.type, value.name), *self._halves[model])
                if isinstance(model, Value) and model in self._halves
                else value.fresh()
                for value, model in zip(old, models, strict=True)
            ]

        initial, regions = handed_on(op.initial_values), []
        for region in op.regions:
            params = [param.fresh() for param in region.params[: len(region.params) - len(initial)]]
            params += like([carry.param for carry in op.carries], initial)
            with Builder() as body:
                yielded = handed_on(self.splice(region, params))
            regions.append(body.block(params, yielded))
        results = like(op.results, regions[0].results)
        op.definition.emit((op.with_initial_values(initial) if op.is_loop else op).args, results, regions)
        return results


_RULES: dict[object, Callable[[_Halver, Op], Sequence[Operand]]] = {
    **dict.fromkeys((memory.full, memory.create_tile, memory.create_tensor, prim.empty, prim.fill), _Halver._generator),
    memory.load: lambda halver, op: halver._part(op, op["tensor"], "offsets", "shapes"),
    shapes.slice_: lambda halver, op: halver._part(op, op["input"], "offset", "shape"),
    memory.store: lambda halver, op: halver._write(op, "tile", "offsets", "output_tensor"),
    memory.assemble: lambda halver, op: halver._write(op, "source", "offset", "target"),
    memory.assign: lambda halver, op: halver._write(op, "source", "offset", "target"),
    memory.read: _Halver._element,
    memory.write: _Halver._element,
    shapes.reshape: _Halver._reshape,
    shapes.reinterpret_view: _Halver._reinterpret,
    shapes.transpose: _Halver._transpose,
    shapes.transpose_view: _Halver._transpose,
    shapes.set_validshape: _Halver._set_valid_shape,
    shapes.fillpad: _Halver._within_whole,
    shapes.fillpad_expand: _Halver._fillpad_expand,
}


def asks_for_the_lane(region: Block) -> bool:
    uses_index = region.params[0] in Block((), region.ops, region.results).captures()
    return uses_index or any(op.definition is system.get_subblock_idx for op in region.walk())


def halved(region: Block, mode: SplitMode, *, lanes_agree: bool) -> Block | None:
    """The region that does the same in mode NONE. None if it has an op that cannot be halved.

    `lanes_agree` says that nothing in the region tells one lane from the other.
    """
    lane = region.params[0].fresh()
    halver = _Halver(mode, lane, lanes_agree=lanes_agree)
    try:
        with Builder() as body:
            results = [halver.whole(item) for item in halver.splice(region, [lane])]
    except (_NotHalvedError, OperandError):
        return None
    if halver.lanes_agree != lanes_agree:
        return halved(region, mode, lanes_agree=False)
    return body.block([lane], results)
