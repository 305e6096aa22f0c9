"""The language of several ranks: `import pypto.language.distributed as pld`. Its ops are in `pypto.ops.distributed`."""

from typing import Any

from ..ops.distributed import SPELLINGS as _SPELLINGS
from ..ops.distributed.kinds import NotifyOp, ReduceOp, WaitCmp
from ..ops.distributed.transfers import remote_load, remote_store
from ..ops.distributed.windows import alloc_window_buffer, get_comm_ctx, nranks, rank, window, world_size
from ..ops.enums import AtomicType
from .annotations import Tensor
from .namespaces import Namespace, under


class DistributedTensor(Tensor):
    """A window, annotated as a `pl.Tensor` is. Loads and stores reach the rank's own copy."""


class CommCtx(Tensor):
    """What `get_comm_ctx` gives."""


def _namespace(name: str) -> Any:
    return Namespace(f"distributed.{name}", lambda: under(name, _SPELLINGS))


system = _namespace("system")
tensor = _namespace("tensor")
tile = _namespace("tile")

__all__ = [
    "AtomicType",
    "CommCtx",
    "DistributedTensor",
    "NotifyOp",
    "ReduceOp",
    "WaitCmp",
    "alloc_window_buffer",
    "get_comm_ctx",
    "nranks",
    "rank",
    "remote_load",
    "remote_store",
    "system",
    "tensor",
    "tile",
    "window",
    "world_size",
]
