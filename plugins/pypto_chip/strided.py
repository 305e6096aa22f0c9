"""A tile in the vector buffer, as a strided view. Slicing, reshaping and broadcasting one moves no data."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from pypto_core import DataType, Shape
from pypto_machine.code import Buffer, TileRef
from pypto_machine.scalars import Expr, add, calc, dot, is_multiple, mul
from pypto_machine.units import per_block, round_up

from .writer import Writer


def plane_of(shape: Shape) -> tuple[int, int]:
    """The rows and columns that instructions see. A column vector is dense, so they see it as a row."""
    return (1, math.prod(shape)) if shape[-1] == 1 else (math.prod(shape[:-1]), shape[-1])


def dense_strides(shape: Sequence[int]) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@attrs.frozen
class Strided:
    """A view of a buffer in Vec. Strides and the offset count elements."""

    buffer: Buffer
    dtype: DataType
    shape: Shape
    strides: Shape
    offset: Expr = 0

    def window(self, offsets: Sequence[Expr], shape: Shape) -> Strided:
        return attrs.evolve(self, shape=shape, offset=add(self.offset, dot(offsets, self.strides)))

    def permuted(self, axes: Sequence[int]) -> Strided:
        shape, strides = (tuple(numbers[axis] for axis in axes) for numbers in (self.shape, self.strides))
        return attrs.evolve(self, shape=shape, strides=strides)

    def broadcast(self, shape: Shape) -> Strided:
        strides = tuple(step if n == m else 0 for step, n, m in zip(self.strides, self.shape, shape, strict=True))
        return attrs.evolve(self, shape=shape, strides=strides)

    def reshaped(self, shape: Shape) -> Strided | None:
        """None if no strides describe it."""
        runs: list[tuple[int, int]] = []
        for n, step in zip(self.shape, self.strides, strict=True):
            if runs and runs[-1][1] == n * step and n > 1:
                runs[-1] = runs[-1][0] * n, step
            elif n > 1:
                runs.append((n, step))
        strides, left, step = [], 1, 1
        for n in reversed(shape):
            if left == 1 and n > 1:
                left, step = runs.pop()
            if left % n:
                return None
            strides.append(step if n > 1 else 1)
            left, step = left // n, step * n
        return attrs.evolve(self, shape=shape, strides=tuple(reversed(strides)))

    def reinterpreted(self, dtype: DataType) -> Strided | None:
        old, new = self.dtype.get_byte(), dtype.get_byte()
        if old == new:
            return attrs.evolve(self, dtype=dtype)
        steps = [step if n > 1 else 0 for n, step in zip(self.shape[:-1], self.strides, strict=False)]
        if (self.shape[-1] > 1 and self.strides[-1] != 1) or not all(
            is_multiple(mul(n, old), new) for n in (*steps, self.offset)
        ):
            return None
        shape, strides = (*self.shape[:-1], self.shape[-1] * old // new), (*(n * old // new for n in steps), 1)
        return Strided(self.buffer, dtype, shape, strides, calc("floordiv", mul(self.offset, old), new))

    def flat(self) -> Strided | None:
        return self.reshaped(plane_of(self.shape))

    def as_tile(self) -> TileRef | None:
        """A view of two axes as an instruction's operand, if its rows are dense and start on blocks."""
        (rows, cols), (pitch, step), unit = self.shape, self.strides, per_block(self.dtype)
        if rows == 1:
            pitch = round_up(cols, unit)
        if (cols > 1 and step != 1) or pitch < cols or pitch % unit or not is_multiple(self.offset, unit):
            return None
        return TileRef(
            self.buffer, self.dtype, rows, pitch, (rows, cols), "ND", mul(self.offset, self.dtype.get_byte())
        )

    def operand(self) -> TileRef | None:
        flat = self.flat()
        return flat.as_tile() if flat else None

    @property
    def tile(self) -> TileRef:
        """`operand`, of a view that is known to be one."""
        tile = self.operand()
        assert tile is not None
        return tile

    @property
    def is_whole(self) -> bool:
        """Whether it is all of its buffer, laid out as `new` would."""
        tile = self.operand()
        if tile is None or tile.offset != 0:
            return False
        rows, cols = plane_of(self.shape)
        pitch = round_up(cols, per_block(self.dtype))
        return tile.cols == pitch and self.buffer.size == rows * pitch * self.dtype.get_byte()


def new(out: Writer, shape: Shape, dtype: DataType, role: str = "", copy_of: Buffer | None = None) -> Strided:
    return padded(out, plane_of(shape), dtype, role, copy_of).reshaped(shape)  # type: ignore[return-value]


def padded(out: Writer, shape: Shape, dtype: DataType, role: str = "", copy_of: Buffer | None = None) -> Strided:
    """A new buffer in which each row starts on a block, however short it is."""
    physical = (*shape[:-1], round_up(shape[-1], per_block(dtype)))
    buffer = out.buffer("Vec", math.prod(physical) * dtype.get_byte(), role=role, copy_of=copy_of)
    return Strided(buffer, dtype, shape, dense_strides(physical))


def scratch(out: Writer, rows: int, cols: int, dtype: DataType) -> TileRef:
    tile = padded(out, (rows, cols), dtype, "scratch").as_tile()
    assert tile is not None
    return tile


def column(tile: TileRef) -> TileRef:
    """A dense row as the column that the same bytes make."""
    return attrs.evolve(tile, rows=tile.cols, cols=1, valid=tile.valid[::-1], layout="DN")
