"""Runs generated orchestration: against a stand-in runtime, and on the vendor's simulator where that is installed."""

import ctypes
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pypto.language as pl
from pypto.runtime import RunConfig
from pypto_backend_ascend import kernels
from pypto_backend_ascend.artifact import Manifest
from pypto_backend_ascend.vendor import tools
from pypto_core import DataType, Launch, Task

LISTENER = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)


@pytest.fixture(autouse=True)
def private_directories(monkeypatch, tmp_path, tmp_path_factory):
    monkeypatch.setenv("PYPTO_PROG_BUILD_DIR", str(tmp_path / "build"))
    monkeypatch.setenv("PYPTO_CACHE_DIR", os.environ.get("PYPTO_CACHE_DIR", f"{tmp_path_factory.getbasetemp()}/cache"))
    for name in ("PYPTO_ASCEND_RUN", "PYPTO_BACKEND", "PYPTO_RUNTIME", "PYPTO_CHECK"):
        monkeypatch.delenv(name, raising=False)


def unspecialised(args):
    return [arg if isinstance(arg, np.ndarray) else pl.RUNTIME for arg in args]


def view_at(address, shape, strides, dtype):
    if 0 in shape:
        return np.zeros(shape, dtype)
    reach = 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    memory = (ctypes.c_char * (reach * dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memory, strides=[step * dtype.itemsize for step in strides])


class StandIn:
    """A program's orchestration, compiled with g++. Each task runs on its planned addresses as it is submitted."""

    def __init__(self, function, args, runtime):
        config = RunConfig(backend="ascend", runtime=runtime)
        compiled = function.compile(*args, config=config)
        self.program, self.target = function.lower(*args, config=config), compiled._target
        directory = compiled.output_dir
        self.manifest = Manifest.read(directory)
        flags = ["-std=c++17", "-shared", "-fPIC", "-Wall", "-Werror", "-Wno-unused", "-fno-gnu-unique"]
        include = f"-I{Path(__file__).with_name('stand_in')}"
        subprocess.run(["g++", *flags, include, "orchestration/main.cpp", "-o", "main.so"], cwd=directory, check=True)
        self.library = ctypes.CDLL(str(directory / "main.so"))

    def __call__(self, *args):
        self.tasks, self.graph_keys, failures = [], [], []

        def listen(text):
            try:
                return self.handle(json.loads(text))
            except Exception as failure:
                failures.append(failure)
                return 0

        tensors = [arg for arg in args if isinstance(arg, np.ndarray)]
        words = [n for a in tensors for n in (a.ctypes.data, a.itemsize, a.ndim, *a.shape)]
        for param, arg in zip(self.manifest.params, args, strict=True):
            if param.direction == "SCALAR":
                words.append(int.from_bytes(np.array(arg, DataType[param.dtype].numpy).tobytes(), "little"))
        packed = (ctypes.c_uint64 * len(words))(*words)
        self.library.stand_in_run(LISTENER(listen), packed, len(tensors), len(args) - len(tensors))
        if failures:
            raise failures[0]
        return self

    def handle(self, event):
        if "fatal" in event:
            raise self.manifest.failure(event["fatal"], event["detail"])
        if "graph" in event:
            self.graph_keys.append(event["graph"])
            return 0
        event["name"] = self.manifest.kernels[event["kernel"]].name if event["kernel"] >= 0 else "join"
        self.tasks.append(event)
        if function := self.program.get_function(event["name"]):
            self.run_kernel(function, event)
        elif event["name"] == "fill":
            pattern, size = event["scalars"]
            ctypes.memmove(event["tensors"][0][1], pattern.to_bytes(8, "little") * (size // 8 + 1), size)
        return len(self.tasks) - 1

    def run_kernel(self, function, event):
        dtypes = [[p.dtype.numpy for p in function.params if p.is_tensor is kind] for kind in (True, False)]
        views = [view_at(*row[1:], dtype) for row, dtype in zip(event["tensors"], dtypes[0], strict=True)]
        bits = zip(event["scalars"], dtypes[1], strict=True)
        scalars = [np.frombuffer(word.to_bytes(8, "little"), dtype)[0].item() for word, dtype in bits]
        task = Task(Launch(function.name, None, (), ()), None, views, scalars, event["blocks"])
        kernels.planned_kernel(self.program, function.name, self.target)(task)


@pytest.fixture
def stand_in():
    """Compile a jit function for these arguments. The result can be called, and then holds what was submitted."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    return lambda function, *args, runtime="tensormap": StandIn(function, unspecialised(args), runtime)


@pytest.fixture(params=["stand-in", *([] if tools.missing_tools("a2a3sim") else ["a2a3sim", "a5sim"])])
def build(request):
    """As `stand_in`, for tests of values only: they run on the vendor's simulators too."""
    if request.param == "stand-in":
        return request.getfixturevalue("stand_in")

    def for_vendor(function, *args, runtime="tensormap"):
        config = RunConfig(backend="ascend", runtime=runtime, platform=request.param)
        return function.compile(*unspecialised(args), config=config)

    return for_vendor
