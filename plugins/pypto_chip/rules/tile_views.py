"""The rules for constant tiles and for views of tiles. They emit nothing until the tile is used."""

from __future__ import annotations

import math

from pypto.ops import primitives as prim
from pypto.ops.enums import MemorySpace
from pypto_core import Op, Value
from pypto_machine.scalars import Expr, calc, clamp, facts, is_multiple

from .. import copies, cube, transfers, vector
from ..cube import Matrix, pair
from ..selection import Origin, Selection
from ..strided import Strided
from ..tensors import Box
from ..tiles import Tiles


class _Empty(Selection):
    """It holds zeros, as on a CPU."""

    def into_vec(self, tiles: Tiles, op: Op) -> Strided:
        return copies.filled(tiles.out, 0, op.result.shape, op.result.dtype)

    def origin(self, op: Op) -> Origin:
        return Origin(is_blank=True, asks_for_mat=op["memory"] is MemorySpace.Mat)


class _Fill(Selection):
    """A constant is made in whichever space asks for it, or serves as a scalar operand."""

    def constant(self, tiles: Tiles, op: Op) -> Expr:
        return calc(op.result.dtype.name, tiles.scalar(op["value"]))  # type: ignore[no-any-return]

    def origin(self, op: Op) -> Origin:
        is_zero = not isinstance(op["value"], bool) and copies.is_zero_bits(op["value"])
        return Origin(is_blank=is_zero, is_zero=is_zero)


class _Rearrangement(Selection):
    """An op whose every element is one of its operand `x`, so that it keeps a constant."""

    def constant(self, tiles: Tiles, op: Op) -> Expr | None:
        return tiles.constant(op["x"])


class _Move(_Rearrangement):
    """Memory spaces follow use, so it only renames its tile. Simplify leaves none, but an expansion may."""

    def into_vec(self, tiles: Tiles, op: Op) -> Strided:
        return tiles.vector(op["x"])

    def box(self, tiles: Tiles, op: Op, for_later: bool) -> Box | None:
        return tiles.box(op["x"], for_later=for_later)

    def same_elements(self, op: Op) -> Value:
        return op.operands[0]

    def same_matrix(self, op: Op) -> Value:
        return op.operands[0]


class _Reshape(_Rearrangement):
    """Outside Vec, only unit axes can come and go."""

    def into_vec(self, tiles: Tiles, op: Op) -> Strided:
        return vector.reshape(tiles.out, tiles.vector(op["x"]), op["shape"])

    def box(self, tiles: Tiles, op: Op, for_later: bool) -> Box | None:
        source = tiles.box(op["x"], for_later=for_later)
        return source.reshaped(op["shape"]) if source else None

    def same_elements(self, op: Op) -> Value:
        return op.operands[0]

    def same_matrix(self, op: Op) -> Value | None:
        shape = pair(op["shape"])
        return op["x"] if shape and shape == pair(op["x"].shape) else None


class _Permute(_Rearrangement):
    """In Mat, a transpose is the other layout of the same bytes."""

    def into_vec(self, tiles: Tiles, op: Op) -> Strided:
        return tiles.vector(op["x"]).permuted(op["axes"])

    def view_in_mat(self, tiles: Tiles, op: Op) -> Matrix | None:
        rank = len(op["axes"])
        if pair(op["x"].shape) and op["axes"][-2:] == (rank - 1, rank - 2):
            return tiles.matrix(op["x"]).transposed
        return None

    def box(self, tiles: Tiles, op: Op, for_later: bool) -> Box | None:
        source = tiles.box(op["x"], for_later=for_later)
        return source.permuted(op["axes"]) if source else None


class _Broadcast(_Rearrangement):
    """A view with strides of 0."""

    def into_vec(self, tiles: Tiles, op: Op) -> Strided:
        return tiles.vector(op["x"]).broadcast(op["shape"])


class _Bitcast(Selection):
    """A view, after a copy if the rows do not start on an element of the new dtype."""

    def into_vec(self, tiles: Tiles, op: Op) -> Strided:
        source, dtype = tiles.vector(op["x"]), op["dtype"]
        result = source.reinterpreted(dtype) or copies.compact(tiles.out, source).reinterpreted(dtype)
        assert result is not None
        return result


class _Window(Selection):
    """A view where it lies inside its tile. Where it may overhang, it is loaded again or copied onto zeros."""

    def into_vec(self, tiles: Tiles, op: Op) -> Strided:
        out, x, shape, offsets = tiles.out, op["x"], op["shape"], tiles.scalar(op["offsets"])
        out.require_inside(x.name, offsets, x.shape)
        if tiles.rematerializes and len(shape) == 2 and x not in tiles.vectors and (product := tiles.product(x)):
            with tiles.handed_to_vector(product, x) as slot:
                return transfers.load(out, slot.window(offsets, shape))
        part = tiles.vector(x).window(offsets, shape)
        # One element along an axis cannot overhang, since a window must start inside.
        extent = [
            1 if n == 1 else clamp(calc("sub", size, at), n)
            for n, size, at in zip(shape, x.shape, offsets, strict=True)
        ]
        is_inside = all(facts(have).low == n for have, n in zip(extent, shape, strict=True))
        if not (is_inside and part.operand()) and math.prod(shape) > 1 and (box := tiles.box(op.result)):
            return transfers.load(out, box)
        if is_inside:
            return part
        whole = copies.filled(out, 0, shape, x.dtype)
        copies.copy(out, whole, part, [out.let("extent", n) for n in extent])
        return whole

    def view_in_mat(self, tiles: Tiles, op: Op) -> Matrix | None:
        x, shape = op["x"], pair(op["shape"])
        if shape is None or pair(x.shape) is None:
            return None
        is_computed = tiles.spaces.of(x) != "Mat" and not tiles.box(x, for_later=True) and x not in tiles.loads
        if is_computed and tiles.rematerializes:
            return None
        corner = tiles.scalar((0, *op["offsets"])[-2:])
        return tiles.matrix(x).shifted(corner) if cube.is_window(x.shape, corner, shape, x.dtype) else None

    def box(self, tiles: Tiles, op: Op, for_later: bool) -> Box | None:
        source, offsets = tiles.box(op["x"], for_later=for_later), tiles.scalar(op["offsets"])
        return source.window(offsets, op["shape"]) if source else _matrix_of_stack(tiles, op, for_later)

    def same_product(self, op: Op) -> Value | None:
        x = op["x"]
        is_corner = not any(op["offsets"]) and all(n <= size for n, size in zip(op["shape"], x.shape, strict=True))
        return x if is_corner and pair(x.shape) else None


def _matrix_of_stack(tiles: Tiles, window: Op, for_later: bool) -> Box | None:
    """A batched product takes each matrix as a window of all of them below one another."""
    *_, stack = tiles.reshapings(window["x"])
    shape, (top, *left) = window["shape"], tiles.scalar(window["offsets"])
    is_one_matrix = left == [0] and stack.shape[-2:] == shape and window["x"].shape[1] == shape[1]
    if not is_one_matrix or not is_multiple(top, shape[0]):
        return None
    producer = stack.producer
    source = producer["x"] if producer and producer.definition is prim.broadcast else stack
    box = tiles.box(source, for_later=for_later)
    if box is None or source.shape[-2:] != shape:
        return None
    number = calc("floordiv", top, shape[0])
    corner = [
        calc("mod", calc("floordiv", number, math.prod(stack.shape[axis + 1 : -2])), size) if size > 1 else 0
        for axis, size in enumerate(source.shape[:-2])
    ]
    return box.window((*corner, 0, 0), (*[1] * len(corner), *shape)).reshaped(shape)


RULES = [
    _Empty(prim.empty),
    _Fill(prim.fill),
    _Move(prim.move),
    _Reshape(prim.reshape),
    _Permute(prim.permute),
    _Broadcast(prim.broadcast),
    _Bitcast(prim.bitcast),
    _Window(prim.window),
]
