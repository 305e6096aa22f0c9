"""Scalar stores write back whole lines of 64 bytes."""

import numpy as np
import pytest

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


def test_blocks_that_write_neighbouring_numbers(faulty, judged):
    step = 15 if faulty else 16

    @pl.jit
    def entry(y):
        for block in pl.spmd(4):
            pl.write(y, [block * step], 1)  # <- here

    judged(entry, [np.zeros(64, np.int32)], "cache-line", "`y`[15:16]", "block 0", "block 1")


@pytest.mark.parametrize("tile_first", [False, True])
def test_a_number_beside_the_tile_of_another_task(faulty, warned, tensors, tile_first):
    column = 8 if faulty else 16

    @pl.jit.incore
    def tile(y: pl.InOut[pl.Tensor]):
        y[0:1, 0:8] = pl.full([1, 8], pl.FP32, 2.0)  # <- here

    @pl.jit
    def entry(y):
        with pl.manual_scope():
            if tile_first:
                tile(y)
            with pl.at(level=CORE):
                pl.write(y, [0, column], 1.0)  # <- here
            if not tile_first:
                tile(y)

    warned(entry, tensors(1), "cache-line")


def test_tasks_in_order_may_share_a_line(run_checked):
    @pl.jit
    def entry(y):
        for n in pl.range(4):
            with pl.at(level=CORE):
                pl.write(y, [n], pl.read(y, [n]) + 1)

    assert run_checked(entry, np.zeros(16, np.int32)).check_warnings == ()
