"""An external kernel's source goes to the vendor's tools as it is."""

import runpy
import sys
import types

import pytest

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig
from pypto_backend_ascend.artifact import Manifest
from pypto_backend_ascend.vendor import binaries

ASCEND = RunConfig(backend="ascend")


def model_of(**options):
    @pl.jit.extern(**options)
    def kernel(n: pl.Scalar[pl.INT32], x: pl.Tensor, out: pl.Out[pl.Tensor]): ...

    @pl.jit
    def model(x: pl.Tensor[[8], pl.FP32], out: pl.Out[pl.Tensor[[8], pl.FP32]]):
        kernel(7, x, out)

    return model


@pytest.fixture
def source(tmp_path):
    path = tmp_path / 'a "kérnel".cpp'
    path.write_text("// the user's own\n")
    return path


@pytest.mark.parametrize(
    ("core_type", "both_lanes", "cores", "ids"),
    [
        ("aic", False, ["aic"], (0, -1, -1)),
        ("aiv", False, ["aiv"], (-1, 0, -1)),
        ("mixed", False, ["aic", "aiv"], (0, 1, -1)),
        ("mixed", True, ["aic", "aiv"], (0, 1, 1)),
    ],
)
def test_the_source_is_listed_where_it_lies(source, monkeypatch, core_type, both_lanes, cores, ids):
    directions = types.SimpleNamespace(IN="in", INOUT="inout")
    monkeypatch.setitem(sys.modules, "simpler.task_interface", types.SimpleNamespace(ArgDirection=directions))
    sources = {"aic_source": source, "aiv_source": source} if core_type == "mixed" else {"source": source}
    model = model_of(core_type=core_type, include_dirs=[source.parent], dual_aiv_dispatch=both_lanes, **sources)
    directory = model.compile(config=ASCEND).output_dir
    config = runpy.run_path(str(directory / "kernel_config.py"))
    assert [kernel["core_type"] for kernel in config["KERNELS"]] == cores
    for kernel in config["KERNELS"]:
        assert (kernel["source"], kernel["extra_include_dirs"]) == (str(source), [str(source.parent)])
        assert kernel["signature"] == ["in", "inout"]
    assert config["ORCHESTRATION"]["signature"] == ["in", "inout"]
    assert f"pypto::cores{ids}" in (directory / "orchestration/main.cpp").read_text()


def test_the_compiler_gets_its_folders_and_sees_every_edit(source, monkeypatch):
    class Compiler:
        def __init__(self, platform):
            pass

        def get_orchestration_include_dirs(self, runtime):
            return ["runtime"]

        def compile_incore(self, path, core, isa, folders):
            with open(path) as file:
                return (file.read(), core, folders)

    monkeypatch.setitem(
        sys.modules, "simpler_setup", types.SimpleNamespace(KernelCompiler=Compiler, extract_text_section=None)
    )
    compiled = model_of(core_type="aiv", source=source, include_dirs=[source.parent]).compile(config=ASCEND)
    builder = binaries.Builder(compiled.output_dir, compiled.settings.target)
    (kernel,) = Manifest.read(compiled.output_dir).kernels
    for text in ("// one", "// two"):
        source.write_text(text)
        assert builder.kernel(kernel) == (text, "aiv", ["runtime", str(source.parent)])


def test_a_missing_source_is_named():
    with pytest.raises(
        pypto.Error, match=r"test_externals.py:\d+: the source of `kernel` is missing: .*host/nowhere.cpp"
    ):
        model_of(core_type="aiv", source="nowhere.cpp").compile(config=ASCEND)
