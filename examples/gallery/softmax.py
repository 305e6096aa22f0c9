"""Softmax over rows, for any number of rows: the last band is only partly valid."""

import numpy as np

import pypto.language as pl

ROWS = pl.dynamic("ROWS")
COLUMNS, BAND = 256, 16


@pl.jit
def softmax(x: pl.Tensor[[ROWS, COLUMNS], pl.FP32], y: pl.Out[pl.Tensor[[ROWS, COLUMNS], pl.FP32]]):
    rows = pl.tensor.dim(x, 0)
    for block in pl.spmd((rows + BAND - 1) // BAND):
        row = block * BAND
        band = pl.slice(x, [BAND, COLUMNS], [row, 0], valid_shape=[pl.min(BAND, rows - row), COLUMNS])
        e = pl.exp(pl.row_expand_sub(band, pl.row_max(band)))  # without the maximum, exp overflows past 88
        y = pl.assemble(y, pl.row_expand_div(e, pl.row_sum(e)), [row, 0])
    return y


def reference(x):
    e = np.exp(x.astype(np.float64))
    return e / e.sum(axis=1, keepdims=True)


if __name__ == "__main__":
    x = np.random.default_rng(0).normal(0, 40, (70, COLUMNS)).astype(np.float32)
    y = np.zeros_like(x)
    softmax(x, y)
    np.testing.assert_allclose(y, reference(x), rtol=1e-4, atol=1e-7)
    print("OK")
