"""LegalizeGraphBoundary: what it moves, what it refuses, and what replay does without it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
from pypto.host.config import Settings, settings_of
from pypto.runtime import RunConfig
from pypto.testing import assert_pass_gives
from pypto_passes import graph_boundary

RECORDS = "host-build-graph"
ROWS = pl.dynamic("ROWS")
Band, Table, Index = pl.Tensor[[4, 8], pl.FP32], pl.Tensor[[16, 8], pl.FP32], pl.Scalar[pl.INDEX]


@pl.jit.incore
def add(h: pl.InOut[pl.Tensor], w: pl.Tensor, s: Index):
    h[0:4, :] = h[0:4, :] + w[0:4, :] * pl.cast(s, pl.FP32)


@pytest.fixture
def replay(compute):
    return lambda program, *args: compute(program, *args, runtime=RECORDS)


@pytest.fixture
def legalize():
    return lambda function, *args: function.lower(*args, config=RunConfig(backend="sim", runtime=RECORDS))


def test_scalars_views_and_allocations_become_parameters():
    @pl.function(type=pl.FunctionType.InCore)
    def kernel(dst: pl.Out[Band], src: Band, s: Index):
        dst[:] = src + pl.cast(s, pl.FP32)

    @pl.program
    class Before:
        @pl.function(type=pl.FunctionType.Graph)
        def layer(self, n: Index, w: Table, h: pl.Out[Band]):
            scratch = pl.create_tensor([16, 8], dtype=pl.FP32)
            row = n * 4
            kernel(pl.slice(scratch, [4, 8], [8, 0]), pl.slice(w, [4, 8], [row, 0]), row)
            kernel(h, pl.slice(scratch, [4, 8], [8, 0]), n)

        @pl.function(type=pl.FunctionType.Orchestration)
        def main(self, w: Table, h: pl.Out[Band]):
            for n in pl.range(4):
                self.layer(n, w, h)

    @pl.program
    class Expected:
        @pl.function(type=pl.FunctionType.Graph)
        def layer(self, scratch: pl.InOut[Table], rows: Band, h: pl.Out[Band], row: Index, n: Index):
            kernel(pl.slice(scratch, [4, 8], [8, 0]), rows, row)
            kernel(h, pl.slice(scratch, [4, 8], [8, 0]), n)

        @pl.function(type=pl.FunctionType.Orchestration)
        def main(self, w: Table, h: pl.Out[Band]):
            for n in pl.range(4):
                scratch = pl.create_tensor([16, 8], dtype=pl.FP32)
                row = n * 4
                self.layer(scratch, pl.slice(w, [4, 8], [row, 0]), h, row, n)

    assert_pass_gives("LegalizeGraphBoundary", Before, Expected, runtime=RECORDS)


@pl.jit.graph
def by_scalar(w, h, n: Index):
    add(h, w, n * 2)


@pl.jit.graph
def by_view(w, h, n: Index):
    add(h, w[n * 4 : n * 4 + 4, :], 1)


@pl.jit.graph
def by_allocation(w, h, n: Index):
    scratch = pl.create_tensor([4, 8], dtype=pl.FP32)
    add(scratch, w, n)
    add(h, scratch, 1)


def calling(layer):
    @pl.jit
    def model(w, h):
        for n in pl.range(1, 4):
            layer(w, h, n)

    return model


@pytest.fixture
def without_the_pass(monkeypatch):
    """From then on. The disk key names the passes, so neither build can stand in for the other."""
    planned = Settings.pipeline

    def pipeline(settings):
        return [step for step in planned(settings) if step.name != "LegalizeGraphBoundary"]

    return lambda: monkeypatch.setattr(Settings, "pipeline", pipeline)


@pytest.mark.parametrize(
    ("layer", "right", "stale"),
    [
        (by_scalar, lambda w: w[:4] * (2 + 4 + 6), lambda w: w[:4] * (2 + 2 + 2)),
        (by_view, lambda w: w[4:8] + w[8:12] + w[12:], lambda w: w[4:8] * 3),
    ],
)
def test_without_the_pass_replay_goes_stale(replay, without_the_pass, numbers, zeros, layer, right, stale):
    w, with_it, without_it = numbers(16), zeros(), zeros()
    assert replay(calling(layer), w, with_it).graphs_replayed == 2
    without_the_pass()
    assert replay(calling(layer), w, without_it).graphs_replayed == 2
    assert_array_equal(with_it, right(w))
    assert_array_equal(without_it, stale(w))


def test_without_the_pass_an_allocation_is_refused(replay, without_the_pass, numbers, zeros, rejected):
    w, h = numbers(16), zeros()
    replay(calling(by_allocation), w, h)
    assert_array_equal(h, w[:4] * 6)
    without_the_pass()
    with rejected("Graph", "scratch = pl.create_tensor"):
        replay(calling(by_allocation), w, h)


@pytest.mark.parametrize("layer", [by_scalar, by_view, by_allocation])
def test_the_verifier_finds_what_the_pass_would_move(legalize, without_the_pass, numbers, zeros, layer):
    without_the_pass()
    target = settings_of(RunConfig(backend="sim", runtime=RECORDS)).target
    with pytest.raises(pypto.Error, match="would freeze"):
        graph_boundary.verify(legalize(calling(layer), numbers(16), zeros()), target)


def test_a_call_stands_in_a_yield_a_branch_and_a_return(run, numbers, zeros):
    @pl.jit.incore
    def both(a: pl.InOut[pl.Tensor], b: pl.InOut[pl.Tensor]):
        a[:] = a + 1.0
        return b, a

    @pl.jit.graph
    def layer(w, h, n: Index):
        fresh = pl.create_tensor([4, 8], dtype=pl.FP32)
        with pl.manual_scope():
            _, first = pl.submit(add, fresh, h, 2)
            pl.submit(add, fresh, w[n * 4 : n * 4 + 4, :], 1, deps=[first])
        _, bumped = both(fresh, h)
        return bumped

    @pl.jit.inline
    def last(w, h):
        return layer(w, h, 3)

    @pl.jit
    def model(w, h, y):
        for n, (carried,) in pl.range(2, init_values=(h,)):
            state = pl.yield_(layer(w, carried, n))
        for n in pl.range(2, 4):
            if n == 2:
                state = layer(w, state, n)
        add(y, last(w, state), 1)

    w, y, expected = numbers(16), zeros(), zeros()
    report = run(model, w, zeros(), y)
    for band in w.reshape(4, 4, 8):
        expected = expected * 2 + band + 1
    assert_array_equal(y, expected)
    assert len(report.tasks) - 2 in report.tasks[-1].deps


def test_scalars_of_every_kind_follow_each_call(replay, zeros):
    @pl.jit.graph
    def layer(h, n: pl.Scalar[pl.INT32], scale: pl.Scalar[pl.FP32], same: Index):
        half, is_odd, larger = scale * 0.5, n % 2 == 1, pl.max(n, 2)
        for k in pl.range(same):  # every call gives one literal
            with pl.at(level=pl.Level.CORE_GROUP):
                if is_odd:
                    h[:] = h + half + pl.cast(larger + k, pl.FP32)
        return n + 1

    @pl.jit
    def model(h):
        n = 0
        for step in pl.range(4):
            n = layer(h, n, pl.cast(step, pl.FP32), 2)

    h = zeros()
    assert replay(model, h).graphs_replayed == 3
    assert_array_equal(h, sum(n / 2 + max(n, 2) + k for n in (1, 3) for k in (0, 1)))


def test_other_shapes_and_other_overlaps_are_never_replayed_stale(replay, numbers):
    @pl.jit.graph
    def layer(dst, src: pl.Tensor[[ROWS, 8], pl.FP32]):
        for row in pl.range(0, src.shape[0], 4):
            add(dst, src[row : row + 4, :], 1)

    @pl.jit
    def model(x, calls):
        for n in pl.range(calls.shape[0]):
            to, start, stop = calls[n, 0], calls[n, 1], calls[n, 2]
            layer(x[to : to + 4, :], x[start:stop, :])

    calls = np.array([[0, 0, 4], [0, 4, 8], [8, 12, 16], [0, 4, 16], [6, 4, 8], [4, 4, 8]], np.int32)
    x, expected = numbers(16), numbers(16)
    for to, start, stop in calls:
        for row in range(start, stop, 4):
            expected[to : to + 4] += expected[row : row + 4].copy()
    report = replay(model, x, calls)
    assert_array_equal(x, expected)
    assert (report.graphs_recorded, report.graphs_replayed) == (4, 2)


def test_a_varying_branch_is_refused(legalize, numbers, zeros, rejected):
    @pl.jit.graph
    def layer(w, h, depth: Index):
        if depth > 1:  # <- here
            add(h, w, 1)

    with rejected("branch", "`depth`"):
        legalize(calling(layer), numbers(16), zeros())


def test_a_varying_block_count_is_refused(legalize, numbers, zeros, rejected):
    @pl.jit.graph
    def layer(w, h, n: Index):
        blocks = n + 1
        for block in pl.spmd(blocks):  # <- here
            h[block : block + 1, :] = w[block : block + 1, :]

    with rejected("block count", "`blocks`"):
        legalize(calling(layer), numbers(16), zeros())


def test_a_varying_while_is_refused(legalize, numbers, zeros, rejected):
    @pl.jit.graph
    def layer(w, h, n: Index):
        k = 0
        while k < n:  # <- here
            add(h, w, 1)
            k += 1

    with rejected("would freeze", "`n`"):
        legalize(calling(layer), numbers(16), zeros())


def test_an_allocation_in_a_loop_that_stays_is_refused(legalize, numbers, zeros, rejected):
    @pl.jit.graph
    def layer(w, h, n: Index):
        for k in pl.range(8):
            if k == 3:
                break
            fresh = pl.create_tensor([4, 8], dtype=pl.FP32)  # <- here
            add(fresh, h, 1)
            h = fresh

    with rejected("`fresh`", "before the loop"):
        legalize(calling(layer), numbers(16), zeros())


def test_a_nested_graph_is_refused(legalize, numbers, zeros, rejected):
    @pl.jit.inline
    def helper(w, h, n):
        by_scalar(w, h, n)  # <- here

    @pl.jit.graph
    def layer(w, h, n: Index):
        helper(w, h, n)

    with rejected("cannot nest"):
        legalize(calling(layer), numbers(16), zeros())


def test_a_graph_call_takes_no_deps_and_no_predicate(legalize, numbers, zeros, rejected):
    @pl.jit
    def with_deps(w, h):
        _, tid = pl.submit(add, h, w, 1)
        pl.submit(by_scalar, w, h, 1, deps=[tid])

    @pl.jit
    def with_plain_deps(w, h):
        _, tid = pl.submit(add, h, w, 1)
        by_scalar(w, h, 1, deps=[tid])

    @pl.jit
    def with_predicate(w, h):
        pl.submit(by_scalar, w, h, 1, predicate=(w[0, 0] > 0))

    for model in (with_deps, with_plain_deps, with_predicate):
        with rejected("`by_scalar` is a Graph function", "deps=, predicate="):
            legalize(model, numbers(16), zeros())


@pytest.mark.parametrize(
    ("tasks", "views", "scalars", "words"),
    [(1025, 0, 0, "1025 tasks"), (0, 128, 0, "129 tensors"), (0, 0, 65, "65 scalars")],
)
def test_a_graph_past_a_limit_is_refused(legalize, numbers, zeros, rejected, tasks, views, scalars, words):
    @pl.jit.graph
    def layer(w, h, n: Index):  # <- here
        for _k in pl.range(tasks):
            add(h, w, 1)
        for k in pl.range(views):
            add(h, w[n + k : n + k + 4, :], 1)
        for k in pl.range(scalars):
            add(h, w, n * (k + 2))

    with rejected(words, "limit"):
        legalize(calling(layer), numbers(256), zeros())


def test_one_key_names_one_function(rejected):
    with rejected("both have the key 'shared'"):

        @pl.program
        class Twins:
            @pl.function(graph="shared")
            def first(self, h: Band):  # <- here
                pass

            @pl.function(graph="shared")
            def second(self, h: Band):  # <- here
                pass


def test_a_key_needs_a_graph(rejected):
    with rejected("graph='key'", "InCore"):

        @pl.function(type=pl.FunctionType.InCore, graph="key")  # <- here
        def kernel(h: Band):
            pass


def test_a_functions_name_is_its_key(replay, numbers, zeros, rejected):
    @pl.jit.graph("by_scalar")
    def other(w, h, n: Index):
        add(h, w, n * 100)
        add(h, w, n * 100)

    @pl.jit
    def model(w, h):
        for n in pl.range(2):
            by_scalar(w, h, n)
            other(w, h, n)

    with rejected("both have the key 'by_scalar'"):
        replay(model, numbers(4), zeros())


def test_namesakes_and_versions_have_their_own_recordings(replay, numbers, zeros):
    def scaling(factor, key=None):
        @pl.jit.graph(key=key)
        def layer(w, h):
            add(h, w, factor)

        return layer

    one, ten, hundred, thousand = scaling(1), scaling(10), scaling(100, "k"), scaling(1000, "k_3")

    @pl.jit
    def model(w, h):
        for _n in pl.range(2):
            one(w, h)
            ten(w, h)
            hundred(w[0:4, :], h)
            hundred(w, h)
            thousand(w, h)

    w, h = numbers(8), zeros()
    assert replay(model, w, h).graphs_replayed == 5
    assert_array_equal(h, w[:4] * 2 * 1211)


def test_results_that_fold_to_a_parameter_or_a_constant_keep_their_places(replay):
    @pl.jit.graph
    def layer(a: pl.Tensor, b: pl.Tensor, s: Index):
        count = 5
        for _i in pl.range(0):
            a, b, count = b, a, count + 1
        made = pl.create_tensor([4, 8], dtype=pl.FP32, init_value=0)
        add(made, a, s)
        return b, count, made

    @pl.jit
    def main(x: pl.Tensor, y: pl.Tensor):
        for s in pl.range(1, 3):
            target, count, made = layer(x, y, s)
            add(target, made, count)

    x, y = np.full((4, 8), 2, np.float32), np.ones((4, 8), np.float32)
    replay(main, x, y)
    assert_array_equal(y, 1 + 2 * (1 + 2) * 5)
