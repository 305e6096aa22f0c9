"""The types of IR values."""

from __future__ import annotations

import enum

import attrs

from .dtypes import DataType

DYNAMIC = -1
"""Stands in a tensor's shape for an extent that only the run knows."""

MAX_RANK = 5
MAX_HOST_RANK = MAX_RANK + 1
"""The host level may have one more axis, with an entry for each rank."""

Shape = tuple[int, ...]


class TensorLayout(enum.Enum):
    """How a tensor's elements lie in memory. Only DN may have a last stride other than one element."""

    ND = 0
    DN = 1
    NZ = 2
    MX_A_ZZ = 3
    MX_B_NN = 4


@attrs.frozen
class Type:
    """What every type has."""

    shape: Shape
    dtype: DataType

    def __str__(self) -> str:
        extents = ", ".join("?" if n == DYNAMIC else str(n) for n in self.shape)
        return f"{type(self).__name__.removesuffix('Type')}[{f'[{extents}], ' if extents else ''}{self.dtype}]"


@attrs.frozen(init=False)
class ScalarType(Type):
    """One number."""

    def __init__(self, dtype: DataType) -> None:
        self.__attrs_init__((), dtype)


@attrs.frozen
class TileType(Type):
    """An on-chip value of fixed shape. It is never changed: an update makes a new value."""


@attrs.frozen
class ArrayType(TileType):
    """A short vector of scalars: the only tile that orchestration may hold."""


@attrs.frozen
class TensorType(Type):
    """A mutable reference to strided global memory.

    `shape` is nominal: a view is trimmed at its parent's edge, so bounds are always judged by run-time extents.
    The run-time extents of a `ragged` view are its valid box, and loads intersect with them silently.
    `symbols` names the dynamic axes of a parameter ("" for the others).
    """

    layout: TensorLayout = TensorLayout.ND
    ragged: bool = False
    symbols: tuple[str, ...] = attrs.field(default=(), eq=False)


def can_stand_for(actual: Type, declared: Type) -> bool:
    """Whether a value may stand where the IR declares a type. Either may know more than the other of a tensor."""
    if actual == declared:
        return True
    if isinstance(actual, TensorType) != isinstance(declared, TensorType) or len(actual.shape) != len(declared.shape):
        return False
    is_same_dtype = actual.dtype is declared.dtype or {actual.dtype, declared.dtype} == {DataType.INDEX, DataType.INT64}
    extents = zip(actual.shape, declared.shape, strict=True)
    return is_same_dtype and all(m == n or DYNAMIC in (m, n) for m, n in extents)
