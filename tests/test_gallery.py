"""Each kernel of examples/gallery is a script that compares its result with a NumPy reference."""

import runpy
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "examples" / "gallery").glob("*.py"))
each_script = pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)


@each_script
def test_a_kernel_matches_its_reference(script, backend, monkeypatch, capsys):
    monkeypatch.setenv("PYPTO_BACKEND", backend)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out == "OK\n"


@each_script
@pytest.mark.parametrize("platform", ["a2a3sim", "a5sim"])
def test_a_kernel_is_clean_and_ports_back(script, platform, monkeypatch, capsys):
    """Any finding would raise, and so would a warning."""
    monkeypatch.setenv("PYPTO_PORTABLE", "1")
    monkeypatch.setenv("PYPTO_PLATFORM", platform)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out == "OK\n"
