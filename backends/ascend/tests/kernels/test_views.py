"""Views of tensors that a kernel takes itself."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


def test_a_part_of_a_tensor_is_cut_at_its_edge(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, n: pl.Tensor, y: pl.Out[pl.Tensor], rows: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            part = pl.op.subview(x, [pl.read(n, [0]), 8], [8, 16])
            y[:, :] = pl.load(part, [1, 0], [4, 16])
            pl.write(rows, [0], pl.op.extent_of(part, 0))
        return y, rows

    x, y, rows = whole(16, 32, top=99), whole(4, 16), np.zeros(1, np.int32)
    on_chip(entry, x, np.array([10], np.int32), y, rows)
    assert_array_equal(y, x[11:15, 8:24])
    assert rows[0] == 6


def test_views_with_other_axes_shapes_and_dtypes(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, flipped: pl.Out[pl.Tensor], flat: pl.Out[pl.Tensor], halves: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            flipped[:, :] = pl.load(pl.op.view_axes(x, [1, 0]), [0, 0], [16, 8])
            flat[:, :] = pl.load(pl.op.view_shape(x, [2, 64]), [0, 0], [2, 64])
            halves[:, :] = pl.load(pl.op.view_dtype(x, pl.INT16), [2, 16], [4, 16])
        return flipped, flat, halves

    x, flipped, flat, halves = whole(8, 16, top=99), whole(16, 8), whole(2, 64), whole(4, 16, dtype=np.int16)
    on_chip(entry, x, flipped, flat, halves)
    assert_array_equal(flipped, x.T)
    assert_array_equal(flat, x.reshape(2, 64))
    assert_array_equal(halves, x.view(np.int16)[2:6, 16:])


@pytest.mark.parametrize("choice", [0, 1])
def test_a_branch_chooses_a_view(on_chip, whole, choice):
    @pl.jit
    def entry(x: pl.Tensor, n: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            if pl.read(n, [0]) > 0:
                part = pl.op.retype(pl.op.subview(x, [4, 0], [4, 16]), [4, 16], pl.TensorLayout.ND, True)
            else:
                part = pl.op.no_tensor([4, 16], pl.FP32, pl.TensorLayout.ND, True)
            if pl.read(n, [0]) > 0:
                y[:, :] = pl.load(part, [0, 0], [4, 16])
        return y

    x, y = whole(8, 16, top=99), np.ones((4, 16), np.float32)
    on_chip(entry, x, np.array([choice], np.int32), y)
    assert_array_equal(y, x[4:] if choice else 1)


@pytest.mark.parametrize("steps", [0, 3])
def test_loops_and_branches_choose_between_tensors(on_chip, whole, steps):
    @pl.jit
    def entry(a: pl.InOut[pl.Tensor], b: pl.InOut[pl.Tensor], counts: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            old, new = a, b
            for _ in pl.range(pl.read(counts, [0])):
                new[:] = pl.matmul(old, old) - pl.read(old, [0, 1])
                old, new = new, old
            last = old if pl.read(counts, [0]) > 0 else new
            y[:] = last[:]

    a, b, y = np.eye(16, k=1, dtype=np.float32), whole(16, 16), np.zeros((16, 16), np.float32)
    expected = a.copy() if steps else b.copy()
    for _ in range(steps):
        expected = expected @ expected - expected[0, 1]
    on_chip(entry, a, b, np.int32([steps]), y)
    assert_array_equal(y, expected)
