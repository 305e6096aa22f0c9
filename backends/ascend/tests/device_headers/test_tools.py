"""The sweep and the comparison themselves. Neither test needs clang or a file of the vendor's."""

import contextlib
import importlib
from pathlib import Path

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.host import lowering
from pypto.host.config import resolve
from pypto.host.interception import intercepted
from pypto.ops.chips import CHIPS
from pypto.runtime import RunConfig
from pypto_backend_ascend.kernels import planned


@pytest.fixture
def script(monkeypatch, tmp_path):
    """Imports one of this folder's scripts."""
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path))
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module


@pytest.mark.filterwarnings("ignore::pypto.PyptoWarning")
def test_the_sweep_has_an_op_for_every_instruction(script):
    cases, settings = script("sweep_cases"), resolve("ascend", None, "a5sim")
    missing = {name for name, _, _ in cases.forms_in_table(CHIPS["a5"])}
    for name, ops in script("sweep_ops").GROUPS.items():
        for op in ops[:1] if name.startswith("cast") else ops:
            for dtype in ["INT32"] if name == "remainders" else op.dtypes[:1]:
                case = cases.Case.plain(op, dtype)._replace(
                    layout="window off a block" if name == "binary" else "valid"
                )
                with contextlib.suppress(pypto.Error):
                    program = lowering.lower(lowering.runnable(case.entry().parse(*case.runs()[0])), settings)
                    missing -= {name for name, _, _ in cases.forms_in(program)}
    assert not missing


@pytest.mark.parametrize("wrong_task", [None, 0, 19])
def test_the_comparison_sees_a_wrong_element_in_the_first_or_last_task(script, monkeypatch, wrong_task):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        for row in pl.range(20):
            with pl.at(level=pl.Level.CORE_GROUP):
                y[row : row + 1, :] = pl.add(y[row : row + 1, :], x[:, :])
        return y

    def on_planned_addresses(kernels, chip):
        def run(task):
            planned.Runner(kernel, chip).run(task)
            if task.id == wrong_task:
                next(tensor for tensor in task.tensors if len(tensor) == 20)[wrong_task, 5] *= 1.001

        ((name, kernel),) = kernels.items()
        return {name: run}

    compare = script("compare")
    monkeypatch.setattr(compare, "runners", on_planned_addresses)
    comparison, x, y = compare.Comparison(3), np.full((1, 8), 2, np.float32), np.ones((20, 8), np.float32)
    with intercepted(comparison):
        entry(x, y, config=RunConfig(backend="sim"))
    (verdict,) = comparison.verdicts
    assert (y == 3).all()
    if wrong_task is None:
        assert (verdict.problem, verdict.compared_tasks, verdict.written, verdict.inexact) == ("", 3, 24, 0)
    else:
        assert f"y[{wrong_task}, 5]" in verdict.problem
