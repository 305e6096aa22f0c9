"""Kernels that run together: Groups and clusters, with their pipes, events and barriers."""

import numpy as np
import pytest

import pypto.language as pl

AIC, AIV, GROUP = pl.FunctionType.AIC, pl.FunctionType.AIV, pl.FunctionType.Group

Square = pl.Tensor[[16, 16], pl.FP32]
Whole = pl.Tile[[16, 16], pl.FP32]
A = np.arange(256, dtype=np.float32).reshape(16, 16) % 3 - 1


@pytest.mark.parametrize(("split", "half"), [(1, [8, 16]), (2, [16, 8])])
def test_tiles_go_to_both_lanes_and_back_in_more_blocks_than_cores(compute_and_reparse, split, half):
    Stack = pl.Tensor[[40, 16, 16], pl.FP32]

    @pl.program
    class PingPong:
        @pl.function(type=AIC)
        def cube(self, a: Square, out: pl.Out[Stack]):
            mine = pl.reserve_buffer(name="back", size=1024, base=pl.AUTO)
            theirs = pl.import_peer_buffer(name="forth", peer_func="vector")
            pl.aic_initialize_pipe(theirs, mine, dir_mask=3, slot_size=1024, slot_num=1)
            state = a[:]
            for _ in pl.range(3):
                pl.tpush_to_aiv(pl.matmul(state, a), split=split)
                answer: Whole = pl.tpop_from_aiv(split=split)
                state = pl.move(answer, pl.Mem.Left)
                pl.tfree_to_aiv(answer)
            pl.store(state, [pl.get_block_idx(), 0, 0], out)

        @pl.function(type=AIV, attrs={"split_aiv": True})
        def vector(self):
            pl.aiv_initialize_pipe(dir_mask=3, slot_size=1024, slot_num=1)
            for _ in pl.range(3):
                part = pl.tpop_from_aic(shape=half, dtype=pl.FP32, split=split)
                pl.tpush_to_aic(part + pl.get_subblock_idx() * pl.get_block_idx(), split=split)
                pl.tfree_to_aic(part)

        @pl.function(type=GROUP)
        def both(self, a: Square, out: pl.Out[Stack]):
            self.cube(a, out)
            self.vector()

        @pl.function(type=pl.FunctionType.Orchestration)
        def main(self, a: Square, out: pl.Out[Stack]):
            with pl.spmd(40):
                self.both(a, out)

    out = np.zeros((40, 16, 16), np.float32)
    report = compute_and_reparse(PingPong, A, out)
    expected, added = A, np.arange(40)[:, None, None] * np.expand_dims(np.repeat([0, 1], 8), 2 - split)
    for _ in range(3):
        expected = expected @ A + added
    np.testing.assert_array_equal(out, expected)
    assert [(task.name, task.blocks) for task in report.tasks] == [("both", 40)]


def test_a_cluster_starts_its_kernels_together(compute_and_reparse):
    @pl.jit
    def consumer_first(a: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.cluster(name_hint="pair"):
            with pl.at(level=pl.Level.CORE_GROUP):
                second: pl.Tile[[16, 16], pl.FP32, pl.TileView(valid_shape=[5, 16])] = pl.tpop_from_aic(id=1)
                first: Whole = pl.tpop_from_aic()
                pl.store(second - first, [0, 0], out)
                pl.tfree_to_aic(second)
                pl.tfree_to_aic(first)
            with pl.at(level=pl.Level.CORE_GROUP):
                pl.tpush_to_aiv(a[:], split=0)
                pl.tpush_to_aiv(pl.matmul(a, a), split=0, id=1)

    out = np.zeros((16, 16), np.float32)
    report = compute_and_reparse(consumer_first, A, out)
    np.testing.assert_array_equal(out, np.where(np.arange(16)[:, None] < 5, A @ A - A, 0))
    assert [task.name for task in report.tasks] == ["pair"]


def test_events_and_barriers_order_the_members(compute_and_reparse):
    Cells = pl.Tensor[[4, 6], pl.INT32]

    @pl.program
    class Relay:
        @pl.function(type=AIC)
        def cube(self, cells: pl.InOut[Cells]):
            block = pl.get_block_idx()
            pl.system.sync_wait(3, pipe=pl.PipeType.S)
            cells[2, block] = cells[0, block] + cells[1, block]
            pl.system.syncall(core_type="aic_only")
            cells[3, block] = cells[2, (block + 1) % 6]
            pl.system.syncall(core_type="mix")

        @pl.function(type=AIV, attrs={"split_aiv": True})
        def vector(self, cells: pl.InOut[Cells]):
            block, lane = pl.get_block_idx(), pl.get_subblock_idx()
            cells[lane, block] = block + 10 * lane
            pl.system.syncall(core_type="aiv_only")
            pl.system.sync_set(3, pipe=pl.PipeType.S, ffts_mode=2)
            pl.system.syncall(core_type="mix")
            cells[lane, block] = cells[3, (block + lane) % 6]

        @pl.function(type=GROUP)
        def both(self, cells: pl.InOut[Cells]):
            self.cube(cells)
            self.vector(cells)

        @pl.function(type=pl.FunctionType.Orchestration)
        def main(self, cells: pl.InOut[Cells]):
            with pl.spmd(6):
                self.both(cells)

    cells, sums = np.zeros((4, 6), np.int32), 2 * np.arange(6) + 10
    compute_and_reparse(Relay, cells)
    np.testing.assert_array_equal(cells, [np.roll(sums, -1), np.roll(sums, -2), sums, np.roll(sums, -1)])


def test_a_slot_that_is_never_freed_is_a_deadlock(compute, rejected):
    @pl.jit
    def hoarder(a: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.cluster():
            with pl.at(level=pl.Level.CORE_GROUP):
                pl.aic_initialize_pipe(dir_mask=1, slot_size=1024, slot_num=2)
                for _ in pl.range(3):
                    pl.tpush_to_aiv(a[:], split=0)  # <- here
            with pl.at(level=pl.Level.CORE_GROUP):
                for _ in pl.range(3):
                    tile: Whole = pl.tpop_from_aic()
                    out[:] = tile

    with rejected("deadlock"):
        compute(hoarder, A, A.copy())


def test_a_pop_of_another_type_names_the_push(compute, rejected):
    @pl.jit
    def mismatched(a: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.cluster():
            with pl.at(level=pl.Level.CORE_GROUP):
                pl.tpush_to_aiv(a[:], split=0)  # <- here
            with pl.at(level=pl.Level.CORE_GROUP):
                tile: pl.Tile[[16, 16], pl.INT32] = pl.tpop_from_aic()  # <- here
                out[:] = pl.cast(tile, pl.FP32)

    with rejected("fits"):
        compute(mismatched, A, A.copy())


def test_a_pipe_needs_a_group(compute, rejected):
    @pl.jit
    def alone(a: pl.Tensor):
        with pl.at(level=pl.Level.CORE_GROUP):
            pl.tpush_to_aiv(a[:], split=0)  # <- here

    with rejected("runs alone"):
        compute(alone, A)
