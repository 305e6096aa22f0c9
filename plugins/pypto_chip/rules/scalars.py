"""The rules for scalars. Their functions are those of `SCALAR_FUNCTIONS`."""

from __future__ import annotations

from pypto.ops import primitives as prim
from pypto.ops.scalar_functions import SCALAR_FUNCTIONS, division_by_zero
from pypto_core import Op, warn
from pypto_machine.scalars import calc, is_not, works_in_floats

from ..lowering import Lowering
from ..selection import Direct, Result


def _scalar(kernel: Lowering, op: Op) -> Result:
    fn, args = op["fn"], kernel.scalar(op["args"])
    if SCALAR_FUNCTIONS[fn].divides and not works_in_floats(fn, args):
        kernel.out.require(is_not(calc("eq", args[1], 0)), division_by_zero().cause)
    return calc(fn, *args)  # type: ignore[no-any-return]


RULES = [
    Direct(prim.scalar, _scalar),
    Direct(prim.scalar_cast, lambda kernel, op: calc(op["dtype"].name, kernel.scalar(op["x"]))),
    Direct(prim.require, lambda kernel, op: kernel.out.require(kernel.scalar(op["condition"]), op["message"])),
    Direct(prim.show, lambda kernel, op: warn("pl.print has no effect on the chip", op.span)),
]
