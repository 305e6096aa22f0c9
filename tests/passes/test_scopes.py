"""Where scopes are placed, what may stand in them, and the edges that the ways to opt out leave."""

import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto.runtime import RunConfig

SIM = RunConfig(backend="sim")
Band, Index = pl.Tensor[[4, 8], pl.FP32], pl.Scalar[pl.INDEX]


@pl.function(type=pl.FunctionType.InCore)
def bump(src: Band, dst: pl.Out[Band]):
    dst[:] = src + 1.0
    return dst


def edges(report):
    return [sorted(task.deps) for task in report.tasks]


def outline_of(block):
    return [(op.args.get("mode", op.name), *map(outline_of, op.regions)) for op in block.ops if op.regions]


def test_auto_scopes_go_around_bodies_but_not_into_a_manual_scope():
    def main(x: Band, n: Index):
        for i in pl.range(n):
            if i > 1:
                bump(x, x)
        with pl.manual_scope():
            for i in pl.range(n):
                bump(x, x)

    auto, manual = pl.ScopeMode.AUTO, (pl.ScopeMode.MANUAL, [("op.for", [])])
    placed, untouched = (pl.jit(auto_scope=on)(main).lower(n=pl.RUNTIME, config=SIM) for on in (True, False))
    assert outline_of(placed.entry.body) == [(auto, [("op.for", [(auto, [("op.if", [(auto, [])], [])])]), manual])]
    assert outline_of(untouched.entry.body) == [("op.for", [("op.if", [], [])]), manual]


def test_each_way_to_opt_out_of_an_edge(run, zeros):
    @pl.jit
    def model(x, a, b, c, d):
        untracked = pl.create_tensor([4, 8], dtype=pl.FP32, manual_dep=True)
        _, first = pl.submit(bump, x, a)
        bump(pl.no_dep(a), b)
        with pl.at(level=pl.Level.CORE_GROUP, no_dep_args=[a]):
            untracked[:] = a + b
        bump(untracked[0:4, :], c)
        gathered = pl.system.task_dummy(deps=[first, None])
        pl.submit(bump, c, d, deps=[gathered])

    d = zeros()
    assert edges(run(model, zeros(), zeros(), zeros(), zeros(), d)) == [[], [], [1], [], [0, 3]]
    assert_array_equal(d, 5)


def test_no_dep_args_covers_the_views_that_a_block_takes(run, zeros):
    @pl.jit
    def model(x, a, b):
        bump(x, a)
        with pl.at(level=pl.Level.CORE_GROUP, no_dep_args=[a]):
            b[0:2, :] = a[2:4, :]

    assert edges(run(model, zeros(), zeros(), zeros())) == [[], []]


def test_task_ids_are_carried_merged_and_passed_to_helpers(run, zeros):
    @pl.jit.inline
    def after(x, y, earlier):
        return pl.submit(bump, x, y, deps=[earlier])

    @pl.jit
    def model(x, y):
        with pl.manual_scope():
            previous, evens = None, pl.array.create(3, pl.TASK_ID)
            for n in pl.range(4):
                _, previous = after(x, y[n * 4 : n * 4 + 4, :], previous)
                if n % 2 == 0:
                    evens[n // 2] = previous
            pl.submit(bump, y[0:4, :], x, deps=[evens[k] for k in range(3)])

    x = zeros()
    assert edges(run(model, x, zeros(16))) == [[], [0], [1], [2], [0, 2]]
    assert_array_equal(x, 2)


def test_a_false_predicate_skips_its_task_and_releases_the_next(run, zeros):
    @pl.jit
    def model(x, y, z):
        counts = pl.create_tensor([8], dtype=pl.INT32)
        with pl.at(level=pl.Level.CORE_GROUP):
            counts[0], counts[1] = 0, 3
        for n in pl.range(2):
            _, tid = pl.spmd_submit(bump, x, y[n * 4 : n * 4 + 4, :], core_num=1, predicate=(counts[n] > 0))
            pl.submit(bump, x, z[n * 4 : n * 4 + 4, :], deps=[tid])

    y, z = zeros(8), zeros(8)
    run(model, zeros(), y, z)
    assert_array_equal(y[:, 0], [0] * 4 + [1] * 4)
    assert_array_equal(z, 1)


def test_a_tensor_that_leaves_its_scope_keeps_its_memory(run, zeros):
    @pl.jit.inline(auto_scope=False)
    def made(x):
        with pl.scope():
            fresh = pl.create_tensor([4, 8], dtype=pl.FP32)
            bump(x, fresh)
        return fresh

    @pl.jit
    def model(x, y):
        older = newer = x
        for n in pl.range(5):
            if n != 2:
                older, newer = newer, made(newer)
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = older * 10.0 + newer

    y = zeros()
    run(model, zeros(), y)
    assert_array_equal(y, 34)


def test_auto_scope_is_judged_where_the_scope_is_written(zeros, rejected):
    @pl.jit.inline
    def helper(x):
        with pl.scope():  # <- here
            bump(x, x)

    @pl.jit(auto_scope=False)
    def model(x):
        helper(x)

    with rejected("`helper`", "auto_scope=False"):
        model.lower(zeros(), config=SIM)


def test_a_helper_cannot_carry_a_scope_into_a_kernel(zeros, rejected):
    @pl.jit.inline
    def helper(x):
        with pl.manual_scope():  # <- here
            x[:] = x

    @pl.jit
    def model(x):
        for _block in pl.spmd(1):
            helper(x)

    with rejected("only in orchestration"):
        model.lower(zeros(), config=SIM)


def test_a_graph_cannot_carry_a_scope_into_a_manual_one(runtime, zeros, rejected):
    @pl.jit.graph
    def layer(x):
        with pl.manual_scope():  # <- here
            bump(x, x)

    @pl.jit
    def model(x):
        layer(x)
        with pl.manual_scope():  # <- here
            layer(x)

    with rejected("inside a MANUAL"):
        model.lower(zeros(), config=RunConfig(backend="sim", runtime=runtime))


@pytest.mark.parametrize("value", [True, False])
def test_which_decorators_take_auto_scope(value, rejected):
    def body(x: Band):
        pass

    for decorator in (pl.function, pl.jit, pl.jit.host, pl.jit.inline, pl.jit.graph):
        assert decorator(auto_scope=value)(body) is not body
    for decorator in (pl.jit.incore, pl.jit.opaque, lambda **more: pl.function(type=pl.FunctionType.AIV, **more)):
        with rejected("auto_scope", "@pl.jit.inline"):
            decorator(auto_scope=value)(body)


def test_a_full_task_window_names_the_scope(compute, zeros, rejected):
    @pl.jit(auto_scope=False)
    def model(x):
        with pl.scope():  # <- here
            for _n in pl.range(20):
                bump(x, x)  # <- here

    with rejected("ring_task_window"):
        compute(model, zeros(), ring_task_window=8)
