"""The `pypto` command. Blame and new-plugin have files of their own."""

import json
import subprocess
import sys

import numpy as np
import pytest

import pypto
from pypto import ir

RACE = """\
import numpy as np
import pypto.language as pl

@pl.jit
def racy(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    for i in pl.spmd(2):
        y[:] = pl.add(x, i)

racy(np.ones((16, 32), np.float32), np.zeros((16, 32), np.float32))
print("the script went on")
"""

ANNOTATED = """\
import pypto.language as pl
Rows = pl.Tensor[[16, 32], pl.FP32]

@pl.jit
def negate(x: Rows, y: pl.Out[Rows]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = pl.neg(x)

@pl.jit
def square(x: Rows, y: pl.Out[Rows]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = pl.mul(x, x)
"""


def result_of(directory):
    x, y = np.full((16, 32), 5, np.float32), np.zeros((16, 32), np.float32)
    ir.CompiledProgram.from_dir(directory)(x, y)
    return y[0, 0]


def test_run_as_a_process(script):
    words = ["run", script, "--backend", "sim", "--runtime", "host-build-graph", "one", "--", "--two"]
    done = subprocess.run([sys.executable, "-m", "pypto", *words], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "6.0 sim host_build_graph one --two\n", "")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["run", "missing.py"], 1, "there is no file missing.py"),
        (["run", "script.py", "--backend", "gpu"], 1, "unknown backend 'gpu'"),
        (["run", "script.py", "--passes", "Nope"], 1, "unknown pass 'Nope'"),
        (["run", "script.py", "--size", "3"], 2, "after --"),
        (["compile", "script.py", "--backend", "sim", "-o", "script.py"], 1, "cannot write to script.py"),
        (["plugins", "extra"], 2, "unknown option extra"),
        ([], 2, "COMMAND"),
    ],
)
def test_a_wrong_command_line(command, script, words, status, cause):
    done = command(*words)
    assert (done.status, done.out) == (status, "")
    assert cause in done.err
    assert "Traceback" not in done.err


def test_a_mistake_in_a_kernel_shows_its_line_and_no_traceback(command, script):
    script.write_text(script.read_text().replace("pl.mul", "pl.mull"))
    done = command("run", script, "--backend", "sim")
    assert done.status == 1
    assert done.err.startswith(f"error: {script}:8: there is no `pl.mull`")


@pytest.mark.parametrize("text", ["1 / 0", "def"])
def test_the_scripts_own_failure_shows_none_of_our_frames(command, script, text):
    script.write_text(text)
    done = command("run", script, "--backend", "sim")
    assert done.status == 1
    assert [str(script) in line for line in done.err.splitlines() if "File" in line] == [True]


def test_the_scripts_exit_status_is_kept(command, script):
    script.write_text("raise SystemExit(7)")
    assert command("run", script, "--backend", "sim").status == 7


def test_check(command, script):
    done = command("check", script)
    assert (done.status, done.out.splitlines()[-1]) == (0, "no findings in 1 run")
    script.write_text(RACE)
    done = command("check", script)
    assert done.status == 1
    assert done.out.startswith("the script went on\n")
    assert f"{script}:7" in done.out
    assert command("check", script, "--ignore", "race").status == 0


def test_check_warns_and_passes(command, script):
    partly_written = ANNOTATED.replace("y[:] = pl.neg(x)", "y[0:8, :] = x[0:8, :]")
    script.write_text(partly_written + "import numpy as np\nnegate(*np.ones((2, 16, 32), np.float32))\n")
    with pytest.warns(pypto.PyptoWarning, match="only partly written"):
        done, as_json = command("check", script), command("check", script, "--json")
    assert (done.status, done.out) == (0, "1 warning and no errors in 1 run\n")
    (finding,) = json.loads(as_json.out)["findings"]
    assert (finding["kind"], finding["severity"]) == ("unwritten-output", "warning")
    assert command("check", script, "--ignore", "unwritten-output").out == "no findings in 1 run\n"


def test_check_as_json(command, script):
    script.write_text(RACE)
    (finding,) = json.loads(command("check", script, "--json").out)["findings"]
    assert (finding["kind"], finding["tensor"], finding["locations"][0]["line"]) == ("race", "y", 7)


@pytest.mark.parametrize("verb", ["check", "blame"])
def test_a_script_that_runs_nothing_is_not_cleared(command, script, verb):
    script.write_text(ANNOTATED)
    done = command(verb, script, "--backend", "sim")
    assert (done.status, "ran no program" in done.err) == (1, True)


def test_compile_stops_the_script_at_its_first_run(command, script, tmp_path):
    done = command("compile", script, "-o", "out", "--backend", "sim", "--dump-passes")
    assert (done.status, done.out) == (0, "compiled triple for sim into out\n")
    assert result_of(tmp_path / "out") == 15
    assert list((tmp_path / "out/passes_dump").glob("*_after_Simplify.py"))


def test_compile_asks_which_of_several(command, script, tmp_path):
    script.write_text(ANNOTATED)
    assert "2 programs to compile `negate` `square`" in command("compile", script, "-o", "out", "--backend", "sim").err
    assert command("compile", script, "-o", "out", "--backend", "sim", "--entry", "square").status == 0
    assert result_of(tmp_path / "out") == 25


def test_plugins(command, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    rows = [" ".join(line.split()) for line in command("plugins").out.splitlines()]
    assert "sim pypto-sdk backend: sim; option: check, check_ignore, trace_dir" in rows
    assert "tensormap pypto-sdk runtime: tensormap; option: ring_heap, ring_task_window" in rows
    assert any(row.startswith("the cpu backend cannot work here") for row in rows)


def test_passes_lists_the_pipeline_in_order(command, install_pass):
    def numbered(*options):
        rows = [line.split() for line in command("passes", "--backend", "sim", *options).out.splitlines()]
        return [row[1] for row in rows if row[0].isdecimal()]

    install_pass("pass", "requires=[properties.SIMPLIFIED], before=['PlaceScopes']")
    assert not {"Mine", "LegalizeGraphBoundary"} & set(numbered())
    order = numbered("--passes", "Mine", "--runtime", "host-build-graph")
    assert order[0] == "InlineFunctions"
    assert order.index("Simplify") < order.index("Mine") < order.index("PlaceScopes")
    assert "LegalizeGraphBoundary" in order


def test_estimate_lists_each_run_and_the_script_gets_its_results(command, script, tmp_path):
    script.write_text(script.read_text() + "    compiled(x, y)\n")
    done = command("estimate", script, "-o", "new folder", "--", "word")
    assert done.status == 0
    assert done.out.count("an estimate for a2a3") == 2
    assert "6.0 sim tensormap_and_ringbuffer word" in done.out
    first, second = json.loads((tmp_path / "new folder" / "estimate.json").read_text())
    (kernel,) = first["kernels"].values()
    assert first == second
    assert 0 < kernel["microseconds"] < first["microseconds"]


ONLY_COMPILES = """
import sys
import numpy as np
import pypto.language as pl

@pl.jit
def repeat(x: pl.InOut[pl.Tensor], times: pl.Scalar[pl.INDEX]):
    with pl.at(level=pl.Level.CORE_GROUP):
        for _ in pl.range(times):
            x[:, :] = pl.mul(x[:, :], 2.0)

x = np.ones((8, 64), np.float32)
compiled = repeat.compile(x, pl.RUNTIME if sys.argv[1] == "unknown" else 7)
if sys.argv[1] == "runs":
    compiled(x, 7)
sys.exit(0)
"""


def test_estimate_takes_zeros_for_a_script_that_only_compiles_and_says_so(command, script, tmp_path):
    script.write_text(ONLY_COMPILES)
    with pytest.warns(pypto.PyptoWarning, match="every element to be 0"):
        assert command("estimate", script, "-o", "zeros", "--", "compiles").status == 0
    assert command("estimate", script, "-o", "real", "--", "runs").status == 0
    (zeros,), (real,) = (json.loads((tmp_path / name / "estimate.json").read_text()) for name in ("zeros", "real"))
    assert zeros == {**real, "has_data": False}
    refused = command("estimate", script, "-o", "none", "--", "unknown")
    assert refused.status and "does not tell `times`" in refused.err
