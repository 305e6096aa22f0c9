"""Work that no result depends on is left out, and the twin that does depend on it keeps it."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto_machine.code import instructions

CORE = pl.Level.CORE_GROUP


def named(kernel, name):
    return [instruction for instruction in instructions(kernel.code) if instruction.name == name]


def test_a_gather_along_rows_is_one_instruction_with_no_range_check(on_chip, machine_code, whole):
    @pl.jit
    def entry(x: pl.Tensor, places: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.gather(x[:, :], dim=-1, index=places[:, :])
        return y

    x, places, y = whole(4, 32, top=99), whole(4, 64, dtype=np.int32, top=15) + 15, whole(4, 64)
    on_chip(entry, x, places, y)
    assert_array_equal(y, np.take_along_axis(x, places, axis=1))
    kernel = machine_code(entry, x, places, y)
    assert not named(kernel, "TCMP")
    assert [gather.target.valid for gather in named(kernel, "TGATHER")] == [(1, 256)]


@pytest.mark.parametrize("stored", [5, 16])
def test_an_operand_is_cleared_only_if_its_padding_is_stored(on_chip, machine_code, whole, stored):
    @pl.jit
    def entry(x: pl.Tensor, w: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            product = pl.matmul(pl.slice(x, [16, 32], [0, 0], valid_shape=[5, 32]), w[:, :])
            y[:, :] = pl.set_validshape(product, stored, 16)
        return y

    x, w, y = whole(16, 32), whole(32, 16), np.full((16, 16), 7, np.float32)
    on_chip(entry, x, w, y)
    assert_array_equal(y, np.vstack([x[:5] @ w, np.full((11, 16), 0 if stored == 16 else 7)]))
    assert len(named(machine_code(entry, x, w, y), "TEXPANDS")) == (stored == 16)


def test_a_valid_box_is_followed_through_the_first_round_of_a_sum(on_chip, machine_code, whole):
    @pl.jit
    def entry(x: pl.Tensor, w: pl.Tensor, rows: pl.Scalar[pl.INDEX], y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            total = pl.create_tensor([16, 16], dtype=pl.FP32)
            for k in pl.pipeline(0, 160, 32, stage=2):
                part = pl.slice(x, [16, 32], [0, k], valid_shape=[rows, 32])
                if k == 0:
                    total = pl.matmul(part, w[k : k + 32, :])
                else:
                    total = pl.matmul_acc(total, part, w[k : k + 32, :])
            y[:, :] = total
        return y

    x, w, y = whole(16, 160), whole(160, 16), np.full((16, 16), 7, np.float32)
    on_chip(entry, x, w, 3, y)
    assert_array_equal(y, np.vstack([x[:3] @ w, np.full((13, 16), 7)]))
    assert not named(machine_code(entry, x, w, pl.RUNTIME, y), "TEXPANDS")


def test_a_box_that_shrinks_from_round_to_round_keeps_its_zeros(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            last = pl.full([8, 16], pl.FP32, 1.0)
            for i in pl.range(4):
                y[i * 8 : i * 8 + 8, :] = pl.set_validshape(last, 2 + i, 16)
                last = pl.set_validshape(pl.slice(x, [8, 16], [i * 8, 0], valid_shape=[2 + i, 16]), 8, 16)
        return y

    x, y = whole(32, 16), np.full((32, 16), 7, np.float32)
    expected = y.copy()
    expected[:2] = 1
    for i in range(1, 4):
        expected[i * 8 : i * 8 + 2 + i] = np.vstack([x[i * 8 - 8 : i * 8 - 7 + i], np.zeros((1, 16))])
    on_chip(entry, x, y)
    assert_array_equal(y, expected)


def test_rows_that_are_not_stored_are_not_computed(on_chip, machine_code, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            part = pl.slice(x, [16, 64], [0, 0], valid_shape=[3, 64])
            y[:, :] = pl.cast(pl.row_expand_sub(part, pl.row_max(part)), pl.FP16)
        return y

    x, y = whole(16, 64), np.zeros((16, 64), np.float16)
    on_chip(entry, x, y)
    assert_array_equal(y, np.vstack([x[:3] - x[:3].max(axis=1, keepdims=True), np.zeros((13, 64))]))
    kernel = machine_code(entry, x, y)
    assert [each.target.valid for each in named(kernel, "TROWEXPANDSUB") + named(kernel, "TCVT")] == [(3, 64)] * 2


def test_widening_and_narrowing_again_is_no_work(on_chip, machine_code, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.cast(pl.cast(x[:, :], pl.FP32), pl.BF16)
        return y

    x, y = (whole(4, 16, dtype=ml_dtypes.bfloat16) for _ in range(2))
    on_chip(entry, x, y)
    assert_array_equal(y, x)
    assert not named(machine_code(entry, x, y), "TCVT")


@pytest.mark.parametrize(("transposes", "rows"), [(False, 16), (True, 32)])
def test_a_product_of_bytes_has_16_rows_unless_its_left_is_transposed(on_chip, machine_code, whole, transposes, rows):
    @pl.jit
    def entry(x: pl.Tensor, w: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.matmul(x[:, :], w[:, :], a_trans=transposes, out_dtype=pl.INT32)
        return y

    left, w, y = whole(16, 64, dtype=np.int8), whole(64, 32, dtype=np.int8), np.zeros((16, 32), np.int32)
    x = np.ascontiguousarray(left.T) if transposes else left
    on_chip(entry, x, w, y)
    assert_array_equal(y, left.astype(np.int32) @ w)
    assert [product.target.rows for product in named(machine_code(entry, x, w, y), "TMATMUL")] == [rows]


def test_parts_of_a_product_leave_acc_without_the_vector_core(on_chip, machine_code, whole):
    @pl.jit
    def entry(x: pl.Tensor, w: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            product = pl.matmul(x[:, :], w[:, :])
            for i in pl.range(4):
                y[48 - i * 16 : 64 - i * 16, 0:40] = product[i * 16 : i * 16 + 16, 464:504]
        return y

    x, w, y = whole(64, 16), whole(16, 512), whole(64, 40)
    on_chip(entry, x, w, y)
    assert_array_equal(y, (x @ w)[:, 464:504].reshape(4, 16, 40)[::-1].reshape(64, 40))
    assert not machine_code(entry, x, w, y).vector
