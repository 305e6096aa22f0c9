"""Where each tile of a kernel is, and the moves that bring it to the unit that asks for it.

Loads, constants and views emit nothing until then: only a use tells whether they belong in Vec or in Mat.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pypto.ops import primitives as prim
from pypto_core import DataType, Op, Value
from pypto_machine.code import Tile
from pypto_machine.scalars import Expr, calc, clamp, facts

from . import copies, cube, transfers, vector
from .cube import Matrix, Product
from .homes import Homes, is_zero, pair, passed_on
from .strided import Strided
from .tensors import Box, View
from .transfers import Channel
from .writer import Draft, Writer, no_instruction

_NARROW_FLOATS = (DataType.FP16, DataType.BF16)
_STREAMED_BYTES = 64 * 1024
_VIEWS = (prim.move, prim.reshape, prim.permute, prim.window)


class Load(NamedTuple):
    box: Box
    place: Draft
    """Where the load stands in the program."""
    is_constant: bool
    """Nothing in the kernel writes that memory, so it may be read at any time."""
    stores_before: int


class Tiles:
    def __init__(
        self,
        out: Writer,
        homes: Homes,
        channel: Channel,
        scalars: dict[Value, Expr],
        views: dict[Value, View],
        frugal: bool,
    ) -> None:
        """With `frugal`, what can be loaded or filled again is not kept, and only the windows in use are loaded."""
        self.out, self.homes, self._channel, self._frugal = out, homes, channel, frugal
        self.scalars, self.views = scalars, views
        self.blocks: dict[Value, Draft] = {}
        """The block that defines each tile. What is hoisted out of a loop or a branch goes at its end so far."""
        self.loads: dict[Value, Load] = {}
        self.vectors: dict[Value, Strided] = {}
        self.matrices: dict[Value, Matrix] = {}
        self.totals: dict[Value, Tile | Product] = {}
        self.stores = 0

    def scalar(self, arg: Any) -> Any:
        """An op's scalar argument, or a tuple of them, as machine expressions."""
        if isinstance(arg, tuple):
            return tuple(map(self.scalar, arg))
        return self.scalars[arg] if isinstance(arg, Value) else int(arg) if isinstance(arg, bool) else arg

    @contextlib.contextmanager
    def _making(self, value: Value, place: Draft | None = None) -> Iterator[None]:
        out = self.out
        outer = out.name, out.span
        out.name = value.name or out.name
        out.span = (value.producer and value.producer.span) or out.span
        with out.into(self.blocks[value] if place is None else place):
            yield
        out.name, out.span = outer

    def _place_of(self, value: Value) -> Draft | None:
        load = self.loads.get(value)
        return load.place if load and not load.is_constant else None

    def box(self, value: Value, *, for_later: bool = False) -> Box | None:
        """The memory that holds the tile's elements at this point, or `for_later` throughout the kernel."""
        op = value.producer
        if load := self.loads.get(value):
            is_unchanged = not for_later and load.stores_before == self.stores and self.blocks[value] is self.out.draft
            return load.box if load.is_constant or is_unchanged else None
        if op is None or op.definition not in _VIEWS or not (source := self.box(op["x"], for_later=for_later)):
            return None
        return self._viewed(op, source)

    def _viewed(self, op: Op, box: Box) -> Box | None:
        if op.definition is prim.reshape:
            return box.reshaped(op["shape"])
        if op.definition is prim.window:
            return box.window(self.scalar(op["offsets"]), op["shape"])
        return box.permuted(op["axes"]) if op.definition is prim.permute else box

    def total(self, value: Value) -> Tile | Product | None:
        """The product that a tile is the first rows and columns of, but for the rounding that leaving Acc does."""
        op = value.producer
        if value in self.totals or op is None or op.regions or "x" not in op.args:
            return self.totals.get(value)
        source = op["x"]
        is_narrowing = op.definition is prim.convert and source.dtype is DataType.FP32 and value.dtype in _NARROW_FLOATS
        is_corner = (
            op.definition is prim.window
            and not any(op["offsets"])
            and all(n <= size for n, size in zip(value.shape, source.shape, strict=True))
        )
        is_same = (
            passed_on(op) or (is_corner and pair(source.shape)) or (is_narrowing and op["mode"] in ("rint", "none"))
        )
        return self.total(source) if is_same else None

    def constant(self, value: Value) -> Expr | None:
        op = value.producer
        if op and op.definition in (prim.move, prim.reshape, prim.permute, prim.broadcast):
            return self.constant(op["x"])
        return calc(value.dtype.name, self.scalar(op["value"])) if op and op.definition is prim.fill else None

    def input(self, arg: Any) -> vector.Input:
        """An operand of an elementwise op."""
        return self.vector(arg) if isinstance(arg, Value) and arg.is_tile else self.scalar(arg)

    def vector(self, value: Value) -> Strided:
        if value in self.vectors:
            return self.vectors[value]
        if self._frugal:
            if box := self.box(value, for_later=True):
                with self._making(value, self.out.draft):
                    return transfers.load(self.out, box)
            if (number := self.constant(value)) is not None:
                with self._making(value, self.out.draft):
                    return copies.filled(self.out, number, value.shape, value.dtype)
        with self._making(value, self._place_of(value)):
            self.vectors[value] = self._into_vec(value)
        return self.vectors[value]

    def _into_vec(self, value: Value) -> Strided:
        out, op = self.out, value.producer
        if value in self.loads:
            return transfers.load(out, self.loads[value].box)
        if total := self.total(value):
            with self._sent(total, value) as slot:
                return vector.reshape(out, transfers.load(out, slot), value.shape)
        if op is None or op.regions or op.definition is prim.insert:
            raise no_instruction("reading a tile in Mat from the vector unit", "create it in pl.MemorySpace.Vec")
        if op.definition is prim.empty:
            return copies.filled(out, 0, value.shape, value.dtype)
        if (number := self.constant(value)) is not None:
            return copies.filled(out, number, value.shape, value.dtype)
        if op.definition is prim.window:
            return self._window(op)
        source = self.vector(op["x"])
        if op.definition is prim.convert:
            return vector.convert(out, source, value.dtype, op["mode"])
        if op.definition is prim.reshape:
            return vector.reshape(out, source, value.shape)
        if op.definition is prim.bitcast:
            return source.reinterpreted(value.dtype) or copies.compact(out, source).reinterpreted(value.dtype)  # type: ignore[return-value]
        if op.definition is prim.permute:
            return source.permuted(op["axes"])
        return source.broadcast(value.shape)

    def _sent(self, total: Tile | Product, value: Value) -> contextlib.AbstractContextManager[Box]:
        shape = pair(value.shape)
        assert shape is not None
        return self._channel.crossing("aic", shape, value.dtype, lambda slot: cube.store(self.out, total, slot))

    def _window(self, op: Op) -> Strided:
        out, x, shape, offsets = self.out, op["x"], op["shape"], self.scalar(op["offsets"])
        out.require_inside(x.name, offsets, x.shape)
        if self._frugal and len(shape) == 2 and x not in self.vectors and (total := self.total(x)):
            with self._sent(total, x) as slot:
                return transfers.load(out, slot.window(offsets, shape))
        source = self.vector(x)
        part = source.window(offsets, shape)
        # One element along an axis cannot overhang, since a window must start inside.
        extent = [
            1 if n == 1 else clamp(calc("sub", size, at), n)
            for n, size, at in zip(shape, x.shape, offsets, strict=True)
        ]
        is_inside = all(facts(have).low == n for have, n in zip(extent, shape, strict=True))
        if not (is_inside and part.operand()) and math.prod(shape) > 1 and (box := self.box(op.result)):
            return transfers.load(out, box)
        if is_inside:
            return part
        whole = copies.filled(out, 0, shape, x.dtype)
        copies.copy(out, whole, part, [out.let("extent", n) for n in extent])
        return whole

    def operand(self, value: Value) -> Matrix | Box:
        """An operand of a product."""
        is_large = math.prod(value.shape) * value.dtype.get_byte() > _STREAMED_BYTES
        if self._frugal and is_large and (box := self._plane(value, for_later=True)):
            return box
        return self.matrix(value)

    def _plane(self, value: Value, *, for_later: bool = False) -> Box | None:
        box, shape = self.box(value, for_later=for_later), pair(value.shape)
        box = box and shape and box.reshaped(shape)
        return box if box and cube.is_loadable(box) else None

    def matrix(self, value: Value) -> Matrix:
        if value in self.matrices:
            return self.matrices[value]
        if self._frugal and (box := self._plane(value, for_later=True)):
            with self._making(value, self.out.draft):
                return cube.load(self.out, box)
        matrix = self._loaded_into_mat(value)
        if matrix is None:
            with self._making(value):
                matrix = self._into_mat(value)
        self.matrices[value] = matrix
        return matrix

    def _loaded_into_mat(self, value: Value) -> Matrix | None:
        """A load, or a load without its unit axes, brought to Mat where the program reads it."""
        source, shape = value, pair(value.shape)
        while source.producer and source.producer.definition in (prim.move, prim.reshape):
            source = source.producer["x"]
        load = self.loads.get(source)
        box = load.box.reshaped(shape) if load and shape else None
        if box is None or not cube.is_loadable(box):
            return None
        with self._making(source, self._place_of(source)):
            return cube.load(self.out, box)

    def _into_mat(self, value: Value) -> Matrix:
        out, op, shape = self.out, value.producer, pair(value.shape)
        assert shape is not None
        if op and not op.regions and (matrix := self._view_in_mat(op)):
            return matrix
        if box := self._plane(value):
            return cube.load(out, box)
        total = self.total(value)
        if total and value.dtype in _NARROW_FLOATS and cube.extent_of(total) == cube.padded(shape, value.dtype):
            matrix = cube.new_matrix(out, shape, value.dtype)
            cube.insert(out, matrix, total, (0, 0))
            return matrix
        if op and (op.definition is prim.empty or is_zero(op)):
            matrix = cube.new_matrix(out, shape, value.dtype)
            cube.clear(out, matrix)
            return matrix
        with self.handed_to_cube(value) as slot:
            return cube.load(out, slot)

    def _view_in_mat(self, op: Op) -> Matrix | None:
        if same := passed_on(op):
            return self.matrix(same)
        if op.definition not in (prim.permute, prim.window) or not pair(op["x"].shape):
            return None
        rank = len(op.result.shape)
        if op.definition is prim.permute:
            return self.matrix(op["x"]).transposed if op["axes"][-2:] == (rank - 1, rank - 2) else None
        offsets, shape = self.scalar((0, *op["offsets"])[-2:]), pair(op["shape"])
        parent = op["x"]
        is_computed = (
            self.homes.of(parent) != "Mat" and not self.box(parent, for_later=True) and parent not in self.loads
        )
        if (
            shape is None
            or (is_computed and self._frugal)
            or not cube.is_window(parent.shape, offsets, shape, parent.dtype)
        ):
            return None
        return self.matrix(parent).shifted(offsets)

    def handed_to_cube(self, value: Value) -> contextlib.AbstractContextManager[Box]:
        shape = pair(value.shape)
        assert shape is not None
        source = vector.reshape(self.out, self.vector(value), shape)
        return self._channel.crossing("aiv", shape, value.dtype, lambda slot: transfers.store(self.out, source, slot))

    def accumulator(self, value: Value, shape: cube.Pair, updated: Value) -> Tile:
        """A copy in Acc, for the products that make `updated`. `shape` is padded."""
        if self.homes.is_blank(value):
            acc = cube.new_accumulator(self.out, shape, value.dtype)
            # A blank tile is mostly a placeholder, which the first round of a loop overwrites.
            is_overwritten = any(op.definition is prim.contract and not op["acc"] for op in self.homes.history(updated))
            if not is_overwritten or any(map(is_zero, self.homes.history(value))):
                cube.zero(self.out, acc)
            return acc
        total = self.total(value)
        assert isinstance(total, Tile)
        return cube.new_accumulator(self.out, shape, value.dtype, total.buffer)

    def updatable_matrix(self, value: Value, updated: Value) -> Matrix:
        """A copy in Mat, laid out for the writes that make `updated`."""
        shape = pair(value.shape)
        assert shape is not None
        if not self.homes.is_blank(value):
            return cube.copy_of(self.out, self.matrix(value))
        inserts = [op for op in self.homes.history(updated) if op.definition is prim.insert]
        if any((source := op["source"].producer) and source.definition is prim.permute for op in inserts):
            matrix = cube.new_matrix(self.out, shape[::-1], value.dtype).transposed
        else:
            matrix = cube.new_matrix(self.out, shape, value.dtype)
        cube.clear(self.out, matrix)
        return matrix


Rule = Callable[[Tiles, Op], Strided | None]
"""Lowers an op. It returns the result if that is in Vec, and else records where it is."""
