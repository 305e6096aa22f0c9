"""Kernels run on their planned addresses. With PYPTO_ASCEND_RUN=vendor, the same tests use the vendor's simulator."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pypto.runtime import RunConfig
from pypto_machine.attribute import kernels_of

STAND_IN = Path(__file__).with_name("stand_in")


@pytest.fixture(autouse=True)
def private_directories(monkeypatch, tmp_path, tmp_path_factory):
    monkeypatch.setenv("PYPTO_PROG_BUILD_DIR", str(tmp_path / "build"))
    monkeypatch.setenv("PYPTO_CACHE_DIR", os.environ.get("PYPTO_CACHE_DIR", f"{tmp_path_factory.getbasetemp()}/cache"))
    monkeypatch.setenv("PYPTO_ASCEND_RUN", os.environ.get("PYPTO_ASCEND_RUN", "planned"))
    for name in ("PYPTO_BACKEND", "PYPTO_RUNTIME", "PYPTO_CHECK"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["a2a3", "a5"])
def chip(request):
    return request.param


@pytest.fixture
def cpp_errors(chip):
    """What g++ says of a kernel's C++, built for a core of the device against the stand-in."""

    def check(text, core):
        defines = [f"-DPTO_NPU_ARCH_{chip.upper()}", "-D__DAV_CUBE__" if core == "aic" else "-D__DAV_VEC__"]
        language = ["-std=c++17", "-fconcepts"]  # only the stand-in uses concepts
        flags = [*language, "-fsyntax-only", "-Wall", "-Werror", "-Wno-unused", f"-I{STAND_IN}", *defines]
        return subprocess.run(["g++", *flags, "-xc++", "-"], input=text, capture_output=True, encoding="utf-8").stderr

    return check


@pytest.fixture
def on_chip(chip, cpp_errors):
    """Check a jit function's C++, run the function, and return that C++."""

    def run(function, *args):
        compiled = function.compile(*args, config=RunConfig(backend="ascend", platform=f"{chip}sim"))
        files = {file: file.read_text("utf-8") for file in sorted(compiled.output_dir.glob("kernels/*/*.cpp"))}
        assert files
        for file, text in files.items():
            errors = cpp_errors(text, file.parent.name)
            assert not errors, errors
        compiled(*args)
        return "".join(text[text.index("PYPTO_INLINE void run") :] for text in files.values())

    return run


@pytest.fixture
def machine_code(chip):
    """The finished machine code of a jit function's only kernel."""

    def lower(function, *args):
        (kernel,) = kernels_of(
            function.lower(*args, config=RunConfig(backend="ascend", platform=f"{chip}sim"))
        ).values()
        return kernel

    return lower


@pytest.fixture
def whole():
    """Small whole numbers, whose sums and products are exact in any order."""
    generator = np.random.default_rng(5)
    return lambda *shape, dtype=np.float32, top=4: generator.integers(-top, top + 1, shape).astype(dtype)
