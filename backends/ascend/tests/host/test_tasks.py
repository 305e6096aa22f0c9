"""What generated orchestration submits: arguments, edges, blocks, filled tensors and Graph calls."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl

RUNTIMES = ["tensormap", "host-build-graph"]


def ramp(rows):
    return np.arange(rows * 32, dtype=np.float32).reshape(rows, 32)


@pl.jit
def bands(x: pl.Tensor, blocks: pl.Scalar[pl.INDEX], scale: pl.Scalar[pl.FP32], y: pl.Out[pl.Tensor]):
    for block in pl.spmd(blocks):
        y[block * 8 : block * 8 + 8, :] = pl.mul(x[block * 8 : block * 8 + 8, :], scale)
    return y


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_block_counts_and_scalars_reach_the_kernel(build, runtime):
    x = ramp(32)
    run = build(bands, x, 1, 1.0, x.copy(), runtime=runtime)
    for blocks in (3, 0, -1):
        y = np.full_like(x, 7)
        run(x, blocks, -0.5, y)
        assert_array_equal(y, np.where(np.arange(32)[:, None] < blocks * 8, x * -0.5, 7))
    with pytest.raises(pypto.Error, match=r"(?s)at most 32,767 blocks: 65537 blocks.*pl.spmd\(blocks\)"):
        run(x, 65537, 1.0, y)


def test_blocks_that_start_at_once_must_fit_the_cores(stand_in):
    @pl.jit
    def entry(blocks: pl.Scalar[pl.INDEX], y: pl.Out[pl.Tensor]):
        for block in pl.spmd(blocks, sync_start=True):
            y[block : block + 1, :] = pl.full([1, 32], pl.FP32, 1.0)

    y = np.zeros((49, 32), np.float32)
    run = stand_in(entry, 1, y)
    run(48, y)
    assert y.sum() == 48 * 32
    with pytest.raises(pypto.Error, match=r"(?s)start at once, has at most 48 blocks: 49 blocks.*pl.spmd\(blocks"):
        run(49, y)


@pl.jit
def starts_filled(y: pl.Out[pl.Tensor], z: pl.Out[pl.Tensor]):
    wide = pl.create_tensor([40, 32], pl.FP32, init_value=-1.5)
    narrow = pl.create_tensor([3, 16], pl.BF16, init_value=3.0)
    with pl.manual_scope():
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:, :] = wide[:, :]
            z[:, :] = narrow[:, :]
    return y, z


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_init_value(build, runtime):
    y, z = ramp(40), np.zeros((3, 16), ml_dtypes.bfloat16)
    build(starts_filled, y, z, runtime=runtime)(y, z)
    assert_array_equal(y, np.full((40, 32), -1.5))
    assert_array_equal(z.astype(float), np.full((3, 16), 3))


def test_a_manual_scope_waits_for_the_tasks_that_fill(stand_in):
    args = ramp(40), np.zeros((3, 16), ml_dtypes.bfloat16)
    tasks = stand_in(starts_filled, *args, runtime="host-build-graph")(*args).tasks
    assert [task["name"] for task in tasks[:2]] == ["fill", "fill"]
    assert sorted(tasks[2]["deps"]) == [0, 1]


@pl.jit
def fans_in(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    mid = pl.create_tensor([150, 32], pl.FP32)
    with pl.manual_scope():
        ids = pl.array.create(160, pl.TASK_ID)
        for n in pl.range(150):
            with pl.at(level=pl.Level.CORE_GROUP) as made:
                mid[n : n + 1, :] = pl.add(x[n : n + 1, :], 1.0)
            ids[n] = made
        gate = pl.system.task_dummy(deps=[ids])
        with pl.at(level=pl.Level.CORE_GROUP, deps=[gate]):
            y[:, :] = pl.mul(mid[:, :], 2.0)
    return y


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_many_declared_edges(build, runtime):
    x, y = ramp(150), ramp(150)
    run = build(fans_in, x, y, runtime=runtime)
    run(x, y)
    assert_array_equal(y, (x + 1) * 2)
    if tasks := getattr(run, "tasks", None):

        def launches_before(task):
            return [m for n in task["deps"] for m in (launches_before(tasks[n]) if tasks[n]["name"] == "join" else [n])]

        assert sorted(launches_before(tasks[-1])) == list(range(150))
        assert runtime == "tensormap" or max(len(task["deps"]) for task in tasks) <= 128


@pl.jit
def changes_an_input(x: pl.InOut[pl.Tensor], column: pl.Scalar[pl.INDEX], y: pl.Out[pl.Tensor]):
    left = pl.slice(x, [8, 16], [0, 0])
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:, 0:16] = pl.add(left, 1.0)
    pl.write(x, [2, column], -1.0)
    return y


def test_a_write_does_not_reach_an_earlier_task(build):
    x, y = ramp(8), np.zeros((8, 32), np.float32)
    run = build(changes_an_input, x, 3, y)
    run(x, 3, y)
    assert (y[2, 3], x[2, 3]) == (68, -1)
    if tasks := getattr(run, "tasks", None):
        assert "i" not in [direction for direction, *_ in tasks[0]["tensors"]]

    on_host = build(changes_an_input, x, 3, y, runtime="host-build-graph")
    on_host(x, 16, y)
    assert x[2, 16] == -1
    with pytest.raises(pypto.Error, match=r"(?s)no task runs until.*pl.write\(x"):
        on_host(x, 15, y)


@pl.jit.graph
def step(h: pl.InOut[pl.Tensor], source: pl.Scalar[pl.INDEX], target: pl.Scalar[pl.INDEX], by: pl.Scalar[pl.FP32]):
    old = pl.slice(h, [8, 8], [0, source])
    new = pl.slice(h, [8, 8], [0, target])
    with pl.at(level=pl.Level.CORE_GROUP):
        old[:, :] = pl.add(old, by)
    with pl.at(level=pl.Level.CORE_GROUP):
        new[:, :] = pl.mul(new, 2.0)
    return h


@pl.jit
def steps(h: pl.InOut[pl.Tensor], plan: pl.Tensor):
    for n in pl.range(pl.tensor.dim(plan, 0)):
        h = step(h, pl.read(plan, [n, 0]), pl.read(plan, [n, 1]), pl.cast(n, pl.FP32))
    return h


@pytest.mark.parametrize(
    ("plan", "keys"),
    [
        ([(0, 0), (0, 8), (24, 8), (16, 16), (0, 4), (8, 12), (4, 0)], [1, 2, 2, 1, 3, 3, 4]),
        # 15 ways to meet, one to be apart, and then no room for another recording.
        ([(8, n) for n in range(1, 17)] + [(0, 25), (0, 16)], [*range(1, 17), 16]),
    ],
)
def test_a_graph_is_replayed_only_where_its_views_relate_as_recorded(build, plan, keys):
    h, expected = ramp(8), ramp(8)
    run = build(steps, h, np.array(plan), runtime="host-build-graph")
    run(h, np.array(plan))
    for n, (source, target) in enumerate(plan):
        expected[:, source : source + 8] += n
        expected[:, target : target + 8] *= 2
    assert_array_equal(h, expected)
    assert getattr(run, "graph_keys", keys) == keys


@pl.jit
def gated(x: pl.Tensor, counts: pl.Tensor, rows: pl.Scalar[pl.INDEX], y: pl.Out[pl.Tensor]):
    for row in pl.range(rows):
        with pl.at(level=pl.Level.CORE_GROUP, predicate=(counts[row, 1] > -2)):
            y[row : row + 1, :] = pl.neg(x[row : row + 1, :])
    return y


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("dtype", [np.int16, np.int64])
def test_a_predicate_skips_its_task(build, runtime, dtype):
    x, counts, y = ramp(4), np.array([[9, -2], [-9, -1], [9, -3], [-9, 5]], dtype), np.ones((4, 32), np.float32)
    build(gated, x, counts, 4, y, runtime=runtime)(x, counts, 4, y)
    assert_array_equal(y, np.where(counts[:, 1:] > -2, -x, 1))


def test_the_scheduler_gets_the_predicates_that_it_can_test(stand_in):
    x, counts, greater = ramp(4), np.zeros((2, 2), np.int32), 3
    run = stand_in(gated, x, counts, 2, x.copy())
    tests = [task["predicate"] for task in run(x, counts, 2, x.copy()).tasks if task["name"] != "join"]
    assert tests == [[row, 1, counts.ctypes.data, greater, 2**64 - 2] for row in range(2)]
    with pytest.raises(pypto.Error, match="out of bounds"):
        run(x, counts, 3, x.copy())
    assert run.tasks[2]["predicate"] == []

    unsigned = np.full((2, 2), 255, np.uint8)  # the scheduler would read -1
    assert not any(task["predicate"] for task in stand_in(gated, x, unsigned, 2, x)(x, unsigned, 2, x.copy()).tasks)
