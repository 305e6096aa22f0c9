"""Softmax over rows, in PyPTO. It needs only NumPy, and checks its own result."""

import numpy as np

import pypto.language as pl

ROWS, COLUMNS, BAND = 256, 512, 16


@pl.jit
def softmax(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(ROWS // BAND):  # one task, whose blocks each take a band of rows
        row = block * BAND
        band = x[row : row + BAND, :]
        e = pl.exp(pl.row_expand_sub(band, pl.row_max(band)))
        y[row : row + BAND, :] = pl.row_expand_div(e, pl.row_sum(e))
    return y


if __name__ == "__main__":
    x = np.linspace(-40, 40, ROWS * COLUMNS, dtype=np.float32).reshape(COLUMNS, ROWS).T.copy()
    y = np.zeros_like(x)
    compiled = softmax.compile(x, y)
    compiled(x, y)

    e = np.exp(x.astype(np.float64))
    error = np.abs(y - e / e.sum(axis=1, keepdims=True)).max()
    if not error < 1e-6:
        raise SystemExit(f"wrong by {error}")
    print(f"OK: softmax ran on the {compiled.backend_name} backend, and is within {error:.0e} of NumPy")
