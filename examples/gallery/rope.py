"""Rotary position embedding. A block turns all heads of one token, by the angles that its position looks up."""

import numpy as np
from ml_dtypes import bfloat16

import pypto.language as pl

TOKENS, HEADS, HEAD, POSITIONS = 12, 16, 128, 512
HALF = HEAD // 2
THETA = 10000.0


@pl.jit
def rope(
    x: pl.Tensor[[TOKENS * HEADS, HEAD], pl.BF16],
    positions: pl.Tensor[[TOKENS], pl.INT32],
    cos_table: pl.Tensor[[POSITIONS, HALF], pl.FP32],
    sin_table: pl.Tensor[[POSITIONS, HALF], pl.FP32],
    y: pl.Out[pl.Tensor[[TOKENS * HEADS, HEAD], pl.BF16]],
):
    for token in pl.spmd(TOKENS):
        row = token * HEADS
        position = pl.read(positions, [token])
        cos = cos_table[position : position + 1, :]
        sin = sin_table[position : position + 1, :]
        low = pl.cast(x[row : row + HEADS, 0:HALF], pl.FP32)
        high = pl.cast(x[row : row + HEADS, HALF:HEAD], pl.FP32)
        new_low = pl.sub(pl.col_expand_mul(low, cos), pl.col_expand_mul(high, sin))
        new_high = pl.add(pl.col_expand_mul(high, cos), pl.col_expand_mul(low, sin))
        y[row : row + HEADS, 0:HALF] = pl.cast(new_low, pl.BF16, mode="rint")
        y[row : row + HEADS, HALF:HEAD] = pl.cast(new_high, pl.BF16, mode="rint")
    return y


def angles_at(positions):
    return np.outer(positions, THETA ** (-np.arange(HALF) / HALF))


def reference(x, positions):
    """Column j and column j + HALF are one complex number."""
    x = x.astype(np.float64)
    turned = (x[:, :HALF] + 1j * x[:, HALF:]) * np.exp(1j * angles_at(np.repeat(positions, HEADS)))
    return np.hstack([turned.real, turned.imag])


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.normal(size=(TOKENS * HEADS, HEAD)).astype(bfloat16)
    positions = random.integers(POSITIONS, size=TOKENS).astype(np.int32)
    angles = angles_at(np.arange(POSITIONS))
    y = np.zeros_like(x)
    rope(x, positions, np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32), y)
    np.testing.assert_allclose(y.astype(np.float64), reference(x, positions), rtol=2**-8, atol=1e-6)
    print("OK")
