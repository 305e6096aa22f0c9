"""`pl.op.erf`, as a primitive: NumPy on `sim`, and vector code inside the fused loops of `cpu`.

The chip has no such instruction and this plugin brings no rule for `ascend`, so that backend refuses the op.
"""

import math
from pathlib import Path

import numpy as np

from pypto.ops.boxes import boxed, valid
from pypto.ops.kinds import Tile
from pypto.rules.cpu import Elementwise
from pypto_core import Array, DataType, Op, OpDef, OperandError, Rule, TileType, Value, describe, hookimpl, primitive

PYPTO_API_VERSION = 1

DTYPES = (DataType.FP32, DataType.FP16, DataType.BF16)


@primitive(strict=True)
def erf(x: Tile) -> Value:
    """The error function of each element. It is computed in FP32, and rounded to the tile's dtype."""
    if x.dtype not in DTYPES:
        raise OperandError(f"erf cannot take {describe(x)}", fix="convert it to FP32, FP16 or BF16 with pl.cast")
    return boxed(Value(TileType(x.shape, x.dtype)), valid(x))  # as much of the result is valid as of `x`


@erf.means
def _erf(op: Op, x: Array) -> Array:
    exact = np.vectorize(math.erf, otypes=[np.float64])(x.astype(np.float64))
    return exact.astype(np.float32).astype(x.dtype)


@hookimpl
def pypto_ops() -> list[OpDef]:
    return [erf]


@hookimpl
def pypto_rules(backend: str) -> list[Rule]:
    if backend != "cpu":
        return []
    source = Path(__file__).with_name("erf.c").read_text("utf-8")
    return [Elementwise(erf, dict.fromkeys(DTYPES, "erf_lanes"), source)]
