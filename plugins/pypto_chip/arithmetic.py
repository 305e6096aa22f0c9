"""The rules for the primitives that compute: each fetches its operands for the unit that does the work."""

from __future__ import annotations

from pypto.ops import primitives as prim
from pypto_core import DataType, Op, Value

from . import cube, masks, sorting, strided, trigonometry, vector
from .tiles import Rule, Tiles


def _map(tiles: Tiles, op: Op) -> strided.Strided | None:
    if op.result.dtype is DataType.BOOL:
        return masks.kept(tiles, op)
    if op["fn"] in ("sin", "cos"):
        return trigonometry.wave(tiles.out, op["fn"], tiles.vector(op["args"][0]))
    args = list(op["args"])
    for n in reversed(range(len(args))):
        is_tile = [isinstance(arg, Value) and arg.is_tile for arg in args]
        if all(is_tile) and len(args) == 2 and (number := tiles.constant(args[n])) is not None:
            args[n] = number
    inputs = [tiles.input(arg) for arg in args]
    return vector.elementwise(tiles.out, op["fn"], inputs, op.result.shape, op.result.dtype)


def _convert(tiles: Tiles, op: Op) -> strided.Strided | None:
    if op["x"].dtype is DataType.BOOL:
        return masks.chosen(tiles, op["x"], (1, 0), op.result.shape, op.result.dtype)
    if op.result.dtype is DataType.BOOL:
        return masks.kept(tiles, op)
    if tiles.total(op.result):
        return None
    return vector.convert(tiles.out, tiles.vector(op["x"]), op["dtype"], op["mode"])


def _reduce(tiles: Tiles, op: Op) -> strided.Strided:
    x = tiles.vector(op["x"])
    return vector.reduce(tiles.out, op["fn"], x, op["axis"], tiles.scalar(op["count"]), op.result.dtype)


def _contract(tiles: Tiles, op: Op) -> strided.Strided | None:
    out, a, acc, result = tiles.out, op["a"], op["acc"], op.result
    shape = (result.shape[0], result.shape[1])
    term = cube.Term(tiles.operand(a), tiles.operand(op["b"]), a.dtype, a.shape[1], tiles.scalar(op["extent"][2]))
    earlier = acc and tiles.total(acc)
    is_first = acc is None or tiles.homes.is_blank(acc)
    if not cube.fits_acc(out.chip, shape, a.dtype):
        chained = earlier.terms if isinstance(earlier, cube.Product) else ()
        tiles.totals[result] = cube.Product((*chained, term), shape)
        is_first = is_first or bool(chained)
    else:
        size = cube.padded(shape, a.dtype)
        adds = not is_first and tiles.homes.of(result) == "Acc"
        total = tiles.accumulator(acc, size, result) if adds else cube.new_accumulator(out, size, result.dtype)
        cube.multiply(out, total, term, (0, 0), adds=adds)
        tiles.totals[result], is_first = total, is_first or adds
    if is_first:
        return None
    product = tiles.vector(result)
    del tiles.totals[result]
    return vector.elementwise(out, "add", [tiles.vector(acc), product], result.shape, result.dtype)


def _merge_lists(tiles: Tiles, op: Op) -> strided.Strided:
    lists = [tiles.vector(part) for part in op["lists"]]
    return vector.merge_lists(tiles.out, lists, tiles.scalar(op["lengths"]), op.result.shape)


RULES: dict[object, Rule] = {
    prim.map_: _map,
    prim.select: lambda tiles, op: masks.chosen(
        tiles, op["mask"], (op["a"], op["b"]), op.result.shape, op.result.dtype
    ),
    prim.convert: _convert,
    prim.reduce: _reduce,
    prim.contract: _contract,
    prim.iota: lambda tiles, op: vector.iota(tiles.out, op["shape"], op["axis"]),
    sorting.sort_blocks: lambda tiles, op: vector.sort_blocks(tiles.out, *map(tiles.vector, op.operands)),
    sorting.merge_runs: lambda tiles, op: vector.merge_runs(
        tiles.out, tiles.vector(op["records"]), tiles.scalar(op["length"])
    ),
    sorting.merge_lists: _merge_lists,
}
