"""Decides the nest of a vector loop: the fewest axes that cover its box."""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from .steps import VectorLoop
from .tiles import Counter, Number, Stored, parts_of, product


@attrs.frozen
class Axis:
    """One level of a loop nest. It runs `count` times, which is at most `size`."""

    size: int
    count: Number
    strides: Mapping[Stored | Counter, Number]
    is_reduced: bool = False

    def absorbs(self, inner: Axis) -> bool:
        """Whether this axis and the next one can be walked as one."""
        if self.is_reduced or inner.is_reduced or 1 in (self.size, inner.size) or not isinstance(inner.count, int):
            return False
        return all(self.strides[part] == product(stride, inner.count) for part, stride in inner.strides.items())


def axes_of(loop: VectorLoop) -> list[Axis]:
    """From the outermost to the one along which vectors lie."""
    reduction = loop.reduction
    parts = [*parts_of(loop.source), loop.target, reduction.target if reduction else None]
    strided = [part for part in parts if isinstance(part, Stored | Counter)]
    unit_axes = [number for number, size in enumerate(loop.shape) if size == 1]
    long_axes = [number for number, size in enumerate(loop.shape) if size > 1]
    axes: list[Axis] = []
    for number in unit_axes + long_axes:
        strides = {part: part.strides[number] for part in strided}
        is_reduced = reduction is not None and reduction.axis == number
        axis = Axis(loop.shape[number], loop.extent[number], strides, is_reduced)
        if axes and axes[-1].absorbs(axis):
            outer = axes.pop()
            axes.append(Axis(outer.size * axis.size, product(outer.count, axis.count), strides))
        elif axis.count != 1 or is_reduced:
            axes.append(axis)
    if not axes or axes[-1].size == 1:
        axes.append(Axis(1, 1, dict.fromkeys(strided, 0)))
    return axes
