"""What a release has written opens in every later one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto import ir

STORED = Path(__file__).with_name("stored") / "format1"


def arguments(layers=3):
    w = np.random.default_rng(0).integers(-9, 10, (48, 32)).astype(np.float32)
    return w, np.array([layers, 11], np.int32), np.ones((16, 16), np.float32), np.zeros((16, 1), np.float32)


def check(compiled):
    w, _, h, y = args = arguments()
    report = compiled.run(*args)
    expected = 4 * (1 + sum(0.5 * part @ part.T for part in np.split(w, 3)))
    np.testing.assert_array_equal(h, expected)
    np.testing.assert_array_equal(y[:, 0], expected[:, :11].sum(axis=1))
    return report


def test_an_artifact_runs_with_its_settings_names_and_places(backend):
    compiled = ir.CompiledProgram.from_dir(STORED / "artifact", backend=backend)
    report = check(compiled)
    assert (compiled.param_names, compiled.runtime_name) == (["w", "sizes", "h", "y"], "host_build_graph")
    assert [task.name for task in report.tasks[:2]] == ["product", "累加"]
    assert report.graphs_replayed == 2
    with pytest.raises(pypto.Error, match=r"^model.py:15: .*position.* is out of bounds for `w`"):
        compiled(*arguments(layers=4))


@pytest.mark.parametrize("file", ["artifact/program.py", "lowered.py"])
def test_printed_ir_runs(file):
    check(ir.compile(pl.loads(STORED / file), backend="sim"))


def test_a_newer_format_is_refused_by_name(tmp_path):
    copy = shutil.copytree(STORED / "artifact", tmp_path / "artifact")
    manifest = json.loads((copy / "manifest.json").read_bytes())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"format": 99}))
    with pytest.raises(pypto.Error, match=r"(?s)format 99.*upgrade"):
        ir.CompiledProgram.from_dir(copy)
    with pytest.raises(pypto.Error, match=r"(?s)format 99.*upgrade"):
        pl.parse((STORED / "lowered.py").read_text("utf-8").replace("pypto-ir 1", "pypto-ir 99"))
