"""Machine code in the pipeline: its dumps, its place among other passes, and what c137d01 stored."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto import ir
from pypto.runtime import RunConfig
from pypto_backend_ascend.artifact import Manifest
from pypto_core import Pass, Stage
from pypto_machine.attribute import kernels_of

STORED = Path(__file__).with_name("stored") / "format1"


@pl.jit
def mixed(x: pl.Tensor, mid: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
    with pl.spmd(2, sync_start=True):
        row = pl.get_block_idx() * 16
        for k in pl.pipeline(0, 32, 16, stage=2):
            mid[row : row + 16, k : k + 16] = pl.matmul(pl.abs(x[row : row + 16, :]), x[0:16, :])
        pl.system.syncall()
        y[row : row + 16, :] = pl.neg(mid[16 - row : 32 - row, :])
    return mid, y


def arguments():
    x = np.random.default_rng(3).integers(-4, 5, (32, 16)).astype(np.float32)
    return x, np.zeros((32, 32), np.float32), np.zeros((32, 32), np.float32)


def check(compiled):
    x, _, y = args = arguments()
    compiled(*args)
    assert_array_equal(y, -np.roll(np.tile(abs(x) @ x[:16], 2), 16, axis=0))


@pytest.fixture
def dumps(tmp_path):
    """The printed IR after each pass, by the name of the pass."""
    compiled = ir.compile(mixed.parse(*arguments()), output_dir=tmp_path / "out", backend="ascend", dump_passes=True)
    files = sorted(compiled.output_dir.rglob("*_after_*.py"))
    return {file.stem.partition("_after_")[2]: file.read_text("utf-8") for file in files}


def test_each_pass_shows_its_work_in_a_dump(dumps):
    signs = {
        "PlanKernels": "isa.TMATMUL",
        "PlanMemory": "address=0x",
        "SplitCores": "with cube",
        "PlaceFlags": "set_flag",
    }
    names = list(dumps)
    for name, sign in signs.items():
        assert sign in dumps[name]
        assert sign not in dumps[names[names.index(name) - 1]]


@pytest.mark.parametrize("name", ["PlanKernels", "PlanMemory", "SplitCores", "PlaceFlags"])
def test_a_dump_parses_prints_and_runs(dumps, name):
    program = pl.parse(dumps[name])
    assert sorted(program.as_python().splitlines()) == sorted(dumps[name].splitlines())
    ((kernel_name, kernel),) = kernels_of(program).items()
    assert kernel.as_text() == program.functions[kernel_name].attributes["machine_code"]
    check(ir.compile(program, backend="ascend"))


def test_printed_ir_equals_the_objects(dumps):
    program = mixed.lower(*arguments(), config=RunConfig(backend="ascend"))
    ir.assert_structural_equal(program, pl.parse(program.as_python()))
    assert not ir.structural_equal(program, pl.parse(dumps["SplitCores"]))


def test_a_pass_before_plan_kernels_runs_before_any_machine_code_is_made():
    seen = []

    def look(program, target):
        seen.extend("machine_code" in function.attributes for function in program.functions.values())
        return program

    step = Pass("Look", look, Stage.OPTIMIZE, requires=("simplified",), before=("PlanKernels",))
    mixed.lower(*arguments(), config=RunConfig(backend="ascend", passes=[step]))
    assert seen == [False, False]


def test_printed_ir_with_machine_code_in_json_runs():
    assert '{"Kernel":' in (STORED / "lowered.py").read_text("utf-8")
    check(ir.compile(pl.loads(STORED / "lowered.py"), backend="ascend"))


def test_an_artifact_of_format_1_runs(tmp_path):
    check(ir.CompiledProgram.from_dir(shutil.copytree(STORED / "artifact", tmp_path / "artifact")))


def test_the_manifest_is_still_that_of_format_1():
    written = mixed.compile(*arguments(), config=RunConfig(backend="ascend")).output_dir
    old, new = Manifest.read(STORED / "artifact"), Manifest.read(written)
    assert (old.params, old.kernels) == (new.params, new.kernels)
    assert json.loads((written / "ascend.json").read_bytes())["format"] == 1
