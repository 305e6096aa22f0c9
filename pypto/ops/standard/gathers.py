"""Gathers and scatters within tiles."""

from __future__ import annotations

import math

from pypto_core import DataType, OperandError, Value, describe

from .. import primitives as prim
from .. import scalars
from ..boxes import as_tile, boxed, converted, valid, with_rank
from ..enums import MaskPattern
from ..kinds import Data
from .catalog import standard
from .shapes import reinterpret_view

_PERIOD_AND_PHASE = dict(zip(MaskPattern, [(2, 0), (2, 1), (4, 0), (4, 1), (4, 2), (4, 3), (1, 0)], strict=True))


def _pattern(pattern: MaskPattern | int) -> tuple[int, int]:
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
    return boxed(prim.select(inside, flat, -1), valid(along))


@standard("tile.gather")
def gather_flat(src: Data, indices: Data, tmp: Data | None = None) -> Value:
    """Elements of `src` by their row-major numbers."""
    places = index_tile(indices)
    return boxed(prim.take(as_tile(src), places, valid(places)), valid(places))


@standard("tile.gather_mask")
def gather_mask(src: Data, mask_pattern: MaskPattern | int, *, output_dtype: DataType | None = None) -> Value:
    """Every second or fourth column: P0101 the even ones, P1010 the odd. `output_dtype` reinterprets the bits."""
    tile = as_tile(src)
    if output_dtype is not None:
        tile = reinterpret_view(tile, output_dtype)
    period, phase = _pattern(mask_pattern)
    *rows, columns = tile.shape
    if columns % period:
        raise OperandError(f"the columns of {describe(src)} are no multiple of {period}")
    groups = math.prod(tile.shape) // period
    picked = prim.window(prim.reshape(tile, (groups, period)), (0, phase), (groups, 1))
    *valid_rows, valid_columns = valid(tile)
    count = scalars.apply("floordiv", scalars.apply("add", valid_columns, period - 1 - phase), period)
    return boxed(prim.reshape(picked, (*rows, columns // period)), (*valid_rows, count))


@standard()
def gather(
    input: Data,
    dim: int | None = None,
    index: Data | None = None,
    *,
    mask_pattern: MaskPattern | int | None = None,
    output_dtype: DataType | None = None,
) -> Value:
    """Pick along an axis, as `torch.gather` does, or pick columns by `mask_pattern` as `tile.gather_mask` does."""
    if mask_pattern is not None and dim is None and index is None:
        return gather_mask(input, mask_pattern, output_dtype=output_dtype)
    if dim is None or index is None or mask_pattern is not None or output_dtype is not None:
        raise OperandError("pl.gather takes either dim= and index=, or mask_pattern=")
    source = with_rank(as_tile(input), max(len(input.shape), len(index.shape)))
    return gather_flat(source, flat_places(source.shape, dim, index))
