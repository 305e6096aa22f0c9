"""Single elements that blocks write: they go through Vec, and neighbours go together."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto.ops.chips import CHIPS
from pypto.runtime import RunConfig

BLOCKS, COUNT = 3, 300


@pl.jit
def place(values: pl.Tensor, places: pl.Tensor, y: pl.InOut[pl.Tensor], z: pl.InOut[pl.Tensor]):
    for block in pl.spmd(BLOCKS):
        for n in pl.range(COUNT):
            where = pl.read(places, [n])
            if where >= 0:
                pl.write(y, [block, where], pl.read(values, [n]))
            pl.write(z, [block, n], where)


ORDERS = {
    "ascending": np.arange(COUNT),
    "descending": np.arange(COUNT)[::-1],
    "with gaps": np.where(np.arange(COUNT) % 7 == 3, -1, np.arange(COUNT)),
    "written twice": np.arange(COUNT) % 100,
    "none": np.full(COUNT, -1),
}


@pytest.mark.parametrize(
    ("order", "dtype"), list(zip(ORDERS, [np.int8, np.float32, np.int64, np.float16, np.float32], strict=True))
)
def test_each_element_ends_as_its_last_write_left_it(on_chip, order, dtype):
    values, places = (np.arange(COUNT) % 101).astype(dtype), ORDERS[order].astype(np.int32)
    y, z = np.full((BLOCKS, COUNT + 1), -5, dtype), np.zeros((BLOCKS, COUNT), np.int32)
    expected = y.copy()
    for value, where in zip(values, places, strict=True):
        if where >= 0:
            expected[:, where] = value
    on_chip(place, values, places, y, z)
    assert_array_equal(y, expected)
    assert_array_equal(z, [places] * BLOCKS)


def test_a_loop_that_reads_what_it_writes_sees_each_write(on_chip):
    @pl.jit
    def running_sum(y: pl.InOut[pl.Tensor]):
        for block in pl.spmd(BLOCKS):
            for n in pl.range(1, 40):
                pl.write(y, [block, n], pl.read(y, [block, n - 1]) + pl.read(y, [block, n]))

    y = np.arange(BLOCKS * 40, dtype=np.int32).reshape(BLOCKS, 40)
    expected = y.cumsum(axis=1)
    on_chip(running_sum, y)
    assert_array_equal(y, expected)


def test_neighbours_do_not_each_wait_for_the_memory():
    places = np.arange(COUNT, dtype=np.int32)
    args = places, places, *np.zeros((2, BLOCKS, COUNT), np.int32)
    (kernel,) = place.compile(*args, config=RunConfig(backend="sim")).estimate(*args).kernels.values()
    rates = CHIPS["a2a3"].rates
    assert kernel.microseconds < COUNT * rates.memory_latency / rates.cycles_per_microsecond / 2
