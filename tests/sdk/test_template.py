"""`pypto new-plugin` starts a plugin that passes its own tests."""

import inspect
import re
import runpy

import pytest

from pypto.runtime import RunConfig
from pypto.testing import conformance


@pytest.mark.parametrize("kind", ["pass", "op", "backend", "runtime", "fabric"])
def test_a_new_plugin_passes_its_tests(command, install, tmp_path, monkeypatch, kind):
    name, module = f"pypto-{kind}-my-idea", f"pypto_{kind}_my_idea"
    assert command("new-plugin", name, "--kind", kind, "--directory", "new folder").status == 0
    project = tmp_path / "new folder" / name
    assert re.search(f'entry-points.pypto]\nmy-idea = "{module}"', (project / "pyproject.toml").read_text())
    install(name, folder=project)
    monkeypatch.setattr("pypto_backend_cpu.CpuBackend.unavailable", lambda self: "sim is quicker to start")
    monkeypatch.setattr(conformance, "outcomes", few(conformance.outcomes))
    names = runpy.run_path(str(project / f"tests/test_{module}.py"))
    tests = [test for name, test in names.items() if name.startswith("test_")]
    assert tests
    for test in tests:
        test(*[RunConfig(backend="sim")] * len(inspect.signature(test).parameters))


def few(outcomes):
    return lambda backend, runtime, fabric: outcomes(backend, runtime, "keep" if fabric else "order", fabric)


@pytest.mark.parametrize("name", ["pypto", "mine", "pypto-core", "pypto-op-if", "pypto-1", "../pypto-up", 'pypto-a"b'])
def test_a_bad_name_is_refused(command, tmp_path, name):
    done = command("new-plugin", name)
    assert (done.status, "fix:" in done.err) == (1, True)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(command, tmp_path):
    (tmp_path / "pypto-mine").mkdir()
    (kept := tmp_path / "pypto-mine/pyproject.toml").write_text("mine")
    assert "File exists" in command("new-plugin", "pypto-mine").err
    assert kept.read_text() == "mine"
