"""The adapter's verdict is ours, so a wrong kernel has to fail it."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pypto.language as pl
from pypto.runtime import RunConfig

cases = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("cases.py"))))


def doubling_case(factor, rows):
    """A case in upstream's form that expects twice its input, with a kernel that may compute something else."""

    @pl.program
    class Scale:
        @pl.function(type=pl.FunctionType.Orchestration)
        def main(self, x: pl.Tensor[[4, 8], pl.FP32], out: pl.Out[pl.Tensor[[4, 8], pl.FP32]]):
            with pl.at(level=pl.Level.CORE_GROUP):
                out[0:rows, :] = x[0:rows, :] * factor

    def compute_expected(tensors):
        tensors["out"][:] = 2 * tensors["x"]

    common = {"shape": [4, 8], "dtype": SimpleNamespace(torch_dtype=np.float32)}
    return SimpleNamespace(
        tensor_specs=[
            SimpleNamespace(name="x", init_value=np.arange(1, 33).reshape(4, 8), is_output=False, **common),
            SimpleNamespace(name="out", init_value=None, is_output=True, **common),
        ],
        scalar_specs=[],
        config=RunConfig(),
        compute_expected=compute_expected,
        get_program=lambda: Scale,
        get_backend_type=lambda: None,
    )


def test_a_right_kernel_passes(backend):
    assert cases.mismatches(doubling_case(2.0, 4), "a2a3", backend) == []


@pytest.mark.parametrize(("factor", "rows", "count"), [(2.001, 4, 32), (2.0, 3, 8), (float("nan"), 4, 32)])
def test_a_wrong_kernel_fails(backend, factor, rows, count):
    (problem,) = cases.mismatches(doubling_case(factor, rows), "a2a3", backend)
    assert f"`out` is wrong in {count} of 32" in problem


def test_undefined_elements_are_left_out_unless_all_are():
    assert cases.mismatch("out", np.array([1.0, 5.0]), np.array([1.0, np.nan]), 0, 0) is None
    assert "nothing was compared" in cases.mismatch("out", np.ones(2), np.full(2, np.nan), 0, 0)
