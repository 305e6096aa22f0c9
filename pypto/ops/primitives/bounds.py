"""The rule for boxes and indices: one that starts outside stops the run; one that runs over the edge is clipped."""

from __future__ import annotations

from collections.abc import Sequence

from pypto_core import OperandError, RunError, Span, Value, describe, warn

Numbers = Sequence[int]

OFF_AXIS = -(1 << 31)
"""The flat element number of an index that lies outside its own axis."""


def same_rank(value: Value, **boxes: Sequence[object]) -> None:
    for name, box in boxes.items():
        if len(box) != len(value.shape):
            raise OperandError(
                f"{describe(value)} has {len(value.shape)} axes, but `{name}` has {len(box)} entries",
                fix="give one entry per axis",
            )


def _called(name: str) -> str:
    return f"`{name}`" if name else "the operand"


class OutOfBoundsError(RunError, IndexError):
    """An access starts outside its tensor or tile."""

    code = "out-of-bounds"
    tensor = ""
    region = ""


def outside(name: str, shape: Numbers, place: Numbers, span: Span | None) -> RunError:
    """The error of an access that starts outside its tensor or tile."""
    if tuple(place) == (OFF_AXIS,):
        cause = "an index is out of bounds: it is negative, or past the end of the axis that it indexes"
        return OutOfBoundsError(cause, span, fix="limit the indices with pl.minimum and pl.maximum, or valid_shape=")
    error = OutOfBoundsError(
        f"position {list(place)} is out of bounds for {_called(name)}, whose shape is {list(shape)}",
        span,
        fix="check the offset, or guard the access with an `if`",
    )
    error.tensor, error.region = name, str(list(place))
    return error


def warn_clipped(name: str, shape: Numbers, span: Span | None) -> None:
    """Warn of a box that runs over the edge."""
    warn(
        f"this box runs over the edge of {_called(name)}, whose shape is {list(shape)}, and is clipped; "
        "narrow it with valid_shape= or clamp=True",
        span,
    )


def clip(name: str, shape: Numbers, offsets: Numbers, extent: Numbers, span: Span | None) -> tuple[slice, ...] | None:
    """The slices of a box that is really accessed, or None if it is empty."""
    if min(extent) <= 0:
        return None
    slices, clipped = [], False
    for size, start, count in zip(shape, offsets, extent, strict=True):
        if not 0 <= start < size:
            raise outside(name, shape, offsets, span)
        clipped |= start + count > size
        slices.append(slice(start, start + count))
    if clipped:
        warn_clipped(name, shape, span)
    return tuple(slices)


def check_place(name: str, shape: Numbers, place: Numbers, span: Span | None) -> None:
    """Raise `outside` unless an element lies within the shape."""
    for size, index in zip(shape, place, strict=True):
        if not 0 <= index < size:
            raise outside(name, shape, place, span)


def corner(extent: Numbers) -> tuple[slice, ...]:
    """The slices of an origin-anchored box."""
    return tuple([slice(count) for count in extent])
