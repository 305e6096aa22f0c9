"""RMSNorm of FP16 rows that are too wide for one tile: one pass sums the squares, and a second scales."""

import numpy as np

import pypto.language as pl

ROWS, WIDTH = 32, 2048
BAND, STEP = 16, 512
EPSILON = 1e-6


@pl.jit
def rms_norm(
    x: pl.Tensor[[ROWS, WIDTH], pl.FP16],
    gain: pl.Tensor[[1, WIDTH], pl.FP32],
    y: pl.Out[pl.Tensor[[ROWS, WIDTH], pl.FP16]],
):
    for block in pl.spmd(ROWS // BAND):
        row = block * BAND
        squares = pl.full([BAND, 1], dtype=pl.FP32, value=0.0)
        for k in pl.range(0, WIDTH, STEP):
            part = pl.cast(x[row : row + BAND, k : k + STEP], pl.FP32)  # in FP16, the square of 256 overflows
            squares = pl.add(squares, pl.row_sum(pl.mul(part, part)))
        scale = pl.rsqrt(pl.add(pl.mul(squares, 1.0 / WIDTH), EPSILON), high_precision=True)
        for k in pl.range(0, WIDTH, STEP):
            part = pl.cast(x[row : row + BAND, k : k + STEP], pl.FP32)
            scaled = pl.col_expand_mul(pl.row_expand_mul(part, scale), gain[:, k : k + STEP])
            y[row : row + BAND, k : k + STEP] = pl.cast(scaled, pl.FP16, mode="rint")
    return y


def reference(x, gain):
    x = x.astype(np.float64)
    return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + EPSILON) * gain


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.normal(0, 100, (ROWS, WIDTH)).astype(np.float16)
    gain = random.uniform(0.5, 1.5, (1, WIDTH)).astype(np.float32)
    y = np.zeros_like(x)
    rms_norm(x, gain, y)
    np.testing.assert_allclose(y, reference(x, gain), rtol=1e-3, atol=1e-6)
    print("OK")
