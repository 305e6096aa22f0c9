"""Runtime scopes: where edges are inferred, where memory is reclaimed, where a scope may stand."""

import numpy as np
from numpy.testing import assert_array_equal

import pypto.language as pl


def edges(report):
    return [sorted(task.deps) for task in report.tasks]


def blank(count):
    return [np.zeros((16, 32), np.float32) for _ in range(count)]


def test_overlap_orders_tasks_with_no_scope_written(run, rand):
    @pl.jit
    def chain(x: pl.Tensor, mid: pl.Out[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            mid[:] = pl.add(x, 1.0)
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = pl.mul(mid, 4.0)
        return mid, y

    x, (mid, y) = rand(16, 32), blank(2)
    assert edges(run(chain, x, mid, y)) == [[], [0]]
    assert_array_equal(y, (x + 1) * 4)


def test_declared_edges_add_to_inferred_ones(run, rand):
    @pl.jit
    def join(x: pl.Tensor, a: pl.Out[pl.Tensor], b: pl.Out[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP) as unrelated:
            a[:] = pl.add(x, 1.0)
        with pl.at(level=pl.Level.CORE_GROUP):
            b[:] = pl.add(x, 2.0)
        with pl.at(level=pl.Level.CORE_GROUP, deps=[unrelated]):
            y[:] = pl.mul(b, 4.0)
        return a, b, y

    assert edges(run(join, rand(16, 32), *blank(3))) == [[], [], [0, 1]]


def test_manual_scope_neither_looks_up_nor_inserts(run, rand):
    @pl.jit
    def unordered(x: pl.Tensor, a: pl.Out[pl.Tensor], b: pl.Out[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            a[:] = pl.add(x, 1.0)
        with pl.manual_scope():
            with pl.at(level=pl.Level.CORE_GROUP):
                b[:] = pl.add(a, 1.0)
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = pl.add(b, 1.0)
        return a, b, y

    assert edges(run(unordered, rand(16, 32), *blank(3))) == [[], [], []]


def test_submit_with_deps_orders_a_manual_scope(run, rand):
    @pl.program
    class Stages:
        @pl.function(type=pl.FunctionType.InCore)
        def triple(
            self, src: pl.Tensor[[16, 32], pl.FP32], dst: pl.Out[pl.Tensor[[16, 32], pl.FP32]]
        ) -> pl.Tensor[[16, 32], pl.FP32]:
            return pl.store(pl.mul(pl.load(src, [0, 0], [16, 32]), 3.0), [0, 0], dst)

        @pl.function(type=pl.FunctionType.Orchestration)
        def main(
            self,
            x: pl.Tensor[[16, 32], pl.FP32],
            mid: pl.Out[pl.Tensor[[16, 32], pl.FP32]],
            y: pl.Out[pl.Tensor[[16, 32], pl.FP32]],
        ) -> pl.Tensor[[16, 32], pl.FP32]:
            with pl.scope(mode=pl.ScopeMode.MANUAL):
                mid, first = pl.submit(self.triple, x, mid)
                y, _ = pl.submit(self.triple, mid, y, deps=[first])
            return y

    x, (mid, y) = rand(16, 32), blank(2)
    assert edges(run(Stages, x, mid, y)) == [[], [0]]
    assert_array_equal(y, x * 3 * 3)


def test_a_scope_in_an_inline_helper_lands_in_the_caller(run, rand):
    @pl.jit.inline
    def helper(src: pl.Tensor, dst: pl.Tensor):
        with pl.manual_scope():
            with pl.at(level=pl.Level.CORE_GROUP):
                dst[:] = pl.add(src, 1.0)
        return dst

    @pl.jit
    def entry(x: pl.Tensor, a: pl.Out[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            a[:] = pl.add(x, 1.0)
        y = helper(a, y)
        return a, y

    assert edges(run(entry, rand(16, 32), *blank(2))) == [[], []]


def test_each_iteration_gives_its_temporaries_back(run):
    @pl.jit(auto_scope=False)
    def tiered(total: pl.InOut[pl.Tensor]):
        for _i in pl.range(256):
            with pl.scope():
                scratch = pl.create_tensor([64, 64], dtype=pl.FP32)
                with pl.at(level=pl.Level.CORE_GROUP):
                    scratch[:] = pl.add(total, 1.0)
                with pl.at(level=pl.Level.CORE_GROUP):
                    total[:] = pl.add(scratch, 1.0)
        return total

    total = np.zeros((64, 64), np.float32)
    report = run(tiered, total, runtime="tensormap", ring_heap=1 << 18)
    assert_array_equal(total, 512)
    assert 64 * 64 * 4 <= report.heap_peak_bytes <= 1 << 18


def test_one_flat_scope_that_outgrows_the_heap_is_explained(run, rejected):
    @pl.jit(auto_scope=False)
    def flat(total: pl.InOut[pl.Tensor]):
        for _i in pl.range(256):
            scratch = pl.create_tensor([64, 64], dtype=pl.FP32)  # <- here
            with pl.at(level=pl.Level.CORE_GROUP):
                scratch[:] = pl.add(total, 1.0)
            with pl.at(level=pl.Level.CORE_GROUP):
                total[:] = pl.add(scratch, 1.0)
        return total

    with rejected("heap", "scope"):
        run(flat, np.zeros((64, 64), np.float32), runtime="tensormap", ring_heap=1 << 18)


def test_a_scope_in_a_kernel_is_rejected(run, rejected):
    with rejected("orchestration"):

        @pl.jit.incore
        def kernel(y: pl.InOut[pl.Tensor]):
            with pl.manual_scope():  # <- here
                y[:] = pl.add(y, 1.0)
            return y

        @pl.jit
        def entry(y: pl.InOut[pl.Tensor]):
            y = kernel(y)
            return y

        run(entry, *blank(1))


def test_auto_scope_needs_the_opt_out(run, rejected):
    with rejected("auto_scope=False"):

        @pl.jit
        def entry(y: pl.InOut[pl.Tensor]):
            with pl.scope():  # <- here
                with pl.at(level=pl.Level.CORE_GROUP):
                    y[:] = pl.add(y, 1.0)
            return y

        run(entry, *blank(1))


def test_auto_inside_manual_is_rejected(run, rejected):
    with rejected("manual"):

        @pl.jit(auto_scope=False)
        def entry(y: pl.InOut[pl.Tensor]):
            with pl.manual_scope():
                with pl.scope():  # <- here
                    with pl.at(level=pl.Level.CORE_GROUP):
                        y[:] = pl.add(y, 1.0)
            return y

        run(entry, *blank(1))


def test_manual_inside_manual_is_rejected_through_an_inline_helper(run, rejected):
    with rejected("manual"):

        @pl.jit.inline
        def helper(y: pl.Tensor):
            with pl.manual_scope():  # <- here
                with pl.at(level=pl.Level.CORE_GROUP):
                    y[:] = pl.add(y, 1.0)
            return y

        @pl.jit
        def entry(y: pl.InOut[pl.Tensor]):
            with pl.manual_scope():
                y = helper(y)
            return y

        run(entry, *blank(1))


def test_kernels_do_not_take_auto_scope(rejected):
    with rejected("auto_scope"):

        @pl.jit.incore(auto_scope=False)  # <- here
        def kernel(y: pl.InOut[pl.Tensor]):
            return y
