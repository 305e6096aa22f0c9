"""The cube and the vector lanes of one kernel."""

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


def test_the_cube_loads_what_the_vector_part_has_stored(faulty, warned, tensors):
    @pl.jit
    def entry(x, mid, y):
        with pl.at(level=CORE):
            mid[:] = pl.exp(x)  # <- here
            if not faulty:
                pl.system.syncall()
            y[:] = pl.matmul(mid[0:32, :], x)  # <- here

    warned(entry, tensors(32, 32, 32), "mixed-kernel", "vector part writes", "cube part reads")


def test_a_tile_that_crosses_orders_the_parts(faulty, warned, tensors):
    @pl.jit
    def entry(x, w, y):
        with pl.at(level=CORE):
            product = pl.matmul(x[0:32, :], w)  # <- here
            x[:] = pl.exp(w if faulty else product)  # <- here
            y[:] = product

    warned(entry, tensors(32, 32, 32), "mixed-kernel", "cube part reads")


def test_the_vector_part_may_load_what_the_cube_has_stored(run_checked, tensors):
    @pl.jit
    def entry(x, mid, y):
        with pl.at(level=CORE):
            mid[:] = pl.matmul(x, x)
            y[:] = pl.neg(mid[0:32, :])

    assert run_checked(entry, *tensors(32, 32, 32)).check_warnings == ()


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
