"""Moving data to and from a peer's copy of a window. Nothing here waits, or tells the peer."""

from __future__ import annotations

from pypto_core import DYNAMIC, Box, OperandError, Value, describe

from .. import primitives as prim
from .. import scalars
from ..boxes import as_tile, boxed, origin, padded_to, static, valid, with_rank, within
from ..enums import AtomicType
from ..kinds import Data, Index, Indices, Tensor
from ..primitives.bounds import same_rank
from ..standard import memory
from .catalog import distributed
from .kinds import Window
from .pieces import Pieces, sums


def extents_of(tensor: Value) -> Box:
    """A tensor's valid box: constants where its type tells them."""
    is_ragged = getattr(tensor.type, "ragged", False)
    return tuple(
        prim.extent_of(tensor, axis) if is_ragged or n == DYNAMIC else n for axis, n in enumerate(tensor.shape)
    )


def store_at_peer(tile: Value, target: Value, peer: Index, offsets: Box, atomic: AtomicType = AtomicType.None_) -> None:
    """Write the valid part of a tile, in the rank of the window."""
    tile = with_rank(tile, len(target.shape))
    (prim.peer_accumulate if atomic is AtomicType.Add else prim.peer_store)(tile, target, peer, offsets, valid(tile))


@distributed("tile.remote_load", also="remote_load", valid_shapes="valid_shape")
def remote_load(
    target: Window, peer: Index, offsets: Indices, shape: Indices, valid_shape: Indices | None = None
) -> Value:
    """Copy a box of a peer's copy into a tile. Only the valid part is read."""
    tile_shape = static(shape)
    same_rank(target, offsets=offsets, shape=shape, valid_shape=valid_shape or shape)
    extent: Box = within(valid_shape, tile_shape) if valid_shape else tile_shape
    if getattr(target.type, "ragged", False):
        room = zip(extents_of(target), offsets, strict=True)
        extent = within([scalars.apply("sub", size, start) for size, start in room], extent)
    return boxed(prim.peer_load(target, peer, offsets, tile_shape, extent), extent)


@distributed("tile.remote_store", also="remote_store tensor.remote_store", src="src_tile")
def remote_store(
    src_tile: Data, target: Window, peer: Index, offsets: Indices, *, atomic: AtomicType = AtomicType.None_
) -> None:
    """Write the valid part of a tile into a peer's copy, on its last axes, or add it there atomically."""
    store_at_peer(as_tile(src_tile), target, peer, offsets, atomic)


def _region(
    dst: Value, src: Value, dst_offsets: Indices | None, src_offsets: Indices | None, shape: Indices | None
) -> tuple[Box, Box, Box]:
    """Where a transfer goes, where it comes from, and its extents."""
    if dst.dtype is not src.dtype:
        raise OperandError(f"{describe(src)} cannot go into {describe(dst)}", fix="give both one dtype")
    if dst_offsets is not None and src_offsets is not None and shape is not None:
        same_rank(dst, dst_offsets=dst_offsets, shape=shape)
        same_rank(src, src_offsets=src_offsets, shape=shape)
        return dst_offsets, src_offsets, shape
    if (dst_offsets, src_offsets, shape) != (None, None, None):
        raise OperandError("a region needs dst_offsets, src_offsets and shape", fix="give all three, or none of them")
    cause = f"{describe(src)} and {describe(dst)} differ in shape"
    fix = "make them equal, or give dst_offsets, src_offsets and shape"
    if len(dst.shape) != len(src.shape):
        raise OperandError(cause, fix=fix)
    for axis, (m, n) in enumerate(zip(dst.shape, src.shape, strict=True)):
        if DYNAMIC in (m, n):
            scalars.ensure(scalars.apply("eq", memory.dim(dst, axis), memory.dim(src, axis)), cause, fix)
        elif m != n:
            raise OperandError(cause, fix=fix)
    return origin(dst), origin(src), valid(src) if src.is_tile else extents_of(src)


def copy_to_peer(
    dst: Value, peer: Index, src: Value, dst_at: Box, src_at: Box, extents: Box, atomic: AtomicType = AtomicType.None_
) -> None:
    """Copy a box of a local tensor or tile into a peer's copy. The window may have more axes than the box."""
    if src.is_tile:
        shape = tuple(n if isinstance(n, int) else size for n, size in zip(extents, src.shape, strict=True))
        store_at_peer(memory.part_of(src, src_at, static(shape), extents), dst, peer, dst_at, atomic)
        return
    pieces = Pieces(extents, src.dtype)

    def copy(corner: Box, extent: Box) -> None:
        tile = boxed(prim.load(src, sums(src_at, corner), pieces.shape, extent), extent)
        store_at_peer(tile, dst, peer, sums(dst_at, padded_to(len(dst_at), corner, 0)), atomic)

    pieces.each(copy)


def copy_from_peer(dst: Value, peer: Index, src: Value, dst_at: Box, src_at: Box, extents: Box) -> None:
    """Copy a box of a peer's copy into a local tensor."""
    pieces = Pieces(extents, src.dtype)

    def copy(corner: Box, extent: Box) -> None:
        tile = prim.peer_load(src, peer, sums(src_at, corner), pieces.shape, extent)
        prim.store(tile, dst, sums(dst_at, corner), extent)

    pieces.each(copy)


@distributed("tensor.put")
def put(
    dst: Window,
    peer: Index,
    src: Data,
    dst_offsets: Indices | None = None,
    src_offsets: Indices | None = None,
    shape: Indices | None = None,
    *,
    atomic: AtomicType = AtomicType.None_,
    chunk_rows: int = 0,
    chunk_cols: int = 0,
    pipeline: bool = False,
) -> None:
    """Copy a local tensor, or a box of it, into a peer's copy of `dst`, or add it there atomically.

    `chunk_rows`, `chunk_cols` and `pipeline` have no effect on any backend: the compiler chooses the staging tile.
    """
    copy_to_peer(dst, peer, src, *_region(dst, src, dst_offsets, src_offsets, shape), atomic)


@distributed("tensor.get")
def get(
    dst: Tensor,
    peer: Index,
    src: Window,
    dst_offsets: Indices | None = None,
    src_offsets: Indices | None = None,
    shape: Indices | None = None,
    *,
    chunk_rows: int = 0,
    chunk_cols: int = 0,
    pipeline: bool = False,
) -> None:
    """Copy a peer's copy of `src`, or a box of it, into a local tensor. The keywords are as for `put`."""
    copy_from_peer(dst, peer, src, *_region(dst, src, dst_offsets, src_offsets, shape))
