"""`pl.sel` reads an integer mask as 0 and 1, or as packed bits, however the mask has reached it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


@pl.jit.inline
def above(x, number, packed):
    return pl.tile.cmps(x, number, cmp_type=4) if packed else pl.cmp(x, number, cmp_type=4)


@pl.jit.incore
def choose(mask, x, y: pl.Out[pl.Tensor]):
    y[:] = pl.sel(mask, x, x * 0)


@pytest.mark.parametrize("backend", ["sim", "cpu"])
@pytest.mark.parametrize("packed", [False, True], ids=["numbers", "bits"])
@pytest.mark.parametrize("way", ["branch", "loop", "block", "kernel"])
def test_a_mask_keeps_its_meaning(compute, way, packed):
    @pl.jit
    def select(x, y):
        if way in ("block", "kernel"):
            with pl.at(level=CORE):
                mask = above(x, 20, packed)
        if way == "kernel":
            choose(mask, x, y)
        else:
            with pl.at(level=CORE):
                if way == "branch":
                    mask = above(x, 20, packed) if x[0, 1] > 0 else above(x, 6, packed)
                if way == "loop":
                    mask = pl.full([2, 32], pl.UINT8, 0)
                    for _ in pl.range(2):
                        y[:] = pl.sel(mask, x, x * 0)
                        mask = above(x, 20, packed)
                else:
                    y[:] = pl.sel(mask, x, x * 0)

    x = np.arange(64, dtype=np.uint8).reshape(2, 32)  # with 32 columns, both kinds of mask have one type
    y = np.zeros_like(x)
    compute(select, x, y)
    assert_array_equal(y, np.where(x > 20, x, 0))


def test_a_mask_of_either_kind_is_refused(compute, rejected):
    @pl.jit
    def select(x):
        with pl.at(level=CORE):
            mask = above(x, 20, True) if x[0, 1] > 0 else above(x, 20, False)
            x[:] = pl.sel(mask, x, x * 0)  # <- here

    with rejected("packed bits", "0 and 1"):
        compute(select, np.zeros((2, 32), np.uint8))
