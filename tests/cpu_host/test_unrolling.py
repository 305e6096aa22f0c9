"""A short loop that folds tiles into one is unrolled on `cpu`, and gives what its turns would."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig

SIDE = 512


def loads_in_c(function, *args, **constants):
    """Runs a jit function, and counts the loads that its kernel was compiled to."""
    compiled = function.compile(*args, **constants, config=RunConfig(backend="cpu"))
    compiled(*args)
    return (compiled.output_dir / "program.c").read_text().count("pt_open_load(")


def numbers(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


@pl.jit
def stencil(x: pl.Tensor, weights: pl.Tensor, y: pl.Out[pl.Tensor], TAPS: pl.constexpr):
    for r in pl.parallel(0, SIDE, 32):
        with pl.at(level=pl.Level.CORE_GROUP):
            total = pl.full([32, SIDE], pl.FP32, 0.0)
            for i in pl.range(TAPS):
                for j in pl.range(TAPS - 1, -1, -1):
                    tap = x[r + i : r + i + 32, j : j + SIDE]
                    total = pl.add(total, pl.mul(tap, pl.read(weights, [i, j])))
            y[r : r + 32, :] = total


@pytest.mark.parametrize(("taps", "unrolled"), [(2, 4), (3, 9), (5, 5)])
def test_a_stencil(taps, unrolled):
    x, weights, y = numbers(SIDE + 4, SIDE + 4), numbers(taps, taps), np.zeros((SIDE, SIDE), np.float32)
    assert loads_in_c(stencil, x, weights, y, TAPS=taps) == unrolled
    assert_array_equal(y, sum(x[i : i + SIDE, j : j + SIDE] * weights[i, j] for i, j in np.ndindex(taps, taps)))


def test_carries_still_change_at_once_and_the_index_is_still_a_number():
    @pl.jit
    def recurrence(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            older, newer = x[0:8, :], x[8:16, :]
            for n in pl.range(2, 6):
                step = pl.mul(x[n * 8 : n * 8 + 8, :], pl.cast(pl.cast(n, pl.INT32), pl.FP32))
                older, newer = newer, pl.add(older, step)
            y[:, :] = pl.sub(newer, older)

    x, y = numbers(SIDE, SIDE), np.zeros((8, SIDE), np.float32)
    assert loads_in_c(recurrence, x, y) == 6
    bands = x.reshape(-1, 8, SIDE)
    assert_array_equal(y, (bands[1] + 3 * bands[3] + 5 * bands[5]) - (bands[0] + 2 * bands[2] + 4 * bands[4]))


def test_a_fault_in_a_late_turn_names_its_line():
    with pytest.raises(pypto.Error, match="out of bounds") as caught:
        loads_in_c(stencil, numbers(SIDE + 4, SIDE + 4), numbers(2, 3), numbers(SIDE, SIDE), TAPS=3)
    assert "pl.read(weights, [i, j])" in str(caught.value)
