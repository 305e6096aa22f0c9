"""The host-side names of upstream's later dialect, and what its later harness calls."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto import ir
from pypto.backend import BackendType
from pypto.runtime import CompileOptions, ExecutionMode, RunConfig

ROWS = pl.dynamic("ROWS")
X = np.full((4, 8), 200.7, np.float32)


@pl.program
class Narrow:
    @pl.function
    def main(
        self,
        x: pl.Tensor[[ROWS, 8], pl.FP32],
        by: pl.Scalar[pl.FP32],
        state: pl.InOut[pl.Tensor[[4, 8], pl.FP32]],
        out: pl.Out[pl.Tensor[[4, 8], pl.INT8]],
    ):
        with pl.at(level=pl.Level.CORE_GROUP):
            state[:] = state + by
            out[:] = pl.cast(x[0:4, :], pl.INT8)


def new_double():
    @pl.jit
    def double(x: pl.Tensor, seen: pl.InOut[pl.Tensor], out: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            out[:] = x + x

    return double


@pytest.mark.parametrize(
    ("given", "platform"),
    [
        ({"arch": BackendType.Ascend950}, "a5sim"),
        ({"arch": BackendType.Ascend910, "execution_mode": ExecutionMode.ONBOARD}, "a2a3"),
        ({"backend_type": "a5", "execution_mode": False}, "a5"),
        ({"backend_type": "a2a3", "execution_mode": True}, "a2a3sim"),
        ({"platform": "a5", "execution_mode": ExecutionMode.SIM}, "a5sim"),
    ],
)
def test_the_two_halves_of_a_platform(given, platform):
    config = RunConfig(**given)
    assert config.platform == ir.compile(Narrow, backend="sim", **config.compile_kwargs()).platform == platform
    assert config.arch is (BackendType.Ascend950 if "a5" in platform else BackendType.Ascend910B)
    assert config.execution_mode is (ExecutionMode.SIM if "sim" in platform else ExecutionMode.ONBOARD)


@pytest.mark.parametrize("given", [{"arch": "a7"}, {"execution_mode": "fast"}, {"cache_config": "dir"}])
def test_a_wrong_value_is_named(rejected, given):
    with rejected("fix:"):
        RunConfig(**given)


def test_a_config_comes_apart_without_losing_anything(tmp_path):
    config = RunConfig(backend="sim", runtime="host-build-graph", saturate_casts=True, save_kernels_dir=tmp_path)
    for keywords in (config.compile_kwargs(), config.compile_options().as_compile_kwargs()):
        compiled = ir.compile(Narrow, **keywords)
        assert (compiled.backend_name, compiled.runtime_name, compiled.output_dir) == (
            "sim",
            "host_build_graph",
            tmp_path,
        )
        assert (compiled(X, 1.0, X.copy()) == 127).all()
    assert CompileOptions(platform="a5sim", output_dir=tmp_path).compile_kwargs() == {
        "platform": "a5sim",
        "output_dir": tmp_path,
    }
    with pytest.warns(pypto.PyptoWarning, match="enable_pmu= has no effect"):
        options = RunConfig(device_id=3, ring_heap=4096, enable_pmu=2).run_options()
    assert (options.platform, options.device_id, options.ring_heap, options.dfx.enable_pmu) == ("a2a3sim", 3, 4096, 2)
    assert options.dfx.any() and not config.dfx_options().any()


def test_the_harness_learns_each_parameter():
    infos, outputs, _ = ir.compile(Narrow, backend="sim")._get_metadata()
    assert [(info.name, info.shape, info.dtype, info.direction.name) for info in infos] == [
        ("x", [-1, 8], pl.FP32, "In"),
        ("by", None, pl.FP32, "In"),
        ("state", [4, 8], pl.FP32, "InOut"),
        ("out", [4, 8], pl.INT8, "Out"),
    ]
    assert outputs == [3]


def test_pytorch_dtypes_and_meta_tensors(rejected):
    torch = pytest.importorskip("torch")
    from pypto.ir.compiled_program import _to_torch_dtype

    assert list(map(_to_torch_dtype, (pl.BF16, pl.INDEX, pl.FP8E4M3FN))) == [
        torch.bfloat16,
        torch.int64,
        torch.float8_e4m3fn,
    ]
    meta = torch.empty(4, 16, dtype=torch.bfloat16, device="meta")
    compiled = new_double().compile(meta, meta, meta, config=RunConfig(backend="sim"))
    x = torch.full((4, 16), 1.5, dtype=torch.bfloat16)
    assert (compiled(x, x.clone()) == 3).all()
    with rejected("meta", "dense CPU tensor"):
        compiled(meta, meta, meta)


def test_warming_up_runs_nothing(backend):
    double, out, config = new_double(), np.zeros_like(X), RunConfig(backend=backend)
    assert double.output_param_names == ("seen", "out")
    compiled = double.warmup(X, X, out, config=config)
    ir.assert_structural_equal(double.specialize(X, X, out), compiled.program)
    before = pypto.cache_stats()
    assert not out.any()
    double(X, X.copy(), out, config=config)
    assert (out == X + X).all() and pypto.cache_stats() == before


def test_the_cache_goes_where_it_is_told(tmp_path):
    def counts(**options):
        before = dataclasses.asdict(pypto.cache_stats())
        new_double().compile(X, X, X, config=RunConfig(backend="sim", **options))
        return {name for name, n in dataclasses.asdict(pypto.cache_stats()).items() if n != before[name]} - {"requests"}

    root, built = tmp_path / "kernels", {"generation_builds", "binary_builds"}
    readonly = pypto.CacheConfig(enabled=True, root=root, readonly=True)
    assert counts(cache_config=readonly) == {"misses", *built}
    assert counts(cache_config=pypto.CacheConfig(root=root)) == {"disabled_requests"}
    assert not root.exists()
    pypto.configure_cache(pypto.CacheConfig(enabled=True, root=root))
    try:
        assert counts() == {"misses", *built}
        assert counts() == {"ready_hits"}
    finally:
        pypto.configure_cache(None)
    assert counts(cache_config=readonly) == {"ready_hits"}
    assert len(list((root / "programs").iterdir())) == 1
    with pytest.warns(pypto.PyptoWarning, match="extra_fingerprint= has no effect"):
        pypto.CacheConfig(extra_fingerprint="v1")


def test_a_pass_context_by_upstreams_path():
    from pypto.pypto_core import passes

    with passes.PassContext([], runtime=passes.RuntimeKind.HOST_BUILD_GRAPH):
        assert ir.compile(Narrow, backend="sim").runtime_name == "host_build_graph"


@pytest.mark.parametrize(
    "line",
    [
        "pypto.frontend.jit",
        "import pypto.frontend",
        "from pypto import frontend",
        "pypto.DT_FP32",
        "pypto.jit(len)",
        "pypto.amax",
    ],
)
def test_a_program_for_the_other_pypto_is_told_so(line):
    with pytest.raises((pypto.Error, AttributeError), match="the vendor's other PyPTO"):
        exec(line, {"pypto": pypto})
    assert not hasattr(pypto, "frontend")


def test_the_message_shows_the_users_line(tmp_path):
    script = tmp_path / "other.py"
    script.write_text("import pypto\n\n@pypto.frontend.jit\ndef add(x: pypto.Tensor()): ...\n")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "other.py:3: `pypto.frontend` belongs to the vendor's other PyPTO" in done.stderr
