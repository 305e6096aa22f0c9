"""What composites share: valid boxes, and bringing operands to a common kind, rank and dtype."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from pypto_core import (
    DYNAMIC,
    Box,
    DataType,
    Operand,
    OperandError,
    Shape,
    TensorLayout,
    TensorType,
    Value,
    current_builder,
    describe,
)

from . import primitives as prim
from . import scalars
from .enums import MemorySpace
from .fractals import load_fractals
from .kinds import Index
from .primitives.bounds import same_rank
from .primitives.views import is_mx, is_nz
from .promotion import common_dtype, operands_for
from .rounding import RoundMode
from .scalar_functions import COMPARISONS


def valid(tile: Value) -> Box:
    """The origin-anchored box of a tile that holds real data."""
    return current_builder().valid.get(tile, tile.shape)


def boxed(new_tile: Value, box: Sequence[Index]) -> Value:
    """Give a box to a tile that a primitive has just made."""
    if tuple(box) != new_tile.shape:
        current_builder().valid[new_tile] = tuple(map(scalars.index, box))
    return new_tile


def narrowed(tile: Value, box: Sequence[Index]) -> Value:
    """The same elements under another box, which is cut to the tile's shape."""
    return boxed(prim.move(tile), within(box, tile.shape))


def within(box: Sequence[Index], limits: Sequence[Index]) -> Box:
    return tuple(scalars.clamp(n, limit) for n, limit in zip(box, limits, strict=True))


def origin(value: Value) -> Shape:
    """The offsets of a tile's or a tensor's first element."""
    return (0,) * len(value.shape)


def padded_to(rank: int, box: Sequence[Index], fill: int) -> Box:
    """A box of `rank` axes, with `fill` on those that are added in front."""
    return (fill,) * (rank - len(box)) + tuple(box)


def static(shape: Sequence[Index], what: str = "a tile") -> Shape:
    if not shape or not all(isinstance(n, int) and n > 0 for n in shape):
        extents = ", ".join(str(n) if isinstance(n, int) and n != DYNAMIC else "?" for n in shape)
        raise OperandError(
            f"{what} needs a shape of positive compile-time integers, not [{extents}]",
            fix="take a fixed-size part, and give the run-time extent as valid_shape=",
        )
    return tuple(n for n in shape if isinstance(n, int))


def load_box(
    tensor: Value,
    offsets: Sequence[Index],
    shape: Sequence[Index],
    wanted: Sequence[Index] | None = None,
    clamp: bool = False,
    memory: MemorySpace | None = None,
) -> Value:
    """Load a box of a tensor. `wanted` narrows it; so does the tensor's edge, if it is ragged or `clamp` is set."""
    assert isinstance(tensor.type, TensorType)
    tile_shape = static(shape)
    same_rank(tensor, offsets=offsets, shape=shape, valid_shape=wanted or shape)
    extent: Box = within(wanted, tile_shape) if wanted else tile_shape
    if clamp or tensor.type.ragged:
        room = [scalars.apply("sub", prim.extent_of(tensor, axis), start) for axis, start in enumerate(offsets)]
        extent = within(room, extent)
    if is_mx(tensor.type):
        return boxed(prim.move(_mx_scales(tensor, offsets, tile_shape, extent), memory), extent)
    if is_nz(tensor.type):
        return boxed(prim.move(load_fractals(tensor, tuple(offsets), tile_shape, extent), memory), extent)
    return boxed(prim.load(tensor, tuple(offsets), tile_shape, extent, memory), extent)


def _mx_scales(tensor: Value, offsets: Sequence[Index], shape: Shape, extent: Box) -> Value:
    """MX scales lie in blocks of 16 lines by 2 groups, where a line is a row of the left operand or a right column."""
    assert isinstance(tensor.type, TensorType)
    across = int(tensor.type.layout is TensorLayout.MX_A_ZZ)
    if len(shape) != 2:
        raise OperandError(f"{describe(tensor)} holds MX scales, so it needs two axes")
    lines, groups = prim.extent_of(tensor, 1 - across), prim.extent_of(tensor, across)
    spare = scalars.apply("or", scalars.apply("mod", lines, 16), scalars.apply("mod", groups, 2))
    cause = f"{describe(tensor)} is no whole number of blocks of MX scales"
    scalars.ensure(scalars.apply("eq", spare, 0), cause, "pad it to multiples of 16 lines and 2 groups")
    line, group = (prim.map_("add", (prim.iota(shape, axis), offsets[axis])) for axis in (1 - across, across))

    def term(place: Value, bits: int, weight: Index) -> Value:
        return prim.map_("mul", (prim.map_("and", (place, bits)), weight))

    terms = (term(line, ~15, groups), term(group, ~1, 16), term(line, 15, 2), term(group, 1, 1))
    flat = functools.reduce(lambda a, b: prim.map_("add", (a, b)), terms)
    is_inside = prim.map_("and", (prim.map_("ge", (group, 0)), prim.map_("lt", (group, groups))))
    return prim.take(tensor, prim.select(is_inside, flat, -1), extent)


def as_tile(x: Value) -> Value:
    """A tile as it is, and a tensor loaded whole."""
    if not x.is_tensor:
        return x
    return load_box(x, origin(x), static(x.shape, f"using all of {describe(x)}"))


def _without_units(shape: Sequence[int]) -> list[int]:
    return [n for n in shape if n != 1]


def differ_in_unit_axes(a: Sequence[int], b: Sequence[int]) -> bool:
    return _without_units(a) == _without_units(b)


def _prefix_box(count: Index, shape: Shape) -> Box:
    """The least box that holds the first `count` elements."""
    inners = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return within([scalars.apply("floordiv", scalars.apply("add", count, n - 1), n) for n in inners], shape)


def reshaped(tile: Value, shape: Shape) -> Value:
    """Reshape, with a box that holds the same elements as before."""
    if shape == tile.shape:
        return tile
    result, box = prim.reshape(tile, shape), valid(tile)
    if box == tile.shape:
        return result
    if differ_in_unit_axes(tile.shape, shape):
        kept = (n for n, size in zip(box, tile.shape, strict=True) if size != 1)
        first, *rest = (1 if size == 1 else next(kept) for size in shape)
        units = [n for n, size in zip(box, tile.shape, strict=True) if size == 1]
        return boxed(result, (scalars.product([first, *units]), *rest))
    count = scalars.product(box)
    for candidate in (tile.shape, shape):
        scalars.ensure(
            scalars.apply("eq", scalars.product(_prefix_box(count, candidate)), count),
            f"the valid part of a {list(tile.shape)} tile is no box in the shape {list(shape)}",
            "pad it with pl.fillpad first",
        )
    for n, needed in zip(box, _prefix_box(count, tile.shape), strict=True):
        scalars.ensure(
            scalars.apply("or", scalars.apply("eq", n, needed), scalars.apply("eq", count, 0)),
            f"the valid part of a {list(tile.shape)} tile is not contiguous, so it cannot be reshaped",
            "pad it with pl.fillpad first",
        )
    return boxed(result, _prefix_box(count, shape))


def with_rank(tile: Value, rank: int) -> Value:
    """Add leading unit axes, or drop unit axes from the front."""
    shape = list(tile.shape)
    while len(shape) > rank and 1 in shape:
        shape.remove(1)
    if len(shape) > rank:
        raise OperandError(f"{describe(tile)} has too many axes here", fix=f"reshape it to {rank} axes")
    return reshaped(tile, (1,) * (rank - len(shape)) + tuple(shape))


def as_matrix(x: Value) -> Value:
    """A tile of at least two axes."""
    return with_rank(as_tile(x), max(2, len(x.shape)))


def permuted(tile: Value, axes: Sequence[int]) -> Value:
    return boxed(prim.permute(tile, tuple(axes)), [valid(tile)[axis] for axis in axes])


def converted(tile: Value, dtype: DataType, mode: RoundMode = "rint") -> Value:
    """A tile in another dtype, with its box."""
    return tile if tile.dtype is dtype else boxed(prim.convert(tile, dtype, mode), valid(tile))


def elementwise(fn: str, *args: Operand, map_: Callable[..., Value] = prim.map_) -> Value:
    """`prim.map_`, or another op like it, on tiles, tensors and scalars of any rank and dtype.

    On each axis the result has the box of the first operand that is not broadcast along it.
    """
    data = [arg for arg in dict.fromkeys(args) if isinstance(arg, Value) and not arg.is_scalar]
    if not data:
        raise OperandError(f"`{fn}` needs a tile or a tensor, not {describe(args)}")
    dtype, rank = common_dtype(args, fn), max(len(arg.shape) for arg in data)
    tiles: dict[Operand, Value] = {arg: converted(with_rank(as_tile(arg), rank), dtype) for arg in data}
    for arg, tile in tiles.items():
        assert isinstance(arg, Value)
        tile.name = tile.name or arg.name
    result = map_(*operands_for(fn, dtype, [tiles.get(arg, arg) for arg in args]))
    box = [next(valid(t)[axis] for t in tiles.values() if t.shape[axis] == n) for axis, n in enumerate(result.shape)]
    return boxed(result, box)


def chosen(mask: Value, a: Value, b: Operand) -> Value:
    """`prim.select`, with the box of `a`."""
    result = prim.select(mask, a, b)
    return boxed(result, valid(a if a.shape == result.shape else mask))


def comparison(code: int | str) -> str:
    names = list(COMPARISONS)
    if code not in (*names, *range(len(names))):
        raise OperandError(f"{code!r} is no comparison", fix=f"use 0 to 5, for {', '.join(names)}")
    return names[code] if isinstance(code, int) else code
