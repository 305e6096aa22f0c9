"""The rules for gathers and scatters."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pypto.ops import primitives as prim
from pypto_core import Block, Op, Value, values_in
from pypto_machine.scalars import Expr, Var, calc, dot, mul

from . import copies, strided, vector
from .tiles import Rule, Tiles


def _checked_indices(op: Op) -> Value:
    """A gather marks wrong indices with -1, so that a CPU can report them. The chip cannot, and needs no marks."""
    indices: Value = op["indices"]
    marking = indices.producer
    return marking["a"] if marking and marking.definition is prim.select and marking["b"] == -1 else indices


def unused(body: Block) -> set[Op]:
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


def _take(tiles: Tiles, op: Op) -> strided.Strided:
    out, source, indices = tiles.out, op["source"], _checked_indices(op)
    if source.is_tile and source.dtype.get_byte() in copies.WORDS:
        table, places = tiles.vector(source), tiles.vector(indices)
        return vector.take(out, table, places.broadcast(op.result.shape), tiles.scalar(op["extent"]))
    origin = tiles.views[source] if source.is_tensor else tiles.vector(source)
    result = copies.filled(out, 0, op.result.shape, source.dtype)

    def fetch(at: Sequence[Expr], number: Expr) -> None:
        if isinstance(origin, strided.Strided):
            value = copies.element(out, origin, _unravelled(tiles, source, number))
        else:
            value = Var("element", source.dtype.is_float)
            out.emit("read", value, origin.element(_unravelled(tiles, source, number)))
        out.emit("set", copies.everything(result), dot(at, result.strides), value)

    _each_index(tiles, op, indices, fetch)
    return result


def _scatter(tiles: Tiles, op: Op) -> strided.Strided | None:
    out, target, source = tiles.out, op["target"], tiles.vector(op["source"])
    result = copies.duplicate(out, tiles.vector(target)) if target.is_tile else None

    def place(at: Sequence[Expr], number: Expr) -> None:
        value = copies.element(out, source, at)
        if result:
            out.emit("set", copies.everything(result), dot(_unravelled(tiles, target, number), result.strides), value)
        else:
            out.emit("write", tiles.views[target].element(_unravelled(tiles, target, number)), value)

    _each_index(tiles, op, _checked_indices(op), place)
    tiles.stores += 1
    return result


RULES: dict[object, Rule] = {prim.take: _take, prim.scatter: _scatter}
