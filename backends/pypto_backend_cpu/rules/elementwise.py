"""Tiles that are computed element by element. None adds a step: each gives a description, which a later loop runs."""

from __future__ import annotations

from pypto.ops import primitives
from pypto_core import Box, DataType, Op, Value

from ..kernels import lanes
from ..kernels.builder import KernelBuilder
from ..kernels.tiles import Counter, Formula, Uniform
from ..orchestration import OrchestrationBuilder
from ..rule import Needed, OpRule


class ElementwiseRule(OpRule):
    """For an op that reads, for each element of its result, the elements in the same place. Unit axes broadcast."""

    def keeps_order(self, op: Op) -> bool:
        return True

    def boxes_read(self, op: Op, tile: Value, needed: Needed) -> list[Box]:
        axes = zip(needed(op.result), tile.shape, op.result.shape, strict=True)
        return [tuple(count if size == result_size else size for count, size, result_size in axes)]


class Map(ElementwiseRule):
    """A function of pt_lanes.h."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        dtype = next(value.dtype for value in op.operands if value.is_tile)
        kernel.bind(op, lanes.mapping(op["fn"], kernel.loop_operands(op["args"], dtype)))


class Select(ElementwiseRule):
    """A blend of bits."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        dtype = op.result.dtype
        args = kernel.loop_operands((op["mask"], op["a"], op["b"]), dtype)
        kernel.bind(op, Formula(dtype, args, f"pt_select_{lanes.kind(dtype)}" + "({0}, {1}, {2})"))


class Convert(ElementwiseRule):
    """A conversion of lanes. From BF16 to FP32 it is one shift, which is cheaper than a buffer."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.bind(op, lanes.conversion(kernel.for_loops(op["x"]), op["dtype"], op["mode"]))

    def is_cheap(self, op: Op) -> bool:
        return op["x"].dtype is DataType.BF16 and op["dtype"] is DataType.FP32


class Move(ElementwiseRule):
    """The same tile: a CPU has one memory space."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.bind(op, kernel.tiles[op["x"]])

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        function.define(op.result, function.code.names[op["x"]])

    def updated_tile(self, op: Op) -> Value:
        x: Value = op["x"]
        return x


class Empty(OpRule):
    """Zeros."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.bind(op, Uniform.zero(op["dtype"]))


class Fill(OpRule):
    """One scalar, which takes no memory in a kernel."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.bind(op, kernel.uniform(op["value"], op["dtype"]))

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        array = function.define(op.result)
        function.for_each(op["shape"][0], f"{array}.at[n] = {function.code.cast(op['value'], op['dtype'])};")


class Iota(OpRule):
    """A loop's own index."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        strides = [1 if axis == op["axis"] and size > 1 else 0 for axis, size in enumerate(op["shape"])]
        kernel.bind(op, Counter(tuple(strides)))


RULES = [
    Map(primitives.map_),
    Select(primitives.select),
    Convert(primitives.convert),
    Move(primitives.move),
    Empty(primitives.empty),
    Fill(primitives.fill),
    Iota(primitives.iota),
]
