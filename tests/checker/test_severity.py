"""Errors raise, and warnings let the run return."""

import pickle

import pytest

import pypto
import pypto.language as pl

CORE = pl.Level.CORE_GROUP


@pl.jit
def partly(x, y: pl.Out[pl.Tensor], z):
    with pl.at(level=CORE):
        y[0:8, :] = x[0:8, :]
        z[0:8, :] = x[0:8, :]


def test_an_output_that_is_partly_written(faulty, warned, tensors):
    @pl.jit
    def entry(x, y: pl.Out[pl.Tensor]):  # <- here
        for block in pl.spmd(x.shape[0] // 16):
            y[block * 16 : block * 16 + 16, :] = x[block * 16 : block * 16 + 16, :]

    rows = 40 if faulty else 32
    warned(entry, tensors(rows, rows), "unwritten-output", "256 elements in [32:40, 0:32]")


def test_a_warning_can_be_silenced(run_checked, tensors):
    assert run_checked(partly, *tensors(8, 16, 8), check_ignore=["unwritten-output:y"]).check_warnings == ()


def test_an_error_carries_the_warnings_of_its_run(run_checked, tensors):
    @pl.jit
    def entry(x, y: pl.Out[pl.Tensor], z: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[0:8, :] = x

    with pytest.raises(pypto.CheckError) as caught:
        run_checked(entry, *tensors(8, 16, 8))
    error = pickle.loads(pickle.dumps(caught.value))
    assert [finding.tensor for finding in error.findings] == ["z"]
    assert [finding.as_json()["severity"] for finding in error.warnings] == ["warning"]
    assert "warning: the output `y` is only partly written" in str(error)
