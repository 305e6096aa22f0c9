"""`matmul_acc` changes its accumulator in place, and through a named slice the tile that was sliced."""

import numpy as np

import pypto.language as pl

A = np.arange(512, dtype=np.float32).reshape(16, 32) % 5
B = np.arange(1024, dtype=np.float32).reshape(32, 32) % 7


def test_sums_into_slices_reach_the_whole(compute_and_reparse):
    @pl.jit
    def windows(a: pl.Tensor, b: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            total = pl.create_tile([16, 32], pl.FP32, pl.Mem.Acc)
            for n in pl.range(0, 32, 16):
                window = pl.slice(total, [16, 16], [0, n])
                for k in pl.range(0, 32, 16):
                    window = pl.matmul_acc(window, a[:, k : k + 16], b[k : k + 16, n : n + 16], init_cond=k == 0)
            pl.matmul_acc(total, a, b)
            out[:] = total

    out = np.zeros((16, 32), np.float32)
    compute_and_reparse(windows, A, B, out)
    np.testing.assert_array_equal(out, 2 * A @ B)


def test_a_slice_that_was_computed_on_is_no_window(compute):
    @pl.jit
    def apart(a: pl.Tensor, b: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            total = pl.matmul(a, b)
            part = pl.slice(total, [16, 16], [0, 0])
            part = part * 2
            part = pl.matmul_acc(part, a, b[:, 0:16])
            out[:] = total
            out[:, 16:32] = part

    out, product = np.zeros((16, 32), np.float32), A @ B
    compute(apart, A, B, out)
    np.testing.assert_array_equal(out, np.hstack([product[:, :16], 3 * product[:, :16]]))
