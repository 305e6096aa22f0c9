"""Gathers within tiles."""

from __future__ import annotations

import math
from typing import Any

from pypto_core import DataType, OperandError, Value, describe

from .. import primitives as prim
from .. import scalars
from ..boxes import as_matrix, as_tile, boxed, comparison, converted, elementwise, origin, valid, with_rank
from ..chips import BLOCK_BYTES
from ..enums import MaskPattern
from ..kinds import Data, Scalar
from ..primitives.bounds import OFF_AXIS
from .catalog import standard
from .shapes import reinterpret_view

_PERIOD_AND_PHASE = dict(zip(MaskPattern, [(2, 0), (2, 1), (4, 0), (4, 1), (4, 2), (4, 3), (1, 0)], strict=True))


def period_and_phase(pattern: MaskPattern | int) -> tuple[int, int]:
    if isinstance(pattern, int) and not 1 <= pattern <= len(MaskPattern):
        raise OperandError(f"{pattern} is no mask pattern", fix="use a pl.tile.MaskPattern")
    return _PERIOD_AND_PHASE[MaskPattern(pattern)]


def index_tile(index: Value) -> Value:
    if not index.dtype.is_integer:
        raise OperandError(f"the indices {describe(index)} must be integers", fix="convert them with pl.cast")
    return converted(as_tile(index), DataType.INT64 if index.dtype.bits == 64 else DataType.INT32)


def flat_places(shape: tuple[int, ...], dim: int, index: Value) -> Value:
    """Row-major element numbers in `shape`, where `index` gives the place along `dim` and its own places the others.

    An index outside that axis gives a number outside the whole, so that it cannot reach a neighbouring row.
    """
    if not -len(shape) <= dim < len(shape):
        raise OperandError(f"a tile of shape {list(shape)} has no axis {dim}")
    dim %= len(shape)
    along = with_rank(index_tile(index), len(shape))
    if any(n > size for axis, (n, size) in enumerate(zip(along.shape, shape, strict=True)) if axis != dim):
        raise OperandError(f"{describe(index)} is larger than {list(shape)} on an axis other than {dim}")
    flat = prim.map_("mul", (along, math.prod(shape[dim + 1 :])))
    for axis, n in enumerate(along.shape):
        if axis != dim and n > 1:
            line = tuple(n if other == axis else 1 for other in range(len(shape)))
            steps = prim.map_("mul", (converted(prim.iota(line, axis), along.dtype), math.prod(shape[axis + 1 :])))
            flat = prim.map_("add", (flat, steps))
    inside = prim.map_("and", (prim.map_("ge", (along, 0)), prim.map_("lt", (along, shape[dim]))))
    return boxed(prim.select(inside, flat, OFF_AXIS), valid(along))


@standard("tile.gather")
def gather_flat(src: Data, indices: Data, tmp: Data | None = None) -> Value:
    """Elements of `src` by their row-major numbers."""
    places = index_tile(indices)
    return boxed(prim.take(as_tile(src), places, valid(places)), valid(places))


@standard()
def gatherb(src: Data, offset: Data, *, output_dtype: DataType | None = None) -> Value:
    """The 32 bytes of `src` at each byte offset, side by side, read as `output_dtype`."""
    starts, dtype = index_tile(offset), output_dtype or src.dtype
    *rows, columns = starts.shape
    *valid_rows, valid_columns = valid(starts)
    column = prim.reshape(starts, (math.prod(starts.shape), 1))
    places = prim.map_("add", (column, converted(prim.iota((1, BLOCK_BYTES), 1), starts.dtype)))
    extent = (*valid_rows, scalars.apply("mul", valid_columns, BLOCK_BYTES))
    raw = reinterpret_view(as_tile(src), DataType.UINT8)
    picked = prim.take(raw, prim.reshape(places, (*rows, columns * BLOCK_BYTES)), extent)
    return reinterpret_view(boxed(picked, extent), dtype)


@standard("tile.gather_mask")
def gather_mask(src: Data, mask_pattern: MaskPattern | int, *, output_dtype: DataType | None = None) -> Value:
    """Every second or fourth column: P0101 the even ones, P1010 the odd. `output_dtype` reinterprets the bits."""
    tile = as_tile(src)
    if output_dtype is not None:
        tile = reinterpret_view(tile, output_dtype)
    period, phase = period_and_phase(mask_pattern)
    *rows, columns = tile.shape
    if columns % period:
        raise OperandError(f"the columns of {describe(src)} are no multiple of {period}")
    groups = math.prod(tile.shape) // period
    picked = prim.window(prim.reshape(tile, (groups, period)), (0, phase), (groups, 1))
    *valid_rows, valid_columns = valid(tile)
    count = scalars.apply("floordiv", scalars.apply("add", valid_columns, period - 1 - phase), period)
    return boxed(prim.reshape(picked, (*rows, columns // period)), (*valid_rows, count))


@standard("tile.gather_compare")
def gather_compare(
    src: Data,
    kvalue: Scalar,
    tmp: Data | None = None,
    *,
    cmp_mode: str | int = "eq",
    offset: int = 0,
    out_cols: int,
    count_dtype: DataType | None = None,
) -> tuple[Value, Value]:
    """For each row, `offset` plus the first `out_cols` columns that compare so with `kvalue`, and how many do.

    The places are INT32 `[rows, out_cols]`, padded with 0, and the counts are `[1, rows]`.
    """
    tile = with_rank(as_matrix(src), 2)
    rows = tile.shape[0]
    if count_dtype not in (None, DataType.INT32, DataType.UINT32):
        raise OperandError(f"counts cannot be {count_dtype}", fix="use INT32 or UINT32")
    hits = converted(elementwise(comparison(cmp_mode), tile, kvalue), DataType.FP32)
    hits = prim.insert(prim.fill(0, tile.shape, DataType.FP32), hits, origin(tile), valid(tile))
    counts = prim.reduce("sum", prim.convert(hits, DataType.INT32, "none"), 1, tile.shape[1])
    first = prim.map_("add", (prim.window(prim.argsort(hits), (0, 0), (rows, out_cols)), offset))
    places = prim.select(prim.map_("lt", (prim.iota((1, out_cols), 1), counts)), first, 0)
    counts = converted(prim.reshape(counts, (1, rows)), count_dtype or DataType.INT32)
    return boxed(places, (valid(tile)[0], out_cols)), boxed(counts, (1, valid(tile)[0]))


@standard()
def gather(
    input: Data,
    dim: int | Data | None = None,
    index: Data | None = None,
    *,
    mask_pattern: MaskPattern | int | None = None,
    output_dtype: DataType | None = None,
    kvalue: Scalar | None = None,
    cmp_mode: str | int | None = None,
    out_cols: int | None = None,
    offset: int = 0,
    count_dtype: DataType | None = None,
) -> Any:
    """Pick along `dim`, as `torch.gather` does; or as `tile.gather_mask` or `tile.gather_compare` do.

    With indices and no `dim`, pick by row-major element numbers. A tensor is then not loaded whole.
    """
    if isinstance(dim, Value):
        if index is not None:
            raise OperandError("this has two sets of indices", fix="give dim= as an integer, or leave it out")
        dim, index = None, dim
    forms = [(dim, index), (mask_pattern, output_dtype), (kvalue, cmp_mode, out_cols, offset or None, count_dtype)]
    if sum(any(arg is not None for arg in form) for form in forms) == 1:
        if dim is not None and index is not None:
            source = with_rank(as_tile(input), max(len(input.shape), len(index.shape)))
            return gather_flat(source, flat_places(source.shape, dim, index))
        if index is not None:
            places = index_tile(index)
            return boxed(prim.take(input, places, valid(places)), valid(places))
        if mask_pattern is not None:
            return gather_mask(input, mask_pattern, output_dtype=output_dtype)
        if kvalue is not None and cmp_mode is not None and out_cols is not None:
            return gather_compare(
                input, kvalue, cmp_mode=cmp_mode, offset=offset, out_cols=out_cols, count_dtype=count_dtype
            )
    raise OperandError("pl.gather takes index= and perhaps dim=, or mask_pattern=, or kvalue=, cmp_mode= and out_cols=")
