"""Garbage, bounds, outputs, capacity and deadlocks, each beside its sound twin."""

import numpy as np

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


def test_garbage_follows_the_rows_of_a_matmul(faulty, judged, tensors):
    rows = 9 if faulty else 8

    @pl.jit
    def entry(x, w, y):
        half = pl.create_tensor([16, 32], dtype=pl.FP32)  # <- here
        with pl.at(level=CORE):
            half[0:8, :] = pl.neg(x)
        with pl.at(level=CORE):
            y[:] = pl.set_validshape(pl.matmul(half, w), rows, 32)  # <- here

    judged(entry, tensors(8, 32, 16), "uninitialized", "half", "[8:9, 0:32]")


def test_garbage_enters_a_reduction_only_from_the_valid_box(faulty, judged, tensors):
    rows = 16 if faulty else 8

    @pl.jit
    def entry(x, y):
        half = pl.create_tensor([16, 32], dtype=pl.FP32)  # <- here
        with pl.at(level=CORE):
            half[0:8, :] = pl.neg(x)
        with pl.at(level=CORE):
            y[:] = pl.col_sum(pl.slice(half, [16, 32], [0, 0], valid_shape=[rows, 32]))  # <- here

    judged(entry, tensors(8, 1), "uninitialized", "half")


def test_garbage_as_an_address(faulty, judged, tensors):
    @pl.jit
    def entry(x, y):
        table = pl.create_tensor([8], dtype=pl.INT32)  # <- here
        with pl.at(level=CORE):
            pl.write(table, [0], 3)
        with pl.at(level=CORE):
            row = pl.read(table, [1 if faulty else 0]) * 2
            y[:] = x[row : row + 1, :]  # <- here

    judged(entry, tensors(8, 1), "uninitialized", "table", "address")


def test_garbage_as_a_condition(faulty, judged, tensors):
    @pl.jit
    def entry(x, y):
        flags = pl.create_tensor([8], dtype=pl.INT32, init_value=None if faulty else 0)  # <- here
        with pl.at(level=CORE):
            if pl.read(flags, [0]) == 0:  # <- here
                y[:] = pl.neg(x)

    judged(entry, tensors(8, 8), "uninitialized", "flags", "condition")


def test_padding_that_is_made_valid_again(faulty, judged, tensors):
    @pl.jit
    def entry(x, y):
        with pl.at(level=CORE):
            t = pl.load(x, [0, 0], [16, 32], valid_shape=[8, 32])  # <- here
            if not faulty:
                t = pl.fillpad(t)
            pl.store(pl.set_validshape(t, 16, 32), [0, 0], y)  # <- here

    judged(entry, tensors(16, 16), "uninitialized", "padding")


def test_an_atomic_add_into_a_tensor_that_nobody_cleared(faulty, judged, tensors):
    @pl.jit
    def entry(x, y):
        total = pl.create_tensor([16, 32], dtype=pl.FP32, init_value=None if faulty else 0)  # <- here
        with pl.at(level=CORE):
            pl.store(pl.load(x, [0, 0], [16, 32]), [0, 0], total, atomic=pl.AtomicType.Add)
        with pl.at(level=CORE):
            y[:] = pl.neg(total)  # <- here

    judged(entry, tensors(16, 16), "uninitialized", "total")


def test_a_box_that_only_runs_over_the_edge(faulty, judged, tensors):
    @pl.jit
    def entry(x, y):
        for block in pl.spmd(3):
            t = pl.load(x, [block * 8, 0], [8, 32], clamp=not faulty)  # <- here
            pl.store(t, [block * 8, 0], y)

    judged(entry, tensors(20, 24), "out-of-bounds", "`x`[16:24, 0:32]")


def test_the_index_of_a_gather(faulty, judged, tensors):
    @pl.jit
    def entry(x, indices, y):
        with pl.at(level=CORE):
            y[:] = pl.gather(x, dim=-1, index=indices)  # <- here

    x, y = tensors(8, 8)
    judged(entry, [x, np.full((8, 32), 32 if faulty else 31, np.int32), y], "out-of-bounds", "axis")


def test_an_output_that_this_run_never_wrote(faulty, judged, tensors):
    @pl.jit
    def entry(x, flag, y: pl.Out[pl.Tensor]):  # <- here
        with pl.at(level=CORE):
            if pl.read(flag, [0]) > 0:
                y[:] = pl.neg(x)

    x, y = tensors(8, 8)
    judged(entry, [x, np.array([not faulty], np.int32), y], "unwritten-output", "`y`")


def test_tiles_fit_unless_too_many_are_alive_at_once(faulty, judged, tensors):
    @pl.jit
    def entry(x, y):
        with pl.at(level=CORE):
            a = pl.exp(pl.load(x, [0, 0], [512, 32]))  # <- here
            b = pl.exp(pl.load(x, [512, 0], [512, 32]))  # <- here
            pl.store(b, [512, 0], y)
            pl.store(a, [0, 0], y)
            c = pl.exp(pl.load(x, [1024, 0], [512, 32]))  # <- here
            pl.store(c, [1024, 0], y)
            if faulty:
                pl.store(pl.add(pl.add(a, b), c), [0, 0], y)

    judged(entry, tensors(1536, 1536), "capacity", "Vec", "188,416", "65,536")


def test_a_barrier_that_one_block_skips(faulty, judged, tensors):
    @pl.jit
    def entry(x, y):
        for block in pl.spmd(3):
            y[block : block + 1, :] = x[block : block + 1, :]
            if block < (2 if faulty else 3):
                pl.system.syncall(core_type="aiv_only")  # <- here

    judged(entry, tensors(3, 3), "deadlock", "block 2")
