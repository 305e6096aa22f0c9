"""The backend as a user meets it: what it writes, what it refuses, and how it runs without the vendor's tools."""

import runpy
import sys
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
from pypto import ir
from pypto.runtime import RunConfig
from pypto_backend_ascend.vendor import tools

ASCEND = RunConfig(backend="ascend")
ON_HOST = RunConfig(backend="ascend", runtime="host-build-graph")
needs_vendor = pytest.mark.skipif(bool(tools.missing_tools("a2a3sim")), reason="needs simpler and PTO-ISA")


@pytest.fixture
def doubled():
    @pl.jit
    def doubled(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP, name_hint="twice"):
            y[0:8, :] = pl.mul(x[0:8, :], 2.0)
        return y

    return doubled


def pair():
    return np.arange(512, dtype=np.float32).reshape(16, 32), np.ones((16, 32), np.float32)


def test_kernel_config_lists_the_sources(doubled, monkeypatch, tmp_path):
    directions = types.SimpleNamespace(IN="in", OUT="out", INOUT="inout")
    monkeypatch.setitem(sys.modules, "simpler.task_interface", types.SimpleNamespace(ArgDirection=directions))
    directory = doubled.compile(*pair(), config=ON_HOST).output_dir.rename(tmp_path / "moved to hére")
    config = runpy.run_path(str(directory / "kernel_config.py"))
    assert config["RUNTIME_CONFIG"]["runtime"] == "host_build_graph"
    assert config["ORCHESTRATION"]["signature"] == ["in", "inout"]
    (kernel,) = config["KERNELS"]
    assert (kernel["func_id"], kernel["name"], kernel["core_type"]) == (0, "twice", "aiv")
    with open(kernel["source"]) as source, open(config["ORCHESTRATION"]["source"]) as orchestration:
        text = source.read()
        assert text.index("#define PTO_CPU_SIM_ENABLE_BF16") < text.index("pto-inst.hpp")
        assert 'name_hint="twice"' in orchestration.read()


def test_missing_tools_are_named(doubled, monkeypatch, tmp_path):
    monkeypatch.setenv("PTO_ISA_ROOT", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    monkeypatch.setitem(sys.modules, "simpler", None)
    with pytest.raises(pypto.Error, match=r"simpler runtime is not installed.*no include/pto/pto-inst.hpp.*g\+\+-15"):
        doubled(*pair(), config=ASCEND)
    with pytest.raises(pypto.Error, match=r"cannot run on a5 .*ASCEND_HOME_PATH"):
        doubled(*pair(), config=RunConfig(backend="ascend", platform="a5"))


def test_planned_mode_is_asked_for_by_name(doubled, monkeypatch):
    x, y = pair()
    directory = doubled.compile(x, y, config=ASCEND).output_dir
    monkeypatch.setenv("PYPTO_ASCEND_RUN", "planed")
    with pytest.raises(pypto.Error, match="PYPTO_ASCEND_RUN is 'planed'"):
        doubled(x, y, config=ASCEND)
    monkeypatch.setenv("PYPTO_ASCEND_RUN", "planned")
    report = ir.CompiledProgram.from_dir(directory).run(x, y)
    assert [task.name for task in report.tasks] == ["twice"]
    assert_array_equal(y, np.concatenate([x[:8] * 2, np.ones((8, 32))]))


def test_planned_mode_refuses_the_arguments_that_a_device_would(doubled, monkeypatch):
    monkeypatch.setenv("PYPTO_ASCEND_RUN", "planned")
    memory = np.ones((24, 32), np.float32)
    with pytest.raises(pypto.Error, match="`x` and `y` share memory"):
        doubled(memory[:16], memory[8:], config=ASCEND)
    assert (memory == 1).all()


@pytest.mark.parametrize(("kind", "count"), [("tensors", 33), ("scalars", 17)])
def test_too_many_arguments_for_one_task(kind, count):
    shape = "pl.Tensor[[8, 32], pl.FP32]"
    names = [f"a{n}" for n in range(count - (kind == "tensors"))]
    params = "".join(f"{name}: {shape if kind == 'tensors' else 'pl.Scalar[pl.FP32]'}, " for name in names)
    text = f"""
@pl.program
class Wide:
    @pl.function(type=pl.FunctionType.Orchestration)
    def main(self, {params}y: pl.InOut[{shape}]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:, :] = y[:, :] + {" + ".join(names)}
        return y
"""
    with pytest.raises(pypto.Error, match=rf":6: .* takes {count} {kind}, .* at most {count - 1}: .*a15"):
        ir.compile(pl.parse(text), backend="ascend")


def test_the_host_cannot_reach_a_created_tensor():
    @pl.jit
    def through_scratch(out: pl.Out[pl.Tensor]):
        scratch = pl.create_tensor([8], pl.INT32)
        pl.write(scratch, [0], 5)
        pl.write(out, [0], pl.read(scratch, [0]))
        return out

    through_scratch.compile(np.zeros(8, np.int32), config=ASCEND)
    with pytest.raises(pypto.Error, match=r"(?s)cannot reach `scratch`.*pl.write\(scratch"):
        through_scratch.compile(np.zeros(8, np.int32), config=ON_HOST)


def test_edges_across_widths_are_refused():
    @pl.jit
    def mixed(x: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
        halves = pl.reinterpret_view(x, pl.FP16)
        with pl.at(level=pl.Level.CORE_GROUP):
            x[:, :] = pl.add(x, 1.0)
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:, :] = halves[:, :]
        return y

    with pytest.raises(pypto.Error, match="`x` is written, and used both as FP32 and as FP16"):
        mixed.compile(pair()[0], np.zeros((16, 64), np.float16), config=ASCEND)


@needs_vendor
def test_a_run_on_the_simulator(doubled):
    x, _ = pair()
    wide = np.ones((16, 64), np.float32)
    compiled = doubled.compile(x, wide[:, :32], config=ASCEND)
    report = compiled.run(x, wide[:, :32])
    assert_array_equal(wide[:8, :32], x[:8] * 2)
    assert (wide[8:] == 1).all() and (wide[:, 32:] == 1).all()
    with pytest.raises(pypto.Error, match="gives no report"):
        len(report.tasks)
    with pytest.raises(pypto.Error, match="`x` and `y` share memory"):
        compiled(x, x)
    with pytest.raises(pypto.Error, match="power of 2"):
        compiled(*pair(), config=RunConfig(ring_task_window=100))


@needs_vendor
def test_a_full_heap_is_explained():
    @pl.jit
    def hoards(y: pl.Out[pl.Tensor]):
        big = pl.create_tensor([64, 32], pl.FP32, init_value=1.0)
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:, :] = big[0:16, :]
        return y

    with pytest.raises(pypto.Error, match=r"(?s)the heap is full.*ring_heap"):
        hoards(pair()[1], config=RunConfig(backend="ascend", ring_heap=4096))


@needs_vendor
def test_the_a5_simulator_has_all_of_its_accumulator():
    @pl.jit
    def product(a: pl.Tensor, b: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:, :] = pl.matmul(a, b)

    a, b = np.random.default_rng(0).integers(-4, 5, (2, 256, 32)).astype(np.float32)
    y = np.zeros((256, 256), np.float32)
    product(a, b.T.copy(), y, config=RunConfig(backend="ascend", platform="a5sim"))
    assert_array_equal(y, a @ b.T)
