"""Chains of sorts, of which `cpu` runs only the last and only as far as it is read, against NumPy's stable sort."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto.runtime import RunConfig

LENGTH = 2048


@pl.jit
def best(x: pl.Tensor, y: pl.Out[pl.Tensor], by_128: pl.Out[pl.Tensor], START: pl.constexpr, STOP: pl.constexpr):
    for row in pl.spmd(x.shape[0]):
        records = pl.sort32(x[row : row + 1, :], pl.arange(0, [1, LENGTH], dtype=pl.UINT32))
        records = pl.mrgsort(records, block_len=64)
        by_128[row : row + 1, :] = records
        records = pl.mrgsort(pl.mrgsort(records, block_len=256), block_len=1024)
        y[row : row + 1, :] = records[:, 2 * START : 2 * STOP]


def rows():
    generator = np.random.default_rng(3)
    noise = generator.standard_normal(LENGTH)
    odd = generator.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0], LENGTH, p=[0.9, 0.002, 0.05, 0.02, 0.02, 0.008])
    in_lists = np.sort(noise.reshape(4, -1))[:, ::-1].ravel()
    cases = noise, np.round(noise), np.sort(noise), np.sort(noise)[::-1], in_lists, odd, 0 * noise, np.nan * noise
    return np.float32(cases)


def records_of(x, run):
    """The bits of each value and its place, with each run in order."""
    places = np.argsort(-x.reshape(-1, run), kind="stable").reshape(x.shape) + np.arange(LENGTH) // run * run
    return np.stack([np.take_along_axis(x, places, 1).view(np.int32), places], -1).reshape(len(x), -1)


@pytest.mark.parametrize(("start", "stop"), [(0, 4), (8, 40), (0, 500), (0, LENGTH)])
def test_the_part_that_is_read_is_that_of_a_whole_sort(start, stop):
    x = rows()
    y, by_128 = np.zeros((len(x), 2 * (stop - start)), np.float32), np.zeros((len(x), 2 * LENGTH), np.float32)
    best(x, y, by_128, start, stop, config=RunConfig(backend="cpu"))
    assert_array_equal(y.view(np.int32), records_of(x, LENGTH)[:, 2 * start : 2 * stop])
    assert_array_equal(by_128.view(np.int32), records_of(x, 128))
