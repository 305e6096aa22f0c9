"""`split_aiv` regions that are written on whole tiles, of which each lane takes half."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl

UP_DOWN, LEFT_RIGHT = pl.SplitMode.UP_DOWN, pl.SplitMode.LEFT_RIGHT
CORE = pl.Level.CORE_GROUP
MODES = [(UP_DOWN, 0), (LEFT_RIGHT, 1)]


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 13


def lanes(shape, axis):
    """The lane that has each element. Of an odd extent, lane 0 has the greater part."""
    return (np.indices(shape)[axis] >= -(-shape[axis] // 2)).astype(np.float32)


@pytest.mark.parametrize(("mode", "axis"), MODES)
@pytest.mark.parametrize("shape", [(16, 32), (7, 19), (2, 2)])
def test_each_lane_loads_computes_and_stores_its_half(compute_and_reparse, mode, axis, shape):
    rows, cols = shape

    @pl.jit
    def marked(x: pl.Tensor, bias: pl.Tensor, y: pl.InOut[pl.Tensor]):
        for lane in pl.split_aiv(2, mode=mode):
            own = pl.full([rows, cols], pl.FP32, lane * 100)
            y[1 : rows + 1, 2 : cols + 2] = pl.col_expand_add(own + x, bias[:])

    x, bias, y = counting(*shape), counting(1, cols), np.full((rows + 3, cols + 4), -1, np.float32)
    compute_and_reparse(marked, x, bias, y)
    assert_array_equal(y, np.pad(x + bias + 100 * lanes(shape, axis), ((1, 2), (2, 2)), constant_values=-1))


@pytest.mark.parametrize("count", [0, 3, 8, 11])
def test_a_valid_box_is_shared_out(compute, count):
    @pl.jit
    def marked(x: pl.Tensor, counts: pl.Tensor, y: pl.InOut[pl.Tensor], padded: pl.Out[pl.Tensor]):
        for _ in pl.split_aiv(2, mode=UP_DOWN):
            rows = pl.read(counts, [0])
            tile = pl.load(x, [0, 0], [15, 8], valid_shape=[rows, 8]) + pl.get_subblock_idx()
            pl.store(pl.fillpad(tile), [0, 0], padded)
            pl.store(pl.set_validshape(tile, rows, 4), [0, 0], y)

    x, (y, padded) = counting(15, 8), np.full((2, 16, 8), -1, np.float32)
    compute(marked, x, np.array([count], np.int32), y, padded)
    wanted = (x + lanes(x.shape, 0))[:count]
    assert_array_equal(y, np.pad(wanted[:, :4], ((0, 16 - count), (0, 4)), constant_values=-1))
    assert_array_equal(padded, np.vstack([wanted, np.zeros((15 - count, 8)), np.full((1, 8), -1)]))


def test_the_split_follows_a_reshape_and_a_loop(compute_and_reparse):
    @pl.jit
    def sums(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        for lane in pl.split_aiv(2, mode=UP_DOWN):
            total = pl.full([16, 1], pl.FP32, 0)
            for n in pl.range(3):
                if n != 1:
                    total = total + pl.row_sum(x[n]) + lane
            y[:] = pl.reshape(total, [1, 16])

    x, y = counting(3, 16, 8), np.zeros((1, 16), np.float32)
    compute_and_reparse(sums, x, y)
    assert_array_equal(y, x[::2].sum(axis=(0, 2)) + 2 * lanes((1, 16), 1))


@pytest.mark.parametrize(("mode", "axis"), MODES)
def test_masks_and_tiles_that_enter_or_leave_are_halved_too(compute_and_reparse, mode, axis):
    @pl.jit
    def chosen(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            whole = pl.load(x, [0, 0], [6, 32])
            for lane in pl.split_aiv(2, mode=mode):
                tile = pl.sel(pl.cmps(whole, 5.0, cmp_type=4), whole, whole * 0.0 - lane)
            pl.store(tile, [0, 0], y)

    x, y = counting(6, 32), np.zeros((6, 32), np.float32)
    compute_and_reparse(chosen, x, y)
    assert_array_equal(y, np.where(x > 5, x, -lanes(x.shape, axis)))


def test_a_position_in_a_tile_counts_from_the_start_of_the_half(compute):
    @pl.jit
    def relative(x: pl.Tensor, y: pl.Out[pl.Tensor], heads: pl.Out[pl.Tensor]):
        for _ in pl.split_aiv(2, mode=UP_DOWN):
            tile = x[:]
            y[:] = pl.col_expand_sub(tile, tile[0:1, :])
            heads[:] = tile[0:4, :]

    x, y, heads = counting(8, 8), np.zeros((8, 8), np.float32), np.zeros((4, 8), np.float32)
    compute(relative, x, y, heads)
    assert_array_equal(y, x - np.repeat(x[::4], 4, axis=0))
    assert_array_equal(heads, x[[0, 1, 4, 5]])


def test_both_lanes_take_a_unit_axis_whole(run_checked):
    @pl.jit
    def add(x: pl.Tensor, total: pl.InOut[pl.Tensor], copy: pl.Out[pl.Tensor]):
        for _ in pl.split_aiv(2, mode=UP_DOWN):
            pl.assemble(total, x[:], [0, 0], atomic=pl.AtomicType.Add)
            copy[:] = x[:]

    x, (total, copy) = counting(1, 8), np.zeros((2, 1, 8), np.float32)
    run_checked(add, x, total, copy)
    assert_array_equal(total, 2 * x)
    assert_array_equal(copy, x)


def test_a_region_that_cannot_be_halved_runs_whole(compute):
    @pl.jit
    def sums(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        for _ in pl.split_aiv(2, mode=UP_DOWN):
            y[:] = pl.col_sum(x)

    @pl.jit
    def by_lane(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        for lane in pl.split_aiv(2, mode=UP_DOWN):
            y[lane : lane + 1, :] = pl.col_sum(x) + lane

    x, y = counting(8, 8), np.zeros((2, 8), np.float32)
    compute(sums, x, y[:1])
    assert_array_equal(y[0], x.sum(axis=0))
    with pytest.warns(pypto.PyptoWarning, match="from being halved"):
        compute(by_lane, x, y)
    assert_array_equal(y, x.sum(axis=0) + lanes(y.shape, 0))


def test_a_tensor_that_is_filled_in_place_is_filled_whole(compute):
    @pl.jit
    def repeated(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        for _ in pl.split_aiv(2, mode=LEFT_RIGHT):
            pl.expand_clone(x[:], y)

    x, y = counting(1, 16), np.zeros((4, 16), np.float32)
    compute(repeated, x, y)
    assert_array_equal(y, np.tile(x, (4, 1)))
