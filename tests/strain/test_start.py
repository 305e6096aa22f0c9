"""A small program for one chip imports nothing that only other programs need."""

import importlib

import pytest

SMALL = """
import sys
import numpy as np
import pypto.language as pl
from pypto.runtime import RunConfig

@pl.jit
def double(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = x * 2.0

double(*np.ones((2, 4, 8), np.float32), config=RunConfig(backend="cpu"))
print(*sys.modules)
"""
UNNEEDED = (
    *("pypto.ranks", "pypto.tuning", "pypto.host.estimating", "pypto.host.checks", "pypto.compat.worker"),
    *("pypto_estimate.", "pypto_portable.", "pypto_machine.isa", "pypto_chip.rules", "pypto_backend_sim.checker"),
    *("mpi4py", "greenlet", "rich", "asyncio", "email."),
)


def test_what_a_first_result_imports(output_of):
    modules = output_of(SMALL).split()
    assert "pypto_backend_cpu.executable" in modules
    assert [name for name in modules if name.startswith(UNNEEDED)] == []


@pytest.mark.parametrize("name", ["pypto", "pypto.runtime"])
def test_names_that_are_imported_late_are_all_there(name):
    package = importlib.import_module(name)
    assert set(package.__all__) <= set(dir(package))
    assert all(getattr(package, public) is not None for public in package.__all__)
    assert not hasattr(package, "no_such_name")


def test_the_collector_is_left_as_it_was(output_of):
    before = "import gc\ngc.set_threshold(123, 4, 5)\nkept = []\ngc.freeze()\n"
    after = "print(gc.get_threshold(), gc.isenabled(), any(item is kept for item in gc.get_objects()))\n"
    assert output_of(before + SMALL + after).splitlines()[-1] == "(123, 4, 5) True False"
