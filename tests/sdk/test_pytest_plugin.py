"""The pytest plugin, as a user's test file meets it."""

import re
import subprocess
import sys

import pytest

USERS_TESTS = """\
import os
import numpy as np
import pypto.language as pl

@pl.jit
def racy(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    for i in pl.spmd(2):
        y[:] = pl.add(x, 1.0)

def arguments():
    return np.ones((16, 32), np.float32), np.zeros((16, 32), np.float32)

def test_each(pypto_config):
    compiled = racy.compile(*arguments())
    assert (compiled.backend_name, compiled.settings.runtime) == (pypto_config.backend, pypto_config.runtime)

def test_plain():
    assert "PYPTO_RUNTIME" not in os.environ
    x, y = arguments()
    racy(x, y)
    assert (y == 2).all()
"""


@pytest.fixture
def pytest_on(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # the other plugins only cost time
    monkeypatch.setenv("PYPTO_BACKEND", "sim")

    def run(text, *options):
        (tmp_path / "test_mine.py").write_text(text)
        words = [sys.executable, "-m", "pytest", "-p", "pypto", "-v", *options]
        output = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stdout
        return dict(re.findall(r"(?m)^test_mine.py::(\S+) ([A-Z]+)", output)), output

    return run


def test_it_imports_nothing_until_it_is_asked(pytest_on):
    verdicts, _ = pytest_on("import sys\ndef test(): assert not {'pypto', 'pypto_core', 'numpy'} & set(sys.modules)")
    assert verdicts == {"test": "PASSED"}


def test_the_fixture_runs_a_test_on_all_that_works_here(pytest_on, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    verdicts, _ = pytest_on(USERS_TESTS)
    assert {"test_each[sim-tensormap]", "test_each[sim-host-build-graph]", "test_plain"} <= verdicts.keys()
    assert not any("cpu" in name or "ascend" in name for name in verdicts)
    assert set(verdicts.values()) == {"PASSED"}


def test_the_options_narrow_it_and_turn_the_checker_on(pytest_on):
    verdicts, output = pytest_on(USERS_TESTS, "--pypto-check", "--pypto-runtime", "host-build-graph")
    assert verdicts == {"test_each[sim-host-build-graph]": "PASSED", "test_plain": "FAILED"}
    assert "test_mine.py:8" in output
    assert "[race]" in output


def test_an_unknown_backend_is_no_success(pytest_on):
    verdicts, output = pytest_on(USERS_TESTS, "--pypto-backend", "gpu", "--pypto-runtime", "tensormap", "-k", "each")
    assert verdicts == {"test_each[gpu-tensormap]": "FAILED"}
    assert "unknown backend 'gpu'" in output
