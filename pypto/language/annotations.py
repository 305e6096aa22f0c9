"""What users write in signatures: `pl.Tensor[[M, 128], pl.FP32]`, `pl.Out[...]` and their kin."""

from __future__ import annotations

import enum
from typing import Any, ClassVar

import attrs

from pypto_core import (
    DYNAMIC,
    MAX_RANK,
    ArrayType,
    DataType,
    ParamDirection,
    ProgramError,
    ScalarType,
    TensorLayout,
    TensorType,
    TileType,
    Type,
    Value,
    describe,
)
from pypto_core.types import MAX_HOST_RANK

from ..ops.enums import MemorySpace


@attrs.frozen
class DynVar:
    """An extent that is bound at each launch. Arithmetic on one gives an unnamed one."""

    name: str

    def _derived(self, _: object) -> DynVar:
        return DynVar("")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __floordiv__ = __mod__ = _derived


def dynamic(name: str) -> DynVar:
    """Name an axis whose extent may differ from one launch to the next."""
    return DynVar(name)


class _Runtime(enum.Enum):
    """The type of `RUNTIME`."""

    RUNTIME = 0


RUNTIME = _Runtime.RUNTIME
"""As a scalar argument of `compile`: leave this value out of the compiled program, and take it at each call."""


@attrs.frozen
class TensorView:
    """More about a tensor parameter. Strides are always read at run time, so `stride` changes nothing."""

    stride: Any = None
    layout: TensorLayout = TensorLayout.ND
    valid_shape: Any = None
    pad: Any = None
    ragged: bool = False


@attrs.frozen
class TileView:
    """More about a tile. Only `valid_shape` bears on values; the rest describes a layout on the chip."""

    valid_shape: Any = None
    stride: Any = None
    start_offset: Any = None
    blayout: Any = None
    slayout: Any = None
    fractal: Any = None
    pad: Any = None
    compact: Any = None


@attrs.frozen
class MemRef:
    """A named on-chip buffer, perhaps of several slots. It changes no value."""

    name: Any = None
    offset: Any = None
    size: Any = None
    slots: int = 1

    def __getitem__(self, _slot: object) -> MemRef:
        return self


@attrs.frozen
class Annotation:
    """A type as written. A bare `pl.Tensor` has neither shape nor dtype."""

    kind: type[Type]
    shape: tuple[Any, ...] | None = None
    dtype: DataType | None = None
    layout: TensorLayout = TensorLayout.ND
    valid_shape: tuple[Any, ...] | None = None
    ragged: bool = False
    memory: MemorySpace | None = None
    direction: ParamDirection = ParamDirection.In
    is_constexpr: bool = False

    @property
    def type(self) -> Type | None:
        """The type, if all of it is written."""
        if self.dtype is None or self.shape is None:
            return None
        if self.kind is ScalarType:
            return ScalarType(self.dtype)
        shape = tuple(n if isinstance(n, int) else DYNAMIC for n in self.shape)
        if self.kind is not TensorType:
            return None if DYNAMIC in shape else self.kind(shape, self.dtype)
        symbols = tuple(n.name if isinstance(n, DynVar) else "" for n in self.shape)
        return TensorType(shape, self.dtype, self.layout, self.ragged, symbols)


def annotation_of(written: object) -> Annotation | None:
    """What an evaluated annotation says, or None if it is not one of ours."""
    if isinstance(written, DataType):
        return Annotation(ScalarType, (), written)
    if written is constexpr:
        return Annotation(ScalarType, is_constexpr=True)
    if isinstance(written, type) and issubclass(written, _Container):
        return Annotation(written.kind)
    if isinstance(written, type) and written in (int, float, bool):
        return annotation_of({int: DataType.INDEX, float: DataType.FP32, bool: DataType.BOOL}[written])
    return written if isinstance(written, Annotation) else None


def _is_extent(n: object) -> bool:
    return isinstance(n, DynVar | Value) or (type(n) is int and n >= 0)


class _Container:
    """A kind of type, which a subscript completes."""

    kind: ClassVar[type[Type]]

    def __class_getitem__(cls, parts: Any) -> Annotation:
        shape, dtype, *extras = parts if isinstance(parts, tuple) and len(parts) > 1 else (None, None)
        shape = (shape,) if cls.kind is ArrayType else shape
        if not (isinstance(shape, tuple | list) and isinstance(dtype, DataType) and all(map(_is_extent, shape))):
            raise ProgramError(
                f"pl.{cls.__name__}{describe(parts)} is no type", fix=f"write pl.{cls.__name__}[[16, 32], pl.FP32]"
            )
        if not 1 <= len(shape) <= (MAX_HOST_RANK if cls.kind is TensorType else MAX_RANK):
            raise ProgramError(f"a type cannot have {len(shape)} axes", fix=f"use 1 to {MAX_RANK}")
        annotation = Annotation(cls.kind, tuple(shape), dtype)
        for extra in extras:
            annotation = attrs.evolve(annotation, **_details(extra))
        return annotation


def _details(extra: object) -> dict[str, Any]:
    if isinstance(extra, TensorView | TileView):
        details = {"valid_shape": tuple(extra.valid_shape) if extra.valid_shape else None}
        if isinstance(extra, TensorView):
            return {**details, "layout": extra.layout, "ragged": extra.ragged or bool(extra.valid_shape)}
        return details
    if isinstance(extra, TensorLayout):
        return {"layout": extra}
    if isinstance(extra, MemorySpace):
        return {"memory": extra}
    if isinstance(extra, MemRef):
        return {}
    raise ProgramError(f"{describe(extra)} cannot stand in a type", fix="give a layout, a memory space or a view")


class Tensor(_Container):
    """Global memory: `pl.Tensor[[rows, columns], dtype]`, or bare, to take the argument's type."""

    kind = TensorType


class Tile(_Container):
    """An on-chip value: `pl.Tile[[rows, columns], dtype]`."""

    kind = TileType


class Array(_Container):
    """A short vector of scalars: `pl.Array[extent, dtype]`."""

    kind = ArrayType


class Scalar(_Container):
    """One number: `pl.Scalar[dtype]`."""

    kind = ScalarType

    def __class_getitem__(cls, dtype: Any) -> Annotation:
        if not isinstance(dtype, DataType):
            raise ProgramError(f"pl.Scalar[{describe(dtype)}] is no type", fix="write pl.Scalar[pl.INT32]")
        return Annotation(ScalarType, (), dtype)


class constexpr:
    """A parameter whose value is parsed into the function: a number, a string, a dtype, an enum member or a list."""


ConstexprMarker = constexpr


class _Direction:
    """Gives a type a direction."""

    def __class_getitem__(cls, inner: Any) -> Any:
        annotation = annotation_of(inner)
        # What is not ours is kept, so that the error comes when the function is used, not when it is defined.
        return attrs.evolve(annotation, direction=ParamDirection[cls.__name__]) if annotation else inner


class Out(_Direction):
    """A parameter that is written, and not read before that."""


class InOut(_Direction):
    """A parameter that is read and written."""


class Tuple:
    """Several results: `pl.Tuple[A, B]`."""

    def __class_getitem__(cls, parts: Any) -> Any:
        return parts


TaskId = Annotation(ScalarType, (), DataType.TASK_ID)
PrefetchAsyncContext = AsyncEvent = AsyncSession = Annotation(ScalarType, (), DataType.INT64)
IntLike = int | Scalar
