"""Arithmetic in any dtype: by its own instruction, or else by others, in a wider dtype, or by the scalar unit."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from pypto_core import DataType, Shape
from pypto_machine.scalars import Expr, calc

from . import casts, copies, float8, scalar_loops, vector
from .strided import Strided
from .vector import Input
from .writer import Writer, no_instruction


def _wider(dtype: DataType) -> DataType:
    """The dtype that has the most instructions, among those that hold every number of this one."""
    if dtype.bits >= 32:
        raise no_instruction(f"this op on {dtype}", "convert with pl.cast to FP32")
    return DataType.FP32 if dtype.is_float else DataType.INT32


def _as_elements(args: Sequence[Input], dtype: DataType) -> list[Input]:
    return [arg if isinstance(arg, Strided) else calc(dtype.name, arg) for arg in args]


def _widened(out: Writer, args: Sequence[Input], dtype: DataType) -> list[Input]:
    wide = _wider(dtype)
    return [casts.convert(out, arg, wide) if isinstance(arg, Strided) else arg for arg in _as_elements(args, dtype)]


def elementwise(out: Writer, fn: str, args: Sequence[Input], shape: Shape, dtype: DataType, mode: str = "") -> Strided:
    """As `vector.elementwise`."""

    def by_others() -> Strided:
        if fn == "not":
            return vector.elementwise(out, "sub", [-1, args[0]], shape, dtype)
        if fn == "abs" and dtype.kind == "int":
            return vector.elementwise(
                out, "max", [args[0], vector.elementwise(out, "neg", args, shape, dtype)], shape, dtype
            )
        raise no_instruction(f"`{fn}`", "use another dtype")

    def widened() -> Strided:
        return casts.convert(out, elementwise(out, fn, _widened(out, args, dtype), shape, _wider(dtype), mode), dtype)

    def one_by_one() -> Strided:
        def function(*items: Expr) -> Expr:
            return scalar_loops.computed(out, fn, items, dtype)

        return scalar_loops.mapped(out, function, _as_elements(args, dtype), shape, dtype)

    ways = (by_others, widened, one_by_one) if dtype.is_integer else (widened,)
    return out.first_legal(lambda: vector.elementwise(out, fn, args, shape, dtype, mode), *ways)


def select(
    out: Writer, fn: str, compared: Sequence[Input], choices: Sequence[Input], shape: Shape, dtype: DataType
) -> Strided:
    """As `vector.select`."""
    kind = next(arg.dtype for arg in compared if isinstance(arg, Strided))

    def widened() -> Strided:
        return select(out, fn, _widened(out, compared, kind), choices, shape, dtype)

    def as_bytes() -> Strided:
        if not float8.is_float8(dtype):
            raise no_instruction(f"choosing among {dtype}", "use another dtype")
        tiles = (item if isinstance(item, Strided) else copies.filled(out, item, shape, dtype) for item in choices)
        wide = [casts.convert(out, casts.as_signed(tile), DataType.FP16) for tile in tiles]
        chosen = select(out, fn, compared, wide, shape, DataType.FP16)
        return attrs.evolve(casts.convert(out, chosen, DataType.INT8), dtype=dtype)

    def one_by_one() -> Strided:
        def function(a: Expr, b: Expr, first: Expr, second: Expr) -> Expr:
            return scalar_loops.chosen(out, scalar_loops.compared(fn, a, b, kind), first, second)

        operands = [*_as_elements(compared, kind), *_as_elements(choices, dtype)]
        return scalar_loops.mapped(out, function, operands, shape, dtype)

    return out.first_legal(
        lambda: vector.select(out, fn, compared, choices, shape, dtype), as_bytes, widened, one_by_one
    )


def reduce(out: Writer, fn: str, x: Strided, axis: int, count: Expr, dtype: DataType) -> Strided:
    """As `vector.reduce`."""
    gives_places = fn.startswith("arg")

    def widened() -> Strided:
        if gives_places:  # FP32 holds narrow integers too. An FP16 tile is here for being too tall, so it has no room.
            if x.dtype.bits >= 32 or x.dtype is DataType.FP16:
                raise no_instruction(f"this op on {x.dtype}", "convert with pl.cast to FP32")
            return vector.reduce(out, fn, casts.convert(out, x, DataType.FP32), axis, count, dtype)
        is_sign_blind = dtype is DataType.UINT32 and fn in ("sum", "prod")
        wide = casts.convert(out, x, DataType.INT32 if is_sign_blind else _wider(dtype))
        return casts.convert(out, vector.reduce(out, fn, wide, axis, count, wide.dtype), dtype)

    return out.first_legal(
        lambda: vector.reduce(out, fn, x, axis, count, dtype),
        widened,
        lambda: scalar_loops.reduce(out, fn, x, axis, count, dtype),
    )
