"""The limits of the chip's runtime, each from both sides."""

import pytest

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


@pytest.mark.parametrize(("cores", "multiplies"), [(48, False), (24, True)])
def test_a_barrier_of_more_blocks_than_cores(faulty, judged, tensors, cores, multiplies):
    blocks = cores + 1 if faulty else cores

    @pl.jit
    def entry(x, y):
        for block in pl.spmd(blocks):  # <- here
            pl.system.syncall()  # <- here
            y[block * 32 : block * 32 + 32, :] = pl.matmul(x, x) if multiplies else pl.neg(x)

    judged(entry, tensors(32, 32 * blocks), "runtime-limit", f"has {cores}")


def test_blocks_that_must_start_together(faulty, warned, tensors):
    blocks = 73 if faulty else 72

    @pl.jit
    def entry(x, y):
        for block in pl.spmd(blocks, sync_start=True):  # <- here
            y[block : block + 1, :] = x

    warned(entry, tensors(1, blocks), "runtime-limit", "a5 has 72 vector cores", platform="a5sim")


@pytest.mark.parametrize("runtime", ["host-build-graph"])
def test_a_task_with_too_many_edges(faulty, warned, tensors):
    rows = 129 if faulty else 128

    @pl.jit.incore
    def copy(x, y: pl.Out[pl.Tensor]):
        y[:] = x

    @pl.jit
    def entry(x, mid, y):
        for row in pl.parallel(rows):
            copy(x, mid[row : row + 1, :])
        with pl.at(level=CORE):  # <- here
            y[:] = pl.col_sum(mid)

    warned(entry, tensors(1, rows, 1), "runtime-limit", "waits for 129")
