"""Windows, of which each rank has a copy that the others can reach, and the ranks that share them."""

from __future__ import annotations

from pypto_core import DataType, OperandError, Value, describe

from .. import primitives as prim
from .. import scalars
from ..kinds import Index, Indices, Tensor
from .catalog import distributed
from .kinds import Window


@distributed("world_size", also="system.world_size")
def world_size() -> Value:
    """On the host: how many devices the call has, as an INT64."""
    return prim.world_size()


@distributed("alloc_window_buffer", also="tensor.alloc_window_buffer", shape="size")
def alloc_window_buffer(size: Index | Indices, *, dtype: DataType | None = None, name: str = "") -> Value:
    """On the host: memory for windows, of so many bytes, or of a shape with its `dtype`. Each call starts it as zeros.

    Every device whose dispatches receive it has a copy. Messages call it by its variable, and not by `name`.
    """
    if isinstance(size, tuple) != (dtype is not None):
        given = f"{describe(size)} {'with' if dtype else 'without'} a dtype"
        raise OperandError(f"{given} is no size of a buffer", fix="give a number of bytes, or a shape and dtype=")
    if isinstance(size, tuple) and dtype:
        if any(isinstance(n, int) and n <= 0 for n in size):
            raise OperandError(f"a window buffer cannot have the shape {describe(size)}", fix="use positive extents")
        size = scalars.product([*map(scalars.index, size), dtype.get_byte()])
    assert not isinstance(size, tuple)
    return prim.window_buffer(size)


@distributed("window", also="tensor.window")
def window(buf: Tensor, shape: Indices, *, dtype: DataType) -> Value:
    """On the host: a tensor at the start of a window buffer. A dispatch that is given it gets its own rank's copy."""
    return prim.window_view(buf, shape, dtype)


@distributed("get_comm_ctx", also="system.get_comm_ctx")
def get_comm_ctx(dist_tensor: Window) -> Value:
    """What stands for a window's domain: the devices that share its buffer."""
    return dist_tensor


@distributed("rank", also="system.rank")
def rank(ctx: Tensor) -> Value:
    """Which rank of the domain this is, as an INT32. It counts from 0, whatever the domain's devices are."""
    return prim.rank_in(ctx)


@distributed("nranks", also="system.nranks")
def nranks(ctx: Tensor) -> Value:
    """How many ranks the domain has, as an INT32."""
    return prim.rank_count(ctx)
