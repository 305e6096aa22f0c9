"""What `autotune` gains over a matmul's smallest tiles: by the time on this CPU, and by the estimate for a chip."""

import numpy as np

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig

SIZE = 512
TILES = {"ROWS": [16, 64, 128, 256], "COLS": [16, 128, 256], "DEPTH": [16, 128]}


@pl.jit
def matmul(
    a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor], ROWS: pl.constexpr, COLS: pl.constexpr, DEPTH: pl.constexpr
):
    for block in pl.spmd(SIZE // ROWS * (SIZE // COLS)):
        row, col = block // (SIZE // COLS) * ROWS, block % (SIZE // COLS) * COLS
        total = pl.matmul(a[row : row + ROWS, 0:DEPTH], b[0:DEPTH, col : col + COLS], out_dtype=pl.FP32)
        for k in pl.range(DEPTH, SIZE, DEPTH):
            total = pl.matmul_acc(total, a[row : row + ROWS, k : k + DEPTH], b[k : k + DEPTH, col : col + COLS])
        c[row : row + ROWS, col : col + COLS] = total


if __name__ == "__main__":
    a, b = np.random.default_rng(0).integers(-4, 5, (2, SIZE, SIZE)).astype(np.float32)
    for by in ("time", "estimate"):
        tuned, c = pypto.autotune(TILES, by=by)(matmul), np.zeros_like(a)
        tuned(a, b, c, config=RunConfig(backend="cpu"))
        assert np.array_equal(c, a @ b)
        naive, (best,) = tuned.trials[0], (trial for trial in tuned.trials if trial.choice == tuned.best)
        print(f"by {by}: from {naive} to {best}, {naive.microseconds / best.microseconds:.1f} times as fast")
