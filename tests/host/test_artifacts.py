"""Stored programs, and upstream's ways to run one."""

import ctypes
import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
from pypto import ir, passes
from pypto.runtime import ChipWorker, RunConfig, execute_compiled, run

Band = pl.Tensor[[4, 8], pl.FP32]


@pl.program
class Pick:
    @pl.function(type=pl.FunctionType.Orchestration)
    def main(self, 表: Band, row: pl.Scalar[pl.INDEX], by: pl.Scalar[pl.FP16], y: pl.Out[pl.Tensor[[1, 8], pl.FP32]]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = 表[row : row + 1, :] * pl.cast(by, pl.FP32)  # the row may be out of range
        return y


X = np.arange(32, dtype=np.float32).reshape(4, 8)
FAULTY_LINE = f"{__file__}:{Pick.entry.span.line + 2}"

REOPEN = """
import sys, numpy as np, pypto
compiled = pypto.ir.CompiledProgram.from_dir(sys.argv[1])
x = np.arange(32, dtype=np.float32).reshape(4, 8)
print(compiled.backend_name, compiled.runtime_name, compiled.platform, compiled(x, 2, 0.5)[0, 1])
compiled(x, 9, 1.0)
"""


def test_a_moved_directory_runs_in_a_new_process_and_errors_point_at_the_source(backend, tmp_path):
    ir.compile(Pick, tmp_path / "built", backend=backend, runtime="host-build-graph", platform="a5sim")
    moved = (tmp_path / "built").rename(tmp_path / "moved 目录")
    done = subprocess.run([sys.executable, "-X", "utf8", "-c", REOPEN, moved], capture_output=True, encoding="utf-8")
    assert done.stdout.split() == [backend, "host_build_graph", "a5sim", "8.5"], done.stderr
    assert FAULTY_LINE in done.stderr and "`表`" in done.stderr and "# the row may be" in done.stderr


def test_execute_compiled_takes_ctypes_scalars(backend, tmp_path):
    y = np.zeros((1, 8), np.float32)
    three_halves = ctypes.c_uint16(0x3E00)
    directory = ir.compile(Pick, tmp_path, backend=backend).output_dir
    with pytest.warns(pypto.PyptoWarning, match="device_id=.* has no effect"):
        execute_compiled(directory, [X, ctypes.c_int64(3), three_halves, y], platform="a2a3sim", device_id=11)
    assert_array_equal(y, X[3:] * 1.5)


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        ("manifest.json", lambda text: json.dumps(json.loads(text) | {"format": 99}), "upgrade"),
        ("manifest.json", lambda text: text[:20], "cannot be read"),
        ("manifest.json", lambda text: "[]", "cannot be read"),
        ("program.py", lambda text: text + "\nopen('written', 'w')\n", "never executed"),
        ("program.py", lambda text: text[: text.index("        with")] + "        pass\n", "do not match"),
    ],
)
def test_a_damaged_directory_is_explained(tmp_path, rejected, file, damage, words):
    ir.compile(Pick, tmp_path, backend="sim")
    (tmp_path / file).write_text(damage((tmp_path / file).read_text("utf-8")), "utf-8")
    with rejected(words):
        ir.CompiledProgram.from_dir(tmp_path)


def test_a_users_file_is_never_overwritten(tmp_path, rejected):
    (tmp_path / "program.py").write_text("mine")
    with rejected("would be overwritten"):
        ir.compile(Pick, tmp_path, backend="sim")
    assert (tmp_path / "program.py").read_text() == "mine"


def test_serialized_ir_keeps_its_structure_and_its_places(compute, rejected):
    restored = ir.deserialize(ir.serialize(Pick))
    ir.assert_structural_equal(restored, Pick)
    ir.assert_structural_equal(ir.deserialize(ir.serialize(Pick.entry)), Pick.entry)
    with rejected(FAULTY_LINE, "`表`"):
        compute(restored, X, 9, 1.0, np.zeros((1, 8), np.float32))
    with rejected("cannot be read"):
        ir.deserialize(b"\x80\x04junk")


@pytest.mark.parametrize("level", list(ir.PassDumpLevel))
def test_dump_passes_writes_ir_that_loads(tmp_path, level):
    compiled = ir.compile(Pick, tmp_path, backend="sim", runtime="host-build-graph", dump_passes=level)
    dumps = sorted(tmp_path.glob("passes_dump/*"))
    if level is ir.PassDumpLevel.NONE:
        assert not dumps
        return
    assert [dump.name for dump in dumps[:2]] == ["00_frontend.py", "01_after_InlineFunctions.py"]
    assert any("LegalizeGraphBoundary" in dump.name for dump in dumps)
    ir.assert_structural_equal(pl.loads(dumps[0]), compiled.program)
    assert len(pl.loads(dumps[-1]).functions) == 2


def test_an_argument_beats_a_pass_context_which_beats_the_environment(monkeypatch):
    def chosen(**options):
        return ir.compile(Pick, backend="sim", **options).runtime_name

    monkeypatch.setenv("PYPTO_RUNTIME", "host_build_graph")
    with passes.PassContext([], runtime=passes.RuntimeKind.TENSORMAP_AND_RINGBUFFER):
        assert (chosen(), chosen(runtime="host-build-graph")) == ("tensormap_and_ringbuffer", "host_build_graph")
    assert chosen() == "host_build_graph"


def test_a_worker_keeps_tensors_between_calls(backend, rejected):
    compiled, host = run(Pick, config=RunConfig(backend=backend)), np.zeros((1, 8), np.float32)
    with ChipWorker() as worker:
        table, y = worker.alloc_tensor((4, 8), np.float32, init=X), worker.alloc_tensor((1, 8), pl.FP32)
        worker.copy_to(table.data_ptr + 32, X[3].ctypes.data, 32)
        with worker.register(compiled) as handle:
            handle(table, 1, 2.0, y)
        worker.copy_from(host.ctypes.data, y.data_ptr, y.nbytes)
        assert_array_equal(host, X[3:] * 2)
        assert worker.aicpu_dlopen_count == 1
        with rejected("unregistered"):
            handle(table, 1, 2.0, y)
        with rejected("no live tensor"):
            worker.copy_from(X.ctypes.data, y.data_ptr, y.nbytes + 1)
    with rejected("closed"):
        worker.run(compiled, X, 1, 2.0, host)


def test_an_option_without_effect_says_so():
    with pytest.warns(pypto.PyptoWarning, match="enable_pmu= has no effect"):
        RunConfig(enable_pmu=2)
    with pytest.warns(pypto.PyptoWarning, match="skip_ptoas= has no effect"):
        ir.compile(Pick, backend="sim", skip_ptoas=True)


def test_what_is_not_offered_can_be_defined_but_not_used(rejected):
    @pl.program
    class Racks:
        @pl.function(level=pl.Level.POD, role=pl.Role.Orchestrator)
        def main(self, x: Band):
            pass

    with rejected("above HOST", "test_artifacts.py:"):
        ir.compile(Racks)
