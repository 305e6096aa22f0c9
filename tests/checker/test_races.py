"""Each race beside its sound twin."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import pypto.language as pl
from pypto_backend_sim.checker.order import TaskOrder

CORE = pl.Level.CORE_GROUP


def test_a_missing_edge_is_reported_once_however_often_its_loop_runs(faulty, judged, tensors):
    @pl.jit
    def entry(x, mid, y):
        with pl.manual_scope():
            for row in pl.range(0, 64, 8):
                with pl.at(level=CORE) as producer:
                    mid[row : row + 8, :] = x[row : row + 8, :]  # <- here
                with pl.at(level=CORE, deps=[] if faulty else [producer]):
                    y[row : row + 8, :] = mid[row : row + 8, :]  # <- here

    judged(entry, tensors(64, 64, 64), "race", "`mid`[0:8, 0:32]", "deps=[producer]")


def test_a_write_after_a_read(faulty, judged, tensors):
    @pl.jit
    def entry(x, state, y):
        with pl.at(level=CORE) as reader:
            y[:] = pl.neg(state)  # <- here
        with pl.at(level=CORE, deps=[] if faulty else [reader]):
            state[:] = pl.neg(x)  # <- here

    judged(entry, tensors(16, 16, 16), "race", "state", "deps=[reader]", "earlier reads")


def test_a_false_no_dep_claim(faulty, judged, tensors):
    first = 7 if faulty else 8

    @pl.jit
    def entry(x, mid, y):
        with pl.at(level=CORE):
            mid[0:8, :] = x[0:8, :]  # <- here
        with pl.at(level=CORE, no_dep_args=[mid]):
            y[0:8, :] = mid[first : first + 8, :]  # <- here

    judged(entry, tensors(16, 16, 16), "race", "`mid`[7:8, 0:32]")


def test_a_false_manual_dep_claim(faulty, judged, tensors):
    @pl.jit
    def entry(x, y):
        mid = pl.create_tensor([16, 32], dtype=pl.FP32, manual_dep=faulty)
        with pl.at(level=CORE):
            mid[:] = pl.neg(x)  # <- here
        with pl.at(level=CORE):
            y[:] = pl.neg(mid)  # <- here

    judged(entry, tensors(16, 16), "race", "mid")


def test_a_false_parallel_claim(faulty, judged, tensors):
    step = 4 if faulty else 8

    @pl.jit
    def entry(x, y: pl.Out[pl.Tensor]):
        for row in pl.parallel(0, 24, step):
            with pl.at(level=CORE):
                y[row : row + 8, :] = pl.neg(x)  # <- here

    judged(entry, tensors(8, 28 if faulty else 24), "race", "pl.range")


def test_blocks_that_read_a_neighbour_need_a_barrier(faulty, judged, tensors):
    @pl.jit
    def entry(x, mid, y):
        for block in pl.spmd(4):
            row, other = block * 8, (block + 1) % 4 * 8
            mid[row : row + 8, :] = x[row : row + 8, :]  # <- here
            if not faulty:
                pl.system.syncall(core_type="aiv_only")
            y[row : row + 8, :] = mid[other : other + 8, :]  # <- here

    judged(entry, tensors(32, 32, 32), "race", "block", "syncall")


def test_an_atomic_add_beside_a_plain_store(faulty, judged, tensors):
    @pl.jit
    def entry(x, y):
        for block in pl.spmd(2):
            t = pl.load(x, [0, 0], [16, 32])
            if faulty and block == 1:
                pl.store(t, [0, 0], y)  # <- here
            else:
                pl.store(t, [0, 0], y, atomic=pl.AtomicType.Add)  # <- here

    judged(entry, tensors(16, 16), "race", "adds to")


def test_lanes_that_write_the_same_rows(faulty, judged, tensors):
    @pl.jit
    def entry(x, y):
        with pl.at(level=CORE):
            for lane in pl.split_aiv(2, mode=pl.SplitMode.NONE):
                row = lane * (4 if faulty else 8)
                y[row : row + 8, :] = pl.neg(x[0:8, :])  # <- here

    judged(entry, tensors(16, 16), "race", "lane 0", "lane 1")


def test_rows_that_come_from_a_table_are_judged_by_the_table(faulty, judged, tensors):
    @pl.jit
    def entry(x, slots, y):
        for block in pl.spmd(4):
            slot = pl.read(slots, [block])
            y[slot : slot + 1, :] = x[block : block + 1, :]  # <- here

    x, y = tensors(4, 8)
    judged(entry, [x, np.array([5, 0, 5 if faulty else 6, 2], np.int32), y], "race", "`y`[5:6, 0:32]")


def test_two_arguments_that_share_memory(faulty, judged, tensors):
    @pl.jit
    def entry(x, y):
        for block in pl.spmd(2):
            y[block * 8 : block * 8 + 8, :] = x[block * 8 : block * 8 + 8, :]  # <- here

    (memory,) = tensors(32)
    first = 8 if faulty else 16
    judged(entry, [memory[:16], memory[first : first + 16]], "race")


@settings(max_examples=60)
@given(st.randoms(use_true_random=True))
def test_ancestors_are_those_of_the_transitive_closure(random):
    order, ancestors = TaskOrder(), []
    for task in range(40):
        waits_for = random.sample(range(task), min(task, random.choice([0, 1, 1, 2, 3])))
        ancestors.append(set(waits_for).union(*(ancestors[other] for other in waits_for)))
        order.add(task, waits_for)
        for other in random.sample(range(task), min(task, 6)):
            assert order.precedes(other) == (other in ancestors[task])
