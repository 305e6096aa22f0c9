import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto.runtime import RunConfig
from pypto.testing import assert_pass_gives, assert_passes_keep_results

X = np.arange(64 * 8, dtype=np.float32).reshape(64, 8)


def run(entry, x, y, config):
    config = RunConfig(backend=config.backend, runtime=config.runtime, passes=["FuseKernels"])
    return entry.compile(x, y, config=config).run(x, y)


@pl.jit
def chain(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    t = pl.create_tensor([64, 8], pl.FP32)
    for b in pl.spmd(4):
        t[b * 16 : b * 16 + 16, :] = x[b * 16 : b * 16 + 16, :] + 1.0
    for b in pl.spmd(4):
        y[b * 16 : b * 16 + 16, :] = t[b * 16 : b * 16 + 16, :] * 2.0


@pl.jit
def chain_by_hand(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    t = pl.create_tensor([64, 8], pl.FP32)
    for b in pl.spmd(4):
        t[b * 16 : b * 16 + 16, :] = x[b * 16 : b * 16 + 16, :] + 1.0
        y[b * 16 : b * 16 + 16, :] = t[b * 16 : b * 16 + 16, :] * 2.0


@pl.jit
def three_single_blocks(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        t = x + 1.0
    with pl.at(level=pl.Level.CORE_GROUP):
        u = t * 4.0
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = u / 2.0


@pl.jit
def reads_other_blocks(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    t = pl.create_tensor([64, 8], pl.FP32)
    for b in pl.spmd(4):
        t[b * 16 : b * 16 + 16, :] = x[b * 16 : b * 16 + 16, :] + 1.0
    for b in pl.spmd(4):
        y[48 - b * 16 : 64 - b * 16, :] = t[48 - b * 16 : 64 - b * 16, :] * 2.0


@pl.jit
def reads_through_a_view(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    t = pl.create_tensor([80, 8], pl.FP32)
    lower = t[16:, :]
    for b in pl.spmd(4):
        lower[b * 16 : b * 16 + 16, :] = x[b * 16 : b * 16 + 16, :] + 1.0
    for b in pl.spmd(4):
        y[b * 16 : b * 16 + 16, :] = t[b * 16 + 16 : b * 16 + 32, :] * 2.0


@pl.jit
def has_other_blocks(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    t = pl.create_tensor([64, 8], pl.FP32)
    for b in pl.spmd(4):
        t[b * 16 : b * 16 + 16, :] = x[b * 16 : b * 16 + 16, :] + 1.0
    for b in pl.spmd(2):
        y[b * 32 : b * 32 + 32, :] = t[b * 32 : b * 32 + 32, :] * 2.0


@pl.jit
def has_a_reduction_in_between(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        t = x + 1.0
    with pl.at(level=pl.Level.CORE_GROUP):
        ones = pl.div(pl.row_max(t), pl.row_max(t))
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = t * (ones + ones)


TASKS = {
    chain: 1,
    three_single_blocks: 1,
    reads_other_blocks: 2,
    reads_through_a_view: 2,
    has_other_blocks: 2,
    has_a_reduction_in_between: 3,
}


def test_two_kernels_become_what_one_would_write():
    assert_pass_gives("FuseKernels", chain.parse(X, X), chain_by_hand.parse(X, X))


@pytest.mark.parametrize("entry", TASKS, ids=lambda entry: entry.__name__)
def test_it_fuses_only_where_that_is_safe(entry, pypto_config):
    y = np.zeros_like(X)
    report = run(entry, X, y, pypto_config)
    assert_array_equal(y, (X + 1) * 2)
    assert len(report.tasks) == TASKS[entry]


@pytest.mark.parametrize("entry", TASKS, ids=lambda entry: entry.__name__)
def test_each_pass_keeps_the_results(entry):
    assert_passes_keep_results(entry, (X, np.zeros_like(X)), "FuseKernels")


def test_a_call_whose_arguments_overlap_runs_unfused(pypto_config):
    memory = np.arange(80 * 8, dtype=np.float32).reshape(80, 8)
    report = run(chain, memory[:64], memory[16:], pypto_config)
    assert_array_equal(memory[16:], (X + 1) * 2)
    assert len(report.tasks) == 2
