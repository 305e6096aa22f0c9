"""The cube and the vector part of one kernel."""

import pytest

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


def test_the_load_must_stand_in_the_block_of_the_store(faulty, warned, tensors):
    @pl.jit
    def entry(x, mid, y):
        with pl.at(level=CORE):
            for row in pl.range(0, 64, 32):
                mid[row : row + 32, :] = pl.matmul(x, x)  # <- here
                if not faulty:
                    y[row : row + 32, :] = pl.neg(mid[row : row + 32, :])
            if faulty:
                y[:] = pl.neg(mid)  # <- here

    warned(entry, tensors(32, 64, 64), "mixed-kernel", "cube part writes")


@pytest.mark.parametrize("side", ["aiv_only", "aic_only"])
def test_a_barrier_for_one_kind_of_core_does_not_order_the_parts(faulty, warned, tensors, side):
    @pl.jit
    def entry(x, mid, y):
        with pl.at(level=CORE):
            mid[:] = pl.exp(x)  # <- here
            pl.system.syncall(core_type=side if faulty else "mix")
            y[:] = pl.matmul(mid, x)  # <- here

    warned(entry, tensors(32, 32, 32), "mixed-kernel")


def test_the_vector_part_reads_one_number_of_a_stored_product(faulty, warned, tensors):
    @pl.jit
    def entry(x, mid, y):
        with pl.at(level=CORE):
            mid[0:32, :] = pl.matmul(x, x)  # <- here
            y[:] = pl.mul(x, pl.read(mid, [31 if faulty else 32, 0]))  # <- here

    warned(entry, tensors(32, 33, 32), "mixed-kernel", "vector part reads")
