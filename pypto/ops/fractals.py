"""Loads from a tensor in the NZ layout.

Each of its matrices `[R, C]` lies in memory as `[C / c0, R / 16, 16, c0]`, where c0 elements fill 32 bytes. That is one
strip of c0 columns after another, each row-major, so a load reads strips and puts them side by side.
"""

from __future__ import annotations

from pypto_core import DYNAMIC, Box, OperandError, Shape, TensorLayout, Value, describe

from . import primitives as prim
from . import scalars
from .chips import BLOCK_BYTES
from .kinds import Index, Indices

_FRACTAL_ROWS = 16


def _strip_width(tensor: Value) -> int:
    width = BLOCK_BYTES // tensor.dtype.get_byte()
    if not 2 <= len(tensor.shape) <= 4 or DYNAMIC in tensor.shape[-2:] or tensor.dtype.bits < 8:
        raise OperandError(
            f"{describe(tensor)} cannot be in the NZ layout",
            fix="give it 2 to 4 axes, the last two of fixed extent, and a dtype of 8 bits or more",
        )
    if tensor.shape[-2] % _FRACTAL_ROWS or tensor.shape[-1] % width:
        raise OperandError(
            f"{describe(tensor)} is no whole number of NZ fractals",
            fix=f"pad it to multiples of {_FRACTAL_ROWS} rows and {width} columns",
        )
    return width


def load_fractals(tensor: Value, offsets: Indices, shape: Shape, extent: Box) -> Value:
    """As `prim.load`, with offsets and a shape in the tensor's logical axes."""
    width, (rows, columns), lead = _strip_width(tensor), tensor.shape[-2:], len(shape) - 2
    scalars.ensure(
        scalars.apply("eq", scalars.apply("mod", offsets[-1], width), 0),
        f"a load from the NZ tensor {describe(tensor)} must start at a multiple of {width} columns",
        "load from there, and slice the tile",
    )

    def in_strips(box: Indices) -> tuple[Index, ...]:
        strips = scalars.apply("floordiv", scalars.apply("add", box[-1], width - 1), width)
        return (*box[:lead], strips, box[-2])

    plain = prim.retype(tensor, tensor.shape, TensorLayout.ND, False)
    plain.name = tensor.name
    matrices = (prim.extent_of(plain, axis) for axis in range(lead))
    strips = prim.view_shape(plain, (*matrices, columns // width, rows, width))
    strips.name = tensor.name
    count = -(-shape[-1] // width)
    start = (*offsets[:lead], scalars.apply("floordiv", offsets[-1], width), offsets[-2], 0)
    loaded = prim.load(strips, start, (*shape[:lead], count, shape[-2], width), (*in_strips(extent), width))
    side_by_side = prim.permute(loaded, (*range(lead), lead + 1, lead, lead + 2))
    tile = prim.reshape(side_by_side, (*shape[:-1], count * width))
    if extent[-1] == count * width:
        return tile
    origin = (0,) * len(shape)
    return prim.insert(prim.fill(0, shape, tensor.dtype), prim.window(tile, origin, shape), origin, extent)
