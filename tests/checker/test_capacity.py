"""A kernel that does not fit is an error, unless another compiler may well make it fit."""

import numpy as np
import pytest

import pypto
import pypto.language as pl

CORE = pl.Level.CORE_GROUP


@pytest.mark.parametrize("multiplies", [False, True])
def test_tiles_of_the_vector_unit_are_the_same_for_every_compiler(run_checked, multiplies):
    @pl.jit
    def entry(x, y):
        with pl.at(level=CORE):
            t = pl.matmul(x, x) if multiplies else pl.exp(x)
            y[:] = pl.row_expand_div(t, pl.row_sum(t))

    with pytest.raises(pypto.CheckError) as caught:
        run_checked(entry, *np.ones((2, 256, 256), np.float32))
    assert [finding.kind for finding in caught.value.findings] == ["capacity"]


def test_a_sort_is_only_estimated(faulty, warned):
    @pl.jit
    def entry(x, places, records, y):
        with pl.at(level=CORE):
            records[:] = pl.sort32(x, places)
            y[:] = pl.exp(y)  # <- here

    sorted_ones = np.ones((1, 32), np.float32), np.zeros((1, 32), np.uint32), np.zeros((1, 64), np.float32)
    warned(entry, [*sorted_ones, np.ones((256 if faulty else 64, 256), np.float32)], "capacity", "as we lower it")


def test_a_kernel_that_only_multiplies_needs_no_vector_memory_upstream(run_checked):
    @pl.jit
    def entry(a, b, bias, y):
        with pl.at(level=CORE):
            y[:] = pl.matmul_bias(a, b, bias)

    args = [np.ones(shape, np.float32) for shape in ((256, 32), (32, 256), (1, 256), (256, 256))]
    with pytest.warns(pypto.PyptoWarning, match="bytes of Vec memory.*as we lower it"):
        run_checked(entry, *args)
