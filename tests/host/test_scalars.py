"""A scalar argument is a run-time value, unless the body needs it or it is a `pl.constexpr`."""

import multiprocessing
import os
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
from pypto.jit import builds
from pypto.runtime import RunConfig

SIM = RunConfig(backend="sim")
CORE = pl.Level.CORE_GROUP


def zeros(rows=4):
    return np.zeros((rows, 8), np.float32)


def test_a_decode_loop_compiles_once(backend):
    @pl.jit
    def step(cache, position: pl.Scalar[pl.INT32], value: pl.Scalar[pl.FP32]):
        with pl.at(level=CORE):
            cache[position : position + 1, :] = pl.full([1, 8], pl.FP32, value)

    cache, config = zeros(300), RunConfig(backend=backend)
    for position in range(300):
        step(cache, position, position / 2, config=config)
    assert_array_equal(cache[:, 3], np.arange(300) / 2)
    assert len(step._cache) == 1
    with pytest.raises(pypto.Error, match="cannot hold"):
        step(cache, 1 << 40, 0.0, config=config)


def test_only_the_scalar_that_is_needed_is_compiled_in():
    @pl.jit
    def fill(y, value: pl.Scalar[pl.FP32], rows: pl.Scalar[pl.INDEX], start: pl.Scalar[pl.INDEX]):
        with pl.at(level=CORE):
            y[start : start + rows, :] = pl.full([rows, 8], pl.FP32, value)

    y = zeros(6)
    for value, rows, start in [(1.0, 1, 0), (2.0, 1, 1), (3.0, 2, 2), (4.0, 2, 4)]:
        fill(y, value, rows, start, config=SIM)
    assert (y[:, 0].tolist(), len(fill._cache)) == ([1, 2, 3, 3, 4, 4], 2)


def test_a_scalar_that_gives_a_slice_its_extent_gives_the_tile_its_shape():
    @pl.jit
    def mean(x, y, rows: pl.Scalar[pl.INDEX]):
        with pl.at(level=CORE):
            part = x[0:rows, :]
            y[:] = pl.col_sum(part) / part.shape[0]

    x, y = np.arange(32, dtype=np.float32).reshape(4, 8), zeros(1)
    for rows in (2, 4):
        mean(x, y, rows, config=SIM)
        assert_array_equal(y[0], x[:rows].mean(axis=0))


def test_a_scalar_that_a_recording_would_freeze_is_compiled_in(run):
    @pl.jit
    def repeat(y, count: pl.Scalar[pl.INDEX]):
        for _ in pl.range(2):
            with pl.graph("adds"):
                for _ in pl.range(count):
                    with pl.at(level=CORE):
                        y[:] += 1.0

    for count in (1, 3):
        y = zeros()
        report = run(repeat, y, count)
        assert (y == 2 * count).all()
    assert (report.graphs_recorded, report.graphs_replayed) in [(0, 0), (1, 1)]


@pytest.mark.parametrize("is_needed", [False, True])
def test_a_float_computes_in_fp32_whether_or_not_it_is_known(is_needed):
    @pl.jit
    def entry(y, p: pl.Scalar[pl.FP32], q: pl.Scalar[pl.FP32]):
        if is_needed:
            pl.static_assert(p > 0 > q)
        y[0, 0], y[0, 1], y[0, 2], y[0, 3] = p == 0.1, p > 0.1, q % 2.0, (p + 1e8) - 1e8

    y = zeros()
    entry(y, 0.1, -0.5, config=SIM)
    assert y[0, :4].tolist() == [1, 0, -0.5, 0]


@pl.jit.incore
def mark(y, width: pl.constexpr, dtype: pl.constexpr):
    y[0:1, 0:width] += pl.cast(pl.full([1, width], dtype, 1.5), pl.FP32)


@pl.jit
def marks(y, widths: pl.constexpr, dtype: pl.constexpr = pl.FP16):
    for width in widths:
        mark(y, width, dtype)


def test_a_constexpr_is_folded_and_is_no_parameter():
    y = zeros()
    for _ in range(2):
        marks(y, [2, 4], config=SIM)
        marks(y, (8,), pl.INT32, config=SIM)
    compiled = marks.compile(y, [1], config=SIM)
    compiled(y)
    assert (y[0].tolist(), compiled.param_names) == ([9.5, 8, 5, 5, 2, 2, 2, 2], ["y"])


def test_a_constexpr_takes_only_constants():
    @pl.jit
    def entry(y):
        for width in pl.range(1, 3):
            mark(y, width, pl.FP32)

    with pytest.raises(pypto.Error, match=r"`width` of `mark` is a pl\.constexpr"):
        entry(zeros(), config=SIM)
    with pytest.raises(pypto.Error, match=r"`widths` is a pl\.constexpr, and got a ndarray"):
        marks(zeros(), np.ones(2), config=SIM)


def test_recompiling_is_warned_of_and_bounded(monkeypatch):
    @pl.jit
    def entry(y, steady: pl.Scalar[pl.INDEX], unsteady):
        y[0, 0] = steady + unsteady

    monkeypatch.setattr(builds, "MAX_BUILDS", 4)
    y = zeros()
    for number in range(9):
        entry(y, number, number, config=SIM)
    with pytest.warns(pypto.PyptoWarning, match="compiled 10 times, since the argument `unsteady`"):
        entry(y, 9, 9, config=SIM)
    entry(y, 1, 0, config=SIM)
    assert (y[0, 0], len(entry._cache)) == (1, 4)


def test_a_constant_that_keeps_changing_is_named():
    @pl.jit
    def entry(y):
        y[0, 0] = position

    with pytest.warns(pypto.PyptoWarning, match="`position` keeps changing"):
        for position in range(10):
            entry(zeros(), config=SIM)


def test_a_jit_function_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(marks)) is marks


def test_a_child_can_compile_though_another_thread_was_compiling_at_the_fork():
    started, finish, parent = threading.Event(), threading.Event(), os.getpid()

    def constant():
        if os.getpid() == parent:
            started.set()
            finish.wait(60)
        return 1

    @pl.jit
    def entry(y):
        y[0, 0] = constant()

    def call():
        entry(zeros(), config=SIM)

    thread, child = threading.Thread(target=call), multiprocessing.get_context("fork").Process(target=call)
    thread.start()
    started.wait(60)
    child.start()
    child.join(30)
    finish.set()
    thread.join()
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0
