"""A right operand that `cpu` packs once for many blocks is never used after it has changed."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto.runtime import RunConfig

CPU = RunConfig(backend="cpu", threads=3)
BAND, DEPTH, COLS = 32, 300, 200


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-9, 10, shape).astype(np.float32)


@pl.jit
def by_bands(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor], TRANSPOSED: pl.constexpr):
    for block in pl.spmd(a.shape[0] // BAND):
        row = block * BAND
        c[row : row + BAND, :] = pl.matmul(a[row : row + BAND, :], b[:, :], b_trans=TRANSPOSED, out_dtype=c.dtype)


@pytest.mark.parametrize(("dtype", "is_transposed"), [(np.float32, False), (bfloat16, True), (np.int8, False)])
def test_an_operand_that_many_blocks_share(dtype, is_transposed):
    a, c = numbers(16 * BAND, DEPTH), np.zeros((16 * BAND, COLS), np.int32 if dtype is np.int8 else np.float32)
    b = np.zeros((COLS, DEPTH) if is_transposed else (DEPTH, COLS), dtype)
    for call in range(2):  # at the same address, with other contents
        b[:] = numbers(*b.shape, seed=call)
        by_bands(a.astype(dtype), b, c, TRANSPOSED=is_transposed, config=CPU)
        assert_array_equal(c, a @ (b.T if is_transposed else b).astype(np.float32))


@pl.jit
def while_it_changes(a: pl.Tensor, b: pl.Tensor, changed: pl.InOut[pl.Tensor], c: pl.Out[pl.Tensor]):
    for row in pl.range(0, 6 * BAND, BAND):
        with pl.at(level=pl.Level.CORE_GROUP):
            c[row : row + BAND, :] = pl.matmul(a[row : row + BAND, :], b[:, :])
        with pl.at(level=pl.Level.CORE_GROUP):
            changed[:, :] = pl.add(changed[:, :], 1.0)


def test_an_operand_that_is_written_under_another_name():
    a, b, c = numbers(6 * BAND, DEPTH), numbers(DEPTH, COLS), np.zeros((6 * BAND, COLS), np.float32)
    last_rows = np.arange(DEPTH)[:, None] >= DEPTH - 8
    expected = np.concatenate([a[n * BAND : (n + 1) * BAND] @ (b + n * last_rows) for n in range(6)])
    while_it_changes(a, b, b[-8:], c, config=CPU)
    assert_array_equal(c, expected)


def test_more_operands_than_there_is_room_for():
    @pl.jit
    def layers(a: pl.Tensor, weights: pl.Tensor, c: pl.Out[pl.Tensor]):
        for block in pl.spmd(120 * 4):
            layer, row = block // 4, block % 4 * 16
            product = pl.matmul(a[row : row + 16, :], weights[layer * 512 : layer * 512 + 512, :], out_dtype=pl.FP32)
            c[block * 16 : block * 16 + 16, :] = product

    a, weights, c = numbers(64, 512), numbers(120, 512, 256), np.zeros((120 * 64, 256), np.float32)
    layers(a, weights.reshape(-1, 256), c, config=CPU)
    assert_array_equal(c, (a @ weights).reshape(c.shape))
