"""Scatters. Elements that no index names keep their values, and of equal indices the last wins."""

from __future__ import annotations

import math

from pypto_core import OperandError, Value, describe

from .. import primitives as prim
from ..boxes import as_tile, boxed, reshaped, valid, with_rank, within
from ..enums import MaskPattern
from ..kinds import Data, Tensor
from .catalog import standard
from .gathers import flat_places, index_tile, period_and_phase


def _scattered(target: Value, source: Value, indexes: Value) -> Value:
    tile = as_tile(source)
    places = with_rank(index_tile(indexes), len(tile.shape))
    result = prim.scatter(target, places, tile, within(valid(places), valid(tile)))
    return target if result is None else boxed(result, valid(target))


@standard("tile.scatter", updates="dst")
def scatter_flat(dst: Data, src: Data, indexes: Data) -> Value:
    """`dst` with the elements of `src` at the row-major numbers in `indexes`."""
    return _scattered(as_tile(dst), src, indexes)


@standard()
def mscatter(src: Data, idx: Data, output_tensor: Tensor) -> Value:
    """Write the elements of `src` into a tensor, in place, at the row-major numbers in `idx`."""
    return _scattered(output_tensor, src, idx)


@standard("tile.scatter_mask", updates="dst")
def scatter_mask(dst: Data, src: Data, mask_pattern: MaskPattern | int) -> Value:
    """`dst` with `src` in every second or fourth column: the inverse of `tile.gather_mask`."""
    period, phase = period_and_phase(mask_pattern)
    target = as_tile(dst)
    tile = with_rank(as_tile(src), len(target.shape))
    if target.shape != (*tile.shape[:-1], tile.shape[-1] * period):
        raise OperandError(f"{describe(dst)} needs the rows of {describe(src)}, and {period} times its columns")
    matrices = math.prod(tile.shape[:-2])
    shape = (matrices, *with_rank(tile, max(2, len(tile.shape))).shape[-2:])
    extent = (matrices, *(1, *valid(tile))[-2:], 1)
    groups = prim.insert(
        prim.reshape(target, (*shape, period)), prim.reshape(tile, (*shape, 1)), (0, 0, 0, phase), extent
    )
    return boxed(prim.reshape(groups, target.shape), valid(target))


@standard()
def scatter(
    input: Data,
    dim: int | None = None,
    index: Data | None = None,
    src: Data | None = None,
    *,
    mask_pattern: MaskPattern | int | None = None,
    dst: Data | None = None,
) -> Value:
    """A copy of `input` with `src` placed along an axis, as `torch.scatter` does; or `tile.scatter_mask` into `dst`."""
    if mask_pattern is not None and dst is not None and (dim, index, src) == (None, None, None):
        return scatter_mask(dst, input, mask_pattern)
    if dim is None or index is None or src is None or (mask_pattern, dst) != (None, None):
        raise OperandError("pl.scatter takes either dim=, index= and src=, or mask_pattern= and dst=")
    return scatter_flat(input, src, flat_places(input.shape, dim, index))


@standard(updates="input")
def scatter_update(
    input: Data,
    first: int | Data | None = None,
    second: Data | None = None,
    third: Data | None = None,
    *,
    dim: int | None = None,
    index: Data | None = None,
    src: Data | None = None,
) -> Value:
    """A copy of `input` whose rows `index` are the rows of `src`. All axes but the last count as rows; `dim` is -2.

    What is not given by keyword follows `input` in the order `dim`, `index`, `src`.
    """
    unnamed = [arg for arg in (first, second, third) if arg is not None]
    given = [unnamed.pop(0) if arg is None and unnamed else arg for arg in (dim, index, src)]
    axis, places, rows = given
    if unnamed or not (isinstance(axis, int) and isinstance(places, Value) and isinstance(rows, Value)):
        raise OperandError("pl.scatter_update needs `dim`, `index` and `src`", fix="write (input, -2, index, src)")
    return _with_rows(input, axis, places, rows)


def _with_rows(input: Value, dim: int, index: Value, src: Value) -> Value:
    target, width = as_tile(input), input.shape[-1]
    if dim != -2:
        raise OperandError(f"pl.scatter_update replaces rows, so `dim` cannot be {dim}", fix="pass dim=-2")
    rows, places = as_tile(src), index_tile(index)
    count = math.prod(places.shape)
    if rows.shape[-1] != width or math.prod(rows.shape) != count * width:
        raise OperandError(f"{describe(src)} is not one row of {describe(input)} for each of {describe(index)}")
    column = reshaped(places, (count, 1))
    along = boxed(prim.broadcast(column, (count, width)), (valid(column)[0], width))
    flat = flat_places((math.prod(target.shape[:-1]), width), 0, along)
    return _scattered(target, reshaped(rows, (count, width)), flat)
