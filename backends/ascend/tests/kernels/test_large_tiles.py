"""Tiles that are too large for one instruction or one buffer, and go in parts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl

CORE = pl.Level.CORE_GROUP


def test_a_product_with_a_bias_and_an_activation(on_chip, whole):
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, bias: pl.Tensor, c: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            total = pl.relu(pl.matmul_bias(a, b, bias))
            pl.store(pl.set_validshape(total - pl.row_max(total), 290, 200), [3, 0], c)

    a, b, bias, c = whole(300, 32, dtype="f2"), whole(32, 208, dtype="f2"), whole(1, 208), np.ones((296, 208), "f4")
    on_chip(entry, a, b, bias, c)
    total = np.maximum(np.float32(a) @ np.float32(b) + bias, 0)
    expected = (total - total.max(axis=1, keepdims=True))[:290, :200]
    assert_array_equal(c, np.pad(expected, ((3, 3), (0, 8)), constant_values=1))


def test_a_sum_of_products_that_a_loop_carries(on_chip, whole):
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, c: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            acc = pl.create_tensor([272, 272], dtype=pl.INT32)
            for k in pl.range(0, 96, 32):
                if k == 0:
                    acc = pl.matmul(a[:, k : k + 32], b[k : k + 32, :])
                else:
                    acc = pl.matmul_acc(acc, a[:, k : k + 32], b[k : k + 32, :])
            pl.store(acc, [0, 0], c, atomic=pl.AtomicType.Add)

    a, b, c = whole(272, 96, dtype="i1"), whole(96, 272, dtype="i1"), np.ones((272, 272), np.int32)
    on_chip(entry, a, b, c)
    assert_array_equal(c, np.int32(a) @ np.int32(b) + 1)


def test_a_batch_of_products(on_chip, whole):
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            c[:] = pl.matmul(a, b, b_trans=True)

    a, b, c = whole(2, 3, 64, 32), whole(2, 1, 256, 32), np.zeros((2, 3, 64, 256), np.float32)
    on_chip(entry, a, b, c)
    assert_array_equal(c, a @ b.swapaxes(-1, -2))


def test_more_rows_than_one_transfer_moves(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, 2:10] = x[:, 1:9]

    x, y = whole(4200, 12), np.zeros((4200, 12), np.float32)
    on_chip(entry, x, y)
    assert_array_equal(y, np.pad(x[:, 1:9], ((0, 0), (2, 2))))


@pytest.mark.parametrize("shape", [(200, 16), (70, 128)])
def test_a_packed_mask_of_many_rows(on_chip, whole, shape):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:] = pl.sels(pl.tile.cmps(x, 0.0, cmp_type=4), x, x, -9.0)

    x, y = whole(*shape), np.zeros(shape, np.float32)
    on_chip(entry, x, y)
    assert_array_equal(y, np.where(x > 0, x, -9))


@pytest.mark.parametrize("counts", [(4096, 64), (4100, 32, 32, 32)])
def test_lists_that_are_longer_than_one_merge_takes(on_chip, whole, counts):
    long, short = 2 * counts[0], 2 * counts[1]

    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            first, second = x[:, :long], x[:, long : long + short]
            if len(counts) == 2:
                y[:] = pl.mrgsort(first, second)
            else:
                y[:] = pl.mrgsort(first, second, x[:, long + short : long + 2 * short], x[:, long + 2 * short :])

    keys = np.concatenate([np.sort(whole(count, top=500))[::-1] for count in counts])
    records = np.stack([keys, np.arange(len(keys), dtype=np.float32)], axis=1)
    y = np.zeros((1, records.size), np.float32)
    on_chip(entry, records.reshape(1, -1), y)
    assert_array_equal(y.reshape(-1, 2), records[np.argsort(-keys, kind="stable")])


def test_a_long_list_of_a_run_time_length_is_merged_only_within_the_limit(on_chip):
    @pl.jit
    def entry(x: pl.Tensor, counts: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            y[:] = pl.mrgsort(pl.set_validshape(x[:, :8192], 1, pl.read(counts, [0])), x[:, 8192:])

    keys = np.concatenate([np.arange(4096, 0, -1), [4095.5, 4094.5, 1, 0]]).astype(np.float32)
    x, y = np.repeat(keys, 2)[None], np.zeros((1, 8200), np.float32)
    on_chip(entry, x, np.int32([8]), y)
    assert y[0, :18:2].tolist() == [4096, 4095.5, 4095, 4094.5, 4094, 4093, 1, 0, 0]
    with pytest.raises(pypto.Error, match="at most 4095 valid records"):
        on_chip(entry, x, np.int32([8192]), y)
