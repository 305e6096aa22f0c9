"""The rules for the primitives that compute: each fetches its operands for the unit that does the work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from pypto.ops import primitives as prim
from pypto.ops.scalar_functions import COMPARISONS
from pypto.ops.standard.elementwise import precise_map
from pypto_core import DataType, Op, Shape, Value, warn
from pypto_machine.code import Begin
from pypto_machine.isa.table import HIGH_PRECISION

from .. import casts, copies, cube, masks, remainders, scalar_loops, substitutes, trigonometry, vector
from ..lowering import Lowering
from ..renaming import renamed
from ..selection import Comparison, Direct, Origin, Selection
from ..strided import Strided
from ..tiles import Tiles
from ..vector import Input
from ..writer import finished


def _inputs(tiles: Tiles, args: tuple[Any, ...]) -> list[Input]:
    """Of two tiles, one that is constant is given as a scalar."""
    given = list(args)
    if len(args) == 2 and all(isinstance(arg, Value) and arg.is_tile for arg in args):
        for n in (1, 0):
            if (number := tiles.constant(args[n])) is not None:
                given[n] = number
                break
    return [tiles.input(arg) for arg in given]


def _on_observed_rows(
    kernel: Lowering, result: Value, args: Sequence[Input], compute: Callable[[Sequence[Input], Shape], Strided]
) -> Strided:
    """An elementwise result, of which only the rows that can be observed are computed."""
    out, shape = kernel.out, result.shape
    rows = max(kernel.observed.rows(result), 2)  # a column of one row would be a scalar, which is slow to fetch
    if len(shape) != 2 or shape[1] == 1 or rows >= shape[0] or not out.substitutes:
        return compute(args, shape)

    def top(arg: Input) -> Input:
        return arg.window((0, 0), (min(rows, arg.shape[0]), arg.shape[1])) if isinstance(arg, Strided) else arg

    with out.into([]) as trial:
        part = compute(list(map(top, args)), (rows, shape[1]))
    code = finished(trial)
    if not part.is_whole or not any(isinstance(s, Begin) and s.buffer is part.buffer and not s.source for s in code):
        return compute(args, shape)
    buffer = attrs.evolve(part.buffer, size=part.buffer.size // rows * shape[0])
    out.fragment += renamed(code, {part.buffer: buffer})
    return attrs.evolve(part, buffer=buffer, shape=shape)


def _unchanged(fn: str, args: Sequence[Input], dtype: DataType) -> Strided | None:
    """The tile that is only multiplied by 1, or has an integer 0 added."""
    if fn == "mul" or (fn == "add" and dtype.is_integer):
        for tile, number in (args, args[::-1]):
            if isinstance(tile, Strided) and number == (1 if fn == "mul" else 0):
                return tile
    return None


def _arithmetic(kernel: Lowering, op: Op, mode: str = "") -> Strided:
    tiles, out, fn, result = kernel.tiles, kernel.out, op["fn"], op.result
    if fn in trigonometry.FUNCTIONS:
        if mode:
            warn(f"high_precision has no effect on pl.{fn} on the chip", op.span)
        return trigonometry.wave(out, fn, tiles.vector(op["args"][0]))
    args = _inputs(tiles, op["args"])
    if fn in remainders.FUNCTIONS and result.dtype.is_float:
        return remainders.remainder(out, fn, args, result.shape, result.dtype)
    if out.substitutes and not tiles.rematerializes and (tile := _unchanged(fn, args, result.dtype)):
        return tile if tile.shape == result.shape else copies.compact(out, tile.broadcast(result.shape))
    return _on_observed_rows(
        kernel, result, args, lambda part, shape: substitutes.elementwise(out, fn, part, shape, result.dtype, mode)
    )


class _Map(Selection):
    """One instruction for most functions. See `masks` for those that give BOOL."""

    def lower(self, kernel: Lowering, op: Op) -> Strided:
        if op["fn"] in COMPARISONS:
            return masks.kept(kernel.tiles, op.result)
        if op.result.dtype is DataType.BOOL:
            return masks.combined(kernel.tiles, op["fn"], op["args"], op.result.shape)
        return _arithmetic(kernel, op)

    def comparison(self, op: Op) -> Comparison | None:
        return (op["fn"], op["args"]) if op["fn"] in COMPARISONS else None


def _select(kernel: Lowering, op: Op) -> Strided:
    return masks.chosen(kernel.tiles, op["mask"], (op["a"], op["b"]), op.result.shape, op.result.dtype)


def _widened_from(x: Value, dtype: DataType) -> Value | None:
    """The tile of a 16-bit float `dtype` that `x` is in FP32. Narrowing `x` gives it back, in any mode."""
    op = x.producer
    is_widening = op and op.definition is prim.convert and x.dtype is DataType.FP32 and op["x"].dtype is dtype
    return op["x"] if op and is_widening and dtype in cube.NARROW_FLOATS else None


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
        if tiles.out.substitutes and not tiles.rematerializes and (original := _widened_from(x, result.dtype)):
            return tiles.vector(original)

        def converted(args: Sequence[Input], shape: Shape) -> Strided:
            assert isinstance(args[0], Strided)
            return casts.convert(tiles.out, args[0], result.dtype, op["mode"])

        return _on_observed_rows(kernel, result, [tiles.vector(x)], converted)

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
        size = cube.product_size(out, shape, a.dtype)
        adds = not is_first and tiles.spaces.of(result) == "Acc"
        accumulator = tiles.accumulator(acc, size, result) if adds else cube.new_accumulator(out, size, result.dtype)
        cube.multiply(out, accumulator, term, (0, 0), adds=adds)
        tiles.products[result] = accumulator
        return is_first or adds

    def origin(self, op: Op) -> Origin:
        return Origin(updates=op["acc"], multiplies=op["a"].dtype)


RULES = [
    _Map(prim.map_),
    Direct(precise_map, lambda kernel, op: _arithmetic(kernel, op, HIGH_PRECISION)),
    Direct(prim.select, _select),
    _Convert(prim.convert),
    Direct(prim.reduce, _reduce),
    _Contract(prim.contract),
    Direct(prim.iota, lambda kernel, op: vector.iota(kernel.out, op["shape"], op["axis"])),
    Direct(prim.argsort, _argsort),
]
