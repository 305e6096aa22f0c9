"""The annotations that op definitions use. Each is also the check of what a user passes."""

from __future__ import annotations

from typing import Annotated, Any

from pypto_core import ArrayType, DataType, Kind, Value


def _is_index(arg: Any) -> bool:
    if isinstance(arg, Value):
        return arg.is_scalar and (arg.dtype.is_integer or arg.dtype is DataType.BOOL)
    return type(arg) is int


def _is_scalar(arg: Any) -> bool:
    return arg.is_scalar if isinstance(arg, Value) else type(arg) in (bool, int, float)


def _is_shape(arg: Any) -> bool:
    return type(arg) is tuple and bool(arg) and all(type(n) is int and n > 0 for n in arg)


Index = Annotated[Value | int, Kind("an integer", _is_index)]
Indices = tuple[Index, ...]
Scalar = Annotated[Value | int | float, Kind("a scalar", _is_scalar)]
StaticShape = Annotated[tuple[int, ...], Kind("a list of positive compile-time integers", _is_shape)]
Tensor = Annotated[Value, Kind("a tensor", lambda arg: isinstance(arg, Value) and arg.is_tensor)]
Tile = Annotated[Value, Kind("a tile", lambda arg: isinstance(arg, Value) and arg.is_tile)]
Data = Annotated[Value, Kind("a tile or a tensor", lambda arg: isinstance(arg, Value) and not arg.is_scalar)]
Array = Annotated[Value, Kind("an array", lambda arg: isinstance(arg, Value) and isinstance(arg.type, ArrayType))]
TaskIds = Annotated[
    Value, Kind("a TaskId or an array of them", lambda arg: isinstance(arg, Value) and arg.dtype is DataType.TASK_ID)
]
