"""Garbage that passes through a matmul."""

import pytest

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


@pytest.mark.parametrize(("rows", "columns"), [(5, 32), (32, 8)])
def test_the_padding_of_an_operand(faulty, judged, tensors, rows, columns):
    box = (32, 32) if faulty else (rows, columns)

    @pl.jit
    def entry(x, y):
        with pl.at(level=CORE):
            left = pl.load(x, [0, 0], [32, 32], valid_shape=[rows, 32])
            right = pl.load(x, [0, 0], [32, 32], valid_shape=[32, columns])
            y[:] = pl.set_validshape(pl.matmul(left, right), box[0], box[1])  # <- here

    judged(entry, tensors(32, 32), "uninitialized", "[5:32, 0:32]" if rows == 5 else "[0:32, 8:32]")


def test_padding_that_may_reach_an_accumulator(faulty, warned, tensors):
    rows = 32 if faulty else 5

    @pl.jit
    def entry(x, y):
        with pl.at(level=CORE):
            left = pl.load(x, [0, 0], [32, 32], valid_shape=[5, 32])
            total = pl.matmul_acc(pl.matmul(x, x), left, x)  # <- here
            y[:] = pl.set_validshape(total, rows, 32)  # <- here

    warned(entry, tensors(32, 32), "uninitialized", "[5:32, 0:32]")
