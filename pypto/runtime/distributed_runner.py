"""Kept for upstream's import path."""

from typing import Any

from ..ranks.compiled_program import execute_distributed_compiled
from ..ranks.worker import DistributedRunHandle, DistributedWorker


def _tensor_from_continuous(argument: Any) -> Any:
    """A sub-worker's callback reads its arguments with this. Here they are tensors already."""
    return argument


__all__ = ["DistributedRunHandle", "DistributedWorker", "_tensor_from_continuous", "execute_distributed_compiled"]
