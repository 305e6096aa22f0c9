"""`ChipWorker`, which holds programs and "device" tensors. Here the device's memory is the host's."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from pypto_core import RunError

from ..host.compiled_program import CompiledProgram, checked_config
from ..host.config import RunConfig
from ..host.tensors import ArgumentError, as_array, is_packed
from ..tracebacks import user_facing
from .running import TensorSpec


class DeviceTensor(np.ndarray[Any, Any]):
    """What `alloc_tensor` gives: a NumPy array that also tells its address."""

    @property
    def data_ptr(self) -> int:
        return int(self.ctypes.data)


class Registration:
    """A registered program. Call it to run it."""

    def __init__(self, worker: Any, compiled: CompiledProgram) -> None:
        self._worker, self.compiled, self.closed = worker, compiled, False

    @user_facing
    def __call__(self, *args: Any, config: RunConfig | None = None) -> Any:
        if self.closed:
            raise RunError("this program has been unregistered, or its worker closed", fix="register it again")
        return self._worker.run(self.compiled, *args, config=config)

    def unregister(self) -> None:
        self.closed = True

    def __enter__(self) -> Registration:
        return self

    def __exit__(self, *_: object) -> None:
        self.unregister()


class ChipWorker:
    """Runs compiled programs with one config, and owns the tensors that it allocates until it is closed."""

    def __init__(self, config: RunConfig | None = None, *, runtime: Any = None) -> None:
        self.config = checked_config(config)
        self.config = dataclasses.replace(self.config, runtime=runtime or self.config.runtime)
        self.aicpu_dlopen_count = 0
        """How many times a program has been registered."""
        self._is_open = True
        self._tensors: dict[int, DeviceTensor] = {}

    @user_facing
    def register(self, compiled: CompiledProgram) -> Registration:
        """A handle that runs the program with this worker's config."""
        self._check_open()
        self.aicpu_dlopen_count += 1
        return Registration(self, compiled)

    @user_facing
    def run(self, compiled: CompiledProgram, *args: Any, config: RunConfig | None = None) -> Any:
        """Call a compiled program, with this worker's config unless another is given."""
        self._check_open()
        return compiled(*args, config=config or self.config)

    @user_facing
    def alloc_tensor(self, shape: Sequence[int], dtype: Any, *, init: Any = None) -> Any:
        """A tensor that lives until it is freed or the worker is closed."""
        self._check_open()
        if hasattr(init, "shape") and tuple(init.shape) != tuple(shape):
            raise ArgumentError(f"init= has the shape {list(init.shape)}, not {list(shape)}", fix="make them equal")
        made = TensorSpec("", shape, dtype, init).create_tensor()
        if is_packed(made):  # our FP4 arrays have other bytes than the device's
            return made
        tensor = np.asarray(as_array(made)).view(DeviceTensor)
        self._tensors[id(tensor)] = tensor
        return tensor

    def free_tensor(self, tensor: Any) -> None:
        """Let go of a tensor from `alloc_tensor`."""
        self._tensors.pop(id(tensor), None)

    @user_facing
    def copy_to(self, dst_dev_ptr: int, src_host_ptr: int, nbytes: int) -> None:
        """Copy bytes into one of this worker's tensors."""
        ctypes.memmove(self._owned(dst_dev_ptr, nbytes), src_host_ptr, nbytes)

    @user_facing
    def copy_from(self, dst_host_ptr: int, src_dev_ptr: int, nbytes: int) -> None:
        """Copy bytes out of one of this worker's tensors."""
        ctypes.memmove(dst_host_ptr, self._owned(src_dev_ptr, nbytes), nbytes)

    def _owned(self, address: int, size: int) -> int:
        self._check_open()
        if not any(0 <= address - t.data_ptr <= t.nbytes - size <= t.nbytes for t in self._tensors.values()):
            cause = f"these {size} bytes lie in no live tensor of this worker"
            raise ArgumentError(cause, fix="pass the .data_ptr and .nbytes of what alloc_tensor gave")
        return address

    def close(self) -> None:
        """Let go of all tensors. Nothing can be run afterwards."""
        self._is_open = False
        self._tensors.clear()

    def _check_open(self) -> None:
        if not self._is_open:
            raise RunError("this ChipWorker is closed", fix="make a new one")

    def __enter__(self) -> ChipWorker:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
