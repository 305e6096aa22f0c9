"""What the chip has no instruction for in a dtype, against NumPy and Python's integers."""

import operator

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl

CORE = pl.Level.CORE_GROUP
BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
on_a2a3 = pytest.mark.parametrize("chip", ["a2a3"])


def integers(dtype, seed):
    """A row from the whole range, with both its ends, and a row of small ones."""
    generator, info = np.random.default_rng(seed), np.iinfo(dtype)
    wide = generator.integers(info.min, info.max, 20, dtype, endpoint=True)
    wide[seed : seed + 2] = info.min, info.max
    return np.stack([wide, generator.integers(max(info.min, -3), 4, 20).astype(dtype)])


def exactly(function, *arrays):
    """In Python's integers, and then only the low bits."""
    results = np.frompyfunc(function, len(arrays), 1)(*(array.astype(object) for array in arrays))
    return (results % 2**64).astype(np.uint64).astype(arrays[0].dtype)


def truncated(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@on_a2a3
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_arithmetic(on_chip, dtype):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Tensor, z: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            a, b = x[:], y[:]
            z[0:2, :] = pl.mul(a, b)
            z[2:4, :] = pl.div(a, b)
            z[4:6, :] = pl.rem(a, b)
            z[6:8, :] = pl.maximum(a, b)
            z[8:10, :] = pl.not_(pl.abs(a))
            z[10:12, :] = pl.shr(a, 3)
            z[12:14, :] = pl.cmp(a, b, 2)
            z[14:16, :] = pl.full([2, 20], x.dtype, 7)

    x, y, z = integers(dtype, 0), integers(dtype, 1), np.zeros((16, 20), dtype)
    y[0, 10:] = y[1, 10:]
    on_chip(entry, x, y, z)
    functions = [operator.mul, truncated, lambda a, b: b and a % b, max, lambda a, _: ~abs(a), lambda a, _: a >> 3]
    functions += [lambda a, b: int(a < b), lambda a, b: 7]
    assert_array_equal(z, np.vstack([exactly(function, x, y) for function in functions]))


@pytest.mark.parametrize(("chip", "dtype"), [("a2a3", BF16), ("a2a3", E4M3), ("a5", E5M2)])
def test_narrow_floats_are_computed_in_fp32_and_rounded_once(on_chip, whole, dtype):
    @pl.jit
    def entry(x: pl.Tensor, z: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            z[0:3, :] = pl.mul(x, x[:, 0:1])
            z[3:6, :] = pl.sel(pl.tile.cmps(x, 1.0, cmp_type=4), x, pl.full([3, 40], x.dtype, -2.5))
            z[6:7, :] = pl.col_max(x)

    x, z = (whole(3, 40, top=50) / 8).astype(dtype), np.zeros((7, 40), dtype)
    on_chip(entry, x, z)
    wide = x.astype(np.float32)
    expected = np.vstack([wide * wide[:, :1], np.where(wide > 1, wide, -2.5), wide.max(axis=0)])
    assert_array_equal(z.astype(np.float32), expected.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
def test_a_run_time_scalar_is_rounded_to_the_8_bit_float_that_it_meets(on_chip, dtype):
    @pl.jit
    def entry(zeros: pl.Tensor, numbers: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            for n in pl.range(10):
                y[n : n + 1, :] = pl.cast(pl.add(zeros, pl.read(numbers, [n])), pl.FP32)

    numbers = np.float32([17, 19, -22, 0.3, 3 * 2**-10, 3 * 2**-17, 464, 465, -61440, np.nan])
    y = np.zeros((10, 8), np.float32)
    on_chip(entry, np.zeros((1, 8), dtype), numbers, y)
    assert_array_equal(y[:, 0], numbers.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint64])
def test_reductions_of_integers(on_chip, dtype):
    @pl.jit
    def entry(x: pl.Tensor, sums: pl.Out[pl.Tensor], places: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            sums[:] = pl.row_sum(x)
            places[:] = pl.row_argmax(pl.set_validshape(x[:], 2, 17))

    x, sums, places = integers(dtype, 2), np.zeros((2, 1), dtype), np.zeros((2, 1), np.int32)
    on_chip(entry, x, sums, places)
    assert_array_equal(sums[:, 0], x.sum(axis=1, dtype=dtype))
    assert_array_equal(places[:, 0], x[:, :17].argmax(axis=1))


@on_a2a3
def test_the_place_of_the_greatest_among_more_rows_than_fp16_counts(on_chip):
    @pl.jit
    def entry(x: pl.Tensor, places: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            places[:] = pl.col_argmax(x)

    x, places = np.zeros((2100, 2), np.float16), np.zeros((1, 2), np.int32)
    x[2051, 0], x[2099, 1] = 1, 1
    on_chip(entry, x, places)
    assert places.tolist() == [[2051, 2099]]


@pl.jit
def cast(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        y[:] = pl.cast(x, y.dtype, mode="rint")


@pytest.mark.parametrize(
    ("given", "dtype", "expected"),
    [
        (np.uint16([0, 40000, 65535]), np.float32, [0, 40000, 65535]),
        (np.uint32([7, 2**31, 2**32 - 1]), np.int64, [7, 2**31, 2**32 - 1]),
        (np.uint32([7, 2**31 + 129, 2**32 - 1]), np.float32, [7, 2**31 + 256, 2**32]),
        (np.uint64([7, 2**63 + 2**39, 2**63 + 2**39 + 1]), np.float32, [7, 2.0**63, 2.0**63 + 2.0**40]),
        (np.int32([-1, 65537, 5]), np.uint16, [65535, 1, 5]),
        (np.int32([2**25 + 2**17 + 1, 2**25 + 2**17]), BF16, [2**25 + 2**18, 2**25]),
        (np.float32([-3, 2.5, 3.5, 3e9, 1e10, np.nan]), np.uint32, [0, 2, 4, 3e9, 2**32 - 1, 0]),
    ],
)
def test_casts_that_no_run_of_instructions_gives(on_chip, given, dtype, expected):
    y = np.zeros((1, len(given)), dtype)
    on_chip(cast, given[None], y)
    assert_array_equal(y[0].astype(np.float64), expected)


@on_a2a3
@pytest.mark.parametrize("dtype", [E4M3, E5M2, ml_dtypes.float8_e8m0fnu])
def test_every_byte_of_an_8_bit_float_is_read(on_chip, dtype):
    x, y = np.arange(256, dtype=np.uint8).view(dtype).reshape(4, 64), np.zeros((4, 64), np.float32)
    on_chip(cast, x, y)
    assert_array_equal(y, x.astype(np.float32))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, E4M3])
def test_products_of_what_the_cube_does_not_take(on_chip, whole, dtype):
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            c[:] = pl.matmul(a, b)

    a, b = whole(5, 12).astype(np.int32).astype(dtype), whole(12, 9).astype(np.int32).astype(dtype)
    c = np.zeros((5, 9), np.float32 if dtype is E4M3 else np.int32)
    on_chip(entry, a, b, c)
    assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))


def test_a_sort_of_places(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:] = pl.op.argsort(x[:])

    x, y = whole(3, 20), np.zeros((3, 20), np.int32)
    x[1, 4] = np.nan
    on_chip(entry, x, y)
    assert_array_equal(y, np.argsort(-x, axis=1, kind="stable"))


def test_the_remainder_of_two_scalars_and_an_unsigned_atomic_add(on_chip):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor], counts: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            for n in pl.range(5):
                pl.write(y, [n], pl.read(x, [0, n]) % pl.read(x, [1, n]))
            pl.store(pl.full([1, 8], pl.UINT32, 5), [0, 0], counts, atomic=pl.AtomicType.Add)

    x = np.float32([[1, -7.5, 1e30, 3, 2], [0.1, 2, -3e-5, np.inf, 0]])
    y, counts = np.zeros(5, np.float32), np.full((1, 8), 2**31 - 2, np.uint32)
    on_chip(entry, x, y, counts)
    assert_array_equal(y, [*np.fmod(x[0, :4], x[1, :4]), np.nan])
    assert_array_equal(counts, 2**31 + 3)


@pytest.mark.parametrize("policy", ["clamp", "wrap", "zero"])
def test_rows_are_looked_up_by_one_transfer_each(on_chip, whole, policy):
    @pl.jit
    def entry(table: pl.Tensor, picks: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:] = pl.mgather(table, picks[:], gather_oob=policy)

    table, picks, y = whole(10, 4096), np.int32([[3, 9, 10, -1, 0]]), np.zeros((5, 4096), np.float32)
    text = on_chip(entry, table, picks, y)
    rows = {"clamp": [3, 9, 9, 9, 0], "wrap": [3, 9, 0, (2**32 - 1) % 10, 0], "zero": [3, 9, 10, 10, 0]}[policy]
    assert_array_equal(y, np.vstack([table, np.zeros(4096)])[rows])
    assert "SetValue" not in text
