"""A call remembers what its config came to, and still notices every change."""

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.backend import BackendType
from pypto.passes import PassContext
from pypto.runtime import RunConfig


@pl.jit
def negate(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:, :] = pl.neg(x[:, :])


@pytest.fixture(params=["jit", "compiled"])
def call(request):
    """Calls twice, so that the second call finds whatever the first has remembered."""
    x, y = np.ones((2, 8, 8), np.float32)
    function = negate if request.param == "jit" else negate.compile(x, y, config=RunConfig(backend="sim"))

    def twice(config):
        for _ in range(2):
            function(x, y, config=config)

    return twice


def test_an_assigned_field(call):
    config = RunConfig(backend="sim")
    call(config)
    config.backend = "missing"
    with pytest.raises(pypto.Error, match="unknown backend"):
        call(config)


def test_a_list_that_changes_in_place(call):
    config = RunConfig(backend="sim", passes=[])
    call(config)
    config.passes.append("Missing")
    with pytest.raises(pypto.Error, match="Missing"):
        call(config)


def test_a_plugin_option_that_is_added_in_place(call):
    config = RunConfig(backend="sim")
    call(config)
    config.plugin_options["profile"] = "perhaps"
    with pytest.raises(pypto.Error, match="perhaps"):
        call(config)


def test_a_variable(call, monkeypatch):
    config = RunConfig(backend="sim")
    call(config)
    monkeypatch.setenv("PYPTO_THREADS", "many")
    with pytest.raises(pypto.Error, match="PYPTO_THREADS"):
        call(config)


def test_a_pass_context():
    config, (x, y) = RunConfig(backend="sim"), np.ones((2, 8, 8), np.float32)
    negate(x, y, config=config)
    with PassContext([], runtime="missing"), pytest.raises(pypto.Error, match="unknown runtime"):
        negate(x, y, config=config)


def test_each_call_gives_the_warning(call):
    with pytest.warns(pypto.PyptoWarning, match="backend_type= has no effect"):
        call(config := RunConfig(backend="sim", platform="a5sim", backend_type=BackendType.Ascend910B))
    with pytest.raises(pypto.PyptoWarning, match="backend_type= has no effect"):
        call(config)
