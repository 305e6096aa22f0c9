"""Gathers straight from a tensor, which is never loaded whole."""

from __future__ import annotations

from typing import Literal

from pypto_core import DataType, OperandError, Value, describe

from .. import control, scalars
from .. import primitives as prim
from ..boxes import as_matrix, boxed, converted, permuted, reshaped, static, valid, with_rank, within
from ..enums import MemorySpace
from ..kinds import Data, Index, Indices, Tensor
from .catalog import standard
from .gathers import index_tile
from .memory import dim

_POLICIES = ("undefined", "clamp", "wrap", "zero")


def _remapped(places: Value, capacity: Index, policy: str) -> tuple[Value, Value | None]:
    """Indices brought below `capacity`, and for "zero" where they were so already. The chip reads them as unsigned."""
    if policy == "undefined":
        return converted(places, DataType.INT64), None
    wide = converted(converted(places, DataType.UINT32), DataType.INT64)
    if policy == "wrap":
        return prim.map_("rem", (wide, capacity)), None
    clamped = prim.map_("min", (wide, scalars.apply("sub", capacity, 1)))
    return clamped, prim.map_("lt", (wide, capacity)) if policy == "zero" else None


@standard()
def mgather(
    mem: Tensor,
    idx: Data,
    coalesce: Literal["row", "elem", 0, 1] = "row",
    *,
    gather_oob: Literal["undefined", "clamp", "wrap", "zero", 0, 1, 2, 3] = "undefined",
    target_memory: MemorySpace = MemorySpace.Vec,
    scratch: Tensor | None = None,
    valid_shape: Indices | None = None,
) -> Value:
    """The rows of a tensor that a vector names, or its elements by row-major number.

    An index past the end is clamped, is wrapped, gives zero, or with "undefined" stops the run.
    """
    places = with_rank(index_tile(as_matrix(idx)), 2)
    extents = [dim(mem, axis) for axis in range(len(mem.shape))]
    width = 1
    if by_rows := coalesce in ("row", 0):
        if 1 not in places.shape or len(mem.shape) < 2:
            raise OperandError(f"{describe(idx)} is no vector of rows of {describe(mem)}", fix='use coalesce="elem"')
        (width,) = static([extents.pop()], f"a row of {describe(mem)}")
        places = reshaped(places, (max(places.shape), 1))
    box = (valid(places)[0], width) if by_rows else valid(places)
    if valid_shape is not None:
        if len(valid_shape) != 2:
            raise OperandError("valid_shape= needs two entries")
        box = within(valid_shape, box)
    policy = _POLICIES[gather_oob] if isinstance(gather_oob, int) else gather_oob
    flat, is_inside = _remapped(places, scalars.product(extents), policy)
    if by_rows:
        columns = converted(prim.iota((1, width), 1), DataType.INT64)
        flat = prim.map_("add", (prim.map_("mul", (flat, width)), columns))
    found = prim.take(mem, flat, box)
    return boxed(prim.move(prim.select(is_inside, found, 0) if is_inside else found, target_memory), box)


def _element(vector: Value, place: Index) -> Index:
    if any(n != 1 for n in vector.shape[:-1]) or not vector.dtype.is_integer:
        raise OperandError(f"{describe(vector)} is no vector of integers", fix="pass INT32 of the shape [n] or [1, n]")
    return scalars.index(prim.get(vector, (*[0] * (len(vector.shape) - 1), place)))


@standard()
def paged_gather(
    src: Tensor,
    indices: Data,
    block_table: Data,
    block_size: int,
    size: int,
    max_indices: int,
    *,
    space: MemorySpace = MemorySpace.Mat,
    col_off: int = 0,
    is_trans: bool = False,
    is_b_matrix: bool = False,
) -> Value:
    """`size` columns of the rows `block_table[i // block_size] * block_size + i % block_size`, for each index `i`.

    The result is `[max_indices, size]`, or its transpose. Rows past the last index are undefined.
    """
    if block_size <= 0:
        raise OperandError(f"a page cannot hold {block_size} rows", fix="give a positive block_size=")
    count = dim(indices, -1) if indices.is_tensor else valid(indices)[-1]
    scalars.ensure(
        scalars.apply("le", count, max_indices), f"there are more than {max_indices} indices", "raise max_indices="
    )

    def with_row(n: Value, rows: Value) -> list[Value]:
        logical = _element(indices, n)
        scalars.ensure(scalars.apply("ge", logical, 0), "an index of pl.paged_gather is negative", "clamp it first")
        page = _element(block_table, scalars.apply("floordiv", logical, block_size))
        place = scalars.apply("add", scalars.apply("mul", page, block_size), scalars.apply("mod", logical, block_size))
        return [prim.insert(rows, prim.load(src, (place, col_off), (1, size), (1, size)), (n, 0), (1, size))]

    (rows,) = control.repeat(count, [prim.empty((max_indices, size), src.dtype, space)], with_row)
    return permuted(rows, (1, 0)) if is_trans else rows
