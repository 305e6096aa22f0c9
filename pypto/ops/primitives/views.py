"""Primitives that make tensors and views of them. Views move no data, and work in kernels too."""

from __future__ import annotations

import math

import attrs
import numpy as np

from pypto_core import (
    DYNAMIC,
    MAX_RANK,
    Array,
    DataType,
    Op,
    OperandError,
    RunError,
    ScalarType,
    TensorLayout,
    TensorType,
    Type,
    Value,
    describe,
    primitive,
)

from ..kinds import Indices, Tensor
from . import bounds

Numbers = tuple[int, ...]


def nominal(shape: Indices, source: Value | None = None) -> Numbers:
    """A shape as a type holds it. A view may have as many axes as its `source`, which on the host can be one more."""
    if not 1 <= len(shape) <= max(MAX_RANK, len(source.shape) if source else 0) or any(
        isinstance(n, int) and n < 0 for n in shape
    ):
        raise OperandError(f"a tensor cannot have the shape {describe(shape)}", fix=f"use 1 to {MAX_RANK} extents >= 0")
    return tuple(n if isinstance(n, int) else DYNAMIC for n in shape)


def is_mx(type_: Type) -> bool:
    return getattr(type_, "layout", None) in (TensorLayout.MX_A_ZZ, TensorLayout.MX_B_NN)


def is_nz(type_: Type) -> bool:
    return getattr(type_, "layout", None) is TensorLayout.NZ


def is_blocked(type_: Type) -> bool:
    """Whether a tensor's bytes lie in blocks, and not in the order of its axes."""
    return is_mx(type_) or is_nz(type_)


def refuse_nz(data: Value) -> None:
    if is_nz(data.type):
        raise OperandError(
            f"{describe(data)} is in the NZ layout: a kernel can load boxes of it, and a view keeps its last two axes",
            fix="take the part that you need inside the kernel, with pl.load or a subscript",
        )


def refuse_mx(tensor: Value) -> None:
    if is_mx(tensor.type):
        raise OperandError(f"{describe(tensor)} holds packed MX scales, and can only be loaded", fix="use pl.load")


def _like(tensor: Value, keeps_matrices: bool, **changes: object) -> Value:
    """A view's type. `keeps_matrices` says that it leaves the last two axes as they are."""
    refuse_mx(tensor)
    if not keeps_matrices:
        refuse_nz(tensor)
    return Value(attrs.evolve(tensor.type, symbols=(), **changes))  # type: ignore[arg-type, call-arg]


@primitive(strict=True)
def allocate(shape: Indices, dtype: DataType, manual_dep: bool = False, init: float | None = None) -> Value:
    """A dense tensor from the runtime's heap. It holds `init`; without one, zeros on a CPU and garbage on a chip."""
    return Value(TensorType(nominal(shape), dtype))


@primitive(strict=True)
def no_tensor(shape: tuple[int, ...], dtype: DataType, layout: TensorLayout, ragged: bool) -> Value:
    """What a tensor variable holds on a path that never binds it: every run-time extent is 0."""
    return Value(TensorType(shape, dtype, layout, ragged))


@no_tensor.means
def _no_tensor(op: Op, shape: Numbers, dtype: DataType, layout: TensorLayout, ragged: bool) -> Array:
    return np.zeros((0,) * len(shape), dtype.numpy)


@primitive(aliases="tensor", strict=True)
def retype(tensor: Tensor, shape: tuple[int, ...], layout: TensorLayout, ragged: bool) -> Value:
    """The same view under a looser type, where views of different types meet in one variable."""
    bounds.same_rank(tensor, shape=shape)
    return Value(TensorType(shape, tensor.dtype, layout, ragged))


@retype.means
def _retype(op: Op, tensor: Array, shape: Numbers, layout: TensorLayout, ragged: bool) -> Array:
    return tensor


@primitive(strict=True)
def extent_of(tensor: Tensor, axis: int) -> Value:
    """The run-time extent of an axis."""
    if not 0 <= axis < len(tensor.shape):
        raise OperandError(f"{describe(tensor)} has no axis {axis}")
    return Value(ScalarType(DataType.INDEX))


@extent_of.means
def _extent_of(op: Op, tensor: Array, axis: int) -> int:
    return int(tensor.shape[axis])


@primitive(aliases="tensor", strict=True)
def subview(tensor: Tensor, offsets: Indices, shape: Indices, extent: Indices | None = None) -> Value:
    """The box of `extent` (else `shape`) at `offsets`, trimmed at the far edge, silently. `extent` makes it ragged.

    If an offset is negative or past the edge, that axis is empty: only an access is an error.
    """
    bounds.same_rank(tensor, offsets=offsets, shape=shape, extent=shape if extent is None else extent)
    assert isinstance(tensor.type, TensorType)
    is_whole = (*offsets[-2:], *shape[-2:], *(extent or shape)[-2:]) == (0, 0, *tensor.shape[-2:] * 2)
    return _like(tensor, is_whole, shape=nominal(shape, tensor), ragged=tensor.type.ragged or extent is not None)


@subview.means
def _subview(op: Op, tensor: Array, offsets: Numbers, shape: Numbers, extent: Numbers | None) -> Array:
    box = zip(offsets, extent or shape, strict=True)
    return tensor[tuple([slice(start, start + n) if start >= 0 and n > 0 else slice(0) for start, n in box])]


@primitive(aliases="tensor", strict=True)
def view_axes(tensor: Tensor, axes: tuple[int | None, ...]) -> Value:
    """Axis n of the view is axis `axes[n]`, or a new unit axis for None.

    An axis that is left out must be a unit axis. If it was trimmed away, all of the view's extents are 0.
    """
    kept = [axis for axis in axes if axis is not None]
    every = range(len(tensor.shape))
    if len(set(kept) & set(every)) != len(kept) or any(tensor.shape[n] != 1 for n in every if n not in kept):
        raise OperandError(f"{describe(tensor)} has no view with the axes {list(axes)}", fix="drop only unit axes")
    shape = tuple(1 if axis is None else tensor.shape[axis] for axis in axes)
    nominal((0,) * len(shape), tensor)
    if shape[-1] == 1 or axes[-1] == every[-1]:
        return _like(tensor, axes[-2:] == tuple(every[-2:]), shape=shape)
    return _like(tensor, False, shape=shape, layout=TensorLayout.DN)


@view_axes.means
def _view_axes(op: Op, tensor: Array, axes: tuple[int | None, ...]) -> Array:
    dropped = [axis for axis in range(tensor.ndim) if axis not in axes]
    if any(tensor.shape[axis] == 0 for axis in dropped):
        return np.zeros((0,) * len(axes), tensor.dtype)
    ordered = tensor.transpose(dropped + [axis for axis in axes if axis is not None])
    return ordered[(*[0] * len(dropped), ..., *(None if axis is None else slice(None) for axis in axes))]


@primitive(aliases="tensor", strict=True)
def view_shape(tensor: Tensor, shape: Indices) -> Value:
    """The same elements in row-major order under a new shape. The run stops if no strides can describe that."""
    target = nominal(shape)
    if DYNAMIC not in target + tensor.shape and math.prod(target) != math.prod(tensor.shape):
        raise OperandError(
            f"{describe(tensor)} cannot be reshaped to {list(target)}", fix="keep the number of elements"
        )
    return _like(tensor, target[-2:] == tensor.shape[-2:], shape=target)


def not_a_view(name: str, old: bounds.Numbers, new: bounds.Numbers) -> RunError:
    """The error of a reshape that no strides can describe."""
    return RunError(
        f"`{name}`, with its run-time shape {list(old)} and its strides, has no view of shape {list(new)}",
        fix="keep the number of elements, and reshape a tensor before slicing it, not after",
        code="reshape",
    )


@view_shape.means
def _view_shape(op: Op, tensor: Array, shape: Numbers) -> Array:
    if min(shape) >= 0 and math.prod(shape) == tensor.size:
        view = tensor.reshape(shape)
        assert isinstance(op.result.type, TensorType)
        dense_rows = shape[-1] == 1 or view.strides[-1] == view.itemsize or op.result.type.layout is TensorLayout.DN
        if view.size == 0 or (np.may_share_memory(view, tensor) and dense_rows):
            return view
    raise not_a_view(op["tensor"].name, tensor.shape, shape)


@primitive(aliases="tensor", strict=True)
def view_dtype(tensor: Tensor, dtype: DataType) -> Value:
    """The same bytes as another dtype. The last axis scales with the width, and a part of an element is cut off."""
    assert isinstance(tensor.type, TensorType)
    last, old, new = tensor.shape[-1], tensor.dtype.get_byte(), dtype.get_byte()
    if old != new and (tensor.type.layout is TensorLayout.DN or (last != DYNAMIC and last * old % new)):
        raise OperandError(f"the rows of {describe(tensor)} are no whole, dense run of {dtype} elements")
    return _like(
        tensor, old == new, shape=(*tensor.shape[:-1], last if last == DYNAMIC else last * old // new), dtype=dtype
    )


@view_dtype.means
def _view_dtype(op: Op, tensor: Array, dtype: DataType) -> Array:
    group = max(1, dtype.get_byte() // tensor.itemsize)
    return tensor[..., : tensor.shape[-1] // group * group].view(dtype.numpy)
