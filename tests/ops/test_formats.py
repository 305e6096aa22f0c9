"""Data whose order in memory is not its order in a tile: MX scales and pairs of FP4."""

import numpy as np
import pytest

import pypto.language as pl
from pypto.host.tensors import PackedOutput, unpacked


@pytest.mark.parametrize("layout", [pl.MX_A_ZZ, pl.MX_B_NN])
def test_a_load_unpacks_mx_scales(compute, layout):
    shape, corner, box = ([32, 6], [16, 2], [16, 4]) if layout is pl.MX_A_ZZ else ([6, 32], [2, 16], [4, 16])

    @pl.jit.incore
    def kernel(scales: pl.Tensor[shape, pl.UINT8, layout], out: pl.Out[pl.Tensor]):
        out[:] = pl.load(scales, corner, box, target_memory=pl.Mem.Mat)

    @pl.jit
    def unpack(scales: pl.Tensor, out: pl.Out[pl.Tensor]):
        kernel(scales, out)

    logical, out = np.arange(192, dtype=np.uint8).reshape(32, 6), np.zeros(box, np.uint8)
    blocks = [logical[line : line + 16, group : group + 2] for line in (0, 16) for group in (0, 2, 4)]
    compute(unpack, np.concatenate(blocks).reshape(shape), out)
    np.testing.assert_array_equal(out if layout is pl.MX_A_ZZ else out.T, logical[16:, 2:])


def test_mx_scales_have_no_views(compute, rejected):
    @pl.jit
    def sliced(scales: pl.Tensor[[32, 2], pl.UINT8, pl.MX_A_ZZ]):
        top = scales[0:16, :]  # <- here

    with rejected("packed MX scales"):
        compute(sliced, np.zeros((32, 2), np.uint8))


def test_mx_scales_may_be_extreme_where_their_product_is_not(compute):
    @pl.jit
    def product(a: pl.Tensor, large: pl.Tensor, small: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            out[:] = pl.matmul_mx(a, large, a, small)

    a, out = np.full((32, 32), 16, pl.FP8E4M3FN.numpy), np.zeros((32, 32), np.float32)
    compute(product, a, np.full((32, 1), 253, np.uint8), np.full((1, 32), 1, np.uint8), out)
    np.testing.assert_array_equal(out, 32 * 16 * 16)


def test_fp4_pairs_hold_the_first_element_in_the_low_bits():
    pairs = np.array([[0x21, 0x7F]], np.uint8)
    elements = unpacked(pairs)
    assert elements.astype(np.float32).tolist() == [[0.5, 1, -6, 6]]
    PackedOutput(pairs)[...] = elements[:, ::-1]
    assert pairs.tolist() == [[0xF7, 0x12]]
