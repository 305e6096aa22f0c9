"""`pl`, as plain NumPy that runs a program's text as Python. It shares no code with the compiler."""

import builtins
import contextlib
import types

import ml_dtypes
import numpy as np

FP32, FP16, BF16, INT32, INDEX = np.float32, np.float16, ml_dtypes.bfloat16, np.int32, int
Level = types.SimpleNamespace(CORE_GROUP=None)
PadValue = types.SimpleNamespace(zero=0)
range = parallel = unroll = builtins.range
min, max = builtins.min, builtins.max
_depth = 0


def jit(function=None, **_):
    return function or jit


jit.inline = jit.graph = jit


def _incore(function):
    def kernel(*args):
        with at():
            return function(*args)

    return kernel


jit.incore = _incore


@contextlib.contextmanager
def at(**_):
    global _depth
    _depth += 1
    try:
        yield None
    finally:
        _depth -= 1


def manual_scope():
    return contextlib.nullcontext()


def pipeline(*bounds, stage):
    return range(*bounds)


def spmd(count):
    with at():
        yield from range(count)


class Tile:
    def __init__(self, data, valid=None):
        self.data, self.valid = np.array(data), valid or data.shape

    @property
    def real(self):
        return self.data[: self.valid[0], : self.valid[1]]

    def like(self, data):
        return Tile(data.astype(self.data.dtype), self.valid)


class Tensor:
    def __init__(self, data):
        self.data = data

    def __getitem__(self, box):
        return Tile(self.data[box]) if _depth else Tensor(self.data[box])

    def __setitem__(self, box, tile):
        self.data[box][: tile.valid[0], : tile.valid[1]] = tile.real


def create_tensor(shape, dtype, init_value):
    return Tensor(np.full(shape, init_value, dtype))


def read(tensor, place):
    return int(tensor.data[tuple(place)])


def load(tensor, offsets, shape, valid_shape=None):
    data, (rows, columns) = np.zeros(shape, tensor.data.dtype), valid_shape or shape
    data[:rows, :columns] = tensor.data[offsets[0] : offsets[0] + rows, offsets[1] : offsets[1] + columns]
    return Tile(data, (rows, columns))


def store(tile, offsets, tensor):
    tensor[offsets[0] :, offsets[1] :] = tile
    return tensor


def assemble(target, source, offsets):
    result = Tile(target.data, target.valid)
    store(source, offsets, Tensor(result.data))
    return result


def slice(source, shape, offsets):
    part = source.data[offsets[0] : offsets[0] + shape[0], offsets[1] : offsets[1] + shape[1]]
    return Tile(part) if _depth else Tensor(part)


def full(shape, dtype, value):
    return Tile(np.full(shape, value, dtype))


def fillpad(tile):
    return Tile(load(tile, [0, 0], tile.data.shape, tile.valid).data)


def _binary(function):
    return lambda a, b: a.like(function(a.data.astype(float), b.data.astype(float) if isinstance(b, Tile) else b))


add, sub, mul, maximum, minimum = map(_binary, (np.add, np.subtract, np.multiply, np.maximum, np.minimum))
row_expand_sub, col_expand_add = sub, add


def row_max(tile):
    floor = -np.inf if tile.valid[1] else -99  # without columns the result is never stored, but it must be finite
    return Tile(tile.data[:, : tile.valid[1]].astype(float).max(axis=1, keepdims=True, initial=floor))


def col_sum(tile):
    return Tile(tile.data[: tile.valid[0]].astype(float).sum(axis=0, keepdims=True))


def transpose(tile, *_):
    return Tile(tile.data.T, tile.valid[::-1])


def cast(tile, dtype, mode="rint"):
    return Tile(tile.data.astype(float).astype(dtype), tile.valid)


def matmul(a, b, b_trans=False):
    return Tile((a.data.astype(float) @ (b.data.T if b_trans else b.data).astype(float)).astype(FP32))
