import numpy as np
import pytest
from ml_dtypes import bfloat16

import pypto.language as pl
from pypto.testing import assert_close


@pl.jit
def halves(x: pl.Tensor[[48, 64], pl.FP32], y: pl.Out[pl.Tensor[[48, 64], pl.FP32]]):
    for block in pl.spmd(2, name_hint="copy"):
        y[block * 16 : block * 16 + 16, :] = x[block * 16 : block * 16 + 16, :]
        y[block * 16 : block * 16 + 16, 32:64] = x[0:16, 32:64]  # wrong
    return y


def complaint(*args, **options):
    with pytest.raises(AssertionError) as caught:
        assert_close(*args, **options)
    return str(caught.value)


def test_rows_tiles_and_lines_are_named(rand):
    x, y = rand(48, 64), np.zeros((48, 64), np.float32)
    halves(x, y)
    kept = y.copy()
    text = complaint(y, x, rerun=lambda: halves(x, y))
    for words in ("1,536 of 3,072", "rows: 16:48", "no line wrote 1,024 of them, within [32:48, 0:64]", "# wrong"):
        assert words in text
    assert (
        "last wrote 512 of them, in 1 of its 2 tiles. The first is [16:32, 32:64], by task 0 (`copy`), block 1" in text
    )
    np.testing.assert_array_equal(y, kept)
    text = complaint(y[8:32], x[8:32], rerun=lambda: halves(x, y))
    assert "rows: 8:24\ncolumns: 32:64" in text
    assert "The first is [8:24, 32:64]" in text


def test_a_returned_output_is_found_by_its_shape(rand):
    x = rand(48, 64)
    assert "# wrong" in complaint(halves(x), x, rerun=lambda: halves(x))
    assert "not known" in complaint(halves(x), x, rerun=lambda: None)


def test_an_array_of_which_the_kernel_gets_a_part(rand):
    x, y = rand(96, 64), np.zeros((96, 64), np.float32)
    assert "not known" in complaint(y, x, rerun=lambda: halves(x[:48], y[48:]))


def test_the_tolerance_follows_the_dtype():
    assert_close(np.array([1.0], bfloat16), [1.015])
    assert "1 of 1" in complaint(np.array([1.0], bfloat16), [1.017])
    assert "1 of 1" in complaint(np.float32(1), 1.0001)
    assert_close(np.float32(1), 1.0001, rtol=1e-3)
    assert "1 of 2" in complaint(np.array([2**60, 0]), np.array([2**60 + 1, 0]))


def test_nan_infinity_and_shapes():
    values = np.array([np.nan, np.inf, 1])
    assert_close(values, values, equal_nan=True)
    assert "1 of them are NaN or infinite" in complaint(values, values)
    assert "the shape is [3], and [1] was expected" in complaint(values, [1.0])
