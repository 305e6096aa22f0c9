"""The two vector lanes of one block run side by side, through all its regions."""

import numpy as np

import pypto.language as pl

CORE, NONE = pl.Level.CORE_GROUP, pl.SplitMode.NONE


def test_the_lanes_hand_the_cube_different_tiles(faulty, warned, tensors):
    @pl.jit
    def entry(x, y):
        with pl.at(level=CORE):
            product = pl.matmul(x, x)
            for lane in pl.split_aiv(2, mode=pl.SplitMode.NONE):
                own = pl.add(pl.aiv_shard(product), pl.cast(lane, pl.FP32) if faulty else 1.0)
                joined = pl.aic_gather(own)  # <- here
            y[:] = pl.matmul(joined, x)

    warned(entry, tensors(32, 32), "lanes-disagree")


def test_they_push_different_tiles_by_hand(faulty, warned, tensors):
    Square = pl.Tensor[[32, 32], pl.FP32]
    step = 1.0 if faulty else 0.0

    @pl.program
    class Pair:
        @pl.function(type=pl.FunctionType.AIC)
        def cube(self, x: Square, y: pl.Out[Square]):
            given = pl.tpop_from_aiv(shape=[32, 32], dtype=pl.FP32, split=0)
            y[:] = pl.matmul(given, x)
            pl.tfree_to_aiv(given)

        @pl.function(type=pl.FunctionType.AIV, attrs={"split_aiv": True})
        def vector(self, x: Square):
            pl.tpush_to_aic(pl.add(x, pl.cast(pl.get_subblock_idx(), pl.FP32) * step), split=0)  # <- here

        @pl.function(type=pl.FunctionType.Group)
        def both(self, x: Square, y: pl.Out[Square]):
            self.cube(x, y)
            self.vector(x)

        @pl.function(type=pl.FunctionType.Orchestration)
        def main(self, x: Square, y: pl.Out[Square]):
            self.both(x, y)

    warned(Pair, tensors(32, 32), "lanes-disagree")


def test_the_end_of_a_region_is_no_barrier(faulty, warned, tensors):
    @pl.jit
    def entry(x, mid, y):
        with pl.at(level=CORE):
            for lane in pl.split_aiv(2, mode=NONE):
                mid[lane : lane + 1, :] = x  # <- here
            if not faulty:
                pl.system.syncall(core_type="aiv_only")
            for lane in pl.split_aiv(2, mode=NONE):
                y[lane : lane + 1, :] = mid[1 - lane : 2 - lane, :]  # <- here

    warned(entry, tensors(1, 2, 2), "race", "lane 0", "lane 1")


def test_a_round_trip_through_the_cube_orders_them(faulty, warned, tensors):
    @pl.jit
    def entry(x, mid, y):
        with pl.at(level=CORE):
            for lane in pl.split_aiv(2, mode=NONE):
                mid[lane * 32 : lane * 32 + 32, :] = pl.neg(x)  # <- here
                sent = pl.aic_gather(pl.exp(x))
            product = pl.matmul(sent, x)
            for lane in pl.split_aiv(2, mode=NONE):
                scale = pl.neg(x) if faulty else pl.neg(pl.aiv_shard(product))
                y[lane * 32 : lane * 32 + 32, :] = pl.mul(mid[32 - lane * 32 : 64 - lane * 32, :], scale)  # <- here
            y[64:96, :] = product

    warned(entry, tensors(32, 64, 96), "race")


def test_lanes_in_lockstep_may_store_the_same_values(faulty, warned, tensors):
    @pl.jit
    def entry(x, mid, y):
        with pl.at(level=CORE):
            for lane in pl.split_aiv(2, mode=NONE):
                mid[:] = pl.add(x, pl.cast(lane, pl.FP32) if faulty else 1.0)  # <- here
                sent = pl.aic_gather(pl.exp(x if faulty else mid))
            y[:] = pl.matmul(sent, x)

    warned(entry, tensors(32, 32, 32), "race")


def test_lanes_in_lockstep_write_into_one_cache_line(faulty, warned, tensors):
    step = 1 if faulty else 16

    @pl.jit
    def entry(x, y, flags):
        with pl.at(level=CORE):
            for lane in pl.split_aiv(2, mode=NONE):
                pl.write(flags, [lane * step], 1)  # <- here
                sent = pl.aic_gather(pl.exp(x))
            y[:] = pl.matmul(sent, x)

    warned(entry, [*tensors(32, 32), np.zeros(32, np.int32)], "cache-line")
