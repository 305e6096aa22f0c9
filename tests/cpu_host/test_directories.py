"""Building and loading through the backend's own interface, and a runtime that has only a Python form."""

import json
import shutil

import attrs
import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig
from pypto_backend_cpu import CpuBackend
from pypto_core import RunOptions, Target
from pypto_core.plugins import installed

PAST_THE_LAST_LAYER = r"test_directories.py:\d+: position \[48, 0\] is out of bounds for `w`.*\n.*scaled\[:\] = pl.mul"


@pl.jit.graph
def layer(w: pl.Tensor, h: pl.InOut[pl.Tensor], n: pl.Scalar[pl.INDEX]):
    scaled = pl.create_tensor([16, 32], dtype=pl.FP32)
    with pl.at(level=pl.Level.CORE_GROUP):
        scaled[:] = pl.mul(w[n * 16 : n * 16 + 16, :], 2.0)
    for i in pl.spmd(2):
        h[i * 8 : i * 8 + 8, :] = pl.add(h[i * 8 : i * 8 + 8, :], scaled[i * 8 : i * 8 + 8, :])
    return h


@pl.jit
def model(w: pl.Tensor, h: pl.InOut[pl.Tensor], count: pl.Tensor):
    for n in pl.range(pl.read(count, [0])):
        h = layer(w, h, n)
    return h


def arguments(layers=3):
    return np.arange(48 * 32, dtype=np.float32).reshape(48, 32), np.zeros((16, 32), np.float32), np.array([layers])


def check(executable):
    w, h, count = arguments()
    report = executable([w, h, count], RunOptions(report=True))
    np.testing.assert_array_equal(h, 2 * w.reshape(3, 16, 32).sum(axis=0))
    return report


@attrs.frozen
class Built:
    target: Target
    program: object
    directory: object

    def load(self, lowered):
        return self.target.backend.load(self.directory, self.target, lowered)


@pytest.fixture
def build(runtime, tmp_path):
    def built(**changes):
        program = model.lower(*arguments(), config=RunConfig(backend="cpu", runtime=runtime))
        target = Target(CpuBackend(), attrs.evolve(installed().runtimes[runtime], **changes))
        (first := tmp_path / "first").mkdir()
        target.backend.build(program, target, first)
        return Built(target, program, shutil.move(first, tmp_path / 'it\'s a "moved" 目录'))

    return built


def test_a_directory_runs_alone_and_still_points_at_the_source(build, monkeypatch):
    built = build()
    monkeypatch.setenv("CC", "no-such-compiler")
    executable = built.load(lambda: pytest.fail("the IR was asked for"))
    check(executable)
    with pytest.raises(pypto.Error, match=PAST_THE_LAST_LAYER):
        executable(arguments(4), RunOptions())


@pytest.mark.parametrize("damage", ["cpu", "format", "manifest", "library"])
def test_a_foreign_or_damaged_directory_is_built_again(build, damage):
    built, asked = build(), []
    manifest = built.directory / "cpu.json"
    if damage == "library":
        (library,) = built.directory.glob("program-*.so")
        library.write_bytes(library.read_bytes()[:5000])
    else:
        text = json.dumps({**json.loads(manifest.read_text()), damage: "another"})
        manifest.write_text(text[:40] if damage == "manifest" else text)
    check(built.load(lambda: asked.append(True) or built.program))
    assert asked


def test_a_runtime_with_only_a_python_form(build, runtime):
    executable = build(c_sources=()).load(None)
    config = RunConfig(backend="sim", runtime=runtime)
    assert check(executable) == model.compile(*arguments(), config=config).run(*arguments(), config=config)
    with pytest.raises(pypto.Error, match=PAST_THE_LAST_LAYER):
        executable(arguments(4), RunOptions())
    with pytest.raises(pypto.Error, match="heap"):
        executable(arguments(), RunOptions(ring_heap=(1024,) * 4))
