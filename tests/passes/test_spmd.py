"""Outlining kernels, SPMD bodies above all."""

import numpy as np
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto import ir
from pypto.language import get_block_idx as whoami
from pypto.runtime import RunConfig
from pypto.testing import apply_passes, assert_pass_gives

SIM = RunConfig(backend="sim")
Table, Index = pl.Tensor[[16, 8], pl.FP32], pl.Scalar[pl.INDEX]


def test_a_body_becomes_a_kernel_with_inferred_directions():
    @pl.program
    class Before:
        @pl.function(type=pl.FunctionType.Orchestration)
        def main(self, n: Index, x: Table, y: Table, z: Table):
            with pl.spmd(n, name_hint="body") as tid:
                row = pl.get_block_idx() + n
                t = pl.load(x, [row, 0], [1, 8])
                pl.store(t, [row, 0], y)
                pl.store(pl.add(t, pl.load(z, [row, 0], [1, 8])), [row, 0], z)

    @pl.program
    class Expected:
        @pl.function(type=pl.FunctionType.Orchestration)
        def main(self, n: Index, x: Table, y: Table, z: Table):
            (tid,) = pl.spmd_submit(self.body, x, y, z, n, core_num=n)

        @pl.function(type=pl.FunctionType.InCore)
        def body(self, x: Table, y: pl.Out[Table], z: pl.InOut[Table], n: Index):
            row = pl.get_block_idx() + n
            t = pl.load(x, [row, 0], [1, 8])
            pl.store(t, [row, 0], y)
            pl.store(pl.add(t, pl.load(z, [row, 0], [1, 8])), [row, 0], z)

    assert_pass_gives("OutlineKernels", Before, Expected)


@pl.jit.inline
def my_row():
    return pl.tensor.get_block_idx()


@pl.jit.incore
def add_one(y):
    row = pl.tile.get_block_idx()
    y[row : row + 1, :] += 1.0
    return y


@pl.jit
def every_form(y, counts):
    for row in pl.spmd(counts[0]):
        y[row : row + 1, :] += 10.0
    with pl.spmd(counts[1], optimizations=[pl.split(pl.SplitMode.UP_DOWN)]) as first:
        row = whoami()
        y[row : row + 1, :] += 100.0
    with pl.cluster():
        with pl.spmd(counts[2], sync_start=True):
            row = my_row()
            y[row : row + 1, :] += 1000.0
    with pl.spmd(counts[3], deps=[first]) as second:
        y = add_one(y)
    with pl.manual_scope():
        y, _ = pl.spmd_submit(add_one, y, core_num=counts[4] - 1, deps=[second])
    with pl.spmd(counts[5]):
        return add_one(y)


def test_every_form_takes_a_run_time_count(run, zeros):
    y = zeros(8)
    report = run(every_form, y, np.array([2, 3, 4, 5, 7, 0], np.int32))
    assert [task.blocks for task in report.tasks][:5] == [2, 3, 4, 5, 6]
    assert_array_equal(y[:, 0], [1112, 1112, 1102, 1002, 2, 1, 0, 0])


def test_every_form_prints_and_parses_back(zeros):
    program = every_form.parse(zeros(8), np.zeros(6, np.int32))
    for stage in (program, apply_passes(program, "OutlineKernels")):
        ir.assert_structural_equal(pl.parse(stage.as_python()), stage)


def test_a_kernel_call_among_other_statements_is_an_inline_body(zeros, rejected):
    @pl.jit.incore
    def same_everywhere(y):
        y[:] += 1.0

    @pl.jit.inline
    def wrapper(y):
        y[:] += 1.0

    @pl.jit
    def model(y):
        with pl.spmd(4):
            same_everywhere(y)
        with pl.spmd(4):  # <- here
            wrapper(y)
            count = pl.get_block_num()

    with rejected("same work", "get_block_idx"):
        model.lower(zeros(), config=SIM)


def test_blocks_cannot_stop_the_loop(zeros, rejected):
    @pl.jit
    def model(y):
        for row in pl.spmd(4):  # <- here
            if row == 2:
                break

    with rejected("at once"):
        model.lower(zeros(), config=SIM)


def test_blocks_cannot_accumulate_in_a_variable(zeros, rejected):
    @pl.jit
    def model(x, y):
        with pl.at(level=pl.Level.CORE_GROUP):
            total = pl.full([1, 8], dtype=pl.FP32, value=0.0)
        for row in pl.spmd(4):  # <- here
            total = total + x[row : row + 1, :]
        with pl.at(level=pl.Level.CORE_GROUP):
            y[0:1, :] = total

    with rejected("`total`", "each block"):
        model.lower(zeros(), zeros(), config=SIM)


def test_spmd_cannot_nest(zeros, rejected):
    @pl.jit
    def model(y):
        for row in pl.spmd(4):
            with pl.spmd(2):  # <- here
                add_one(y)

    with rejected("cannot start another task"):
        model.lower(zeros(), config=SIM)
