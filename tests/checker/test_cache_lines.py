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


def test_a_number_beside_the_tile_of_another_block(faulty, warned, tensors):
    column = 8 if faulty else 16

    @pl.jit
    def entry(x, y):
        for block in pl.spmd(2):
            if block == 0:
                y[:, 0:8] = x[:, 0:8]  # <- here
            else:
                pl.write(y, [0, column], 1.0)  # <- here

    warned(entry, tensors(1, 1), "cache-line", "our Ascend backend avoids the cache")


def test_blocks_that_scatter_into_one_line(faulty, warned, tensors):
    @pl.jit
    def entry(x, places, y):
        for block in pl.spmd(2):
            pl.mscatter(x[:, 0:8], places[block : block + 1, :], y)  # <- here

    places = np.arange(8, dtype=np.int32) + np.array([[0], [8 if faulty else 16]], np.int32)
    x, y = tensors(1, 1)
    warned(entry, [x, places, y], "cache-line")


@pytest.mark.parametrize("fault", ["no flush", "another line", "too late"])
def test_a_number_that_is_handed_over_a_barrier(faulty, warned, fault):
    case = fault if faulty else "sound"

    @pl.jit
    def entry(cells, y):
        for block in pl.spmd(2):
            pl.write(cells, [block * 32], 7)  # <- here
            if case in ("sound", "another line"):
                pl.system.cacheinvalid(cells, [1], [block * 32 + (16 if faulty else 15)])
            pl.system.syncall(core_type="aiv_only")
            if case == "too late":
                pl.system.cacheinvalid()
            pl.write(y, [block * 16], pl.read(cells, [32 - block * 32]))  # <- here

    warned(entry, [np.zeros(64, np.int32), np.zeros(32, np.int32)], "cache-line", "the writer's cache")


def test_a_line_that_was_read_before_another_block_stored_a_tile_there(faulty, warned, tensors):
    @pl.jit
    def entry(x, shared, y):
        for block in pl.spmd(2):
            before = pl.read(shared, [0, 0])
            pl.system.syncall(core_type="aiv_only")
            if block == 0:
                shared[:] = x  # <- here
            pl.system.syncall(core_type="aiv_only")
            if not faulty:
                pl.system.cacheinvalid()
            pl.write(y, [block, 0], before + pl.read(shared, [0, 1]))  # <- here

    warned(entry, tensors(1, 1, 2), "cache-line", "the reader's cache")
