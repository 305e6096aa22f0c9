"""A copy in orchestration is NumPy's assignment, whether or not its source is redirected."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto import PyptoWarning

CORE = pl.Level.CORE_GROUP
pytestmark = pytest.mark.filterwarnings("ignore:this is copied by a task")
with_overlapping_arguments = pytest.mark.parametrize("backend", ["sim", "cpu"])  # which `ascend` refuses


def copies_in(report):
    return sum(task.name.startswith("assemble") for task in report.tasks)


@pytest.mark.parametrize(("to", "start"), [(1, 0), (0, 1), (17, 3), (40, 0)])
def test_a_shift_within_one_tensor(run, numbers, to, start):
    @pl.jit
    def shift(y):
        y[to : to + 40, :] = y[start : start + 40, :]

    y, expected = numbers(80), numbers(80)
    expected[to : to + 40] = expected[start : start + 40]
    run(shift, y)
    assert_array_equal(y, expected)


@with_overlapping_arguments
def test_a_copy_between_arguments_that_overlap(run, numbers):
    @pl.jit
    def copy(x, y):
        y[:] = x

    both = numbers(41)
    run(copy, both[:40], both[1:])
    assert_array_equal(both[1:], numbers(40))


def test_a_trimmed_source_copies_only_what_it_has(run, numbers):
    @pl.jit
    def tail(y):
        for start in pl.range(10, 11):
            pl.assemble(y, pl.slice(y, [40, 8], [start, 0]), [0, 0])

    y, expected = numbers(40), numbers(40)
    expected[:30] = numbers(40)[10:]
    run(tail, y)
    assert_array_equal(y, expected)


def test_a_source_with_a_unit_axis_in_the_middle(run, numbers, zeros):
    @pl.jit
    def copy(x, y):
        pl.assemble(y, x, [0, 0])

    y = zeros(20)
    run(copy, numbers(20).reshape(20, 1, 8), y)
    assert_array_equal(y, numbers(20))


@pl.jit.incore
def count_from(start: pl.Scalar[pl.INDEX], row: pl.Out[pl.Tensor]):
    row[:] = pl.cast(pl.arange(start, [1, 8]), pl.FP32)


@pytest.mark.parametrize("rows", [4, 3], ids=["filled", "partly"])
@pytest.mark.parametrize("way", ["spmd", "loop", "views"])
def test_only_a_source_that_is_filled_is_redirected(compute, backend, numbers, rows, way):
    if backend == "ascend" and rows < 4:
        pytest.skip("unwritten memory is undefined on the chip")

    @pl.jit
    def fill(y):
        for half in pl.range(2):
            t = pl.create_tensor([4, 8], pl.FP32)
            if way == "spmd":
                for block in pl.spmd(rows):
                    row = (block * 5) % 4
                    t[row : row + 1, :] = pl.cast(pl.arange(row * 8, [1, 8]), pl.FP32)
            elif way == "loop":
                with pl.at(level=CORE):
                    for i in pl.range(rows):
                        t[i : i + 1, :] = pl.cast(pl.arange(i * 8, [1, 8]), pl.FP32)
            else:
                for i in pl.parallel(rows):
                    count_from(i * 8, t[i : i + 1, :])
            y[half * 4 : half * 4 + 4, :] = t

    y, expected = np.full((8, 8), -1, np.float32), numbers(4)
    expected[rows:] = 0
    report = compute(fill, y)
    assert_array_equal(y, np.vstack([expected, expected]))
    assert copies_in(report) == (0 if rows == 4 else 2)


@pytest.mark.parametrize("fault", ["a narrow box", "a branch", "a read first"])
def test_the_checker_sees_what_a_source_lacks(run_checked, reported, zeros, fault):
    @pl.jit
    def fill(y):
        t = pl.create_tensor([4, 8], pl.FP32)  # <- here
        with pl.at(level=CORE):
            ones = pl.full([4, 8], pl.FP32, 1.0)
            if fault == "a narrow box":
                pl.store(pl.set_validshape(ones, 2, 8), [0, 0], t)
            elif fault == "a read first":
                t[:] += ones
            elif pl.read(ones, [0, 0]) < 0:
                t[:] = ones
        y[:] = t

    with reported("uninitialized"):
        run_checked(fill, zeros())


@with_overlapping_arguments
def test_a_temporary_protects_a_view_of_the_same_argument(run, numbers):
    @pl.jit
    def reverse(x, y):
        t = pl.create_tensor([4, 8], pl.FP32)
        for i in pl.range(4):
            with pl.at(level=CORE):
                t[i : i + 1, :] = x[3 - i : 4 - i, :]
        y[:] = t

    x = numbers(4)
    run(reverse, x, x)
    assert_array_equal(x, numbers(4)[::-1])


@pytest.mark.parametrize("width", [8, 16], ids=["dense", "strided"])
def test_a_source_that_is_reshaped(compute, numbers, width):
    @pl.jit
    def fill(y):
        t = pl.create_tensor([2, 8], pl.FP32)
        flat = pl.reshape(t, [1, 16])
        with pl.at(level=CORE):
            flat[:] = pl.cast(pl.arange(0, [1, 16]), pl.FP32)
        y[:, 0:8] = t

    y = np.zeros((2, width), np.float32)
    assert copies_in(compute(fill, y)) == (0 if width == 8 else 1)
    assert_array_equal(y[:, :8], numbers(2))


def test_a_target_that_is_clipped(compute, numbers, zeros):
    @pl.jit
    def fill(y):
        t = pl.create_tensor([4, 8], pl.FP32)
        for i in pl.range(4):
            count_from(i * 8, t[i : i + 1, :])
        pl.assemble(y, t, [2, 0])

    y = zeros()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compute(fill, y)
    assert_array_equal(y, np.vstack([zeros(2), numbers(2)]))


def test_a_manual_scope_keeps_the_redirect_and_says_so(run_checked, numbers, zeros):
    @pl.jit
    def relay(x, y, z):
        with pl.manual_scope():
            t = pl.create_tensor([4, 8], pl.FP32)
            with pl.at(level=CORE) as first:
                t[:] = x
            y[:] = t
            with pl.at(level=CORE, deps=[first]):
                z[:] = y

    z = zeros()
    with pytest.warns(PyptoWarning, match="writes straight to `y`"):
        run_checked(relay, numbers(4), zeros(), z)
    assert_array_equal(z, numbers(4))


def test_a_source_that_is_filled_through_a_view_with_a_new_axis(compute, numbers, zeros):
    @pl.jit
    def fill(y):
        t = pl.create_tensor([8], pl.FP32)
        count_from(0, pl.reshape(t, [1, 8]))
        pl.assemble(y, t, [0, 0])

    y = zeros(1)
    assert copies_in(compute(fill, y)) == 0
    assert_array_equal(y, numbers(1))


def test_a_predicate_sees_the_target_before_the_copy(run):
    @pl.jit
    def fill(flag, y):
        t = pl.create_tensor([1, 8], pl.INT32)
        old = pl.create_tensor([1, 8], pl.INT32, init_value=0)
        with pl.at(level=CORE):
            t[:] = pl.full([1, 8], pl.INT32, 1)
        with pl.spmd(1, predicate=(old[0, 0] > 0)):
            y[0, pl.get_block_idx()] = 1
        old[:] = t
        with pl.at(level=CORE):
            flag[:] = old

    flag, y = np.zeros((1, 8), np.int32), np.zeros((1, 8), np.int32)
    run(fill, flag, y)
    assert flag.all() and not y.any()
