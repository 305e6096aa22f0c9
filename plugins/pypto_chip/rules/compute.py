"""The rules for the primitives that compute: each fetches its operands for the unit that does the work."""

from __future__ import annotations

from typing import Any

from pypto.ops import primitives as prim
from pypto.ops.scalar_functions import COMPARISONS
from pypto.ops.standard.elementwise import precise_map
from pypto_core import DataType, Op, Value, warn
from pypto_machine.isa.table import HIGH_PRECISION

from .. import casts, cube, masks, remainders, scalar_loops, substitutes, trigonometry, vector
from ..lowering import Lowering
from ..selection import Comparison, Direct, Origin, Selection
from ..strided import Strided
from ..tiles import Tiles


def _inputs(tiles: Tiles, args: tuple[Any, ...]) -> list[vector.Input]:
    """Of two tiles, one that is constant is given as a scalar."""
    given = list(args)
    if len(args) == 2 and all(isinstance(arg, Value) and arg.is_tile for arg in args):
        for n in (1, 0):
            if (number := tiles.constant(args[n])) is not None:
                given[n] = number
                break
    return [tiles.input(arg) for arg in given]


def _arithmetic(tiles: Tiles, op: Op, mode: str = "") -> Strided:
    fn, result = op["fn"], op.result
    if fn in remainders.FUNCTIONS and result.dtype.is_float:
        return remainders.remainder(tiles.out, fn, _inputs(tiles, op["args"]), result.shape, result.dtype)
    if fn not in trigonometry.FUNCTIONS:
        return substitutes.elementwise(tiles.out, fn, _inputs(tiles, op["args"]), result.shape, result.dtype, mode)
    if mode:
        warn(f"high_precision has no effect on pl.{fn} on the chip", op.span)
    return trigonometry.wave(tiles.out, fn, tiles.vector(op["args"][0]))


class _Map(Selection):
    """One instruction for most functions. See `masks` for those that give BOOL."""

    def lower(self, kernel: Lowering, op: Op) -> Strided:
        if op["fn"] in COMPARISONS:
            return masks.kept(kernel.tiles, op.result)
        if op.result.dtype is DataType.BOOL:
            return masks.combined(kernel.tiles, op["fn"], op["args"], op.result.shape)
        return _arithmetic(kernel.tiles, op)

    def comparison(self, op: Op) -> Comparison | None:
        return (op["fn"], op["args"]) if op["fn"] in COMPARISONS else None


def _select(kernel: Lowering, op: Op) -> Strided:
    return masks.chosen(kernel.tiles, op["mask"], (op["a"], op["b"]), op.result.shape, op.result.dtype)


class _Convert(Selection):
    """TCVT, unless the way out of Acc does the rounding."""

    def lower(self, kernel: Lowering, op: Op) -> Strided | None:
        tiles, x, result = kernel.tiles, op["x"], op.result
        if x.dtype is DataType.BOOL:
            return masks.chosen(tiles, x, (1, 0), result.shape, result.dtype)
        if result.dtype is DataType.BOOL:
            return masks.kept(tiles, result)
        if tiles.product(result):
            return None
        return casts.convert(tiles.out, tiles.vector(x), result.dtype, op["mode"])

    def same_product(self, op: Op) -> Value | None:
        is_narrowing = op["x"].dtype is DataType.FP32 and op["dtype"] in cube.NARROW_FLOATS
        return op["x"] if is_narrowing and op["mode"] in ("rint", "none") else None

    def comparison(self, op: Op) -> Comparison:
        return "ne", (op["x"], 0)


def _reduce(kernel: Lowering, op: Op) -> Strided:
    x = kernel.tiles.vector(op["x"])
    return substitutes.reduce(kernel.out, op["fn"], x, op["axis"], kernel.scalar(op["count"]), op.result.dtype)


def _argsort(kernel: Lowering, op: Op) -> Strided:
    out, x = kernel.out, kernel.tiles.vector(op["x"])
    return scalar_loops.argsort(out, casts.convert(out, x, DataType.FP32) if x.dtype.is_float else x)


class _Contract(Selection):
    """A product on the cube. Where `acc` is not in Acc, the vector unit adds it."""

    def lower(self, kernel: Lowering, op: Op) -> Strided | None:
        tiles, result = kernel.tiles, op.result
        includes_acc = self._multiply(tiles, op)
        if includes_acc:
            return None
        product = tiles.vector(result)
        del tiles.products[result]
        return vector.elementwise(tiles.out, "add", [tiles.vector(op["acc"]), product], result.shape, result.dtype)

    def _multiply(self, tiles: Tiles, op: Op) -> bool:
        """Record the product as the result. Returns whether that leaves nothing of `acc` to add."""
        out, a, acc, result = tiles.out, op["a"], op["acc"], op.result
        shape = (result.shape[0], result.shape[1])
        term = cube.Term(tiles.operand(a), tiles.operand(op["b"]), a.dtype, a.shape[1], tiles.scalar(op["extent"][2]))
        is_first = acc is None or tiles.spaces.is_blank(acc)
        if not cube.fits_acc(out.chip, shape, a.dtype):
            earlier = tiles.product(acc) if acc else None
            chained = earlier.terms if isinstance(earlier, cube.Product) else ()
            tiles.products[result] = cube.Product((*chained, term), shape)
            return is_first or bool(chained)
        size = cube.padded(shape, a.dtype)
        adds = not is_first and tiles.spaces.of(result) == "Acc"
        accumulator = tiles.accumulator(acc, size, result) if adds else cube.new_accumulator(out, size, result.dtype)
        cube.multiply(out, accumulator, term, (0, 0), adds=adds)
        tiles.products[result] = accumulator
        return is_first or adds

    def origin(self, op: Op) -> Origin:
        return Origin(updates=op["acc"], multiplies=op["a"].dtype)


RULES = [
    _Map(prim.map_),
    Direct(precise_map, lambda kernel, op: _arithmetic(kernel.tiles, op, HIGH_PRECISION)),
    Direct(prim.select, _select),
    _Convert(prim.convert),
    Direct(prim.reduce, _reduce),
    _Contract(prim.contract),
    Direct(prim.iota, lambda kernel, op: vector.iota(kernel.out, op["shape"], op["axis"])),
    Direct(prim.argsort, _argsort),
]
