"""Ops that the platform lacks."""

import numpy as np

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


def test_a_dtype_that_only_the_other_chip_takes(faulty, warned):
    @pl.jit
    def entry(x, y):
        with pl.at(level=CORE):
            y[:] = pl.add(x, x)  # <- here

    args = [np.ones((8, 32), pl.BF16.numpy) for _ in range(2)]
    warned(entry, args, "no-instruction", "BF16", platform="a2a3sim" if faulty else "a5sim")


def test_a_sort_is_no_finding_and_hides_none(faulty, warned):
    @pl.jit
    def entry(x, places, y, numbers, where):
        with pl.at(level=CORE):
            y[:] = pl.sort32(x, places)
            where[:] = pl.row_argmax(numbers)  # <- here

    args = np.ones((1, 32), np.float32), np.zeros((1, 32), np.uint32), np.zeros((1, 64), np.float32)
    numbers = np.ones((8, 32), np.int32 if faulty else np.float32)
    warned(entry, [*args, numbers, np.zeros((8, 1), np.int32)], "no-instruction", "INT32")
