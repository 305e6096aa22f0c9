"""Upstream's ways to run a program."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pypto_core import DataType, UnsupportedError

from ..host.compiled_program import CompiledProgram, checked_config, compile
from ..host.config import RunConfig
from ..host.dispatch_options import DfxOptions
from ..host.tensors import zeros
from ..tracebacks import user_facing


@user_facing
def run(program: Any, *tensors: Any, config: RunConfig | None = None) -> CompiledProgram:
    """Compile a `@pl.program`, and run it if there are arguments."""
    config = checked_config(config)
    compiled = compile(program, **{field.name: getattr(config, field.name) for field in dataclasses.fields(config)})
    if tensors:
        compiled(*tensors, config=config)
    return compiled


@user_facing
def execute_compiled(
    work_dir: str | os.PathLike[str],
    args: Sequence[Any],
    *,
    platform: str | None = None,
    device_id: int = 0,
    dfx: DfxOptions | None = None,
    **options: Any,
) -> None:
    """Run the program in an artifact directory."""
    config = RunConfig(**{"device_id": device_id or None, **(vars(dfx) if dfx else {}), **options})
    CompiledProgram.from_dir(work_dir, platform=platform)(*args, config=config)


def benchmark(*_args: Any, **_options: Any) -> None:
    """Always refused: it times a device."""
    raise UnsupportedError("device timings need a device, and are not offered", fix="time the call from Python")


def rebuild_kernel_cpp_from_pto(*_args: Any, **_options: Any) -> list[str]:
    """No generated file is ever stale: the cache key covers the program. Returns the rebuilt files."""
    return []


def invalidate_binary_cache(*_args: Any, **_options: Any) -> None:
    """No cached binary is ever stale, for the same reason."""


@dataclasses.dataclass
class TensorSpec:
    """A PyTorch tensor to be made. `init_value` is None for zeros, a number, a tensor, or a function that makes one."""

    name: str
    shape: Sequence[int]
    dtype: Any
    init_value: Any = None
    is_output: bool = False

    def create_tensor(self) -> Any:
        """A new tensor that holds `init_value`, or zeros."""
        tensor, start = _new_tensor(self.shape, self.dtype), self.init_value
        if callable(start):
            takes_shape = getattr(start, "__module__", "") == "torch"
            start = start(tuple(self.shape)) if takes_shape else start()
        if start is not None:
            tensor[...] = start
        return tensor


def _new_tensor(shape: Sequence[int], dtype: Any) -> Any:
    if isinstance(dtype, DataType):
        return zeros(tuple(shape), dtype, "torch" in sys.modules)
    if type(dtype).__module__ == "torch":
        return sys.modules["torch"].zeros(tuple(shape), dtype=dtype)
    return np.zeros(shape, dtype)
