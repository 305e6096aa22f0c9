"""MX quantization, and FP4 numbers in pairs."""

import math

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2, float8_e8m0fnu

import pypto.language as pl

f32, u8 = np.float32, np.uint8
CORE = pl.Level.CORE_GROUP
FP4_NUMBERS = f32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
rng = np.random.default_rng(11)


def wide_ranging(rows, columns):
    return (
        rng.standard_normal((rows, columns)) * np.exp2(rng.integers(-9, 9, (rows, columns // 32))).repeat(32, 1)
    ).astype(f32)


def quantized(x, dtype, top_exponent, largest):
    """The specification's conversion, in FP64."""
    groups = x.astype(np.float64).reshape(len(x), -1, 32)
    exponents = np.array(
        [[math.frexp(abs(g).max())[1] - 1 - top_exponent if g.any() else -127 for g in row] for row in groups]
    )
    data = np.clip(groups / np.exp2(exponents)[..., None], -largest, largest)
    return data.reshape(x.shape).astype(dtype), (exponents + 127).astype(u8)


def in_blocks(codes):
    lines, groups = codes.shape
    return [
        codes[m + i, g + j]
        for m in range(0, lines, 16)
        for g in range(0, groups, 2)
        for i in range(16)
        for j in range(2)
    ]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("dtype", "top_exponent", "largest"), [(float8_e4m3fn, 8, 448), (float8_e5m2, 15, 57344)])
def test_data_and_packed_scales(compute_and_reparse, axis, dtype, top_exponent, largest):
    @pl.jit
    def quantize(x: pl.Tensor, data: pl.Out[pl.Tensor], scales: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            data[:], made = pl.quant_mx(pl.load(x, [0, 0], [32, 128]), group_axis=axis, dtype=data.dtype)
            scales[:] = pl.reinterpret_view(pl.reshape(made, [1, 128]), pl.UINT8)

    x = wide_ranging(32, 128)
    x[3, :32] = 0
    expected, codes = quantized(x, dtype, top_exponent, largest)
    expected = expected if axis else expected.T
    data, scales = np.zeros(expected.shape, dtype), np.zeros((1, 128), u8)
    compute_and_reparse(quantize, x, data, scales, platform="a5sim")
    np.testing.assert_array_equal(data.astype(f32), expected.astype(f32))
    assert scales[0].tolist() == in_blocks(codes)


def test_scales_reach_a_product_on_chip_or_through_a_tensor(compute_and_reparse):
    @pl.jit
    def multiply(a: pl.Tensor, b: pl.Tensor, out: pl.Out[pl.Tensor]):
        left = pl.create_tensor([32, 128], pl.FP8E4M3FN)
        backing = pl.create_tensor([1, 128], pl.FP8E8M0)
        with pl.at(level=CORE):
            left[:], made = pl.quant_mx(a, group_axis=1)
            backing[:] = pl.reshape(made, [1, 128])
        left_scales = pl.tensor.view(backing, [32, 4], layout=pl.MX_A_ZZ)
        with pl.at(level=CORE):
            right, right_scales = pl.quant_mx(b, group_axis=0)
            out[:] = pl.matmul_mx(left, left_scales, right, pl.move(right_scales, pl.Mem.Mat))

    def rounded(x):
        data, codes = quantized(x, float8_e4m3fn, 8, 448)
        return data.astype(np.float64) * np.exp2(codes - 127.0).repeat(32, 1)

    a, b, out = wide_ranging(32, 128), wide_ranging(32, 128), np.zeros((32, 32), f32)
    compute_and_reparse(multiply, a, b, out, platform="a5sim")
    bound = 1e-5 * (abs(rounded(a)) @ abs(rounded(b)).T)
    assert (abs(out - rounded(a) @ rounded(b).T) <= bound).all()


def test_exponents_are_packed(compute_and_reparse):
    @pl.jit
    def pack(codes: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            scales = pl.tmov_x2zz(codes[:], pl.create_tile([1, 96], pl.UINT8), dst_rows=32, dst_cols=4)
            out[:] = pl.reshape(scales, [1, 128])

    codes, out = np.arange(128, dtype=u8).reshape(1, 128), np.zeros((1, 128), u8)
    compute_and_reparse(pack, codes, out, platform="a5sim")
    assert out[0].tolist() == in_blocks(codes.reshape(32, 4))


def test_scales_whose_order_is_unclear_are_refused(rejected):
    @pl.jit
    def quantize(x: pl.Tensor, scales: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            _, made = pl.quant_mx(x, group_axis=1)
            scales[:] = made  # <- here

    with rejected("pl.reshape(scales, [1, count])"):
        quantize(wide_ranging(16, 128), np.zeros((16, 4), float8_e8m0fnu))


@pytest.mark.ascend_refuses("converting FP4")
def test_pairs_are_cast_low_bits_first(compute_and_reparse):
    @pl.jit
    def there_and_back(
        packed: pl.Tensor[[16, 32], pl.FP4E2M1X2], wide: pl.Out[pl.Tensor], again: pl.Out[pl.Tensor[[16, 32], pl.UINT8]]
    ):
        with pl.at(level=CORE):
            numbers = pl.cast(packed, pl.BF16)
            wide[:] = numbers
            again[:] = pl.reinterpret_view(pl.cast(numbers, pl.FP4E2M1X2), pl.UINT8)

    packed = rng.integers(0, 256, (16, 32), u8)
    wide, again = np.zeros((16, 64), bfloat16), np.zeros_like(packed)
    compute_and_reparse(there_and_back, packed, wide, again, platform="a5sim")
    np.testing.assert_array_equal(wide[:, 0::2].astype(f32), FP4_NUMBERS[packed & 15])
    np.testing.assert_array_equal(wide[:, 1::2].astype(f32), FP4_NUMBERS[packed >> 4])
    np.testing.assert_array_equal(again, packed)


def test_pairs_take_no_arithmetic(rejected):
    @pl.jit
    def double(packed: pl.InOut[pl.Tensor[[16, 32], pl.FP4E2M1X2]]):
        with pl.at(level=CORE):
            packed[:] = pl.add(packed, packed)  # <- here

    with rejected("two numbers", "pl.cast"):
        double(np.zeros((16, 32), u8))
