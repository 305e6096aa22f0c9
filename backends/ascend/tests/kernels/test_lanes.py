"""The second vector lane works where the program splits over the lanes, unless one would wait for the other."""

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pypto.language as pl
from pypto.ops.chips import CHIPS
from pypto_machine import hazards
from pypto_machine.code import Flag, GlobalRef, MachineCodeError, instructions

CORE = pl.Level.CORE_GROUP


def stores(code):
    return [each for each in instructions(code) if isinstance(each.target, GlobalRef)]


def softmax_twice(mode):
    @pl.jit
    def entry(q: pl.Tensor, k: pl.Tensor, bias: pl.Tensor, y: pl.Out[pl.Tensor], sums: pl.Out[pl.Tensor]):
        with pl.at(level=CORE, optimizations=[pl.split(mode)]):
            rows = pl.tensor.dim(q, 0)
            total = pl.full([rows, 16], pl.FP32, 0.0)
            mass = pl.reshape(pl.full([1, rows], pl.FP32, 0.0), [rows, 1])
            for j in pl.range(0, 192, 64):
                scores = pl.col_expand_add(pl.matmul(q[:, :], k[j : j + 64, :], b_trans=True), bias[:, j : j + 64])
                weights = pl.exp(pl.row_expand_sub(scores, pl.row_max(scores)))
                mass = pl.add(mass, pl.row_sum(weights))
                total = pl.add(total, pl.matmul(weights, k[j : j + 64, :]))
            y[:, :] = pl.row_expand_div(total, mass)
            sums[:, :] = pl.reshape(mass, [1, rows])
        return y, sums

    return entry


@pytest.mark.parametrize(("rows", "lanes"), [(32, 2), (6, 2), (2, 2), (5, 1)])
def test_under_pl_split_each_lane_takes_half_the_rows(on_chip, machine_code, whole, rows, lanes):
    q, k, bias, y, sums = args = whole(rows, 16) / 4, whole(192, 16), whole(1, 192), whole(rows, 16), whole(1, rows)
    on_chip(softmax_twice(pl.SplitMode.UP_DOWN), *args)
    scores = (q @ k.T + bias).reshape(rows, 3, 64)
    weights = np.exp(scores - scores.max(axis=2, keepdims=True)).reshape(rows, 192)
    assert_allclose(sums[0], weights.sum(axis=1), rtol=1e-5)
    assert_allclose(y, weights @ k / weights.sum(axis=1, keepdims=True), atol=1e-4)
    kernel = machine_code(softmax_twice(pl.SplitMode.UP_DOWN), *args)
    exps = [
        {each.target.valid for each in instructions(part) if each.name == "TEXP"}
        for part in (kernel.vector, kernel.spare)
    ]
    assert exps == ([{(rows // 2, 64)}] * 2 if lanes == 2 else [{(rows, 64)}, set()])
    assert not stores(machine_code(softmax_twice(pl.SplitMode.NONE), *args).spare)


def test_a_box_that_ends_in_either_half_is_stored_once(on_chip, machine_code, whole):
    @pl.jit
    def entry(x: pl.Tensor, count: pl.Scalar[pl.INDEX], y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE, optimizations=[pl.split(pl.SplitMode.UP_DOWN)]):
            product = pl.set_validshape(pl.neg(pl.matmul(x[:, :], x[:, :])), count, 16)
            y = pl.assemble(y, product, [0, 0], atomic=pl.AtomicType.Add)
        return y

    for count in (3, 8, 13):
        x, y = whole(16, 16), np.ones((16, 16), np.float32)
        on_chip(entry, x, count, y)
        assert_array_equal(y, 1 - (x @ x) * (np.arange(16)[:, None] < count))
    assert stores(machine_code(entry, x, pl.RUNTIME, y).spare)


def test_a_sum_over_the_rows_keeps_them_on_one_lane(on_chip, machine_code, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE, optimizations=[pl.split(pl.SplitMode.UP_DOWN)]):
            y[:, :] = pl.col_sum(pl.matmul(x[:, :], x[:, :]))
        return y

    x, y = whole(16, 16), whole(1, 16)
    on_chip(entry, x, y)
    assert_array_equal(y[0], (x @ x).sum(axis=0))
    assert not stores(machine_code(entry, x, y).spare)


def two_regions(has_barrier):
    """In the second region each lane reads what the other wrote in the first."""

    @pl.jit
    def entry(x: pl.Tensor, mid: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
        for block in pl.spmd(2, sync_start=True):
            product, offsets = pl.matmul(x[:, :], x[:, :]), pl.abs(x[0:8, :])
            for lane in pl.split_aiv(2, mode=pl.SplitMode.UP_DOWN):
                row = block * 16 + lane * 8
                mid[row : row + 8, :] = pl.add(pl.aiv_shard(product), offsets)
            if has_barrier:
                pl.system.syncall(core_type="mix")
            for lane in pl.split_aiv(2, mode=pl.SplitMode.NONE):
                own, other = block * 16 + lane * 8, block * 16 + 8 - lane * 8
                y[own : own + 8, :] = pl.neg(mid[other : other + 8, :])
        return mid, y

    return entry


@pytest.mark.parametrize("has_barrier", [True, False])
def test_each_lane_runs_its_turn_of_a_region_if_barriers_order_the_lanes(on_chip, machine_code, whole, has_barrier):
    x, _, y = args = whole(16, 16), whole(32, 16), whole(32, 16)
    on_chip(two_regions(has_barrier), *args)
    assert_array_equal(y, -np.tile(np.roll(x @ x, 8, axis=0), (2, 1)) - np.tile(abs(x[:8]), (4, 1)))
    assert len(stores(machine_code(two_regions(has_barrier), *args).spare)) == (2 if has_barrier else 0)


def test_the_proof_covers_the_second_lane(machine_code, chip, whole):
    kernel = machine_code(two_regions(True), whole(16, 16), whole(32, 16), whole(32, 16))
    unordered = tuple(statement for statement in kernel.spare if not isinstance(statement, Flag))
    with pytest.raises(MachineCodeError, match="may start before"):
        hazards.check(attrs.evolve(kernel, spare=unordered), CHIPS[chip])


def test_the_estimate_gains_from_the_second_lane(whole):
    args = whole(128, 16), whole(192, 16), whole(1, 192), whole(128, 16), whole(1, 128)
    one, two = (
        next(iter(softmax_twice(mode).compile(*args).estimate(*args).kernels.values()))
        for mode in (pl.SplitMode.NONE, pl.SplitMode.UP_DOWN)
    )
    assert two.microseconds < one.microseconds
    assert one.busy["vector"] / 2 <= two.busy["vector"] < one.busy["vector"] * 0.7
