"""Tensors that stay on their ranks between calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pypto_core import Array, Memory

from ..host.tensors import ArgumentError, Resident


class ResidentTensor(Resident):
    """What `DistributedWorker.alloc_tensor` gives. Its `data_ptr` means something to that worker alone."""

    def __init__(self, memory: Memory, data_ptr: int, shape: Sequence[int], dtype: Any, element: Array) -> None:
        self.memory, self.data_ptr, self.shape, self.dtype = memory, data_ptr, tuple(shape), dtype
        self._outline = np.broadcast_to(element, self.shape)

    @property
    def nbytes(self) -> int:
        return self._outline.nbytes

    @property
    def worker_id(self) -> int:
        """The rank that holds it."""
        return self.memory.devices[0]

    def outline(self) -> Array:
        return self._outline

    def __repr__(self) -> str:
        return f"<resident {list(self.shape)} of {self.dtype} on rank {self.worker_id}>"


class StackedDeviceTensor(Resident):
    """One resident shard for each entry of a leading axis. The host may give `x[i]` only to that shard's rank."""

    def __init__(self, shards: Sequence[ResidentTensor], full_shape: Sequence[int], worker_ids: Sequence[int]) -> None:
        self.shards, self.full_shape, self.worker_ids = tuple(shards), tuple(full_shape), tuple(worker_ids)
        fix = "give one tensor of alloc_tensor for each entry of the first axis, and the worker_id of each"
        if not self.shards or not all(isinstance(shard, ResidentTensor) for shard in self.shards):
            raise ArgumentError("the shards of a stacked tensor must be resident tensors", fix=fix)
        if {(len(self.shards), *shard.shape) for shard in self.shards} != {self.full_shape}:
            shapes = sorted({shard.shape for shard in self.shards})
            raise ArgumentError(f"{len(self.shards)} shards of {shapes} are no {list(self.full_shape)}", fix=fix)
        if len({shard.dtype for shard in self.shards}) != 1:
            raise ArgumentError("the shards of a stacked tensor differ in dtype", fix=fix)
        if self.worker_ids != (actual := tuple(shard.worker_id for shard in self.shards)):
            raise ArgumentError(f"these shards lie on the ranks {list(actual)}, not {list(self.worker_ids)}", fix=fix)
        self._outline = np.broadcast_to(self.shards[0].outline(), self.full_shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.full_shape

    @property
    def dtype(self) -> Any:
        return self.shards[0].dtype

    def __getitem__(self, index: int) -> ResidentTensor:
        """One shard."""
        return self.shards[index]

    def outline(self) -> Array:
        return self._outline

    def __repr__(self) -> str:
        return f"<stacked {list(self.shape)} of {self.dtype} on the ranks {list(self.worker_ids)}>"
