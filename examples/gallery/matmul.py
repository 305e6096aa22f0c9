"""A BF16 matrix product. Each block adds up one tile of the result in FP32, and rounds it once."""

import numpy as np
from ml_dtypes import bfloat16

import pypto.language as pl

M, N, K = 128, 256, 1024
TILE_M, TILE_N, TILE_K = 64, 128, 64
TILES_ACROSS = N // TILE_N


@pl.jit
def matmul(a: pl.Tensor[[M, K], pl.BF16], b: pl.Tensor[[K, N], pl.BF16], c: pl.Out[pl.Tensor[[M, N], pl.BF16]]):
    for block in pl.spmd(M // TILE_M * TILES_ACROSS):
        m = block // TILES_ACROSS * TILE_M
        n = block % TILES_ACROSS * TILE_N
        total = pl.matmul(a[m : m + TILE_M, 0:TILE_K], b[0:TILE_K, n : n + TILE_N], out_dtype=pl.FP32)
        for k in pl.pipeline(TILE_K, K, TILE_K, stage=2):  # the chip loads the next step while it multiplies this one
            total = pl.matmul_acc(total, a[m : m + TILE_M, k : k + TILE_K], b[k : k + TILE_K, n : n + TILE_N])
        c[m : m + TILE_M, n : n + TILE_N] = pl.cast(total, pl.BF16, mode="rint")
    return c


def reference(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    a, b = random.normal(size=(M, K)).astype(bfloat16), random.normal(size=(K, N)).astype(bfloat16)
    c = np.zeros((M, N), bfloat16)
    matmul(a, b, c)
    np.testing.assert_allclose(c.astype(np.float64), reference(a, b), rtol=2**-8, atol=1e-3)
    print("OK")
