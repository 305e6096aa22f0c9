"""`split_aiv` regions: what each lane sees, where the lanes meet, and what they keep in between."""

import numpy as np
import pytest

import pypto
import pypto.language as pl

NONE, UP_DOWN, LEFT_RIGHT = pl.SplitMode.NONE, pl.SplitMode.UP_DOWN, pl.SplitMode.LEFT_RIGHT
CORE = pl.Level.CORE_GROUP


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 13


@pytest.mark.parametrize(("mode", "axis"), [(UP_DOWN, 0), (LEFT_RIGHT, 1)])
def test_lanes_take_halves_and_the_cube_gets_them_back(compute_and_reparse, mode, axis):
    @pl.jit
    def chain(a: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            product = pl.matmul(a, a)
            for lane in pl.split_aiv(2, mode=mode):
                whole = pl.aic_gather(pl.aiv_shard(product) + lane * 100)
            out[:] = pl.matmul(whole, a)

    a, out = counting(16, 16), np.zeros((16, 16), np.float32)
    compute_and_reparse(chain, a, out)
    np.testing.assert_array_equal(out, (a @ a + np.expand_dims(np.repeat([0, 100], 8), 1 - axis)) @ a)


@pytest.mark.parametrize("rows", [0, 3, 9, 10, 17])
def test_a_ragged_odd_tile_leaves_each_lane_its_part(compute, rows):
    @pl.jit
    def halves(a: pl.Tensor, count: pl.Tensor, out: pl.Out[pl.Tensor], joined: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            tile = pl.load(a, [0, 0], [17, 8], [pl.read(count, [0]), 8])
            for lane in pl.split_aiv(2, mode=UP_DOWN):
                half = pl.aiv_shard(tile)
                pl.store(half, [lane * 10, 0], out)
                whole = pl.aic_gather(half)
            pl.store(whole, [0, 0], joined)

    a, (out, joined) = counting(17, 8), np.full((2, 20, 8), -1, np.float32)
    compute(halves, a, np.array([rows], np.int32), out, joined)
    expected = np.full((20, 8), -1.0)
    expected[:rows] = a[:rows]
    np.testing.assert_array_equal(joined, expected)
    np.testing.assert_array_equal(out, np.insert(expected, 9, -1, axis=0)[:20])


def test_each_lane_keeps_its_own_values_across_regions_and_loops(compute_and_reparse):
    @pl.jit
    def running_sum(a: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            row = pl.get_subblock_idx() * 8
            for lane in pl.split_aiv(2, mode=NONE):
                total = pl.full([8, 16], pl.FP32, lane)
            for step in pl.range(3):
                product = pl.matmul(a, a)
                if step != 1:
                    for lane in pl.split_aiv(2, mode=UP_DOWN):
                        total = total + pl.aiv_shard(product)
            for lane in pl.split_aiv(2, mode=NONE):
                pl.store(total, [row, 0], out)

    a, out = counting(16, 16), np.zeros((16, 16), np.float32)
    compute_and_reparse(running_sum, a, out)
    np.testing.assert_array_equal(out, 2 * a @ a + np.repeat([0, 1], 8)[:, None])


@pytest.mark.parametrize(("mode", "times"), [(NONE, 2), (UP_DOWN, 1)])
def test_only_mode_none_repeats_the_whole_body(compute, mode, times):
    @pl.jit
    def add(a: pl.Tensor, out: pl.InOut[pl.Tensor]):
        for _ in pl.split_aiv(2, mode=mode):
            pl.assemble(out, a[:], [0, 0], atomic=pl.AtomicType.Add)

    a, out = counting(8, 8), np.zeros((8, 8), np.float32)
    compute(add, a, out)
    np.testing.assert_array_equal(out, times * a)


def test_a_barrier_in_a_region_holds_both_lanes_of_every_block(compute_and_reparse):
    @pl.jit
    def rotate(ring: pl.InOut[pl.Tensor]):
        for block in pl.spmd(24):
            for lane in pl.split_aiv(2, mode=NONE):
                me = 2 * block + lane
                for _ in pl.range(3):
                    next_one = pl.read(ring, [(me + 1) % 48])
                    pl.system.syncall(core_type="aiv_only")
                    pl.write(ring, [me], next_one)
                    pl.system.syncall(core_type="aiv_only")

    ring = np.arange(48, dtype=np.int32)
    compute_and_reparse(rotate, ring)
    np.testing.assert_array_equal(ring, np.roll(np.arange(48), -3))


def test_a_kernel_that_is_marked_for_both_lanes_runs_on_both(compute):
    @pl.program
    class Marked:
        @pl.function(type=pl.FunctionType.AIV, attrs={"split_aiv": True})
        def vector(self, out: pl.Out[pl.Tensor[[2], pl.INT32]]):
            out[pl.get_subblock_idx()] = 7

        @pl.function(type=pl.FunctionType.Orchestration)
        def main(self, out: pl.Out[pl.Tensor[[2], pl.INT32]]):
            self.vector(out)

    out = np.zeros(2, np.int32)
    compute(Marked, out)
    assert out.tolist() == [7, 7]


def test_events_pass_from_the_lanes_to_the_cube(compute_and_reparse):
    @pl.jit
    def hand_over(event: pl.Tensor, scratch: pl.InOut[pl.Tensor], out: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            for lane in pl.split_aiv(2, mode=NONE):
                scratch[lane * 8 : lane * 8 + 8, :] = pl.full([8, 16], pl.FP32, lane + 1)
                pl.system.sync_set(pl.read(event, [0]), pipe=pl.PipeType.MTE3, ffts_mode=2, core_type="aiv")
            pl.system.sync_wait(4, pipe=pl.PipeType.MTE2, core_type="aic")
            out[:] = pl.matmul(scratch, scratch)

    scratch, out = np.zeros((2, 16, 16), np.float32)
    compute_and_reparse(hand_over, np.array([4], np.int32), scratch, out)
    assert out[:, 0].tolist() == [24] * 8 + [48] * 8
    with pytest.raises(pypto.Error, match="deadlock"):
        compute_and_reparse(hand_over, np.array([3], np.int32), scratch, out)


def test_lanes_that_part_before_a_barrier_are_refused(compute, rejected):
    @pl.jit
    def parted(out: pl.Out[pl.Tensor]):
        for lane in pl.split_aiv(2, mode=NONE):
            if lane == 0:  # <- here
                pl.system.syncall()
            pl.write(out, [lane], 1)

    with rejected("part ways"):
        compute(parted, np.zeros(2, np.int32))


def test_the_cube_cannot_use_a_value_that_was_not_gathered(compute, rejected):
    @pl.jit
    def unnamed(a: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            for lane in pl.split_aiv(2, mode=NONE):
                mine = a[:] + lane
            out[:] = pl.matmul(mine, a)  # <- here

    with rejected("aic_gather"):
        compute(unnamed, counting(16, 16), counting(16, 16))


def test_a_shard_needs_a_region(compute, rejected):
    @pl.jit
    def loose(a: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            out[:] = pl.aiv_shard(a[:])  # <- here

    with rejected("split_aiv"):
        compute(loose, counting(16, 16), counting(16, 16))
