"""Where paths meet, the values of one variable must come to one type."""

from __future__ import annotations

from typing import Any

import attrs

from pypto_core import (
    DYNAMIC,
    NO_TASK,
    DataType,
    Error,
    Operand,
    ScalarType,
    TensorLayout,
    TensorType,
    TileType,
    Type,
    Value,
    is_operand,
    promote,
    type_of,
)

from ...ops import primitives as prim
from ...ops.boxes import differ_in_unit_axes
from ...ops.control import INDEX, TASK_ID
from ...ops.standard import memory, shapes


@attrs.frozen
class Unusable:
    """What a variable holds when reading it would be an error. If nothing reads it, all is well."""

    error: Error


def type_if_any(item: Any) -> Type | None:
    """The type that a variable's content has as a run-time value. None stands for "no task"."""
    return TASK_ID if item is None else type_of(item) if is_operand(item) else None


def common_type(a: Type | None, b: Type | None) -> Type | None:
    if a is None or b is None or a == b:
        return b and a
    if isinstance(a, ScalarType) or isinstance(b, ScalarType):
        if type(a) is not type(b) or DataType.TASK_ID in (a.dtype, b.dtype):
            return None
        return ScalarType(promote(a.dtype, b.dtype)) if a.dtype.is_float or b.dtype.is_float else INDEX
    if a.dtype is not b.dtype:
        return None
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        if len(a.shape) != len(b.shape):
            return None
        shape = tuple(m if m == n else DYNAMIC for m, n in zip(a.shape, b.shape, strict=True))
        layout = TensorLayout.DN if TensorLayout.DN in (a.layout, b.layout) else a.layout
        return TensorType(shape, a.dtype, layout, a.ragged or b.ragged)
    return TileType(a.shape, a.dtype) if differ_in_unit_axes(a.shape, b.shape) and DYNAMIC not in a.shape else None


def coerced(item: Operand | None, wanted: Type) -> Operand:
    """An operand as a type that `common_type` gave for it."""
    if item is None:
        return prim.scalar_cast(NO_TASK, DataType.TASK_ID)
    if type_of(item) == wanted:
        return item
    if isinstance(wanted, ScalarType):
        return prim.scalar_cast(item, wanted.dtype)
    assert isinstance(item, Value)
    if isinstance(wanted, TensorType):
        return prim.retype(item, wanted.shape, wanted.layout, wanted.ragged)
    tile = memory.load_whole(item) if item.is_tensor else item
    return tile if tile.shape == wanted.shape else shapes.reshape(tile, wanted.shape)
