"""A product that idle threads help with, or that is written straight to its tensor, gives what it would otherwise."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig

CPU = RunConfig(backend="cpu", threads=3)
CORE = pl.Level.CORE_GROUP


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-9, 10, shape).astype(np.float32)


@pl.jit
def one_task(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor], TRANSPOSED: pl.constexpr):
    with pl.at(level=CORE):
        c[:, :] = pl.matmul(a[:, :], b[:, :], b_trans=TRANSPOSED, out_dtype=c.dtype)


@pytest.mark.parametrize(
    ("m", "k", "n", "dtype", "is_transposed"),
    [
        (100, 130, 200, np.float32, False),
        (333, 600, 24, bfloat16, False),
        (2, 2048, 528, np.float32, False),
        (7, 1100, 333, np.float16, True),
        (1000, 1100, 2, np.float32, True),
    ],
)
def test_any_number_of_threads_gives_the_same_bits(m, k, n, dtype, is_transposed):
    random = np.random.default_rng(0)
    a, b = (random.normal(size=shape).astype(dtype) for shape in [(m, k), (n, k) if is_transposed else (k, n)])
    alone, *helped = results = np.zeros((3, m, n), np.float32)
    for c, threads in zip(results, (1, 2, 5), strict=True):
        one_task(a, b, c, TRANSPOSED=is_transposed, config=RunConfig(backend="cpu", threads=threads))
    assert_allclose(alone, a.astype(np.float64) @ (b.T if is_transposed else b).astype(np.float64), atol=1e-3)
    assert_array_equal(helped, [alone, alone])


def test_integers_with_help():
    a, b, c = numbers(96, 200), numbers(200, 256), np.zeros((96, 256), np.int32)
    one_task(a.astype(np.int8), b.astype(np.int8), c, TRANSPOSED=False, config=CPU)
    assert_array_equal(c, a @ b)


@pytest.mark.parametrize("overwritten", [0, 1])
def test_a_product_may_overwrite_an_operand(overwritten):
    operands = numbers(2, 128, 128)
    expected = operands[0] @ operands[1]
    one_task(*operands, operands[overwritten], TRANSPOSED=False, config=CPU)
    assert_array_equal(operands[overwritten], expected)


def test_what_a_product_overwrites_is_read_first():
    @pl.jit
    def exchange(a: pl.Tensor, c: pl.InOut[pl.Tensor], old: pl.Out[pl.Tensor], by_old: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            before = c[:, :]
            waiting = pl.matmul(a[:, :], c[:, :])
            c[:, :] = pl.matmul(a[:, :], a[:, :])
            old[:, :] = before
            by_old[:, :] = waiting

    a, c, old, by_old = numbers(4, 32, 32)
    before = c.copy()
    exchange(a, c, old, by_old, config=CPU)
    assert_array_equal([c, old, by_old], [a @ a, before, a @ before])


def test_a_stored_product_can_be_added_to():
    @pl.jit
    def partial_sums(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            total = pl.matmul(a[:, 0:16], b[0:16, :])
            for step in pl.range(3):
                c[step * 16 : step * 16 + 16, :] = total
                total = pl.matmul_acc(
                    total, a[:, step * 16 + 16 : step * 16 + 32], b[step * 16 + 16 : step * 16 + 32, :]
                )
            c[48:64, :] = total

    a, b, c = numbers(16, 64), numbers(64, 32), np.zeros((64, 32), np.float32)
    partial_sums(a, b, c, config=CPU)
    assert_array_equal(c, np.concatenate([a[:, :k] @ b[:k] for k in (16, 32, 48, 64)]))


@pytest.mark.parametrize("shape", [(1, 16, 32), (1, 32, 16), (2, 8, 32)])
def test_a_product_that_is_stored_in_another_shape(shape):
    @pl.jit
    def reshaped(a: pl.Tensor, b: pl.Tensor, c: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            pl.assemble(c, pl.reshape(pl.matmul(a[:, :], b[:, :]), shape), [1, 2, 3])

    a, b, c = numbers(16, 24), numbers(24, 32), numbers(3, 40, 40)
    expected = c.copy()
    expected[1 : 1 + shape[0], 2 : 2 + shape[1], 3 : 3 + shape[2]] = (a @ b).reshape(shape)
    reshaped(a, b, c, config=CPU)
    assert_array_equal(c, expected)


def test_a_product_that_hangs_over_the_edge_is_cut():
    @pl.jit
    def placed(a: pl.Tensor, c: pl.InOut[pl.Tensor], column: pl.Scalar[pl.INDEX]):
        with pl.at(level=CORE):
            pl.assemble(c, pl.matmul(a[:, :], a[:, :]), [0, column])

    a, c = numbers(16, 16), np.zeros((17, 24), np.float32)
    with pytest.warns(pypto.PyptoWarning):
        placed(a, c, 12, config=CPU)
    assert_array_equal(c, np.pad((a @ a)[:, :12], [(0, 1), (12, 0)]))
