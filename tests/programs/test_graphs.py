"""Graph functions: recorded once, replayed with new boundary values, and never stale."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto.runtime import RunConfig

LAYERS = 4


@pytest.fixture
def weights():
    """Whole numbers, different in every layer, so that any order of summing is exact."""
    return np.arange(LAYERS * 16 * 32, dtype=np.float32).reshape(LAYERS * 16, 32)


@pytest.fixture
def replayed(run, runtime):
    """Run a program, and check that it was recorded and replayed where the runtime can do that."""

    def check(program, *args, graphs=1, calls=LAYERS):
        report = run(program, *args)
        expected = (graphs, calls - graphs) if runtime == "host-build-graph" else (0, 0)
        assert (report.graphs_recorded, report.graphs_replayed) == expected

    return check


def zeros():
    return np.zeros((16, 32), np.float32)


def layer_sum(weights):
    return weights.reshape(LAYERS, 16, 32).sum(axis=0)


def test_derived_and_copied_scalars_follow_each_call(replayed, weights):
    @pl.program
    class Model:
        @pl.function(type=pl.FunctionType.Graph)
        def layer(
            self,
            w: pl.Tensor[[64, 32], pl.FP32],
            h: pl.InOut[pl.Tensor[[16, 32], pl.FP32]],
            n: pl.Scalar[pl.INDEX],
        ) -> pl.Tensor[[16, 32], pl.FP32]:
            same = n
            stop = (same + 1) * 16
            start = stop - 16
            with pl.at(level=pl.Level.CORE_GROUP):
                t = pl.add(pl.load(h, [0, 0], [16, 32]), pl.load(w, [start, 0], [16, 32]))
                h = pl.store(t, [0, 0], h)
            return h

        @pl.function(type=pl.FunctionType.Orchestration)
        def main(
            self, w: pl.Tensor[[64, 32], pl.FP32], h: pl.InOut[pl.Tensor[[16, 32], pl.FP32]]
        ) -> pl.Tensor[[16, 32], pl.FP32]:
            for n in pl.range(LAYERS):
                h = self.layer(w, h, n)
            return h

    h = zeros()
    replayed(Model, weights, h)
    assert_array_equal(h, layer_sum(weights))


def test_a_view_of_a_view_follows_each_call(replayed, weights):
    @pl.program
    class Model:
        @pl.function(graph="paired_rows")
        def layer(
            self,
            w: pl.Tensor[[64, 32], pl.FP32],
            h: pl.InOut[pl.Tensor[[16, 32], pl.FP32]],
            n: pl.Scalar[pl.INDEX],
        ) -> pl.Tensor[[16, 32], pl.FP32]:
            pair = pl.tensor.slice(w, [32, 32], [(n // 2) * 32, 0])
            mine = pl.tensor.slice(pair, [16, 32], [(n % 2) * 16, 0])
            with pl.at(level=pl.Level.CORE_GROUP):
                t = pl.add(pl.load(h, [0, 0], [16, 32]), pl.load(mine, [0, 0], [16, 32]))
                h = pl.store(t, [0, 0], h)
            return h

        @pl.function(type=pl.FunctionType.Orchestration)
        def main(
            self, w: pl.Tensor[[64, 32], pl.FP32], h: pl.InOut[pl.Tensor[[16, 32], pl.FP32]]
        ) -> pl.Tensor[[16, 32], pl.FP32]:
            for n in pl.range(LAYERS - 1):
                h = self.layer(w, h, n)
            return self.layer(w, h, LAYERS - 1)

    h = zeros()
    replayed(Model, weights, h)
    assert_array_equal(h, layer_sum(weights))


def test_a_view_that_depends_on_an_inner_loop_follows_each_call(replayed, weights):
    @pl.jit.graph
    def layer(w: pl.Tensor, h: pl.InOut[pl.Tensor], n: pl.Scalar[pl.INDEX]):
        for side in pl.range(2):
            part = pl.slice(w, [16, 16], [n * 16, side * 16])
            with pl.at(level=pl.Level.CORE_GROUP):
                h[:, side * 16 : side * 16 + 16] = pl.add(h[:, side * 16 : side * 16 + 16], part)
        return h

    @pl.jit
    def model(w: pl.Tensor, h: pl.InOut[pl.Tensor]):
        for n in pl.range(LAYERS):
            h = layer(w, h, n)
        return h

    h = zeros()
    replayed(model, weights, h)
    assert_array_equal(h, layer_sum(weights))


def test_an_allocation_moves_out_and_results_keep_their_identity(replayed, weights):
    @pl.jit.graph
    def layer(w: pl.Tensor, up: pl.InOut[pl.Tensor], down: pl.InOut[pl.Tensor], n: pl.Scalar[pl.INDEX]):
        scratch = pl.create_tensor([16, 32], dtype=pl.FP32)
        with pl.at(level=pl.Level.CORE_GROUP):
            scratch[:] = pl.mul(w[n * 16 : n * 16 + 16, :], 2.0)
        with pl.at(level=pl.Level.CORE_GROUP):
            up[:] = pl.add(up, scratch)
            down[:] = pl.sub(down, scratch)
        return down, up

    @pl.jit
    def model(w: pl.Tensor, up: pl.InOut[pl.Tensor], down: pl.InOut[pl.Tensor], gap: pl.Out[pl.Tensor]):
        for n in pl.range(LAYERS):
            down, up = layer(w, up, down, n)
        with pl.at(level=pl.Level.CORE_GROUP):
            gap[:] = pl.sub(up, down)
        return gap

    up, down, gap = zeros(), zeros(), zeros()
    replayed(model, weights, up, down, gap)
    assert_array_equal(up, 2 * layer_sum(weights))
    assert_array_equal(gap, 4 * layer_sum(weights))


def test_names_outside_ascii_stay_distinct(replayed):
    @pl.jit.graph
    def 加(h: pl.InOut[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            h[:] = pl.add(h, 1.0)
        return h

    @pl.jit.graph
    def 乘(h: pl.InOut[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            h[:] = pl.mul(h, 3.0)
        return h

    @pl.jit
    def model(h: pl.InOut[pl.Tensor]):
        for _n in pl.range(2):
            h = 加(h)
            h = 乘(h)
        return h

    h = zeros()
    replayed(model, h, graphs=2, calls=4)
    assert_array_equal(h, 12)


def test_a_value_that_replay_would_freeze_is_rejected(run, weights, rejected):
    with rejected("picked"):

        @pl.jit.graph
        def layer(w: pl.Tensor, choice: pl.Tensor, h: pl.InOut[pl.Tensor]):
            picked = pl.tensor.read(choice, [0])  # <- here
            with pl.at(level=pl.Level.CORE_GROUP):
                h[:] = pl.add(h, pl.slice(w, [16, 32], [picked, 0]))
            return h

        @pl.jit
        def model(w: pl.Tensor, choices: pl.Tensor, h: pl.InOut[pl.Tensor]):
            for n in pl.range(2):
                h = layer(w, pl.slice(choices, [8], [n * 8]), h)
            return h

        run(model, weights, np.arange(16, dtype=np.int32), zeros(), runtime="host-build-graph")


def test_a_shape_of_graph_that_changes_between_calls_is_rejected(run, rejected):
    with rejected("graph"):

        @pl.jit.graph
        def layer(h: pl.InOut[pl.Tensor], n: pl.Scalar[pl.INDEX]):
            for _k in pl.range(n):  # <- here
                with pl.at(level=pl.Level.CORE_GROUP):
                    h[:] = pl.add(h, 1.0)
            return h

        @pl.jit
        def model(h: pl.InOut[pl.Tensor]):
            for n in pl.range(1, LAYERS):
                h = layer(h, n)
            return h

        run(model, zeros(), runtime="host-build-graph")


def test_the_runtime_is_part_of_the_cache_key(backend):
    @pl.jit
    def bump(h: pl.InOut[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            h[:] = pl.add(h, 1.0)
        return h

    def build(runtime):
        return bump.compile(zeros(), config=RunConfig(backend=backend, runtime=runtime))

    assert build("tensormap") is build("tensormap_and_ringbuffer")
    assert build("tensormap").runtime_name == "tensormap_and_ringbuffer"
    assert build("host-build-graph").runtime_name == "host_build_graph"
