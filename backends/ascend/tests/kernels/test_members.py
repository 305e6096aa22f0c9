"""Groups whose kernels talk through pipes, merged into one mixed kernel."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto_core import UnsupportedError

CORE = pl.Level.CORE_GROUP
Square = pl.Tile[[16, 16], pl.FP32]


def test_loops_and_branches_that_depend_on_data_go_in_step(on_chip, whole):
    @pl.jit
    def entry(a: pl.Tensor, counts: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.cluster():
            with pl.at(level=CORE):
                for row in pl.range(0, 16 * pl.read(counts, [0]), 16):
                    if row != 16:
                        pl.tpush_to_aiv(pl.matmul(a[row : row + 16, :], a[0:16, :]), split=0)
            with pl.at(level=CORE):
                total = y[:]
                for left in pl.range(pl.read(counts, [0]), 0, -1):
                    if left != 3:
                        tile: Square = pl.tpop_from_aic()
                        total = total + tile * left
                        pl.tfree_to_aic(tile)
                y[:] = total

    a, y = whole(64, 16), np.zeros((16, 16), np.float32)
    on_chip(entry, a, np.int32([4]), y)
    assert_array_equal(y, (4 * a[:16] + 2 * a[32:48] + a[48:]) @ a[:16])


def one_ahead(is_constant):
    @pl.jit
    def entry(a: pl.Tensor, counts: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.cluster():
            with pl.at(level=CORE):
                for n in pl.range(3 if is_constant else pl.read(counts, [0])):
                    pl.tpush_to_aiv(pl.matmul(a[16 * n : 16 * n + 16, :], a[0:16, :]), split=0)
            with pl.at(level=CORE):
                first: Square = pl.tpop_from_aic()
                pl.tfree_to_aic(first)
                for n in pl.range(2):
                    tile: Square = pl.tpop_from_aic()
                    y[16 * n : 16 * n + 16, :] = tile - first
                    pl.tfree_to_aic(tile)

    return entry


def test_a_loop_that_is_out_of_step_is_unrolled_or_refused(on_chip, whole):
    a, y = whole(48, 16), np.zeros((32, 16), np.float32)
    on_chip(one_ahead(True), a, np.int32([3]), y)
    assert_array_equal(y, (a[16:] - np.tile(a[:16], (2, 1))) @ a[:16])
    with pytest.raises(UnsupportedError, match=r"test_members.py:\d+: .* in step"):
        on_chip(one_ahead(False), a, np.int32([3]), y)
