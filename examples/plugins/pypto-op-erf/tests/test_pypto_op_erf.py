import math
import re

import ml_dtypes
import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto import ir
from pypto.runtime import RunConfig
from pypto_core import UnsupportedError, installed

ROWS, COLUMNS = 256, 256


def exact_erf(x):
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return np.vectorize(math.erf)(x.astype(np.float64))


def ulps(got, exact):
    """The error, in units of the last place that the exact result has in the dtype of `got`."""
    limits = ml_dtypes.finfo(got.dtype)
    exponent = np.maximum(np.frexp(exact)[1] - 1, limits.minexp)
    return np.abs(got.astype(np.float64) - exact) / np.ldexp(1.0, exponent - limits.nmant)


@pl.jit
def whole(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        pl.store(pl.op.erf(pl.load(x, [0, 0], [ROWS, COLUMNS])), [0, 0], y)


@pl.jit
def gelu(x: pl.Tensor, width: pl.Tensor, y: pl.InOut[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        rows = pl.load(x, [0, 0], [16, 64], valid_shape=[11, pl.read(width, [0])])
        gate = pl.add(pl.op.erf(pl.mul(rows, 0.5**0.5)), 1.0)
        pl.store(pl.mul(gate, pl.mul(rows, 0.5)), [0, 0], y)


def gelu_arguments(width):
    x = np.random.default_rng(0).normal(0, 2, (16, 64)).astype(np.float32)
    return x, np.array([width], np.int32), np.full_like(x, 7)


def erf_of(numbers, config):
    x = np.resize(numbers, (ROWS, COLUMNS))
    y = np.zeros_like(x)
    whole(x, y, config=config)
    return y.ravel()[: len(numbers)]


def test_fp32_is_within_two_ulps(pypto_config):  # once for each backend and runtime
    count = ROWS * COLUMNS
    every_binade = np.linspace(1, 0x7F7FFFFF, count).astype(np.uint32).view(np.float32)
    where_it_bends = np.linspace(-4.5, 4.5, count, dtype=np.float32)
    where_the_formulas_meet = np.arange(0x3F800000 - count // 2, 0x3F800000 + count // 2, dtype=np.uint32)
    for x in (every_binade, -every_binade, where_it_bends, where_the_formulas_meet.view(np.float32)):
        assert ulps(erf_of(x, pypto_config), exact_erf(x)).max() <= 2


def test_nan_infinities_and_zeros(pypto_config):
    got = erf_of(np.array([np.nan, np.inf, -np.inf, 0.0, -0.0], np.float32), pypto_config)
    assert np.isnan(got[0])
    assert got[1:].tobytes() == np.array([1, -1, 0.0, -0.0], np.float32).tobytes()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_number(pypto_config, dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    got, exact = erf_of(x, pypto_config), exact_erf(x)
    is_number = ~np.isnan(exact)
    assert np.isnan(got[~is_number].astype(np.float32)).all()
    assert ulps(got[is_number], exact[is_number]).max() <= 0.501  # rounded once, from FP32


@pytest.mark.parametrize("width", [64, 37, 0])
def test_the_valid_box_is_kept(pypto_config, width):
    x, widths, y = gelu_arguments(width)
    expected = y.astype(np.float64)
    expected[:11, :width] = (x * 0.5 * (1 + exact_erf(x / np.sqrt(2))))[:11, :width]
    gelu(x, widths, y, config=pypto_config)
    np.testing.assert_allclose(y, expected, atol=2e-6)


def test_it_fuses_with_its_neighbours_on_cpu(tmp_path):
    ir.compile(gelu.parse(*gelu_arguments(64)), output_dir=tmp_path, backend="cpu")
    text = "".join(file.read_text() for file in tmp_path.rglob("program*.c"))
    (loop,) = re.findall(r"(?ms)void kernel\w*_loop\d+\(.*?^}", text)
    assert re.findall(r"pt_(?:load|store|mul|add)|erf_lanes", loop) == [
        *("pt_load", "pt_mul", "erf_lanes", "pt_add"),
        *("pt_mul", "pt_mul", "pt_store"),
    ]


@pytest.mark.skipif("ascend" not in installed().backends, reason="the Ascend backend is not installed")
def test_ascend_refuses_it_at_the_users_line():
    with pytest.raises(UnsupportedError, match=r"test_pypto_op_erf.py:\d+: .* no \w+ for pl\S*erf"):
        gelu.compile(*gelu_arguments(64), config=RunConfig(backend="ascend"))


def test_it_prints_and_parses_back():
    program = gelu.parse(*gelu_arguments(64))
    assert "pl.op.erf(" in program.as_python()
    ir.assert_structural_equal(program, pl.parse(program.as_python()))


def test_integers_are_refused():
    x = np.zeros((ROWS, COLUMNS), np.int32)
    with pytest.raises(pypto.Error, match=r"erf.py:\d+: erf cannot take"):
        whole.parse(x, x)
