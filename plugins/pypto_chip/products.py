"""Products of dtypes that the cube lacks, rewritten in terms of what the chip has."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.boxes import converted
from pypto.ops.chips import Chip
from pypto_core import DataType, Function, Op, Operand, Rewriter, Value
from pypto_machine.isa.table import MULTIPLIED


def _by_outer_products(op: Op) -> Value:
    """On the vector unit, one column of the left operand at a time."""
    a, b, (rows, cols) = op["a"], op["b"], op.result.shape

    def add_term(k: Value, total: Value) -> list[Value]:
        column, row = prim.window(a, (0, k), (rows, 1)), prim.window(b, (k, 0), (1, cols))
        term = prim.map_("mul", (converted(column, total.dtype), converted(row, total.dtype)))
        return [prim.map_("add", (total, term))]

    start = op["acc"] or prim.fill(0, (rows, cols), op.result.dtype)
    return control.repeat(op["extent"][2], [start], add_term)[0]


class _Products(Rewriter):
    """Multiplies 8-bit floats as FP16, which holds them all, and wide or unsigned integers without the cube."""

    def __init__(self, chip: Chip) -> None:
        super().__init__()
        self._dtypes = MULTIPLIED[chip.instruction_set]

    def lacks(self, op: Op) -> bool:
        return op.definition is prim.contract and op["a"].dtype not in self._dtypes

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if not self.lacks(op):
            return self.keep(op)
        if op["a"].dtype.is_integer:
            return [_by_outer_products(op)]
        wide = DataType.FP32 if op["a"].dtype is DataType.FP8E8M0 else DataType.FP16
        return self.keep(op.with_args(a=converted(op["a"], wide), b=converted(op["b"], wide)))


def in_dtypes_of(chip: Chip, kernel: Function) -> Function:
    products = _Products(chip)
    return products.function(kernel) if any(map(products.lacks, kernel.body.walk())) else kernel
