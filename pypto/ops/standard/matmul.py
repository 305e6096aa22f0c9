"""Matrix products. Floats accumulate in FP32 and integers in INT32, and the result stays in that type."""

from __future__ import annotations

import math
from typing import Literal

from pypto_core import DataType, OperandError, Shape, Value, describe
from pypto_core.definitions import only_if_given

from .. import control, scalars
from .. import primitives as prim
from ..boxes import as_tile, boxed, converted, elementwise, permuted, reshaped, valid, with_rank
from ..enums import PHASE_WORDS
from ..kinds import Data, Index, Scalar
from ..promotion import common_dtype
from .catalog import standard
from .hints import unused_hint


def _operand(x: Value, transposed: bool, vector_as: Shape) -> Value:
    tile = as_tile(x)
    rank = len(tile.shape)
    if rank == 1:
        if transposed:
            raise OperandError(f"{describe(x)} has no two axes to swap", fix="drop a_trans= or b_trans=")
        return reshaped(tile, tuple(tile.shape[0] if n < 0 else n for n in vector_as))
    return permuted(tile, [*range(rank - 2), rank - 1, rank - 2]) if transposed else tile


def _batch_shape(a: Value, b: Value) -> Shape:
    pairs = list(zip(a.shape[:-2], b.shape[:-2], strict=True))
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        raise OperandError(f"the leading axes of {describe(a)} and {describe(b)} do not broadcast")
    return tuple(map(max, pairs))


def _stacked(tile: Value, batch: Shape) -> Value:
    """The tile's matrices, one per place in `batch`, below one another."""
    rows, columns = tile.shape[-2:]
    whole = tile if tile.shape[:-2] == batch else prim.broadcast(tile, (*batch, rows, columns))
    shape = (math.prod(batch) * rows, columns)
    return whole if whole.shape == shape else prim.reshape(whole, shape)


def product(lhs: Value, rhs: Value, acc: Value | None = None, a_trans: bool = False, b_trans: bool = False) -> Value:
    """`acc + lhs @ rhs`. Leading axes broadcast, and the sum runs over the valid columns of `lhs`."""
    dtype = common_dtype((lhs, rhs), "matmul")
    if acc is not None and acc.dtype.is_float and not dtype.is_float:
        dtype = DataType.FP32
    a, b = _operand(lhs, a_trans, (1, -1)), _operand(rhs, b_trans, (-1, 1))
    rank = max(len(a.shape), len(b.shape))
    a, b = (converted(with_rank(tile, rank), dtype) for tile in (a, b))
    a.name, b.name = a.name or lhs.name, b.name or rhs.name
    batch, (m, k), (depth, n) = _batch_shape(a, b), a.shape[-2:], b.shape[-2:]
    extent = (valid(a)[-2], valid(b)[-1], valid(a)[-1])
    total_dtype = DataType.FP32 if dtype.is_float else DataType.INT32
    start = None
    if acc is not None:
        acc = converted(as_tile(acc), total_dtype)
        if math.prod(acc.shape) != math.prod(batch) * m * n or (len(acc.shape) > 1 and acc.shape[-1] != n):
            raise OperandError(f"the accumulator {describe(acc)} does not match a product of shape {[*batch, m, n]}")
        start = prim.reshape(acc, (math.prod(batch) * m, n)) if len(acc.shape) != 2 else acc
    lefts, rights = _stacked(a, batch), _stacked(b, batch)

    def one_matrix(place: Value, totals: Value) -> list[Value]:
        def part(stack: Value, rows: int, columns: int) -> Value:
            return prim.window(stack, (scalars.apply("mul", place, rows), 0), (rows, columns))

        matrix = prim.contract(part(lefts, m, k), part(rights, depth, n), part(totals, m, n), extent)
        return [prim.insert(totals, matrix, (scalars.apply("mul", place, m), 0), (m, n))]

    if math.prod(batch) == 1:
        total = prim.contract(lefts, rights, start, extent)
    else:
        start = start or prim.fill(0, (math.prod(batch) * m, n), total_dtype)
        (total,) = control.repeat(math.prod(batch), [start], one_matrix)
    if acc is not None:
        return boxed(total if total.shape == acc.shape else prim.reshape(total, acc.shape), valid(acc))
    leading: list[Index] = [valid(a if a.shape[axis] == size else b)[axis] for axis, size in enumerate(batch)]
    total = boxed(prim.reshape(total, (*batch, m, n)) if batch else total, (*leading, *extent[:2]))
    kept = (*batch, *[m] * (len(lhs.shape) > 1), *[n] * (len(rhs.shape) > 1))
    return reshaped(total, kept or (1,))


@standard(also="batch_matmul")
def matmul(
    lhs: Data,
    rhs: Data,
    out_dtype: DataType | None = None,
    a_trans: bool = False,
    b_trans: bool = False,
    c_matrix_nz: bool = False,
) -> Value:
    """`lhs @ rhs`, in FP32 or INT32. As on the chip, a narrower `out_dtype` takes effect only when it is stored."""
    total = product(lhs, rhs, None, a_trans, b_trans)
    if out_dtype is not None and out_dtype.is_float != total.dtype.is_float:
        raise OperandError(
            f"a product of {lhs.dtype} cannot be {out_dtype}", fix=f"ask for {total.dtype}, and convert it with pl.cast"
        )
    return total


@standard(updates="acc", update_kind="sum")
def matmul_acc(
    acc: Data, lhs: Data, rhs: Data, a_trans: bool = False, b_trans: bool = False, init_cond: Scalar | None = None
) -> Value:
    """`acc + lhs @ rhs`, or just the product where `init_cond` holds."""
    start = as_tile(acc)

    def added() -> list[Value]:
        return [product(lhs, rhs, start, a_trans, b_trans)]

    def overwritten() -> list[Value]:
        total = product(lhs, rhs, None, a_trans, b_trans)
        total = converted(total, DataType.FP32) if start.dtype.is_float else total
        return [total if total.shape == start.shape else prim.reshape(total, start.shape)]

    (total,) = control.branch(init_cond or False, overwritten, added)
    assert isinstance(total, Value)
    return boxed(prim.move(total), valid(start))


@standard("tile.matmul_acc", also="tile.batch_matmul_acc", updates="acc", update_kind="sum")
def tile_matmul_acc(acc: Data, lhs: Data, rhs: Data, init_cond: Scalar | None = None) -> Value:
    """As `matmul_acc`, which has its transposes before `init_cond`."""
    return matmul_acc(acc, lhs, rhs, init_cond=init_cond)


@standard()
def matmul_bias(lhs: Data, rhs: Data, bias: Data) -> Value:
    """`lhs @ rhs + bias`, where `bias` holds one value per column."""
    total = product(lhs, rhs)
    return elementwise("add", total, converted(as_tile(bias), DataType.FP32 if bias.dtype.is_float else total.dtype))


Phase = Literal["unspecified", "partial", "final"]
"""Where a step stands in a chain of accumulations. It only times the chip's write-back."""


def _one_row(lhs: Value, acc_phase: Phase) -> Value:
    if acc_phase != "unspecified":
        unused_hint("acc_phase=")
    if math.prod(lhs.shape[:-1]) != 1:
        raise OperandError(f"{describe(lhs)} has more than one row", fix="use pl.matmul")
    return lhs


@standard(enum_words=PHASE_WORDS)
def gemv(lhs: Data, rhs: Data, acc_phase: Phase = "unspecified") -> Value:
    """`matmul` of one row. `acc_phase` has no effect on any backend."""
    return product(_one_row(lhs, acc_phase), rhs)


@standard(updates="acc", update_kind="sum", enum_words=PHASE_WORDS)
@only_if_given("init_cond")
def gemv_acc(
    acc: Data, lhs: Data, rhs: Data, acc_phase: Phase = "unspecified", *, init_cond: Scalar | None = None
) -> Value:
    """`matmul_acc` of one row."""
    if init_cond is not None:
        return matmul_acc(acc, _one_row(lhs, acc_phase), rhs, init_cond=init_cond)
    return product(_one_row(lhs, acc_phase), rhs, acc)


@standard(enum_words=PHASE_WORDS)
def gemv_bias(lhs: Data, rhs: Data, bias: Data, acc_phase: Phase = "unspecified") -> Value:
    """`matmul_bias` of one row."""
    return matmul_bias(_one_row(lhs, acc_phase), rhs, bias)


_MX_GROUP = 32


def _scales(scale: Value, shape: Shape) -> Value:
    if scale.shape != shape or scale.dtype not in (DataType.FP8E8M0, DataType.UINT8):
        raise OperandError(
            f"{describe(scale)} is not one scale per {_MX_GROUP} terms", fix=f"pass FP8E8M0 of the shape {list(shape)}"
        )
    return converted(prim.bitcast(as_tile(scale), DataType.FP8E8M0), DataType.FP32)


@standard()
def matmul_mx(lhs: Data, lhs_scale: Data, rhs: Data, rhs_scale: Data) -> Value:
    """`lhs @ rhs` in FP32, where each 32 terms of a row of `lhs` or a column of `rhs` share a power-of-two scale."""
    if len(lhs.shape) != 2 or len(rhs.shape) != 2 or lhs.shape[1] != rhs.shape[0]:
        raise OperandError(f"{describe(lhs)} cannot be multiplied by {describe(rhs)}")
    a, b = (converted(as_tile(x), DataType.FP32) for x in (lhs, rhs))
    (m, k), n = a.shape, b.shape[1]
    groups = -(-k // _MX_GROUP)
    a_scales, b_scales = _scales(lhs_scale, (m, groups)), _scales(rhs_scale, (groups, n))
    box, depth = (valid(a)[0], valid(b)[1]), valid(a)[1]

    # The scales meet each other first: either alone may be too large or too small for FP32.
    def with_group(group: Value, total: Value) -> list[Value]:
        start = scalars.apply("mul", group, _MX_GROUP)
        extent = (*box, scalars.clamp(scalars.apply("sub", depth, start), _MX_GROUP))
        left, right = prim.window(a, (0, start), (m, _MX_GROUP)), prim.window(b, (start, 0), (_MX_GROUP, n))
        scale = prim.map_("mul", (prim.window(a_scales, (0, group), (m, 1)), prim.window(b_scales, (group, 0), (1, n))))
        return [prim.map_("add", (total, prim.map_("mul", (prim.contract(left, right, None, extent), scale))))]

    count = scalars.apply("floordiv", scalars.apply("add", depth, _MX_GROUP - 1), _MX_GROUP)
    return boxed(control.repeat(count, [prim.fill(0, (m, n), DataType.FP32)], with_group)[0], box)


@standard(updates="acc", update_kind="sum")
def matmul_mx_acc(acc: Data, lhs: Data, lhs_scale: Data, rhs: Data, rhs_scale: Data) -> Value:
    """`acc + matmul_mx(...)`."""
    total = matmul_mx(lhs, lhs_scale, rhs, rhs_scale)
    if (acc.shape, acc.dtype) != (total.shape, total.dtype):
        raise OperandError(f"the accumulator {describe(acc)} does not match the product", fix=f"make it a {total.type}")
    return elementwise("add", acc, total)


@standard()
def matmul_mx_bias(lhs: Data, lhs_scale: Data, rhs: Data, rhs_scale: Data, bias: Data) -> Value:
    """`matmul_mx(...) + bias`, where `bias` holds one value per column."""
    return elementwise("add", matmul_mx(lhs, lhs_scale, rhs, rhs_scale), bias)
