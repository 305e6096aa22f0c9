"""The rules for the primitives that compute: each fetches its operands for the unit that does the work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto.ops import primitives as prim
from pypto.ops.primitives.arithmetic import COMPARISONS
from pypto_core import DataType, Op, Value

from . import cube, sorting, strided, vector
from .tiles import Rule, Tiles
from .writer import no_instruction


def _map(tiles: Tiles, op: Op) -> strided.Strided | None:
    if op["fn"] in COMPARISONS:
        return None
    if op.result.dtype is DataType.BOOL:
        raise no_instruction(f"`{op['fn']}` of BOOL tiles", "combine the results of pl.cmp with pl.mul or pl.maximum")
    args = list(op["args"])
    for n in reversed(range(len(args))):
        is_tile = [isinstance(arg, Value) and arg.is_tile for arg in args]
        if all(is_tile) and len(args) == 2 and (number := tiles.constant(args[n])) is not None:
            args[n] = number
    inputs = [tiles.input(arg) for arg in args]
    return vector.elementwise(tiles.out, op["fn"], inputs, op.result.shape, op.result.dtype)


def _chosen(tiles: Tiles, op: Op, mask: Value, choices: Sequence[Any]) -> strided.Strided:
    test = mask.producer
    if test is None or test.definition is not prim.map_ or test["fn"] not in COMPARISONS:
        raise no_instruction("choosing by a stored BOOL tile", "compare numbers at this place")
    compared, inputs = ([tiles.input(arg) for arg in args] for args in (test["args"], choices))
    return vector.select(tiles.out, test["fn"], compared, inputs, op.result.shape, op.result.dtype)


def _convert(tiles: Tiles, op: Op) -> strided.Strided | None:
    if op["x"].dtype is DataType.BOOL:
        return _chosen(tiles, op, op["x"], (1, 0))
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
    prim.select: lambda tiles, op: _chosen(tiles, op, op["mask"], (op["a"], op["b"])),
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
