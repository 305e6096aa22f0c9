"""Integer tiles beside other integer types, and beside scalars that they cannot hold."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl

CORE = pl.Level.CORE_GROUP
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
not_for_the_chip = pytest.mark.parametrize("backend", ["sim", "cpu"])


def extremes(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([[low, low + 1, 0, 1, 2, high // 2 + 1, high - 1, high] * 4], dtype)


@not_for_the_chip
@pytest.mark.parametrize("dtypes", [("u1", "i1"), ("i1", "u2"), ("i4", "u4"), ("u1", "i2"), ("u1", "u2")], ids=str)
def test_two_integer_types_meet_as_in_numpy(compute, dtypes):
    @pl.jit
    def combine(a, b, y):
        with pl.at(level=CORE):
            y[0:1, :] = a + b
            y[1:2, :] = pl.maximum(a, b)
            y[2:3, :] = a < b

    a, b, y = extremes(dtypes[0]), extremes(dtypes[1])[:, ::-1].copy(), np.zeros((3, 32), np.int64)
    compute(combine, a, b, y)
    assert_array_equal(y, np.vstack([a + b, np.maximum(a, b), a < b]))


def test_no_type_holds_uint64_and_a_signed_one(compute, rejected):
    @pl.jit
    def combine(a, b):
        with pl.at(level=CORE):
            b[:] = a + b  # <- here

    with rejected("UINT64", "pl.cast"):
        compute(combine, extremes("u8"), extremes("i4"))


@not_for_the_chip
@pytest.mark.parametrize("dtypes", [("u1", "i1", "i4"), ("i4", "f2", "f4")], ids=str)
def test_a_product_keeps_the_values_of_both_operands(compute, dtypes):
    @pl.jit
    def multiply(a, b, c):
        with pl.at(level=CORE):
            c[:] = pl.matmul(a, b)

    value = min(np.iinfo(dtypes[0]).max, 100_001)
    a, b, c = np.full((16, 32), value, dtypes[0]), np.full((32, 32), -1, dtypes[1]), np.zeros((16, 32), dtypes[2])
    compute(multiply, a, b, c)
    assert (c == -32 * value).all()


@pytest.mark.parametrize("dtype", ["u1", "i1", "i4", "u4"])
@not_for_the_chip
def test_comparisons_with_scalars_at_and_past_the_limits(compute, dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    numbers = (low - 1, low, high, high + 1, 1 << 40)

    @pl.jit
    def compare(x, table, literal, run_time):
        with pl.at(level=CORE):
            for code in pl.unroll(6):
                for n in pl.unroll(5):
                    row = code * 5 + n
                    literal[row : row + 1, :] = pl.cmp(x, numbers[n], cmp_type=(0, 1, 2, 3, 4, 5)[code])
                    run_time[row : row + 1, :] = pl.cmp(x, table[n], cmp_type=(0, 1, 2, 3, 4, 5)[code])

    x, outputs = extremes(dtype), np.zeros((2, 30, 32), dtype)
    compute(compare, x, np.array(numbers), *outputs)
    expected = np.vstack([function(x.astype(np.int64), number) for function in COMPARISONS for number in numbers])
    assert_array_equal(outputs, [expected, expected])


def test_an_int32_tile_against_a_loop_index(compute):
    @pl.jit
    def below(y):
        with pl.at(level=CORE):
            for i in pl.range(8):
                y[i : i + 1, :] = pl.cmp(pl.arange(0, [1, 8]), i, cmp_type=0)

    y = np.zeros((8, 8), np.int32)
    compute(below, y)
    assert_array_equal(y, np.eye(8))


@not_for_the_chip
@pytest.mark.parametrize("at_run_time", [False, True])
@pytest.mark.parametrize(
    ("op", "number"), [(pl.maximum, -1), (pl.minimum, 256), (pl.div, -2), (pl.rem, 256), (pl.add, 300), (pl.shl, 256)]
)
def test_a_scalar_that_the_tile_cannot_hold_is_refused(compute, rejected, op, number, at_run_time):
    @pl.jit
    def apply(x, table):
        with pl.at(level=CORE):
            x[:] = op(x, table[0] if at_run_time else number)  # <- here

    with rejected("does not fit UINT8"):
        compute(apply, extremes("u1"), np.array([number]))


@pytest.mark.parametrize("way", ["full", "arange", "write"])
def test_an_element_that_does_not_fit_is_refused(compute, rejected, way):
    @pl.jit
    def fill(y):
        with pl.at(level=CORE):
            if way == "write":
                y[0, 0] = 256
            else:
                y[:] = pl.full([1, 32], pl.UINT8, 256) if way == "full" else pl.arange(225, [1, 32], pl.UINT8)

    with rejected("256 does not fit UINT8"):
        compute(fill, extremes("u1"))


@not_for_the_chip
def test_bit_patterns_and_float_divisors(compute):
    @pl.jit
    def apply(x, bits, quotients):
        with pl.at(level=CORE):
            bits[:] = pl.xor(x, 0xFFFFFFFF) + 0x80000000
            quotients[:] = pl.div(x, 4.0)

    x, bits, quotients = extremes("i4"), np.zeros((1, 32), np.int32), np.zeros((1, 32), np.float32)
    compute(apply, x, bits, quotients)
    assert_array_equal(bits, ~x + np.int32(-(1 << 31)))
    assert_array_equal(quotients, x.astype(np.float32) / 4)
