"""Small programs of the kinds that tile compilers are known to get silently wrong."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import pypto.language as pl


def filled(value, shape=(16, 32), dtype=np.float32):
    return np.full(shape, value, dtype)


def test_carried_tiles_rotate_all_at_once(run):
    @pl.jit
    def rotate(p: pl.Tensor, q: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            left = pl.load(p, [0, 0], [16, 32])
            right = pl.load(q, [0, 0], [16, 32])
            for _i in pl.range(5):
                held = left
                left = right
                right = held
            y = pl.store(left, [0, 0], y)
            y = pl.store(right, [16, 0], y)
        return y

    y = filled(0, (32, 32))
    run(rotate, filled(3), filled(8), y)
    assert_array_equal(y, np.vstack([filled(8), filled(3)]))


def test_a_loop_counts_down(run):
    @pl.jit
    def backwards(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        for row in pl.range(48, -1, -16):
            with pl.at(level=pl.Level.CORE_GROUP):
                y[:] = pl.add(pl.mul(y, 10.0), x[row : row + 16, :])
        return y

    y = filled(0)
    run(backwards, np.vstack([filled(n) for n in (1, 2, 3, 4)]), y)
    assert_array_equal(y, 4321)


def test_continue_and_break_keep_the_carried_value(run):
    @pl.jit
    def skipping(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            total = pl.load(x, [0, 0], [16, 32])
            for i in pl.range(10):
                if i % 3 == 0:
                    continue
                if i > 6:
                    break
                total = pl.mul(total, 2.0)
            y = pl.store(total, [0, 0], y)
        return y

    y = filled(0)
    run(skipping, filled(1), y)
    assert_array_equal(y, 16)


def test_results_follow_the_return_order_not_the_parameter_order(run):
    @pl.jit.incore
    def both(x: pl.Tensor, small: pl.Out[pl.Tensor], large: pl.Out[pl.Tensor]):
        small[:] = pl.add(x, 1.0)
        large[:] = pl.add(x, 100.0)
        return large, small

    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        s = pl.create_tensor([16, 32], dtype=pl.FP32)
        t = pl.create_tensor([16, 32], dtype=pl.FP32)
        first, second = both(x, s, t)
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = pl.sub(first, second)
        return y

    y = filled(0)
    run(entry, filled(5), y)
    assert_array_equal(y, 99)


def test_an_inline_helper_rebinds_its_own_scalar_only(run):
    @pl.jit.inline
    def stamp(x: pl.Tensor, y: pl.Tensor, row: pl.Scalar[pl.INDEX]):
        row = row + 16
        with pl.at(level=pl.Level.CORE_GROUP):
            y[row : row + 16, :] = pl.add(x, 1.0)
        return y

    @pl.jit
    def entry(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        for half in pl.range(2):
            row = half * 32
            y = stamp(x, y, row)
            with pl.at(level=pl.Level.CORE_GROUP):
                y[row : row + 16, :] = pl.add(x, 2.0)
        return y

    y = filled(0, (64, 32))
    run(entry, filled(0), y)
    assert_array_equal(y[::16, 0], [2, 1, 2, 1])


def test_two_column_halves_of_one_tile_swap(run, rand):
    @pl.jit
    def swap_halves(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            whole = pl.mul(x, 2.0)
            y[:, 0:32] = pl.neg(whole[:, 32:64])
            y[:, 32:64] = pl.add(whole[:, 0:32], 1.0)
        return y

    x, y = rand(16, 64), filled(0, (16, 64))
    run(swap_halves, x, y)
    assert_array_equal(y, np.hstack([-2 * x[:, 32:], 2 * x[:, :32] + 1]))


def test_one_operand_used_plain_and_transposed(run, rand):
    @pl.jit
    def both_ways(a: pl.Tensor, b: pl.Tensor, ab: pl.Out[pl.Tensor], abt: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            ab[:] = pl.matmul(a, b)
            abt[:] = pl.matmul(a, b, b_trans=True)
        return ab, abt

    a, b, ab, abt = rand(16, 32), rand(32, 32), filled(0), filled(0)
    run(both_ways, a, b, ab, abt)
    assert_allclose(ab, a @ b, atol=1e-4)
    assert_allclose(abt, a @ b.T, atol=1e-4)


def test_a_ragged_tile_touches_only_its_valid_part(run, rand):
    @pl.jit
    def ragged(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            t = pl.load(x, [0, 0], [16, 32], valid_shape=[11, 24])
            scratch = pl.create_tile([16, 32], dtype=pl.FP32, target_memory=pl.MemorySpace.Vec)
            y = pl.store(pl.row_sum(t, scratch), [0, 0], y)
        return y

    x, y = rand(16, 32), filled(-7, (16, 1))
    run(ragged, x, y)
    assert_allclose(y[:11, 0], x[:11, :24].sum(axis=1), atol=1e-5)
    assert_array_equal(y[11:], -7)


def test_an_integer_tile_stays_integer_beside_a_literal(run):
    @pl.jit
    def bump(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = pl.add(x, 2)
        return y

    y = filled(0, dtype=np.int32)
    run(bump, filled(2**24 + 1, dtype=np.int32), y)
    assert_array_equal(y, 2**24 + 3)


GAIN = 2.0


def test_a_changed_constant_is_not_served_from_a_cache(run, monkeypatch):
    @pl.jit
    def amplify(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = pl.mul(x, GAIN)
        return y

    y = filled(0)
    run(amplify, filled(3), y)
    assert_array_equal(y, 6)
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    run(amplify, filled(3), y)
    assert_array_equal(y, 15)


def test_a_patched_slice_that_only_dead_code_reads_is_no_lost_write(run, rand):
    @pl.jit
    def main(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            unused = pl.exp(pl.assemble(x[0:8, :], x[8:12, :], [0, 0]))
            y[:, :] = x[:, :]

    x, y = rand(16, 32), np.zeros((16, 32), np.float32)
    run(main, x, y)
    np.testing.assert_array_equal(y, x)
