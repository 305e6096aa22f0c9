"""`x[...]`, to read and to assign to."""

from __future__ import annotations

import ast
import operator
from typing import Any, NamedTuple

import numpy as np

from pypto_core import DYNAMIC, OperandError, ProgramError, Value, describe

from ...ops import primitives as prim
from ...ops import scalars
from ...ops.boxes import differ_in_unit_axes
from ...ops.standard import memory, shapes
from ..annotations import MemRef
from .branches import choose
from .captures import as_python, is_ours
from .constants import python
from .expressions import usable
from .items import FrozenDict, FrozenList, RunTime, Tile, described, fallen_back, wrapped
from .op_calls import call_op, change, with_fallbacks
from .operators import binary
from .state import Parser, reads

MAX_TABLE_ITEMS = 1024


class _Box(NamedTuple):
    """The part of a tensor or a tile that a subscript names."""

    offsets: tuple[Any, ...]
    extents: tuple[Any, ...]
    dropped: tuple[int, ...]
    """The axes that an integer index drops."""

    @property
    def is_element(self) -> bool:
        return len(self.dropped) == len(self.offsets)

    @property
    def is_static(self) -> bool:
        return all(isinstance(n, int) for n in self.extents)


@reads(ast.Subscript)
def _subscript(parser: Parser, node: ast.Subscript) -> Any:
    return Place(parser, node).read()


class Place:
    """A subscript whose owner and key have been evaluated, once."""

    def __init__(self, parser: Parser, node: ast.Subscript) -> None:
        self._parser, self._node = parser, node
        self._is_copy = False
        if isinstance(node.value, ast.Subscript):
            with parser.at(node.value):
                outer = Place(parser, node.value)
                owner = outer.read()
            self._is_copy = isinstance(outer._owner, RunTime)
        else:
            owner = parser.evaluate(node.value)
        self._owner: Any = parser.present(owner)
        self._key = None if isinstance(owner, MemRef) else parser.evaluate(node.slice)

    def read(self) -> Any:
        parser, owner, key = self._parser, self._owner, self._key
        if isinstance(owner, MemRef):
            return owner
        if isinstance(owner, RunTime):
            return self._part()
        if is_ours(owner):  # a type
            return parser.constants.pure(operator.getitem, owner, parser.lowered(key))
        return usable(parser, with_fallbacks(self._item, parser.present(key)))

    def _item(self, key: Any) -> Any:
        parser, owner = self._parser, self._owner
        if isinstance(key, RunTime):
            is_vector = isinstance(owner, np.ndarray) and owner.ndim == 1 and len(owner) <= MAX_TABLE_ITEMS
            return _picked(parser, parser.constants.pure(tuple, owner) if is_vector else owner, key)
        if isinstance(owner, tuple | FrozenDict):  # only its items can change, and they are watched where they are used
            found = owner[key] if _is_place_in(owner, key) else python(lambda: owner[key])
            return FrozenList(found) if isinstance(owner, FrozenList) and isinstance(key, slice) else found
        return parser.constants.pure(_item_of, owner, key)

    def _box(self) -> _Box:
        parser, owner = self._parser, self._parser.variables.content(self._owner)
        box = _box_of(parser, owner, parser.lowered(self._key))
        known = None if box.is_static else fallen_back(self._key)
        return box if known is None else _box_of(parser, owner, parser.lowered(known))

    def _part(self) -> Any:
        parser, box = self._parser, self._box()
        owner = parser.variables.content(self._owner)
        if box.is_element:
            return call_op(parser, memory.read, (self._owner, box.offsets), {})
        keywords: dict[str, Any] = {"drop_dims": box.dropped} if box.dropped else {}
        shape = box.extents
        if (parser.in_kernel or owner.is_tile) and not box.is_static:
            # A tile's shape is fixed: it takes all that the axis could give, and the run-time extent is its valid box.
            parser.assembly.note_stand_in(parser.source.span(self._node))
            keywords["valid_shape"] = box.extents
            sizes = (1,) * (len(box.offsets) - len(owner.shape)) + owner.shape
            shape = tuple(map(_room, box.extents, sizes, box.offsets))
        return call_op(parser, shapes.slice_, (self._owner, shape, box.offsets), keywords)

    def write(self, item: Any) -> None:
        parser, owner = self._parser, self._owner
        if not isinstance(owner, RunTime):
            raise ProgramError(f"{described(owner)} cannot be changed", fix="write to a tensor, a tile or a pl.array")
        target = parser.variables.content(owner)
        is_named = isinstance(self._node.value, ast.Name | ast.Subscript | ast.IfExp)
        if (self._is_copy and (parser.in_kernel or target.is_tile)) or not (target.is_tensor or is_named):
            raise ProgramError("this would write to a copy", fix="use one subscript on a name: x[i, a:b] = ...")
        box = self._box()
        if box.is_element:
            changed = parser.lowered(call_op(parser, memory.write, (target, box.offsets, item), {}))
        else:
            changed = with_fallbacks(lambda source: self._assigned(target, parser.lowered(source), box), item)
        if isinstance(owner, Tile):
            change(parser, owner, changed)

    def _assigned(self, target: Value, source: Any, box: _Box) -> Value:
        if not isinstance(source, Value) or source.is_scalar:
            raise OperandError(f"{describe(source)} cannot fill a slice", fix="use pl.full(shape, dtype, value)")
        if not self._parser.in_kernel and target.is_tensor and source.is_tensor:
            return _copied(target, source, box)
        if not box.is_static:
            self._parser.assembly.note_stand_in(self._parser.source.span(self._node))
            source = _with_dropped_axes(source, box)
            for extent, size in zip(reversed(box.extents), reversed(source.shape), strict=False):
                if size == 1 and isinstance(extent, Value):  # NumPy would repeat it
                    cause = f"{describe(source)} does not fill this slice; pl.row_expand and pl.col_expand repeat it"
                    prim.require(scalars.apply("le", extent, 1), cause)
        return memory.assign(target, source, box.offsets, box.extents)


def _is_place_in(owner: Any, key: Any) -> bool:
    return isinstance(owner, tuple) and type(key) is int and -len(owner) <= key < len(owner)


def _item_of(owner: Any, key: Any) -> Any:
    return owner[as_python(key)]


def _room(extent: Any, size: int, start: Any) -> Any:
    if isinstance(extent, int) or size == DYNAMIC:
        return extent
    return size - start if isinstance(start, int) else size


def _picked(parser: Parser, table: Any, index: RunTime) -> Any:
    """The item of a list at a run-time index, by halving."""
    if not isinstance(table, tuple | range) or not table or table[MAX_TABLE_ITEMS:] or not _is_index(index.value):
        raise ProgramError(
            f"{described(table)} cannot be indexed by {described(index)}, which is known only at run time",
            fix=f"use an integer and a list of at most {MAX_TABLE_ITEMS} items, or pass the table as a tensor",
        )
    count = len(table)
    is_inside = scalars.apply("and", scalars.apply("ge", index.value, -count), scalars.apply("lt", index.value, count))
    prim.require(is_inside, f"this index is out of range for a list of {count} items")
    place = wrapped(scalars.apply("mod", scalars.apply("add", index.value, count), count))

    def among(low: int, high: int) -> Any:
        if high - low == 1:
            return table[low]
        middle = (low + high) // 2
        is_below = binary(parser, ast.Lt, place, middle)
        return choose(parser, is_below, lambda: among(low, middle), lambda: among(middle, high))

    return among(0, count)


def _is_index(bound: Any) -> bool:
    if isinstance(bound, Value):
        return bound.is_scalar and (bound.dtype.is_integer or bound.dtype.kind == "bool")
    return type(bound) is int and 0 <= bound < 1 << 63


def _box_of(parser: Parser, owner: Value, key: Any) -> _Box:
    parts = list(key) if isinstance(key, tuple) else [key]
    rank = len(owner.shape)
    for at, part in enumerate(parts):
        if part is Ellipsis:
            parts[at : at + 1] = [slice(None)] * (rank - len(parts) + 1)
            break
    if not rank or (len(parts) > rank and owner.is_tensor):
        raise OperandError(f"{describe(owner)} cannot take {len(parts)} subscripts")
    parts += [slice(None)] * (rank - len(parts))
    offsets: list[Any] = []
    extents: list[Any] = []
    for axis, part in enumerate(parts, rank - len(parts)):
        start, stop, step = (part.start, part.stop, part.step) if isinstance(part, slice) else (part, None, None)
        for bound in (start, stop):
            if bound is not None and not (_is_index(bound) and (part is not bound or not _is_truth(bound))):
                raise OperandError(f"{describe(bound)} cannot stand in a subscript", fix="use integers from 0 up")
        if isinstance(stop, Value) and _is_negated(stop):
            raise OperandError("a slice cannot count from the end", fix="write x[a : x.shape[0] - n]")
        if part is None or not (step is None or (type(step) is int and step == 1)):
            raise OperandError("a subscript can have no step and no None", fix="use pl.gather or pl.reshape")
        start = 0 if start is None else start
        offsets.append(start)
        if not isinstance(part, slice):
            extents.append(1)
            continue
        if stop is None:
            stop = memory.dim(owner, axis) if axis >= 0 else 1
        known = parser.linear.difference(stop, start)
        if known is not None and known < 0:
            raise OperandError("this slice ends before it starts", fix="write start:stop, not start:length")
        extents.append(known if known is not None else stop if start == 0 else prim.scalar("sub", (stop, start)))
    dropped = tuple(n for n, part in enumerate(parts) if not isinstance(part, slice))
    return _Box(tuple(offsets), tuple(extents), dropped)


def _is_negated(bound: Value) -> bool:
    made_by = bound.producer
    return made_by is not None and made_by.definition is prim.scalar and made_by["fn"] == "neg"


def _is_truth(bound: Any) -> bool:
    """NumPy takes a boolean subscript for a mask."""
    return isinstance(bound, Value) and bound.dtype.kind == "bool"


def _with_dropped_axes(source: Value, box: _Box) -> Value:
    """A source with a unit axis wherever the subscript has an integer, so that its axes are the target's."""
    kept = [axis for axis in range(len(box.offsets)) if axis not in box.dropped]
    if not box.dropped or len(source.shape) > len(kept):
        return source
    own_axis = dict(zip(kept[len(kept) - len(source.shape) :], range(len(source.shape)), strict=True))
    axes = tuple(own_axis.get(axis) for axis in range(len(box.offsets)))
    if source.is_tensor:
        return prim.view_axes(source, axes)
    return shapes.reshape(source, tuple(1 if axis is None else source.shape[axis] for axis in axes))


def _copied(target: Value, source: Value, box: _Box) -> Value:
    """`target[...] = source` in orchestration."""
    window = tuple(n if isinstance(n, int) else DYNAMIC for n in box.extents)
    mismatch = f"{describe(source)} does not match a subscript of shape {describe(box.extents)}"
    if DYNAMIC not in window + source.shape:
        if not differ_in_unit_axes(window, source.shape):
            raise OperandError(mismatch, fix="make the shapes equal")
        return memory.copy_into(
            target, source if window == source.shape else shapes.reshape(source, window), box.offsets
        )
    source = _with_dropped_axes(source, box)
    rank, spare = len(window), len(window) - len(source.shape)
    if spare:
        if any(n != 1 for n in source.shape[: max(0, -spare)]):
            raise OperandError(mismatch, fix="make the shapes equal")
        source = prim.view_axes(source, tuple(axis - spare if axis >= spare else None for axis in range(rank)))
    for axis, (wanted, size) in enumerate(zip(window, source.shape, strict=True)):
        if DYNAMIC not in (wanted, size) and wanted != size:
            raise OperandError(mismatch, fix="make the shapes equal")
        if DYNAMIC in (wanted, size):
            room = scalars.apply("sub", prim.extent_of(target, axis), box.offsets[axis])
            is_filled = scalars.apply("le", scalars.apply("min", box.extents[axis], room), memory.dim(source, axis))
            prim.require(is_filled, f"{mismatch}: it is too short on axis {axis}")
    return memory.copy_into(target, shapes.slice_view(source, box.extents, (0,) * rank), box.offsets)
