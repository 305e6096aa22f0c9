"""Which files are written, and what the commands say of them."""

import json
import os
import re
import subprocess
import sys
import time

import pytest

SCRIPT = """\
import sys
import numpy as np
import pypto.language as pl

@pl.jit
def model(x, y):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = pl.neg(x)

runs, rows = map(int, sys.argv[1:] or (1, 8))
for _ in range(runs):
    model(np.ones((rows, 32), np.float32), np.ones((rows, 32), np.float32))
"""


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "script.py").write_text(SCRIPT)
    return path


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "my pages").mkdir()
    return path


def named(text):
    return [os.path.basename(path) for path in re.findall(r"(?m)^page: (.*)", text)]


@pytest.mark.parametrize("words", [("check", "--trace"), ("run", "--trace"), ("estimate", "-o")])
def test_each_run_has_a_page_that_the_next_command_replaces(command, script, folder, words):
    for _ in range(2):
        done = command(*words, folder, script, "--", 2, 8)
        assert done.status == 0 and named(done.out) == ["model.html", "model_1.html"]
    assert f"page: {folder / 'model.html'}\n" in done.out
    files = {file.name for file in folder.iterdir()} - {"estimate.json"}
    assert files == {"model.html", "model.trace.json", "model_1.html", "model_1.trace.json"}


def test_json_output_stays_json(command, script, folder):
    done = command("check", "--json", "--trace", folder, script)
    assert json.loads(done.out)["findings"] == [] and named(done.err) == ["model.html"]


@pytest.mark.parametrize("name", ["model.html", "model.trace.json"])
def test_a_file_of_the_users_is_kept(command, script, folder, name):
    (folder / name).write_text("mine")
    assert named(command("check", "--trace", folder, script).out) == ["model_1.html"]
    assert (folder / name).read_text() == "mine"


def test_a_page_of_the_first_release_is_replaced(command, script, folder):
    (folder / "model.html").write_text('<!doctype html>\n<script>\nconst run = {"title": "model"};\n</script>')
    os.utime(folder / "model.html", (0, 0))
    assert named(command("check", "--trace", folder, script).out) == ["model.html"]


def test_the_page_of_a_process_that_runs_meanwhile_is_kept(command, script, folder):
    command("check", "--trace", folder, script)
    os.utime(folder / "model.html", (time.time() + 600,) * 2)
    assert named(command("check", "--trace", folder, script).out) == ["model_1.html"]


def test_a_directory_that_cannot_be_made_is_named(command, script):
    done = command("check", "--trace", script / "below a file", script)
    assert done.status == 1 and "cannot write to" in done.err and "Traceback" not in done.err


def test_an_estimate_that_is_refused_has_a_page_with_the_refusal(command, script, folder, data_of):
    done = command("estimate", "-o", folder, script, "--", 1, 2000)
    assert done.status == 1 and named(done.out) == ["model.html"]
    data = data_of(folder / "model.html")
    assert data["estimate"] is None and data["whyNoEstimate"]["message"] in done.err


def test_the_page_asks_for_no_other_file(command, script, folder):
    command("check", "--trace", folder, script)
    page = (folder / "model.html").read_text("utf-8")
    assert not re.search(r"<link|<script src|@import|url\(", page) and "default-src 'none'" in page


def test_a_run_without_a_page_does_not_import_what_writes_one(script):
    code = "import sys; from pypto import cli; cli.main(sys.argv[1:]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, "check", script], text=True).split()
    assert "pypto_backend_sim.checker" in modules and not {"pygraphviz", "pypto.run_page.writing"} & set(modules)


def test_the_layout_prints_nothing(script, folder):
    done = subprocess.run([sys.executable, "-m", "pypto", "check", "--trace", folder, script], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
