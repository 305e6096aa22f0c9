"""Kernels run on their planned addresses. With PYPTO_ASCEND_RUN=vendor, the same tests use the vendor's simulator."""

import os

import numpy as np
import pytest

from pypto.runtime import RunConfig
from pypto_backend_ascend import kernels
from pypto_core import Target
from pypto_core.plugins import installed


@pytest.fixture(autouse=True)
def private_directories(monkeypatch, tmp_path, tmp_path_factory):
    monkeypatch.setenv("PYPTO_PROG_BUILD_DIR", str(tmp_path / "build"))
    monkeypatch.setenv("PYPTO_CACHE_DIR", os.environ.get("PYPTO_CACHE_DIR", f"{tmp_path_factory.getbasetemp()}/cache"))
    monkeypatch.setenv("PYPTO_ASCEND_RUN", os.environ.get("PYPTO_ASCEND_RUN", "planned"))
    for name in ("PYPTO_BACKEND", "PYPTO_RUNTIME", "PYPTO_CHECK"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["a2a3", "a5"])
def chip(request):
    return request.param


@pytest.fixture
def on_chip(chip):
    """Run a jit function."""
    return lambda function, *args: function(*args, config=RunConfig(backend="ascend", platform=f"{chip}sim"))


@pytest.fixture
def machine_code(chip):
    """The proven code of a jit function's only kernel."""

    def lower(function, *args):
        program = function.lower(*args, config=RunConfig(backend="ascend", platform=f"{chip}sim"))
        (name,) = (name for name, made in program.functions.items() if made.func_type.is_kernel)
        target = Target(installed().backends["ascend"], installed().runtimes["tensormap"], chip)
        return kernels.proven_kernel(program, name, target)

    return lower


@pytest.fixture
def whole():
    """Small whole numbers, whose sums and products are exact in any order."""
    generator = np.random.default_rng(5)
    return lambda *shape, dtype=np.float32, top=4: generator.integers(-top, top + 1, shape).astype(dtype)
