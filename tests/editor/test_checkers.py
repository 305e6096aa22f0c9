"""What mypy and pyright, with no settings, say of a user's programs."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SETTINGS = {"mypy": "# mypy: disable-error-code=valid-type", "pyright": "# pyright: reportInvalidTypeForm=false"}
NEEDS_A_SETTING = """
import pypto.language as pl

Rows = pl.Tensor[[16, 64], pl.FP32]


@pl.jit
def entry(x: Rows, scale: pl.FP32):
    return x
"""


def output_of(folder, *command):
    done = subprocess.run([sys.executable, "-m", *command], cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.stdout


def mypy(folder, files):
    lines = output_of(folder, "mypy", "--config-file=", "--output=json", *files).splitlines()
    found = [json.loads(line) for line in lines if line]
    return [(Path(f["file"]).name, f["line"], f["message"]) for f in found if f["severity"] == "error"]


def pyright(folder, files):
    report = json.loads(output_of(folder, "pyright", "--outputjson", "--pythonpath", sys.executable, *files))
    assert report["summary"]["filesAnalyzed"] == len(files)
    return [(Path(f["file"]).name, f["range"]["start"]["line"] + 1, f["message"]) for f in report["generalDiagnostics"]]


@pytest.fixture(scope="module", params=[mypy, pyright])
def findings(request, tmp_path_factory):
    """Of one run over everything, away from the checkout and its settings: (file name, line, message)."""
    folder = tmp_path_factory.mktemp("user")
    shutil.copytree(HERE.parents[1] / "examples", folder / "examples")
    for package in folder.glob("examples/plugins/*/pypto_*/"):  # as if it were installed
        package.rename(folder / package.name)
    shutil.copy(HERE / "mistakes.py.in", folder / "mistakes.py")
    (folder / "with_setting.py").write_text(SETTINGS[request.param.__name__] + NEEDS_A_SETTING)
    files = sorted(folder.rglob("*.py"))
    assert len(files) > 30
    return request.param(folder, files)


def test_the_examples_pass(findings):
    assert [finding for finding in findings if finding[0] not in ("mistakes.py", "with_setting.py")] == []


def test_each_mistake_is_flagged_and_nothing_else(findings):
    lines = (HERE / "mistakes.py.in").read_text("utf-8").splitlines()
    marked = {number for number, line in enumerate(lines, 1) if line.endswith("# <- here")}
    assert {line for file, line, _ in findings if file == "mistakes.py"} == marked, findings


def test_the_manuals_setting_admits_aliases_and_bare_dtypes(findings):
    manual = (HERE.parents[1] / "docs/editor.md").read_text("utf-8")
    assert re.findall(r"`(# (?:mypy|pyright):.*?)`", manual) == list(SETTINGS.values())
    assert [finding for finding in findings if finding[0] == "with_setting.py"] == []
