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


def test_an_instruction_that_only_upstream_uses_is_not_missing(faulty, warned):
    @pl.jit
    def entry(y):
        with pl.at(level=CORE):
            y[:] = pl.random(1, 2, 3, 4, 5, 6, [8, 64])  # <- here

    warned(entry, [np.zeros((8, 64), np.uint32)], "no-instruction", platform="a2a3sim" if faulty else "a5sim")


def test_the_capacity_beside_a_sort_is_only_estimated(faulty, warned):
    @pl.jit
    def entry(x, places, records, y):
        with pl.at(level=CORE):
            records[:] = pl.sort32(x, places)
            y[:] = pl.exp(y)  # <- here

    sorted_ones = np.ones((1, 32), np.float32), np.zeros((1, 32), np.uint32), np.zeros((1, 64), np.float32)
    warned(entry, [*sorted_ones, np.ones((256 if faulty else 64, 256), np.float32)], "capacity")
