"""`cpu` reads indices early, to fetch their rows. One that the program itself does not use may be anything."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig

TABLE = np.arange(50 * 64, dtype=np.float32).reshape(50, 64)


@pl.jit
def in_a_loop(ids: pl.Tensor, table: pl.Tensor, y: pl.InOut[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        for n in pl.range(12):
            row = pl.read(ids, [n]) // 2
            if row >= 0:
                y[n : n + 1, :] = table[row : row + 1, :]


@pl.jit
def by_blocks(ids: pl.Tensor, table: pl.Tensor, y: pl.InOut[pl.Tensor]):
    for n in pl.spmd(12):
        row = pl.read(ids, [n]) // 2
        if row >= 0:
            y[n : n + 1, :] = table[row : row + 1, :]


@pytest.mark.parametrize("gather", [in_a_loop, by_blocks])
@pytest.mark.parametrize("unused", [[], [2**62, -(2**62), 10**6]])
def test_rows_are_fetched_early_and_only_real_loads_can_fail(gather, unused):
    ids, y = np.array([6, 98, -(2**40), *range(9), *unused], np.int64), np.zeros((12, 64), np.float32)
    compiled = gather.compile(ids, TABLE, y, config=RunConfig(backend="cpu"))
    compiled(ids, TABLE, y)
    assert "pt_fetch_box" in (compiled.output_dir / "program.c").read_text()
    assert_array_equal(y, np.where(ids[:12, None] >= 0, TABLE[np.maximum(ids[:12], 0) // 2], 0))
    ids[10] = 100
    with pytest.raises(pypto.Error, match="out of bounds for `table`"):
        compiled(ids, TABLE, y)


def test_an_index_that_leads_to_another():
    @pl.jit
    def paged(slots: pl.Tensor, pages: pl.Tensor, table: pl.Tensor, y: pl.Out[pl.Tensor]):
        for block in pl.spmd(2):
            for n in pl.range(block * 8 + 7, block * 8 - 1, -1):
                slot = pl.read(slots, [n])
                row = pl.read(pages, [slot // 10]) * 10 + slot % 10
                y[n : n + 1, :] = table[row : row + 1, :]

    slots, pages = np.arange(16, dtype=np.int32) * 3, np.array([4, 2, 0, 1, 3], np.int32)
    y = np.zeros((16, 64), np.float32)
    paged(slots, pages, TABLE, y, config=RunConfig(backend="cpu"))
    assert_array_equal(y, TABLE[pages[slots // 10] * 10 + slots % 10])
