import numpy as np
import pytest

import pypto.language as pl
from pypto.ops import primitives
from pypto.runtime import RunConfig
from pypto.testing import assert_pass_gives, assert_passes_keep_results


def arguments():
    return np.linspace(-2, 2, 512, dtype=np.float32).reshape(16, 32), np.zeros((16, 32), np.float32)


@pl.jit
def wasteful(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = pl.div(pl.sub(pl.exp(x), x), pl.exp(x))


@pl.jit
def thrifty(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        tile = x[:]
        grown = pl.exp(tile)
        y[:] = pl.div(pl.sub(grown, tile), grown)


@pl.jit
def reads_after_a_write(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = pl.add(x, 1.0)
        y[:] = pl.mul(x, 3.0)


@pl.jit
def reads_in_a_loop(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        first = x[:]
        for _ in pl.range(3):
            y[:] = pl.add(x, first)


@pl.jit
def signed_zeros(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        tile = x[:]
        y[:] = pl.sub(pl.recip(pl.mul(tile, 0.0)), pl.recip(pl.mul(tile, -0.0)))


def test_loads_and_results_are_shared():
    assert_pass_gives("ShareTiles", wasteful.parse(*arguments()), thrifty.parse(*arguments()))


@pytest.mark.parametrize("program", [wasteful, reads_after_a_write, reads_in_a_loop, signed_zeros])
def test_the_results_stay_even_if_the_arguments_are_one_array(program):
    x, _ = arguments()
    assert_passes_keep_results(program, (x, x), "ShareTiles")


@pytest.mark.parametrize(("passes", "loads"), [([], 3), (["ShareTiles"], 1)])
def test_it_runs_only_when_asked_for(passes, loads):
    lowered = wasteful.lower(*arguments(), config=RunConfig(passes=passes))
    ops = [op for function in lowered.functions.values() for op in function.body.walk()]
    assert sum(op.definition is primitives.load for op in ops) == loads
