import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto import ir

X = np.random.default_rng(0).normal(3, 2, (16, 64)).astype(np.float32)
GAIN = np.linspace(0.5, 2, 64, dtype=np.float32).reshape(1, 64)


def normalised(x):
    x = x.astype(np.float64)
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)


@pl.jit
def kernel(x: pl.Tensor, gain: pl.Tensor, width: pl.Tensor, y: pl.InOut[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        rows = pl.load(x, [0, 0], [16, 64], valid_shape=[16, pl.read(width, [0])])
        y[:] = pl.op.layer_norm(rows, gain)


@pytest.mark.parametrize("width", [64, 40])
def test_it_agrees_with_numpy(pypto_config, width):  # once for each backend and runtime
    y = np.zeros_like(X)
    kernel(X, GAIN, np.array([width], np.int32), y, config=pypto_config)
    np.testing.assert_allclose(y[:, :width], normalised(X[:, :width]) * GAIN[:, :width], atol=1e-5)
    assert not y[:, width:].any()


def test_it_prints_and_parses_back():
    program = kernel.parse(X, GAIN, np.array([64], np.int32), X)
    assert "pl.op.layer_norm(" in program.as_python()
    ir.assert_structural_equal(program, pl.parse(program.as_python()))


def test_a_mistake_is_shown_at_the_users_line():
    with pytest.raises(pypto.Error, match=r"layer_norm.py:\d+: layer_norm cannot take `rows`"):
        kernel.parse(X.astype(np.int32), GAIN, np.array([64], np.int32), X)
