"""Arrays, views of a world's memory and the arguments of a dispatch, in forms that are quick to pickle."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_core import Array, Dispatch, Memory, ParamDirection, Placement
from pypto_tasks.regions import address_of, view_at

Parcel = tuple[tuple[int, ...], np.dtype[Any], Any]
"""The shape, the dtype and the bytes of an array."""

Spot = tuple[int, int, tuple[int, ...], tuple[int, ...], np.dtype[Any]]
"""The fields of a `Placement`, with the number of its memory."""

_BYTE = np.dtype(np.uint8)


def _bytes_of(array: Array) -> Array:
    """A copy only if it is strided. NumPy has no buffers of dtypes such as BF16."""
    return np.ascontiguousarray(array).reshape(-1).view(_BYTE)


def _buffer_of(flat: Any) -> pickle.PickleBuffer:
    """Of the array itself: CPython can crash when it collects a cycle that holds one of a memoryview."""
    return pickle.PickleBuffer(flat)


def parcel_of(array: Array) -> Parcel:
    """It shares the memory of a dense array."""
    return array.shape, array.dtype, _buffer_of(_bytes_of(array))


def array_in(parcel: Parcel) -> Array:
    return np.ndarray(*parcel)


def spot_of(view: Placement) -> Spot:
    return view.memory.number, view.offset, view.shape, view.strides, view.dtype


def placement_at(spot: Spot, memories: Mapping[int, Memory]) -> Placement:
    return Placement(memories[spot[0]], *spot[1:])


class _InBlock(NamedTuple):
    """A dense host tensor, as a part of one of the blocks that travel with it."""

    block: int
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


PackedArguments = tuple[list[Any], list[Spot | _InBlock | int | float]]
"""Blocks of bytes, and the arguments."""


def _overlapping_groups(arrays: Mapping[int, Array]) -> list[tuple[int, int, list[int]]]:
    """Of dense arrays by key: the first and the end address of each run of overlapping ones, with their keys."""
    groups: list[tuple[int, int, list[int]]] = []
    for start, key in sorted((address_of(array), key) for key, array in arrays.items()):
        end = start + arrays[key].nbytes
        if groups and start < groups[-1][1]:
            first, reach, keys = groups[-1]
            groups[-1] = first, max(reach, end), [*keys, key]
        else:
            groups.append((start, end, [key]))
    return groups


def packed_arguments(args: Sequence[Array | Placement | int | float]) -> PackedArguments:
    """Dense arguments that overlap travel as one block, so that they overlap there too."""
    packed: list[Any] = [spot_of(arg) if isinstance(arg, Placement) else arg for arg in args]
    arrays = {
        n: arg if arg.flags.c_contiguous and arg.flags.aligned else arg.copy()
        for n, arg in enumerate(args)
        if isinstance(arg, np.ndarray)
    }
    blocks: list[Any] = []
    for start, end, members in _overlapping_groups(arrays):
        owner = max((arrays[n] for n in members), key=lambda array: array.flags.writeable)
        block = _bytes_of(owner) if len(members) == 1 else view_at(start, (end - start,), (1,), _BYTE, owner=owner)
        for n in members:
            packed[n] = _InBlock(len(blocks), address_of(arrays[n]) - start, arrays[n].shape, arrays[n].dtype)
        blocks.append(_buffer_of(block))
    return blocks, packed


def unpacked_arguments(arguments: PackedArguments, memories: Mapping[int, Memory]) -> list[Array | Placement | Any]:
    blocks, packed = arguments

    def unpacked(arg: Any) -> Any:
        if isinstance(arg, _InBlock):
            return np.ndarray(arg.shape, arg.dtype, blocks[arg.block], arg.offset)
        return placement_at(arg, memories) if isinstance(arg, tuple) else arg

    return list(map(unpacked, packed))


def outputs_among(args: Sequence[Any], dispatch: Dispatch) -> list[Array]:
    """The host tensors that a dispatch may write."""
    pairs = zip(args, dispatch.directions, strict=True)
    return [arg for arg, direction in pairs if direction is not ParamDirection.In and isinstance(arg, np.ndarray)]


def copy_changes(target: Array, before: Array, after: Array) -> None:
    """Write only the elements whose bits have changed."""
    bits = np.dtype(f"u{target.itemsize}")
    np.copyto(target.view(bits), after.view(bits), where=before.view(bits) != after.view(bits))
