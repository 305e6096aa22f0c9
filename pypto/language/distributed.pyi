# Written by docs/generate_ops.py.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="override"
import os
from typing import Any, Protocol, TypeAlias
__all__ = ['AtomicType', 'CommCtx', 'DistributedTensor', 'NotifyOp', 'ReduceOp', 'WaitCmp', 'alloc_window_buffer', 'get_comm_ctx', 'nranks', 'rank', 'remote_load', 'remote_store', 'system', 'tensor', 'tile', 'window', 'world_size']
if os.name == "mypy":
    CommCtx: Any
else:
    class CommCtx(Any, Protocol):  # type: ignore
        """What `get_comm_ctx` gives."""
        def __class_getitem__(cls, parts: Any) -> Any: ...
if os.name == "mypy":
    DistributedTensor: Any
else:
    class DistributedTensor(Any, Protocol):  # type: ignore
        """A window, annotated as a `pl.Tensor` is. Loads and stores reach the rank's own copy."""
        def __class_getitem__(cls, parts: Any) -> Any: ...
from ..ops.distributed.kinds import NotifyOp as NotifyOp
from ..ops.distributed.kinds import ReduceOp as ReduceOp
from ..ops.distributed.kinds import WaitCmp as WaitCmp
from ..ops.enums import AtomicType as AtomicType
from pypto_core import DataType
def alloc_window_buffer(size: Any, *, dtype: Any = ..., name: str = ...) -> Any:
    """On the host: memory for windows, of so many bytes, or of a shape with its `dtype`. Each call starts it as zeros.

    Every device whose dispatches receive it has a copy. Messages call it by its variable, and not by `name`."""
def get_comm_ctx(dist_tensor: Any) -> Any:
    """What stands for a window's domain: the devices that share its buffer."""
def nranks(ctx: Any) -> Any:
    """How many ranks the domain has, as an INT32."""
def rank(ctx: Any) -> Any:
    """Which rank of the domain this is, as an INT32. It counts from 0, whatever the domain's devices are."""
def remote_load(target: Any, peer: Any, offsets: Any, shape: Any, valid_shape: Any = ..., *, valid_shapes: Any = ...) -> Any:
    """Copy a box of a peer's copy into a tile. Only the valid part is read."""
def remote_store(src_tile: Any, target: Any, peer: Any, offsets: Any, *, atomic: Any = ...) -> Any:
    """Write the valid part of a tile into a peer's copy, on its last axes, or add it there atomically."""
class _System:
    def defer_wait(self, signal: Any, offsets: Any, expected: Any, *, cmp: Any) -> Any:
        """Let the task end only when a cell is at least `expected`, without sign. On the chip it holds no core meanwhile.

        The task may touch no memory after it."""
    def get_comm_ctx(self, dist_tensor: Any) -> Any:
        """What stands for a window's domain: the devices that share its buffer."""
    def notify(self, target: Any, peer: Any, offsets: Any, value: Any, *, op: Any) -> Any:
        """Add to one cell of a peer's copy, or set it. A wait that needs this sees all that the block wrote before."""
    def nranks(self, ctx: Any) -> Any:
        """How many ranks the domain has, as an INT32."""
    def rank(self, ctx: Any) -> Any:
        """Which rank of the domain this is, as an INT32. It counts from 0, whatever the domain's devices are."""
    def wait(self, signal: Any, offsets: Any, expected: Any, *, cmp: Any) -> Any:
        """Wait until one cell of the rank's own copy equals `expected`, or is at least that. The cell stays as it is."""
    def world_size(self) -> Any:
        """On the host: how many devices the call has, as an INT64."""
system: _System
class _Tensor:
    def all_to_all(self, input: Any, target: Any, signal: Any) -> Any:
        """Row s of rank r's copy becomes row r of rank s's `input`. It waits only after its writes."""
    def all_to_all_v(self, input: Any, target: Any, signal: Any, send_counts: Any, recv_counts: Any) -> Any:
        """As `all_to_all`, for whole blocks of M rows in [ranks * M, S].

        Rank r's `recv_counts[s, 0]` becomes rank s's `send_counts[r, 0]`, brought between 0 and M."""
    def allgather(self, local_data: Any, target: Any, signal: Any) -> Any:
        """Row s of every copy becomes the first row of rank s's `local_data`. It waits only after its writes."""
    def alloc_window_buffer(self, size: Any, *, dtype: Any = ..., name: str = ...) -> Any:
        """On the host: memory for windows, of so many bytes, or of a shape with its `dtype`. Each call starts it as zeros.

        Every device whose dispatches receive it has a copy. Messages call it by its variable, and not by `name`."""
    def allreduce(self, target: Any, signal: Any = ..., *, op: Any = ..., mode: Any = ..., core_num: int = ...) -> Any:
        """Give every copy the sum, maximum, minimum or product of all. It waits for all ranks before and after.

        A ring's signal has the shape [2 * (ranks - 1), ranks]. On the host, a mesh needs no signal.
        `core_num` has no effect on any backend: one core of each chip does the work."""
    def barrier(self, signal: Any) -> Any:
        """Wait until every rank is here. Returns the signal."""
    def broadcast(self, target: Any, signal: Any, *, root: int) -> Any:
        """Give every copy the root's contents. It waits only before, so the root must keep them until all have read."""
    def get(self, dst: Any, peer: Any, src: Any, dst_offsets: Any = ..., src_offsets: Any = ..., shape: Any = ..., *, chunk_rows: int = ..., chunk_cols: int = ..., pipeline: bool = ...) -> Any:
        """Copy a peer's copy of `src`, or a box of it, into a local tensor. The keywords are as for `put`."""
    def put(self, dst: Any, peer: Any, src: Any, dst_offsets: Any = ..., src_offsets: Any = ..., shape: Any = ..., *, atomic: Any = ..., chunk_rows: int = ..., chunk_cols: int = ..., pipeline: bool = ...) -> Any:
        """Copy a local tensor, or a box of it, into a peer's copy of `dst`, or add it there atomically.

        `chunk_rows`, `chunk_cols` and `pipeline` have no effect on any backend: the compiler chooses the staging tile."""
    def reduce_scatter(self, target: Any, signal: Any, *, op: Any = ...) -> Any:
        """Row r of rank r's copy becomes the sum of all copies' rows r. It waits for all ranks before and after."""
    def remote_store(self, src_tile: Any, target: Any, peer: Any, offsets: Any, *, atomic: Any = ...) -> Any:
        """Write the valid part of a tile into a peer's copy, on its last axes, or add it there atomically."""
    def window(self, buf: Any, shape: Any, *, dtype: DataType) -> Any:
        """On the host: a tensor at the start of a window buffer. A dispatch that is given it gets its own rank's copy."""
tensor: _Tensor
class _Tile:
    def remote_load(self, target: Any, peer: Any, offsets: Any, shape: Any, valid_shape: Any = ..., *, valid_shapes: Any = ...) -> Any:
        """Copy a box of a peer's copy into a tile. Only the valid part is read."""
    def remote_store(self, src_tile: Any, target: Any, peer: Any, offsets: Any, *, atomic: Any = ...) -> Any:
        """Write the valid part of a tile into a peer's copy, on its last axes, or add it there atomically."""
tile: _Tile
def window(buf: Any, shape: Any, *, dtype: DataType) -> Any:
    """On the host: a tensor at the start of a window buffer. A dispatch that is given it gets its own rank's copy."""
def world_size() -> Any:
    """On the host: how many devices the call has, as an INT64."""
