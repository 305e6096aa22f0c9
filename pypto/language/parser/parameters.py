"""What a function is parsed for: of each argument its type, its value, or its structure."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple, TypeAlias

import attrs

from pypto_core import (
    DYNAMIC,
    DataType,
    OperandError,
    ScalarType,
    TensorLayout,
    TensorType,
    Type,
    Value,
    describe,
    is_operand,
    type_of,
)

from ...ops import control
from ...ops.primitives.views import is_blocked, is_nz
from ..annotations import Annotation
from ..source import Source
from .captures import identity_of


@attrs.frozen
class Constant:
    """An argument whose value is parsed into the function. With a `type`, it is a parameter all the same."""

    value: Any = attrs.field(eq=identity_of)
    type: Type | None = None


@attrs.frozen
class Structure:
    """A list, or a value that may be None, with run-time parts. Each of those is a parameter of its own."""

    outline: Hashable
    """All that the callee can tell of it."""
    item: Any = attrs.field(eq=False)
    types: tuple[Type, ...]


Known: TypeAlias = Type | Constant | Structure


class Sharing(NamedTuple):
    """How the tiles of one call are related, by their places among its parameters."""

    same: tuple[tuple[int, int], ...] = ()
    lookalikes: tuple[tuple[int, int], ...] = ()
    windows: tuple[int, ...] = ()
    """The slices of a tile of the caller's, which a sum must reach."""


def same_dtype(a: DataType, b: DataType) -> bool:
    return a is b or {a, b} == {DataType.INDEX, DataType.INT64}


def _holds(dtype: DataType, number: int | float) -> bool:
    """Signed or unsigned, since programs write bit patterns either way."""
    return -(1 << dtype.bits - 1) <= number < 1 << dtype.bits and not number % 1


def _serves(declared: Type, actual: Type) -> bool:
    """Whether code for the declared type is right for the actual one."""
    if not (isinstance(declared, TensorType) and isinstance(actual, TensorType)):
        return declared == actual
    return (
        len(declared.shape) == len(actual.shape)
        and all(m == n or DYNAMIC in (m, n) for m, n in zip(declared.shape, actual.shape, strict=True))
        and (actual.layout is not TensorLayout.DN or declared.layout is TensorLayout.DN)
        and (is_nz(declared) or not is_nz(actual))
        and (declared.ragged or not actual.ragged)
    )


def parameter_for(source: Source, name: str, arg: Any, annotation: Annotation | None, launched: bool) -> Known:
    """What a function is told of one argument, which is an IR value or a constant."""
    if arg is None and annotation and annotation.type == control.TASK_ID:
        return control.TASK_ID
    if not is_operand(arg):
        if annotation and annotation.kind is not ScalarType and arg is not None:
            raise OperandError(f"`{source.name}` cannot take {describe(arg)} as `{name}`", fix="pass one value")
        return Constant(arg)
    actual = type_of(arg)
    if annotation is None:
        return actual
    is_scalar = isinstance(actual, ScalarType)
    wrong_dtype = annotation.dtype and not is_scalar and not same_dtype(annotation.dtype, actual.dtype)
    if is_scalar != (annotation.kind is ScalarType) or wrong_dtype:
        raise OperandError(
            f"`{source.name}` declares `{name}` as {annotation.type or annotation.kind.__name__[:-4]}, "
            f"and got {describe(arg)}",
            fix="pass what it declares, or change the annotation",
        )
    declared = annotation.type
    if declared and declared.dtype.is_integer and isinstance(arg, int | float) and not _holds(declared.dtype, arg):
        raise OperandError(
            f"`{source.name}` declares `{name}` as {declared.dtype}, which cannot hold {arg}",
            fix="widen the annotation, or convert the number first",
        )
    if declared and (is_scalar or (launched and not source.is_jit and _serves(declared, actual))):
        return declared
    if declared and launched and isinstance(actual, TensorType) and len(declared.shape) == len(actual.shape):
        shape = tuple(n if n != DYNAMIC else m for m, n in zip(declared.shape, actual.shape, strict=True))
        return attrs.evolve(actual, shape=shape, layout=annotation.layout if is_blocked(declared) else actual.layout)
    if declared and is_blocked(declared) and annotation.layout is not getattr(actual, "layout", None):
        raise OperandError(
            f"`{source.name}` declares `{name}` as {annotation.layout.name}, and {describe(arg)} is not",
            fix="give the caller's tensor that layout too",
        )
    return actual


def dispatched_as(source: Source, name: str, tensor: Value, annotation: Annotation | None) -> Known:
    """The type of a tensor on the chip that the host gives it to. As for any entry, what is declared counts."""
    parameter_for(source, name, tensor, annotation, launched=True)  # which refuses another kind or dtype
    return (annotation and annotation.type) or TensorType(tensor.shape, tensor.dtype)
