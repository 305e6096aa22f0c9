"""How the option is given, and what it leaves alone."""

import json
import subprocess
import sys

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.ir import CompiledProgram
from pypto.runtime import RunConfig


@pl.jit
def thrice(y: pl.InOut[pl.Tensor]):
    for _ in range(3):  # <- here
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = pl.add(y, 1.0)
    return y


def zeros():
    return np.zeros((8, 8), np.float32)


def test_it_turns_the_checker_on_and_the_run_still_computes():
    y = zeros()
    with pytest.raises(pypto.CheckError) as caught:
        thrice(y, config=RunConfig(portable=True))
    (finding,) = caught.value.findings
    assert (finding.kind, finding.fix) == ("portability", "write pl.range, or pl.unroll")
    assert "<- here" in finding.locations[0].excerpt()
    assert (y == 3).all()


def test_it_is_off_unless_asked_for_and_shares_the_checkers_build(monkeypatch):
    compiled = thrice.compile(zeros(), config=RunConfig(check=True))
    assert len(compiled.run(zeros()).tasks) == 3
    monkeypatch.setenv("PYPTO_PORTABLE", "1")
    with pytest.raises(pypto.CheckError):
        compiled(zeros())


def test_it_can_be_silenced():
    y = zeros()
    thrice(y, config=RunConfig(portable=True, check_ignore=["portability"]))
    assert (y == 3).all()


def test_an_artifact_has_no_source_but_its_ops_are_judged(tmp_path):
    @pl.jit
    def narrow(y: pl.InOut[pl.Tensor]):
        for _ in range(2):
            with pl.at(level=pl.Level.CORE_GROUP):
                pl.store(pl.load(y, [0, 0], [4, 4]), [4, 4], y)

    narrow.compile(zeros(), config=RunConfig(backend="sim", save_kernels_dir=tmp_path / "saved"))
    with pytest.raises(pypto.CheckError) as caught:
        CompiledProgram.from_dir(tmp_path / "saved")(zeros(), config=RunConfig(portable=True))
    assert ["32 bytes" in finding.message for finding in caught.value.findings] == [True]


def test_the_command(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import runpy\nnames = runpy.run_path({__file__!r})\nnames['thrice'](names['zeros']())\n")
    command = [sys.executable, "-m", "pypto", "check", "--portable", "--json", str(script)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stderr
    assert [finding["kind"] for finding in json.loads(done.stdout)["findings"]] == ["portability"]
