"""pl.spmd: every form is one task of n blocks, and naming the task changes nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto import ir
from pypto.language import get_block_idx, tile


@pl.jit
def plain(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.spmd(4):
        row = pl.tile.get_block_idx() * 16
        y = pl.store(pl.mul(pl.load(x, [row, 0], [16, 32]), 2.0), [row, 0], y)
    return y


@pl.jit
def named(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.spmd(4) as _tid:
        row = pl.get_block_idx() * 16
        y = pl.store(pl.mul(pl.load(x, [row, 0], [16, 32]), 2.0), [row, 0], y)
    return y


@pl.jit
def loop(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(4):
        y = pl.store(pl.mul(pl.load(x, [block * 16, 0], [16, 32]), 2.0), [block * 16, 0], y)
    return y


@pl.jit
def through_the_module(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.spmd(4):
        row = tile.get_block_idx() * 16
        y = pl.store(pl.mul(pl.load(x, [row, 0], [16, 32]), 2.0), [row, 0], y)
    return y


@pl.jit
def bare_name(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.spmd(4):
        row = get_block_idx() * 16
        y = pl.store(pl.mul(pl.load(x, [row, 0], [16, 32]), 2.0), [row, 0], y)
    return y


@pl.jit
def in_a_cluster(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.cluster():
        with pl.spmd(4):
            row = pl.get_block_idx() * 16
            y = pl.store(pl.mul(pl.load(x, [row, 0], [16, 32]), 2.0), [row, 0], y)
    return y


@pl.program
class Dispatch:
    @pl.function(type=pl.FunctionType.InCore)
    def double(
        self, x: pl.Tensor[[64, 32], pl.FP32], y: pl.Out[pl.Tensor[[64, 32], pl.FP32]]
    ) -> pl.Tensor[[64, 32], pl.FP32]:
        row = pl.get_block_idx() * 16
        return pl.store(pl.mul(pl.load(x, [row, 0], [16, 32]), 2.0), [row, 0], y)

    @pl.function(type=pl.FunctionType.Orchestration)
    def main(
        self, x: pl.Tensor[[64, 32], pl.FP32], y: pl.Out[pl.Tensor[[64, 32], pl.FP32]]
    ) -> pl.Tensor[[64, 32], pl.FP32]:
        with pl.spmd(4):
            y = self.double(x, y)
        return y


FORMS = {
    "plain": plain,
    "named": named,
    "loop": loop,
    "through_the_module": through_the_module,
    "bare_name": bare_name,
    "in_a_cluster": in_a_cluster,
    "dispatch": Dispatch,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_one_task_of_four_blocks(run, rand, form):
    x, y = rand(64, 32), np.zeros((64, 32), np.float32)
    report = run(FORMS[form], x, y)
    assert_array_equal(y, x * 2)
    assert [task.blocks for task in report.tasks] == [4]


def test_only_the_named_form_lowers_to_a_submit(rand):
    args = rand(64, 32), rand(64, 32)
    assert "submit" not in plain.lower(*args).as_python()
    assert "submit" in named.lower(*args).as_python()


def test_inline_forms_print_and_parse_back(run, rand):
    @pl.program
    class TwoStages:
        @pl.function(type=pl.FunctionType.Orchestration)
        def main(
            self,
            x: pl.Tensor[[64, 32], pl.FP32],
            mid: pl.Out[pl.Tensor[[64, 32], pl.FP32]],
            y: pl.Out[pl.Tensor[[64, 32], pl.FP32]],
        ) -> pl.Tensor[[64, 32], pl.FP32]:
            with pl.spmd(4):
                row = pl.get_block_idx() * 16
                mid = pl.store(pl.add(pl.load(x, [row, 0], [16, 32]), 1.0), [row, 0], mid)
            with pl.spmd(2) as _tid:
                half = pl.get_block_idx() * 32
                y = pl.store(pl.load(mid, [32 - half, 0], [32, 32]), [half, 0], y)
            return y

    again = pl.parse(TwoStages.as_python())
    ir.assert_structural_equal(TwoStages, again)
    x, mid, y = rand(64, 32), rand(64, 32), rand(64, 32)
    run(again, x, mid, y)
    assert_array_equal(y, np.roll(x + 1, 32, axis=0))


def test_a_plain_body_must_read_its_block_index(run, rand, rejected):
    with rejected("get_block_idx"):

        @pl.jit
        def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
            with pl.spmd(4):  # <- here
                t = pl.load(x, [0, 0], [16, 32])
                y = pl.store(t, [0, 0], y)
            return y

        run(entry, rand(16, 32), rand(16, 32))


def test_a_named_body_must_read_its_block_index(run, rand, rejected):
    with rejected("get_block_idx"):

        @pl.jit
        def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
            with pl.spmd(4) as _tid:  # <- here
                t = pl.load(x, [0, 0], [16, 32])
                y = pl.store(t, [0, 0], y)
            return y

        run(entry, rand(16, 32), rand(16, 32))


def test_one_call_that_is_no_kernel_is_an_inline_body(run, rand, rejected):
    with rejected("get_block_idx"):

        @pl.jit
        def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
            with pl.spmd(4):  # <- here
                y = pl.store(pl.load(x, [0, 0], [16, 32]), [0, 0], y)
            return y

        run(entry, rand(16, 32), rand(16, 32))


def test_a_jit_function_may_name_another_through_self(run, rand):
    @pl.jit.incore
    def doubled(x: pl.Tensor[[64, 32], pl.FP32], y: pl.Out[pl.Tensor[[64, 32], pl.FP32]]):
        row = pl.get_block_idx() * 16
        return pl.store(pl.mul(pl.load(x, [row, 0], [16, 32]), 2.0), [row, 0], y)

    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        y, _ = pl.spmd_submit(self.doubled, x, y, core_num=4)  # noqa: F821
        return y

    x, y = rand(64, 32), np.zeros((64, 32), np.float32)
    run(entry, x, y)
    np.testing.assert_array_equal(y, 2 * x)
