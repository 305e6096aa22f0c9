"""The ops that show in the task graph or on the console, not in a tensor."""

import numpy as np
import pytest

import pypto.language as pl


def test_a_dummy_task_stands_for_its_dependencies(compute):
    @pl.jit
    def fenced(a: pl.Out[pl.Tensor], b: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP) as first:
            a[0] = 1
        fence = pl.system.task_dummy(deps=[first, pl.system.task_invalid()])
        with pl.at(level=pl.Level.CORE_GROUP, deps=[fence]):
            b[0] = 2

    report = compute(fenced, np.zeros(1, np.int32), np.zeros(1, np.int32))
    assert [list(task.deps) for task in report.tasks] == [[], [0]]


def test_print_shows_the_valid_part(compute, backend, capfd):
    if backend == "ascend":
        pytest.skip("pl.print has no effect on the chip")

    @pl.jit
    def shown(a: pl.Tensor):
        with pl.at(level=pl.Level.CORE_GROUP):
            pl.print("corner", pl.set_validshape(a[:], 1, 2))

    compute(shown, np.array([[11, 12, 13], [14, 15, 16]], np.int32))
    text = capfd.readouterr().out
    assert [word for word in ("corner", "11", "12", "13", "14") if word in text] == ["corner", "11", "12"]
