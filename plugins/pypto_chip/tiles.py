"""Where each value of a kernel is, and the moves that bring a tile to the unit that asks for it.

Loads, constants and views emit nothing until then: only a use tells whether they belong in Vec or in Mat.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from pypto_core import Value
from pypto_machine.code import TileRef
from pypto_machine.scalars import Expr

from . import copies, cube, transfers, vector
from .cube import NARROW_FLOATS, Matrix, Product, pair
from .selection import rule_of
from .spaces import Spaces
from .strided import Strided
from .tensors import Box, View
from .transfers import Channel
from .writer import Fragment, Writer

_STREAMED_BYTES = 64 * 1024


class Load(NamedTuple):
    """A tile that is still in global memory."""

    box: Box
    place: Fragment
    """Where the load stands in the program."""
    is_constant: bool
    """Nothing in the kernel writes that memory, so it may be read at any time."""
    stores_before: int


class Tiles:
    """The values that are lowered so far. It knows no op: it asks the rule of a tile's producer."""

    def __init__(self, out: Writer, spaces: Spaces, channel: Channel, rematerializes: bool) -> None:
        self.out, self.spaces, self.rematerializes = out, spaces, rematerializes
        self._channel = channel
        self.scalars: dict[Value, Expr] = {}
        self.views: dict[Value, View] = {}
        self.blocks: dict[Value, Fragment] = {}
        """The block that defines each tile. What is hoisted out of a loop or a branch goes at its end so far."""
        self.loads: dict[Value, Load] = {}
        self.vectors: dict[Value, Strided] = {}
        self.matrices: dict[Value, Matrix] = {}
        self.products: dict[Value, TileRef | Product] = {}
        """What is in Acc, or passes through it block by block."""
        self.stores = 0
        """How many ops so far may have changed global memory."""

    def scalar(self, arg: Any) -> Any:
        """An op's scalar argument, or a tuple of them, as machine expressions."""
        if isinstance(arg, tuple):
            return tuple(map(self.scalar, arg))
        if isinstance(arg, Value):
            return self.scalars[arg]
        return int(arg) if isinstance(arg, bool) else arg

    @contextlib.contextmanager
    def _making(self, value: Value, place: Fragment | None = None) -> Iterator[None]:
        out = self.out
        outer = out.name, out.span
        out.name = value.name or out.name
        out.span = (value.producer and value.producer.span) or out.span
        with out.into(self.blocks[value] if place is None else place):
            yield
        out.name, out.span = outer

    def _place_of(self, value: Value) -> Fragment | None:
        load = self.loads.get(value)
        return load.place if load and not load.is_constant else None

    def box(self, value: Value, *, for_later: bool = False) -> Box | None:
        """The memory that holds the tile's elements at this point, or `for_later` throughout the kernel."""
        if load := self.loads.get(value):
            is_unchanged = load.stores_before == self.stores and self.blocks[value] is self.out.fragment
            return load.box if load.is_constant or (is_unchanged and not for_later) else None
        op = value.producer
        return rule_of(op).box(self, op, for_later) if op else None

    def product(self, value: Value) -> TileRef | Product | None:
        """The product that a tile is the first rows and columns of, but for the rounding that leaving Acc does."""
        op = value.producer
        if value in self.products or op is None:
            return self.products.get(value)
        source = rule_of(op).same_product(op)
        return self.product(source) if source else None

    def constant(self, value: Value) -> Expr | None:
        """The number that fills a tile."""
        op = value.producer
        return rule_of(op).constant(self, op) if op else None

    def reshapings(self, value: Value) -> Iterator[Value]:
        """The tile, and then each that the one before was only moved or reshaped from."""
        tile: Value | None = value
        while tile:
            yield tile
            op = tile.producer
            tile = rule_of(op).same_elements(op) if op else None

    def input(self, arg: Any) -> vector.Input:
        """An operand of an elementwise op."""
        return self.vector(arg) if isinstance(arg, Value) and arg.is_tile else self.scalar(arg)

    def vector(self, value: Value) -> Strided:
        """The tile in Vec."""
        if value in self.vectors:
            return self.vectors[value]
        if self.rematerializes:
            if box := self.box(value, for_later=True):
                with self._making(value, self.out.fragment):
                    return transfers.load(self.out, box)
            if (number := self.constant(value)) is not None:
                with self._making(value, self.out.fragment):
                    return copies.filled(self.out, number, value.shape, value.dtype)
        with self._making(value, self._place_of(value)):
            self.vectors[value] = self._into_vec(value)
        return self.vectors[value]

    def _into_vec(self, value: Value) -> Strided:
        out, op = self.out, value.producer
        if value in self.loads:
            return transfers.load(out, self.loads[value].box)
        if product := self.product(value):
            with self.handed_to_vector(product, value) as slot:
                return vector.reshape(out, transfers.load(out, slot), value.shape)
        if (number := self.constant(value)) is not None:
            return copies.filled(out, number, value.shape, value.dtype)
        if op is None:  # a carry
            raise cube.stays_in_mat()
        return rule_of(op).into_vec(self, op)

    def handed_to_vector(self, product: TileRef | Product, value: Value) -> contextlib.AbstractContextManager[Box]:
        """The slot of the workspace through which the cube sends a tile."""
        shape = pair(value.shape)
        assert shape is not None
        return self._channel.crossing("aic", shape, value.dtype, lambda slot: cube.store(self.out, product, slot))

    def handed_to_cube(self, value: Value) -> contextlib.AbstractContextManager[Box]:
        """The slot of the workspace through which the vector core sends a tile."""
        shape = pair(value.shape)
        assert shape is not None
        source = vector.reshape(self.out, self.vector(value), shape)
        return self._channel.crossing("aiv", shape, value.dtype, lambda slot: transfers.store(self.out, source, slot))

    def operand(self, value: Value) -> Matrix | Box:
        """An operand of a product."""
        is_large = math.prod(value.shape) * value.dtype.get_byte() > _STREAMED_BYTES
        if self.rematerializes and is_large and (box := self._plane(value, for_later=True)):
            return box
        return self.matrix(value)

    def _plane(self, value: Value, *, for_later: bool = False) -> Box | None:
        box, shape = self.box(value, for_later=for_later), pair(value.shape)
        plane = box.reshaped(shape) if box and shape else None
        return plane if plane and cube.is_loadable(plane) else None

    def matrix(self, value: Value) -> Matrix:
        """The tile in Mat."""
        if value in self.matrices:
            return self.matrices[value]
        if self.rematerializes and (box := self._plane(value, for_later=True)):
            with self._making(value, self.out.fragment):
                return cube.load(self.out, box)
        matrix = self._loaded_into_mat(value)
        if matrix is None:
            with self._making(value):
                matrix = self._into_mat(value)
        self.matrices[value] = matrix
        return matrix

    def _loaded_into_mat(self, value: Value) -> Matrix | None:
        """A load, or a load without its unit axes, brought to Mat where the program reads it."""
        *_, source = self.reshapings(value)
        load, shape = self.loads.get(source), pair(value.shape)
        box = load.box.reshaped(shape) if load and shape else None
        if box is None or not cube.is_loadable(box):
            return None
        with self._making(source, self._place_of(source)):
            return cube.load(self.out, box)

    def _into_mat(self, value: Value) -> Matrix:
        out, op, shape = self.out, value.producer, pair(value.shape)
        assert shape is not None
        if op and (matrix := rule_of(op).view_in_mat(self, op)):
            return matrix
        if box := self._plane(value):
            return cube.load(out, box)
        product = self.product(value)
        if product and value.dtype in NARROW_FLOATS and cube.extent_of(product) == cube.padded(shape, value.dtype):
            matrix = cube.new_matrix(out, shape, value.dtype)
            cube.insert(out, matrix, product, (0, 0))
            return matrix
        if op and rule_of(op).origin(op).is_blank:
            matrix = cube.new_matrix(out, shape, value.dtype)
            cube.clear(out, matrix)
            return matrix
        with self.handed_to_cube(value) as slot:
            return cube.load(out, slot)

    def accumulator(self, value: Value, shape: cube.Pair, updated: Value) -> TileRef:
        """A copy in Acc, for the products that make `updated`. `shape` is padded."""
        if self.spaces.is_blank(value):
            acc = cube.new_accumulator(self.out, shape, value.dtype)
            # A blank tile is mostly a placeholder, which the first round of a loop overwrites.
            is_overwritten = any(origin.multiplies and not origin.updates for origin in self.spaces.history(updated))
            if not is_overwritten or any(origin.is_zero for origin in self.spaces.history(value)):
                cube.zero(self.out, acc)
            return acc
        product = self.product(value)
        assert isinstance(product, TileRef)
        return cube.new_accumulator(self.out, shape, value.dtype, product.buffer)

    def updatable_matrix(self, value: Value, updated: Value) -> Matrix:
        """A copy in Mat, laid out for the writes that make `updated`. A tile that nobody has written is not cleared."""
        shape = pair(value.shape)
        assert shape is not None
        if not self.spaces.is_blank(value):
            return cube.copy_of(self.out, self.matrix(value))
        if any(origin.writes_transposed for origin in self.spaces.history(updated)):
            return cube.new_matrix(self.out, shape[::-1], value.dtype).transposed
        return cube.new_matrix(self.out, shape, value.dtype)
