"""Tiles that cross between the cube and the two vector lanes of a `split_aiv` region."""

from __future__ import annotations

from typing import Literal

from pypto_core import OperandError, Value, composite, describe

from .. import primitives as prim
from .. import scalars
from ..boxes import as_matrix, boxed, valid
from ..kinds import Data, Index, Indices
from .catalog import standard
from .system import lane_idx

Split = Literal[0, 1, 2]
"""The value of a `SplitMode`: whole, by rows, or by columns."""


def along(split: int, others: Indices, item: Index) -> Indices:
    """A shape or a box with its entry for the split axis replaced."""
    axis = len(others) - 3 + split
    return (*others[:axis], item, *others[axis + 1 :])


def shape_along(split: int, shape: tuple[int, ...], extent: int) -> tuple[int, ...]:
    return tuple(n for n in along(split, shape, extent) if isinstance(n, int))


@composite
def lane_part(x: Data, lane: Index, split: Split) -> Value:
    """One lane's half of a tile. Of an odd extent, lane 0 has the greater part."""
    tile = as_matrix(x)
    if not split:
        return boxed(prim.move(tile), valid(tile))
    size = tile.shape[split - 3]
    half = -(-size // 2)
    start = scalars.apply("mul", lane, half)
    corner = along(split, (0,) * len(tile.shape), scalars.apply("min", start, size - 1))
    count = scalars.clamp(scalars.apply("sub", valid(tile)[split - 3], start), half)
    return boxed(prim.window(tile, corner, shape_along(split, tile.shape, half)), along(split, valid(tile), count))


@composite
def joined_lanes(first: Data, second: Data, split: Split) -> Value:
    """The halves of both lanes as one tile. Without a split the lanes must agree, and lane 0 speaks for both."""
    a, b = as_matrix(first), as_matrix(second)
    if not split:
        return boxed(prim.move(a), valid(a))
    if a.type != b.type:
        raise OperandError(f"the lanes give {describe(first)} and {describe(second)}", fix="give both one type")
    half, corner = a.shape[split - 3], (0,) * len(a.shape)
    both = prim.insert(prim.empty(shape_along(split, a.shape, 2 * half), a.dtype), a, corner, a.shape)
    both = prim.insert(both, b, along(split, corner, half), b.shape)
    rest = valid(b)[split - 3]
    end = scalars.apply("mul", scalars.apply("min", rest, 1), scalars.apply("add", half, rest))
    return boxed(both, along(split, valid(a), scalars.apply("max", valid(a)[split - 3], end)))


def _in_region(split: Split | None) -> Split:
    if split is None:
        raise OperandError("this stands in no pl.split_aiv region", fix="put it in `for lane in pl.split_aiv(2, ...):`")
    return split


@standard(implied=("split",))
def aiv_shard(x: Data, *, split: Split | None = None) -> Value:
    """This lane's half of a cube result; in mode NONE, all of it. The enclosing `split_aiv` gives `split`."""
    return lane_part(x, lane_idx(), _in_region(split))


@standard(implied=("split",))
def aic_gather(x: Data, *, split: Split | None = None) -> Value:
    """Both lanes' halves as one tile for the cube; in mode NONE, lane 0's. The enclosing `split_aiv` gives `split`."""
    return joined_lanes(x, x, _in_region(split))
