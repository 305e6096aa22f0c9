"""Casts whose target cannot hold a number."""

import warnings

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.host.tensors import DTYPES
from pypto.ir import CompiledProgram
from pypto.runtime import RunConfig

f16, f32, i8, u8, i16, i32 = np.float16, np.float32, np.int8, np.uint8, np.int16, np.int32
pytestmark = pytest.mark.filterwarnings("ignore:`convert` has been compiled")


@pl.jit
def convert(x: pl.Tensor, out: pl.Out[pl.Tensor], saturation: pl.constexpr):
    with pl.at(level=pl.Level.CORE_GROUP):
        out[:] = pl.cast(x, out.dtype, mode="trunc", saturation_mode=saturation)


def converted(numbers, source, target, saturation, **options):
    x, out = np.resize(np.array(numbers, source), (1, 32)), np.zeros((1, 32), target)
    convert(x, out, saturation, config=RunConfig(**options))
    return out[0, : len(numbers)].tolist()


@pytest.mark.parametrize(
    ("source", "target", "numbers", "expected"),
    [
        (f32, i8, [200.7, -200.7, 5.9, np.inf, -np.inf, np.nan, 1e20], [127, -128, 5, 127, -128, 0, 127]),
        (f16, u8, [300, -1, 255, 7.5], [255, 0, 255, 7]),
        (f32, i16, [4e4, -4e4, -3.5], [32767, -32768, -3]),
        (f32, i32, [3e9, -3e9], [2**31 - 1, -(2**31)]),
        (i32, i8, [128, -129, 2**31 - 1, -7], [127, -128, 127, -7]),
        (i32, i16, [70000, -70000, 12], [32767, -32768, 12]),
        (i8, u8, [-1, 127], [0, 127]),
        (u8, i8, [200, 100], [127, 100]),
        (f32, f16, [1e6, -np.inf, 1.5], [65504, -65504, 1.5]),
    ],
)
def test_saturation_gives_the_nearest_number(backend, source, target, numbers, expected):
    assert converted(numbers, source, target, "on", backend=backend) == expected


@pytest.mark.parametrize(
    ("saturation", "option", "expected"),
    [(None, False, -56), (None, True, 127), ("off", True, -56), (0, True, -56), (1, False, 127)],
)
def test_the_option_changes_only_the_default(backend, saturation, option, expected):
    assert converted([200.7], f32, i8, saturation, backend=backend, saturate_casts=option) == [expected]


def test_the_option_leaves_floats_alone_and_is_kept_in_an_artifact(tmp_path):
    assert converted([np.inf], f32, f16, None, backend="sim", saturate_casts=True) == [np.inf]
    x, out = np.full((1, 32), 200.7, f32), np.zeros((1, 32), i8)
    convert.compile(x, out, None, config=RunConfig(backend="sim", saturate_casts=True, save_kernels_dir=tmp_path))
    CompiledProgram.from_dir(tmp_path)(x, out)
    assert (out == 127).all()


@pytest.mark.parametrize(("source", "number"), [(f32, 200.5), (i32, -129), (u8, 128)])
def test_the_checker_warns_where_the_defaults_differ(source, number):
    with pytest.warns(pypto.PyptoWarning, match=f"gets {number}, which {DTYPES[np.dtype(i8)]} cannot hold") as caught:
        converted([1, number], source, i8, None, check=True)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("number", "saturation", "option"),
    [(127.9, None, False), (200, "off", False), (200, "on", False), (200, None, True)],
)
def test_the_checker_is_silent_where_they_do_not(number, saturation, option):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "this cast gets")
        converted([number], f32, i8, saturation, check=True, saturate_casts=option)


def test_a_scalar_refuses_the_keyword(rejected):
    @pl.jit
    def narrow(x: pl.Tensor, out: pl.Out[pl.Tensor]):
        pl.write(out, [0], pl.cast(pl.read(x, [0]), pl.INT8, saturation_mode="on"))  # <- here

    with rejected("scalar", "pl.min"):
        narrow(np.zeros(1, f32), np.zeros(1, i8))
