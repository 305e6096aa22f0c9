"""What a call may pass, and that a refused call writes nothing."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig

ROWS = pl.dynamic("ROWS")
Rows = pl.Tensor[[ROWS, 8], pl.FP32]


@pl.jit
def scale(x: Rows, marks: pl.InOut[pl.Tensor[[1, 8], pl.FP32]], y: pl.Out[Rows], by: pl.Scalar[pl.INT8] = 2):
    with pl.at(level=pl.Level.CORE_GROUP):
        marks[:] += 1.0
    for row in pl.spmd(ROWS):
        y[row] = x[row] * pl.cast(by, pl.FP32)
    return y


def zeros(rows=4, dtype=np.float32):
    return np.zeros((rows, 8), dtype)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.fixture
def config(backend):
    return RunConfig(backend=backend)


BAD = {
    "shape": (lambda x: (x[:, :4], zeros(), 2), "`x`", "[4, 4]"),
    "rank": (lambda x: (x[0], zeros(), 2), "`x`", "shape"),
    "dynamic extent": (lambda x: (x, zeros(5), 2), "ROWS is 4", "5"),
    "dtype": (lambda x: (x, zeros(4, np.float64), 2), "`y`", "float64"),
    "same width": (lambda x: (x.astype(np.int32), zeros(), 2), "`x`", "int32"),
    "byte order": (lambda x: (x.astype(">f4"), zeros(), 2), "`x`", ">f4"),
    "list": (lambda x: (x.tolist(), zeros(), 2), "`x`", "list"),
    "masked": (lambda x: (np.ma.masked_less(x, 0), zeros(), 2), "mask"),
    "count": (lambda x: (x, zeros(), 2, 3), "takes 4 arguments", "scale(x, marks, y, by)"),
    "read-only": (lambda x: (x, read_only(zeros()), 2), "`y`", "read-only"),
    "scalar range": (lambda x: (x, zeros(), 300), "`by`", "-128 to 127"),
    "scalar fraction": (lambda x: (x, zeros(), 2.5), "`by`", "2.5"),
    "self-overlap": (lambda x: (x, np.lib.stride_tricks.as_strided(zeros(), strides=(0, 4)), 2), "share memory"),
    "strided overlap": (lambda x: (x[::-1], x, 2), "overlaps"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_call_is_refused_before_anything_is_written(config, rand, fault):
    make, *words = BAD[fault]
    x, *rest = make(rand(4, 8))
    marks = zeros(1)
    scale(zeros(), zeros(1), zeros(), 2, config=config)  # the warm path must check too
    for function in (scale, scale.compile(by=pl.RUNTIME, config=config)):
        with pytest.raises(pypto.Error) as caught:
            function(x, marks, *rest, config=config)
        assert all(word in str(caught.value) for word in words), caught.value
        assert caught.value.span.file == __file__ and caught.value.fix
    assert not marks.any()


def test_strided_and_unaligned_arrays_are_copied_in_and_out(config, rand):
    x, whole = rand(8, 4).T[::-1], zeros(8)
    marks = np.zeros(33, np.uint8)[1:].view(np.float32).reshape(1, 8)
    scale(x, marks, whole[1::2], config=config)
    assert_array_equal(whole[1::2], x * 2)
    assert not whole[::2].any() and (marks == 1).all()
    assert_array_equal(scale(np.broadcast_to(x[0], (4, 8)), marks, config=config), [x[0] * 2] * 4)


def test_defaults_keywords_and_omitted_outputs_combine(config, rand):
    x, marks, y = rand(4, 8), zeros(1), zeros()
    for _twice in range(2):
        assert scale(x, marks, y, config=config) is None
        assert_array_equal(y, x * 2)
        assert_array_equal(scale(x, marks, config=config), x * 2)
        assert_array_equal(scale(x, marks, 3, config=config), x * 3)
        assert_array_equal(scale(x, by=np.int64(3), marks=marks, config=config), x * 3)
    assert (marks == 8).all()


def test_an_omitted_input_is_not_filled_by_an_output(rejected):
    with rejected("`x` is missing"):
        scale(marks=zeros(1), y=zeros(), config=RunConfig(backend="sim"))  # <- here


def test_a_compiled_program_takes_any_value_of_a_scalar(config, rand):
    x = rand(4, 8)
    assert_array_equal(scale.compile(by=pl.RUNTIME, config=config)(x, zeros(1), ctypes.c_int8(-5)), x * -5)
    assert_array_equal(scale.compile(config=config)(x, zeros(1), 3), x * 3)


def test_a_compiled_program_refuses_another_value_of_a_scalar_that_it_needed(config, rejected):
    @pl.jit
    def clear(y, rows: pl.Scalar[pl.INT32]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[0:rows, :] = pl.full([rows, 8], pl.FP32, 0.0)

    with rejected("compiled for rows=2", "call the jit function"):
        clear.compile(zeros(), 2, config=config)(zeros(), 3)  # <- here


@pytest.mark.parametrize(("option", "known"), [("backend", "sim"), ("runtime", "host-build-graph")])
def test_an_unknown_name_lists_the_installed_ones(rejected, option, known):
    with rejected(f"unknown {option} 'gpu'", known):
        scale(zeros(), zeros(1), config=RunConfig(**{option: "gpu"}))  # <- here


def test_one_compilations_options_do_not_reach_the_next(rand, rejected):
    @pl.jit
    def staged(x: pl.Tensor[[64, 8], pl.FP32]):
        with pl.at(level=pl.Level.CORE_GROUP):
            halfway = x + 1.0
        with pl.at(level=pl.Level.CORE_GROUP):
            result = halfway * 2.0
        return result

    x = rand(64, 8)
    assert staged(x, config=RunConfig(backend="sim", codegen_only=True)) is None
    cramped = staged.compile(config=RunConfig(backend="sim", ring_heap=1024))
    assert_array_equal(staged.compile(config=RunConfig(backend="sim"))(x), (x + 1) * 2)
    with rejected("ring_heap"):
        cramped(x)


def test_a_returned_tensor_that_cannot_reach_the_caller_is_reported():
    @pl.jit
    def entry(y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = pl.full([4, 8], dtype=pl.FP32, value=1.0)
            y = y + 1.0
        return y

    with pytest.warns(pypto.PyptoWarning, match="not the `y` that it returns"):
        entry(zeros(), config=RunConfig(backend="sim"))


def test_a_returned_tensor_that_a_branch_picks(backend):
    @pl.jit
    def pick(which: pl.Tensor):
        chosen = pl.create_tensor([4, 8], dtype=pl.FP32, init_value=1)
        if pl.read(which, [0]) > 0:
            chosen = pl.create_tensor([4, 8], dtype=pl.FP32, init_value=2)
        return chosen

    for which in (0, 1):
        assert (pick(np.array([which], np.int32), config=RunConfig(backend=backend)) == 1 + which).all()
