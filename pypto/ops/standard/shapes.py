"""Ops on shapes and valid boxes. On a tensor in orchestration they give views."""

from __future__ import annotations

import math

import ml_dtypes

from pypto_core import (
    DYNAMIC,
    DataType,
    OperandError,
    TensorLayout,
    TensorType,
    UnsupportedError,
    Value,
    composite,
    describe,
)

from .. import primitives as prim
from .. import scalars
from ..boxes import (
    as_matrix,
    as_tile,
    boxed,
    differ_in_unit_axes,
    load_box,
    narrowed,
    origin,
    padded_to,
    permuted,
    reshaped,
    static,
    valid,
    with_rank,
    within,
)
from ..enums import MemorySpace, PadValue
from ..kinds import Data, Index, Indices, StaticShape, Tensor
from ..primitives.bounds import same_rank
from ..primitives.views import is_mx, is_nz, nominal
from .catalog import standard
from .memory import dim, part_of


def _kept_axes(shape: Indices, drop_dims: tuple[int, ...] | None) -> list[int]:
    dropped = {axis % len(shape) for axis in drop_dims or ()}
    if any(shape[axis] != 1 for axis in dropped):
        raise OperandError(f"drop_dims={describe(drop_dims)} names an axis whose extent is not 1")
    return [axis for axis in range(len(shape)) if axis not in dropped] or [len(shape) - 1]


@composite
def slice_view(
    input: Data,
    shape: Indices,
    offset: Indices,
    valid_shape: Indices | None = None,
    drop_dims: tuple[int, ...] | None = None,
    pad_value: PadValue | float | None = None,
    clamp: bool = False,
) -> Value:
    """What `slice` means in orchestration."""
    if input.is_tile:
        return slice_(input, shape, offset, valid_shape, drop_dims, pad_value, clamp)
    same_rank(input, shape=shape, offset=offset, valid_shape=valid_shape or shape)
    extent = within(valid_shape, shape) if valid_shape else shape if clamp else None
    view = prim.subview(input, offset, shape, extent)
    return prim.view_axes(view, tuple(_kept_axes(shape, drop_dims))) if drop_dims else view


@standard(in_orchestration=slice_view, slices=("input", "offset"), offsets="offset", shapes="shape")
def slice_(
    input: Data,
    shape: Indices,
    offset: Indices,
    valid_shape: Indices | None = None,
    drop_dims: tuple[int, ...] | None = None,
    pad_value: PadValue | float | None = None,
    clamp: bool = False,
) -> Value:
    """A box of a tensor or a tile: a view in orchestration, and a copy in a kernel.

    `pad_value` fills the copy outside its valid box, which stays as it is.
    """
    if input.is_tensor:
        tile = load_box(input, offset, shape, valid_shape, clamp)
    else:
        tile = part_of(input, offset, static(shape), valid_shape)
    if pad_value not in (None, PadValue.null):
        tile = boxed(fillpad(tile, pad_value), valid(tile))
    return reshaped(tile, tuple(tile.shape[axis] for axis in _kept_axes(shape, drop_dims)))


@standard("tile.extract")
def extract(src: Data, index_row: Index, index_col: Index, shape: StaticShape, *, target_memory: MemorySpace) -> Value:
    """A box of a tile, in another on-chip buffer."""
    part = part_of(as_tile(src), (index_row, index_col), shape)
    return boxed(prim.move(part, target_memory), valid(part))


def _resolved(shape: Indices, source: Value) -> Indices:
    """A shape with its -1 worked out."""
    if shape.count(-1) != 1:
        return shape
    total = scalars.product(dim(source, axis) for axis in range(len(source.shape)))
    rest = scalars.apply("floordiv", total, scalars.product(n for n in shape if n != -1))
    return tuple(rest if n == -1 else n for n in shape)


@standard()
def reshape(input: Data, shape: Indices) -> Value:
    """The same elements in row-major order under another shape. A tensor gives a view, in a kernel too."""
    shape = _resolved(shape, input)
    if input.is_tile:
        return reshaped(input, static(shape))
    assert isinstance(input.type, TensorType)
    target = nominal(shape)
    if DYNAMIC not in target and differ_in_unit_axes(input.shape, target):
        # This form also serves views that are trimmed or strided.
        sources = (axis for axis, n in enumerate(input.shape) if n != 1)
        return prim.view_axes(input, tuple(None if n == 1 else next(sources) for n in target))
    return prim.view_shape(input, shape)


def _swapped(x: Value, axis1: int, axis2: int) -> list[int]:
    axes = list(range(len(x.shape)))
    if not (-len(axes) <= axis1 < len(axes) and -len(axes) <= axis2 < len(axes)):
        raise OperandError(f"{describe(x)} has no axes {axis1} and {axis2}")
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return axes


@composite
def transposed_view(input: Data, axis1: int, axis2: int, tmp_tile: Data | None = None) -> Value:
    """What `transpose` means in orchestration."""
    if input.is_tile:
        return transpose(input, axis1, axis2)
    return prim.view_axes(input, tuple(_swapped(input, axis1, axis2)))


@standard(in_orchestration=transposed_view)
def transpose(input: Data, axis1: int, axis2: int, tmp_tile: Data | None = None) -> Value:
    """Swap two axes: a view in orchestration, and a copy in a kernel."""
    tile = as_matrix(input)
    return permuted(tile, _swapped(tile, axis1, axis2))


@standard("tile.transpose_view")
def transpose_view(tile: Data) -> Value:
    """Swap the last two axes of a tile. On the chip no data moves."""
    return transpose(tile, -2, -1)


@standard("tensor.view")
def view(
    tensor: Tensor,
    shape: Indices | None = None,
    valid_shape: Indices | None = None,
    *,
    layout: TensorLayout | None = None,
) -> Value:
    """A tensor's memory under another shape, or with the last two axes swapped when `layout` flips ND and DN.

    An MX layout says that the bytes are packed scales, and ND gives the bytes of packed scales as they lie.
    """
    assert isinstance(tensor.type, TensorType)
    if shape is None and layout is None:
        raise OperandError("pl.tensor.view needs a shape or a layout")
    if is_nz(tensor.type) or layout is TensorLayout.NZ:
        raise OperandError("pl.tensor.view takes and gives no NZ tensor", fix="declare the parameter with pl.NZ")
    if is_mx(tensor.type) and layout is not None:
        return view(prim.retype(tensor, tensor.shape, TensorLayout.ND, False), shape, valid_shape, layout=layout)
    if layout in (TensorLayout.MX_A_ZZ, TensorLayout.MX_B_NN):
        if valid_shape is not None:
            raise OperandError("a view of packed scales has no valid shape", fix="give valid_shape= to pl.load")
        plain = view(tensor, shape, layout=TensorLayout.ND)
        return prim.retype(plain, plain.shape, layout, False)
    is_dn = tensor.type.layout is TensorLayout.DN
    wants_dn = is_dn if layout is None else layout is TensorLayout.DN
    result = transposed_view(tensor, -2, -1) if is_dn else tensor
    if shape is not None:
        result = reshape(result, (*shape[:-2], *shape[:-3:-1]) if wants_dn else shape)
    if wants_dn:
        result = transposed_view(result, -2, -1)
    if valid_shape is None:
        return result
    return slice_view(result, tuple(dim(result, n) for n in range(len(result.shape))), origin(result), valid_shape)


@standard()
def reinterpret_view(data: Data, dtype: DataType, *, shape: Indices | None = None) -> Value:
    """The same bytes as another dtype. The last axis scales with the width, unless `shape` is given."""
    if (data.dtype.bits < 8) != (dtype.bits < 8):
        raise UnsupportedError(
            f"{describe(data)} has no view as {dtype}: 4-bit elements are held one per byte here",
            fix="declare the tensor with the dtype that the kernel reads, or use pl.cast",
        )
    if data.is_tensor:
        result = prim.view_dtype(data, dtype)
    else:
        *rows, columns = valid(data)
        scaled = scalars.apply("floordiv", scalars.apply("mul", columns, data.dtype.get_byte()), dtype.get_byte())
        result = boxed(prim.bitcast(data, dtype), (*rows, scaled))
    return result if shape is None else reshape(result, shape)


@composite
def ragged_view(input: Data, valid_rows: Index, valid_cols: Index) -> Value:
    """What `set_validshape` means in orchestration."""
    if input.is_tile:
        return set_validshape(input, valid_rows, valid_cols)
    shape = tuple(dim(input, axis) for axis in range(len(input.shape)))
    return slice_view(input, shape, origin(input), (*shape[:-2], valid_rows, valid_cols))


@standard(in_orchestration=ragged_view, updates="input")
def set_validshape(input: Data, valid_rows: Index, valid_cols: Index) -> Value:
    """The same elements with another valid box on the last two axes. It may be wider than the old one."""
    tile = as_matrix(input)
    return narrowed(tile, (*valid(tile)[:-2], valid_rows, valid_cols))


def _padding(pad_value: PadValue | float, dtype: DataType) -> float:
    named = {0: PadValue.zero, math.inf: PadValue.max, -math.inf: PadValue.min}
    pad = pad_value if isinstance(pad_value, PadValue) else named.get(pad_value)
    if pad is PadValue.zero:
        return 0
    if pad not in (PadValue.min, PadValue.max):
        raise OperandError(f"the chip cannot pad with {pad_value}", fix="use pl.PadValue.zero, .min or .max")
    if not dtype.is_float:
        return dtype.limits[pad is PadValue.max]
    has_infinity = dtype.bits >= 16 or dtype is DataType.FP8E5M2
    largest = math.inf if has_infinity else float(ml_dtypes.finfo(dtype.numpy).max)  # type: ignore[no-untyped-call]
    return largest if pad is PadValue.max else -largest


@standard(also="tile.fillpad_inplace", updates="value")
def fillpad(value: Data, pad_value: PadValue | float = PadValue.zero) -> Value:
    """Fill what is outside the valid box with zero, or the least or greatest value. All of the result is valid."""
    return fillpad_expand(value, static(value.shape), pad_value)


@standard()
def fillpad_expand(value: Data, shape: StaticShape, pad_value: PadValue | float = PadValue.zero) -> Value:
    """As `fillpad`, into a shape that may be larger."""
    tile, number = with_rank(as_tile(value), len(shape)), _padding(pad_value, value.dtype)
    if any(n < size for n, size in zip(shape, tile.shape, strict=True)):
        raise OperandError(f"{describe(value)} does not fit the shape {list(shape)}")
    if valid(tile) == shape:
        return prim.move(tile)
    return prim.insert(prim.fill(number, shape, tile.dtype), tile, origin(tile), valid(tile))


@standard(rhs="src1")
def concat(src0: Data, src1: Data) -> Value:
    """Two tiles side by side."""
    rank = max(len(src0.shape), len(src1.shape))
    left, right = (with_rank(as_tile(part), rank) for part in (src0, src1))
    if left.shape[:-1] != right.shape[:-1] or left.dtype is not right.dtype:
        raise OperandError(f"{describe(src0)} and {describe(src1)} differ in more than their last axis")
    width = left.shape[-1]
    both = prim.empty((*left.shape[:-1], width + right.shape[-1]), left.dtype)
    both = prim.insert(both, left, origin(left), left.shape)
    both = prim.insert(both, right, padded_to(rank, [width], 0), right.shape)
    return boxed(both, (*valid(left)[:-1], scalars.apply("add", width, valid(right)[-1])))
