"""Matrix products."""

from __future__ import annotations

from pypto.ops import primitives
from pypto_core import Box, DataType, Op, Value

from ..kernels import uses_bf16_dot
from ..kernels.builder import KernelBuilder
from ..kernels.tiles import Stored, Uniform
from ..rule import Needed, OpRule
from ..spelling import braced

_FACTOR_DTYPES = (DataType.FP32, DataType.FP16, DataType.BF16, DataType.INT8, DataType.INT32)
"""Those that the support library multiplies. Any other is converted to the result's first."""


def _factors(dtype: DataType) -> str:
    """The `pt_factors` for operands of this dtype."""
    return "PT_OF_BF16_FLUSHED" if dtype is DataType.BF16 and uses_bf16_dot() else f"PT_OF_{dtype.name}"


def _matrix(tile: Stored) -> str:
    return braced([tile.address, *tile.strides])


class Contract(OpRule):
    """A call of the support library. A product of two loaded tiles is deferred, so the next along K can join it."""

    multiplies_matrices = True

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        dtype = op["a"].dtype if op["a"].dtype in _FACTOR_DTYPES else op.result.dtype
        a, b = kernel.stored_as(op["a"], dtype), kernel.stored_as(op["b"], dtype)
        rows, columns = shape = op.result.shape
        m, n, k = kernel.counts(op["extent"], (rows, columns, op["a"].shape[1]))
        start = kernel.tiles[op["acc"]] if op["acc"] else Uniform.zero(op.result.dtype)
        adds = not (isinstance(start, Uniform) and start.is_zero)
        if adds:
            accumulator = kernel.to_update(op, op["acc"], [a, b])
        else:
            accumulator = kernel.placement.place_for_result(op, a, b)
            if not kernel.plan.covers(op["extent"][:2], op.result):
                with kernel.code.nest(f"if ({m} < {rows} || {n} < {columns})"):
                    kernel.write(start, shape, shape, accumulator)

        next_b = kernel.forecast(b) if b.buffer.is_view else 0
        matrices = [accumulator.address, accumulator.strides[0], _matrix(a), _matrix(b)]
        product = f"&(pt_product){braced([*matrices, m, n, k, _factors(dtype), int(adds), next_b, 'strand'])}"
        if a.buffer.is_view and b.buffer.is_view:
            waiting = f"&{accumulator.buffer.name}_product"
            kernel.defer(f"{{ pt_multiply_later({waiting}, {product}, scratch, scratch + work); }}", accumulator, a, b)
        else:
            kernel.call(f"{{ pt_multiply({product}, scratch + work); }}", a, b, accumulator)
        kernel.bind(op, accumulator)

    def boxes_read(self, op: Op, tile: Value, needed: Needed) -> list[Box]:
        m, n, k = op["extent"]
        boxes = {"a": (m, k), "b": (k, n), "acc": tile.shape}
        return [box for name, box in boxes.items() if op[name] is tile]

    def updated_tile(self, op: Op) -> Value | None:
        accumulator: Value | None = op["acc"]
        return accumulator


RULES = [
    Contract(primitives.contract),
]
