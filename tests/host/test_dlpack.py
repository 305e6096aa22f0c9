"""Arrays of other libraries are arguments, through DLPack. tests/pytorch has the dtypes that NumPy cannot export."""

import numpy as np
import pytest

import pypto.language as pl
from pypto.runtime import RunConfig

pytestmark = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.2.5", reason="all its imports are read-only")


class Foreign:
    """It has nothing but the protocol, and copies unless that is forbidden."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, copy=None, **options):
        return self.array.__dlpack__(copy=copy is not False, **options)


class Old(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Elsewhere(Foreign):
    def __dlpack__(self, **options):
        raise BufferError("it is on a GPU")


@pl.jit
def double(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:, :] = pl.add(x, x)
    return y


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("wrap", [Foreign, Old, lambda array: Foreign(read_only(array))])
def test_it_is_read_and_written_in_place(backend, rand, wrap):
    for rows in (4, 4, 8):  # a first call, a warm one, and another shape
        x, y = rand(rows, 16), np.zeros((rows, 32), np.float32)
        double(wrap(x), Foreign(y[:, ::2]), config=RunConfig(backend=backend))
        np.testing.assert_array_equal(y[:, ::2], 2 * x)
        assert not y[:, 1::2].any()


@pytest.mark.parametrize("wrap", [Old, lambda array: Foreign(read_only(array))])
def test_what_may_be_read_only_is_no_output(rejected, rand, wrap):
    y = np.zeros((4, 16), np.float32)
    with rejected("`y` is written", "read-only"):
        double(rand(4, 16), wrap(y))
    assert not y.any()


def test_an_array_that_cannot_be_exported_is_refused(rejected, rand):
    with rejected("Elsewhere", "it is on a GPU", "CPU's memory"):
        double(Elsewhere(rand(4, 16)), rand(4, 16))
