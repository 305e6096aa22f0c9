"""The rules for gathers and scatters."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

from pypto.ops import primitives as prim
from pypto.ops.meanings import OFF_AXIS
from pypto_core import DataType, Op, Value
from pypto_machine.scalars import Expr, Var, calc, dot, mul

from .. import casts, copies, staging, strided, vector
from ..lowering import Lowering
from ..selection import Direct, Selection
from ..tiles import Tiles


def _checked_indices(op: Op) -> Value:
    """A gather marks wrong indices, so that a CPU can report them. The chip cannot, and needs no marks."""
    indices: Value = op["indices"]
    marking = indices.producer
    return marking["a"] if marking and marking.definition is prim.select and marking["b"] == OFF_AXIS else indices


def _unravelled(tiles: Tiles, data: Value, number: Expr) -> list[Expr]:
    shape = tiles.views[data].extents if data.is_tensor else data.shape
    tiles.out.require_inside(data.name, [number], [mul(*shape)])
    places = []
    for size in reversed(shape[1:]):
        places.append(calc("mod", number, size))
        number = calc("floordiv", number, size)
    return [number, *reversed(places)]


def _each_index(tiles: Tiles, op: Op, indices: Value, use: Callable[[Sequence[Expr], Expr], None]) -> None:
    """The scalar unit follows the indices one by one, for what no vector instruction can index."""
    places = tiles.vector(indices)
    with tiles.out.loops(tiles.scalar(op["extent"])) as at:
        use(at, copies.element(tiles.out, places, at))


class _Take(Selection):
    """TGATHER from a tile of 16- or 32-bit elements. For any other source, the scalar unit fetches each element."""

    def reads(self, op: Op) -> Sequence[Value]:
        return op.with_args(indices=_checked_indices(op)).operands

    def lower(self, kernel: Lowering, op: Op) -> strided.Strided:
        out, tiles, source, indices = kernel.out, kernel.tiles, op["source"], _checked_indices(op)
        if source.is_tile and source.dtype.get_byte() in copies.WORDS:
            table, places = tiles.vector(source), casts.convert(out, tiles.vector(indices), DataType.INT32)
            return vector.take(out, table, places.broadcast(op.result.shape), tiles.scalar(op["extent"]))
        dtype = copies.moved_as(source.dtype)
        origin = attrs.evolve(tiles.views[source] if source.is_tensor else tiles.vector(source), dtype=dtype)
        result = copies.filled(out, 0, op.result.shape, dtype)

        def fetch(at: Sequence[Expr], number: Expr) -> None:
            if isinstance(origin, strided.Strided):
                value = copies.element(out, origin, _unravelled(tiles, source, number))
            else:
                value = Var("element", dtype.is_float)
                out.emit("read", value, origin.element(_unravelled(tiles, source, number)))
            out.emit("set", copies.everything(result), dot(at, result.strides), value)

        _each_index(tiles, op, indices, fetch)
        return attrs.evolve(result, dtype=source.dtype)


def _scatter(kernel: Lowering, op: Op) -> strided.Strided | None:
    tiles = kernel.tiles
    out, target, source = tiles.out, op["target"], copies.for_moving(tiles.vector(op["source"]))
    result = copies.duplicate(out, tiles.vector(target)) if target.is_tile else None

    def place(at: Sequence[Expr], number: Expr) -> None:
        value = copies.element(out, source, at)
        position = _unravelled(tiles, target, number)
        if result:
            out.emit("set", copies.everything(copies.for_moving(result)), dot(position, result.strides), value)
        else:
            staging.store_element(out, attrs.evolve(tiles.views[target].element(position), dtype=source.dtype), value)

    _each_index(tiles, op, _checked_indices(op), place)
    tiles.stores += 1
    return result


RULES = [_Take(prim.take), Direct(prim.scatter, _scatter)]
