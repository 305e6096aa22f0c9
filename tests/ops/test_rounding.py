"""`pl.cast` in every rounding mode, against exact rational arithmetic."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import pypto.language as pl

HALF = Fraction(1, 2)
MODES = {
    "rint": round,
    "round": lambda q: math.floor(abs(q) + HALF) * (1 if q > 0 else -1),
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "odd": lambda q: q if q.denominator == 1 else math.floor(q) | 1,
}
PAIRS = [
    (pl.FP32, pl.INT32),
    (pl.FP32, pl.FP16),
    (pl.FP32, pl.BF16),
    (pl.FP32, pl.FP8E4M3FN),
    (pl.FP32, pl.FP8E5M2),
    pytest.param(pl.BF16, pl.FP4, marks=pytest.mark.ascend_refuses("converting BF16 to FP4")),
    (pl.FP16, pl.INT8),
    (pl.INT32, pl.FP32),
    (pl.INT32, pl.FP16),
    (pl.INT64, pl.FP32),
]


def rounded(number, dtype, to_whole):
    if not dtype.is_float:
        return to_whole(number)
    info = ml_dtypes.finfo(dtype.numpy)
    exponent = abs(number.numerator).bit_length() - number.denominator.bit_length()  # the denominator is a power of 2
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    return to_whole(number / step) * step


def samples(source, target):
    """Numbers in the target's range, with short mantissas, so that ties and their neighbours are frequent."""
    rng = np.random.default_rng(5)
    largest = float(ml_dtypes.finfo(target.numpy).max) if target.is_float else target.limits[1] / 2
    digits = ml_dtypes.finfo(target.numpy).nmant + 1 if target.is_float else 4
    if not source.is_float:
        top = int(min(largest, source.limits[1])).bit_length() - 1
        ties = (rng.integers(1 << digits, 2 << digits, 512) | 1) << rng.integers(0, top - digits, 512)
        return ((ties + rng.integers(-1, 2, 512)) * rng.choice([-1, 1], 512)).astype(source.numpy)
    lowest = ml_dtypes.finfo(target.numpy).minexp - digits if target.is_float else -3
    mantissas = rng.integers(-4 << digits, 4 << digits, 512) / (4 << digits)
    exact = np.ldexp(mantissas, rng.integers(lowest, int(math.log2(largest)) + 1, 512))
    return (exact * (1 + rng.integers(-1, 2, 512) * 2.0**-23)).astype(source.numpy)


@pl.jit
def in_every_mode(x: pl.Tensor, out: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        out[0:1, :] = pl.cast(x, out.dtype, "rint")
        out[1:2, :] = pl.cast(x, out.dtype)
        out[2:3, :] = pl.cast(x, out.dtype, "floor")
        out[3:4, :] = pl.cast(x, out.dtype, "ceil")
        out[4:5, :] = pl.cast(x, out.dtype, "trunc")
        out[5:6, :] = pl.cast(x, out.dtype, 6)
        out[6:7, :] = pl.cast(x, out.dtype, "none")


@pytest.mark.parametrize(("source", "target"), PAIRS, ids=str)
def test_casts_round_exactly(compute, source, target):
    x, out = samples(source, target), np.zeros((7, 512), target.numpy)
    compute(in_every_mode, x[None], out)
    numbers = [Fraction(float(item) if source.is_float else int(item)) for item in x]
    rules = [*MODES.items(), ("none", round if target.is_float else math.trunc)]
    for (mode, to_whole), actual in zip(rules, out, strict=True):
        assert [Fraction(float(item)) for item in actual] == [rounded(n, target, to_whole) for n in numbers], mode


def test_integers_saturate_at_32_bits_and_narrower_ones_wrap(compute):
    x = np.array([[3e9, -3e9, np.inf, np.nan, 300, -129]], np.float32)
    wide, narrow = np.zeros((7, 6), np.int32), np.zeros((7, 6), np.int8)
    compute(in_every_mode, x, wide)
    compute(in_every_mode, x, narrow)
    assert wide.tolist() == [[2**31 - 1, -(2**31), 2**31 - 1, 0, 300, -129]] * 7
    assert narrow.tolist() == [[-1, 0, -1, 0, 44, 127]] * 7
