"""`PYPTO_ASCEND_RUN=device-headers` as a whole. What needs clang and PTO-ISA is skipped without them."""

import re
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pypto
import pypto.language as pl
from pypto.ops.chips import CHIPS
from pypto.runtime import RunConfig
from pypto_backend_ascend.device_headers import toolchain
from pypto_backend_ascend.device_headers.marks import Marks
from pypto_backend_ascend.kernels import cpp
from pypto_machine.attribute import kernels_of

needs_tools = pytest.mark.skipif(bool(toolchain.missing_tools()), reason="needs clang and PTO-ISA")
ON_A2A3 = RunConfig(backend="ascend", platform="a2a3sim")


@pytest.fixture(autouse=True)
def device_headers(monkeypatch, tmp_path):
    monkeypatch.setenv("PYPTO_ASCEND_RUN", "device-headers")
    monkeypatch.setenv("PYPTO_PROG_BUILD_DIR", str(tmp_path / "build"))
    if toolchain.missing_tools():
        monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def entry():
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:, :] = pl.exp(pl.matmul(x, x))
        return y

    return entry


def arguments():
    return np.random.default_rng(0).uniform(-0.5, 0.5, (16, 16)).astype(np.float32), np.zeros((16, 16), np.float32)


@pytest.mark.parametrize("has_clang", [False, True])
def test_the_error_names_the_tool_that_is_missing(entry, monkeypatch, tmp_path, has_clang):
    (tmp_path / "include/pto").mkdir(parents=True)
    (tmp_path / "include/pto/pto-inst.hpp").touch()
    monkeypatch.setenv("PTO_ISA_ROOT", "" if has_clang else str(tmp_path))
    monkeypatch.setattr(shutil, "which", lambda name: name if has_clang else None)
    with pytest.raises(pypto.Error, match="cannot run here") as caught:
        entry(*arguments(), config=ON_A2A3)
    assert ("PTO_ISA_ROOT" in caught.value.cause, "clang++" in caught.value.cause) == (has_clang, not has_clang)


def test_but_for_its_marks_the_text_is_what_the_chip_gets(entry):
    (kernel,) = kernels_of(entry.lower(*arguments(), config=ON_A2A3)).values()
    marked = [source.text for source in cpp.sources(kernel, CHIPS["a2a3"], Marks())]
    shipped = [source.text for source in cpp.sources(kernel, CHIPS["a2a3"])]
    assert marked != shipped
    assert [re.sub(r" *pypto_model::mark.*\n", "", text) for text in marked] == shipped


@needs_tools
def test_a_mixed_kernel_runs(entry):
    x, y = arguments()
    entry(x, y, config=ON_A2A3)
    assert_allclose(y, np.exp(x @ x), rtol=1e-5)


@needs_tools
def test_a_kernel_without_its_flags_is_stopped_at_its_line(entry, monkeypatch):
    sources = cpp.sources

    def without_flags(*args):
        return [source._replace(text=re.sub(r"(set|wait)_flag.*", "", source.text)) for source in sources(*args)]

    monkeypatch.setattr(cpp, "sources", without_flags)
    with pytest.raises(pypto.Error, match=r"(?s)TEXTRACT lacks a flag.*pl\.matmul\(x, x\)"):
        entry(*arguments(), config=ON_A2A3)


@needs_tools
def test_a5_says_that_it_only_compiles(entry):
    x, y = arguments()
    with pytest.warns(pypto.PyptoWarning, match="have no model"):
        entry(x, y, config=RunConfig(backend="ascend", platform="a5sim"))
    assert_allclose(y, np.exp(x @ x), rtol=1e-5)
