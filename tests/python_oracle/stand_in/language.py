"""What a body finds under the name `pl`."""

import builtins
import contextvars
import types

import numpy as np

from . import arrays
from .arrays import Array
from .scalars import Undecided

FP32, FP16, INT32, INT16, INT8, UINT8 = map(np.dtype, ("float32", "float16", "int32", "int16", "int8", "uint8"))
Level = types.SimpleNamespace(CORE_GROUP="core group")
Scalar = {INT32: int, FP32: float}
range = unroll = parallel = builtins.range
min, max, abs = builtins.min, builtins.max, builtins.abs

_block = contextvars.ContextVar("block")
get_block_idx = _block.get


def jit(function):
    return function


jit.inline = jit.opaque = jit
jit.incore = lambda function: arrays.kernel()(function)


def at(level):
    return arrays.kernel()


def spmd(blocks):
    for block in range(blocks):
        _block.set(block)
        arrays.in_kernel.set(True)
        yield block
    arrays.in_kernel.set(False)


def create_tensor(shape, dtype):
    return Array(np.zeros(shape, dtype))


def full(shape, dtype, value):
    return Array(np.full(shape, value, dtype))


def _box(offsets, shape):
    return tuple(slice(offset, offset + extent) for offset, extent in zip(offsets, shape, strict=True))


def load(tensor, offsets, shape):
    return tensor[_box(offsets, shape)]


def store(tile, offsets, tensor):
    tensor[_box(offsets, tile.shape)] = tile
    return tensor


def read(source, offsets):
    return source[tuple(offsets)]


def write(target, offsets, value):
    target[tuple(offsets)] = value


def cast(tile, dtype):
    data = tile.data
    if arrays.is_float(data.dtype) and not arrays.is_float(dtype):
        data = data.astype(np.float64)
        data = np.trunc(data + np.copysign(0.5, data))  # ties go away from zero
        if data.min() < np.iinfo(dtype).min or data.max() > np.iinfo(dtype).max:
            raise Undecided(f"a float is outside {dtype}")
    return Array(arrays.converted(data, dtype))


def add(left, right):
    return left + right


def maximum(left, right):
    return arrays.elementwise(np.maximum, left, right)


def minimum(left, right):
    return arrays.elementwise(np.minimum, left, right)


def relu(tile):
    return maximum(tile, 0)


def row_max(tile):
    return Array(tile.data.max(axis=1, keepdims=True))


def col_max(tile):
    return Array(tile.data.max(axis=0, keepdims=True))
