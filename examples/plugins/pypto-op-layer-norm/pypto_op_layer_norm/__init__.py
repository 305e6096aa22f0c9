"""`pl.op.layer_norm`. It is written in terms of other ops, so every backend runs it as it is."""

import pypto.language as pl
from pypto.ops.boxes import as_tile, valid
from pypto.ops.kinds import Data
from pypto_core import OpDef, OperandError, Value, composite, describe, hookimpl

PYPTO_API_VERSION = 1


@composite
def layer_norm(x: Data, gain: Data | None = None, epsilon: float = 1e-5) -> Value:
    """Bring each row's valid elements to mean 0 and variance 1, in FP32, and scale each column by `gain`."""
    if len(x.shape) != 2 or not x.dtype.is_float:
        raise OperandError(f"layer_norm cannot take {describe(x)}", fix="pass floats with two axes")
    wide = pl.cast(as_tile(x), pl.FP32)
    count = pl.cast(valid(wide)[1], pl.FP32)  # not the shape: a tile may be only partly valid
    centred = pl.row_expand_sub(wide, pl.div(pl.row_sum(wide), count))
    variance = pl.div(pl.row_sum(pl.mul(centred, centred)), count)
    result = pl.row_expand_div(centred, pl.sqrt(pl.add(variance, epsilon)))
    if gain is not None:
        result = pl.col_expand_mul(result, pl.cast(gain, pl.FP32))
    return pl.cast(result, x.dtype, mode="rint")


@hookimpl
def pypto_ops() -> list[OpDef]:
    return [layer_norm]
