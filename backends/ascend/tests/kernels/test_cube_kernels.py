"""What kernels with matrix products compute, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto_machine.code import instructions

CORE = pl.Level.CORE_GROUP
BF16 = ml_dtypes.bfloat16


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@pl.jit
def one_product(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        c[:, :] = pl.matmul(a, b)
    return c


@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"),
    [
        (5, 21, 9, np.float32),
        (48, 40, 72, np.int8),
        (64, 1000, 128, BF16),  # too deep for Right
        (320, 48, 272, np.float16),  # too wide for Acc
        (32, 2048, 144, np.float32),  # too large for Mat
    ],
)
def test_a_product_of_any_size(on_chip, whole, m, k, n, dtype):
    a, b, c = whole(m, k, dtype=dtype), whole(k, n, dtype=dtype), whole(m, n, dtype="i4" if dtype is np.int8 else "f4")
    on_chip(one_product, a, b, c)
    assert_array_equal(c, product(a, b))


def test_accumulation_stays_on_the_cube(on_chip, machine_code, whole):
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, c: pl.InOut[pl.Tensor], d: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            left = a[:, :]
            acc = pl.full([16, 32], dtype=pl.FP32, value=0.0)
            for k in pl.pipeline(0, 160, 32, stage=2):
                acc = pl.matmul_acc(acc, left[:, k : k + 32], b[:, k : k + 32], b_trans=True)
            pl.store(acc, [0, 0], c, atomic=pl.AtomicType.Add)
            d[:, :] = pl.matmul(pl.cast(acc, pl.FP16, mode="rint"), b[:, 0:16])
        return c, d

    a, b, c, d = (
        whole(16, 160, dtype="f2", top=1),
        whole(32, 160, dtype="f2", top=1),
        whole(16, 32),
        whole(16, 16, dtype="f2"),
    )
    expected = c + product(a, b.T)
    assert not machine_code(entry, a, b, c, d).vector
    on_chip(entry, a, b, c, d)
    assert_array_equal(c, expected)
    assert_array_equal(d, product(product(a, b.T), b[:, :16]))


@pytest.mark.parametrize("depth", [0, 19])
def test_only_the_valid_depth_is_summed(on_chip, whole, depth):
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, n: pl.Tensor, c: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            c[:, :] = pl.matmul(pl.load(a, [0, 0], [16, 64], valid_shape=[16, pl.read(n, [0])]), b[:, :])
        return c

    a, b, c = whole(16, 64), whole(64, 16), whole(16, 16)
    b[depth:] = np.nan
    on_chip(entry, a, b, np.array([depth], np.int32), c)
    assert_array_equal(c, product(a[:, :depth], b[:depth]))


def test_tiles_cross_between_the_cores_in_a_loop(on_chip, machine_code, whole):
    @pl.jit
    def entry(q: pl.Tensor, k: pl.Tensor, y: pl.Out[pl.Tensor]):
        for block in pl.spmd(2):
            total = pl.full([16, 32], dtype=pl.FP32, value=1.0)
            for j in pl.range(0, 80, 16):
                keys = k[j : j + 16, :]
                scores = pl.relu(pl.matmul(q[block * 16 : block * 16 + 16, :], keys, b_trans=True))
                total = pl.matmul_acc(pl.mul(total, 2.0), scores, keys)
            y[block * 16 : block * 16 + 16, :] = total
        return y

    q, k, y = whole(32, 32), whole(80, 32), whole(32, 32)
    expected = np.ones((32, 32))
    for keys in k.reshape(5, 16, 32):
        expected = 2 * expected + product(np.maximum(product(q, keys.T), 0), keys)
    kernel = machine_code(entry, q, k, y)
    assert {i.core for i in instructions(kernel.cube)} == {"aic"}
    assert {i.core for i in instructions(kernel.vector) if i.tiles} == {"aiv"}
    on_chip(entry, q, k, y)
    assert_array_equal(y, expected)


def test_one_core_reads_what_the_other_stored(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, w: pl.Tensor, mid: pl.InOut[pl.Tensor], y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            for i in pl.range(3):
                mid[:, :] = pl.add(y[:, :], x[:, :])
                y[:, :] = pl.matmul(mid[:, :], w[:, :])
        return mid, y

    x, w, y = whole(16, 16, top=2), whole(16, 16, top=2), whole(16, 16, top=2)
    expected = y
    for _ in range(3):
        expected = product(expected + x, w)
    on_chip(entry, x, w, whole(16, 16), y)
    assert_array_equal(y, expected)


def test_an_accumulator_that_is_still_needed_is_not_overwritten(on_chip, whole):
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            first = pl.matmul(a, b)
            y[0:16, :] = pl.matmul_acc(first, b, a)
            y[16:32, :] = first
        return y

    a, b, y = whole(16, 16), whole(16, 16), whole(32, 16)
    on_chip(entry, a, b, y)
    assert_array_equal(y, np.vstack([product(a, b) + product(b, a), product(a, b)]))


@pytest.mark.parametrize("transposed", [False, True])
def test_rows_gathered_into_mat(on_chip, machine_code, whole, transposed):
    shape = [32, 16] if transposed else [16, 32]

    @pl.jit
    def entry(q: pl.Tensor, table: pl.Tensor, rows: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            keys = pl.create_l1(shape, pl.FP16, transpose=transposed)
            for i in pl.range(16):
                if transposed:
                    keys = pl.gather_row(keys, table, [0, i], [pl.read(rows, [i]), 0], [1, 32], transpose=True)
                else:
                    keys = pl.gather_row(keys, table, [i, 0], [pl.read(rows, [i]), 0], [1, 32])
            y[:, :] = pl.matmul(q, keys, b_trans=not transposed)
        return y

    q, table, y = whole(16, 32, dtype="f2"), whole(50, 32, dtype="f2"), whole(16, 16)
    rows = whole(16, dtype="i4", top=24) + 24
    assert not machine_code(entry, q, table, rows, y).vector
    on_chip(entry, q, table, rows, y)
    assert_array_equal(y, product(q, table[rows].T))


def test_a_batch_of_products(on_chip, whole):
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            c[:, :, :] = pl.matmul(a, b)
        return c

    a, b, c = whole(3, 16, 32), whole(3, 32, 16), whole(3, 16, 16)
    on_chip(entry, a, b, c)
    assert_array_equal(c, product(a, b))


def test_a_view_serves_the_cube_and_then_the_vector_unit(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            flipped = pl.transpose(pl.abs(x[:, :]), 0, 1)
            y[:, :] = pl.add(pl.matmul(flipped, x[:, :]), flipped)
        return y

    x, y = whole(16, 16), whole(16, 16)
    on_chip(entry, x, y)
    assert_array_equal(y, product(abs(x).T, x) + abs(x).T)


def test_a_number_that_the_kernel_writes_may_steer_its_products(on_chip, whole):
    @pl.jit
    def entry(a: pl.Tensor, counts: pl.InOut[pl.Tensor], c: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            for _ in pl.range(3):
                for _ in pl.range(pl.read(counts, [0, 0])):
                    c[:] = pl.add(c, pl.matmul(a, a))
                counts[:] = pl.add(counts, 1)

    a, counts, c = whole(16, 16), np.ones((1, 8), np.int32), np.zeros((16, 16), np.float32)
    on_chip(entry, a, counts, c)
    assert_array_equal(c, (1 + 2 + 3) * product(a, a))


def test_a_tile_that_is_sent_to_a_product_that_never_runs(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            t = x[:, :]
            for i in pl.range(1, 6):
                t = pl.neg(t)
                if i == 0:
                    t = pl.abs(pl.matmul(t, x[:, :]))
            y[:, :] = t
        return y

    x, y = whole(16, 16), whole(16, 16)
    on_chip(entry, x, y)
    assert_array_equal(y, -x)
