"""Views of global memory in a kernel, and the boxes of them that loads and stores touch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from pypto_core import DataType, Shape
from pypto_machine.code import GlobalRef
from pypto_machine.scalars import Expr, add, calc, clamp, dot, every, facts, is_not, mul

Exprs = tuple[Expr, ...]


@attrs.frozen
class View:
    """Part of the kernel's nth tensor. `extents` are the run-time ones. The strides and the offset count elements."""

    tensor: int
    dtype: DataType
    extents: Exprs
    strides: Exprs
    offset: Expr = 0
    distance: Expr = 0
    """See `GlobalRef.distance`."""

    def element(self, indices: Sequence[Expr]) -> GlobalRef:
        return GlobalRef(self.tensor, self.dtype, add(self.offset, dot(indices, self.strides)), distance=self.distance)

    def part(self, offsets: Sequence[Expr], counts: Sequence[Expr]) -> View:
        """Cut at the far edge, so an extent may be negative."""
        room = [calc("sub", n, start) for n, start in zip(self.extents, offsets, strict=True)]
        extents = tuple(calc("min", n, left) for n, left in zip(counts, room, strict=True))
        return attrs.evolve(self, extents=extents, offset=self.element(offsets).offset)


@attrs.frozen
class Box:
    """A tile's worth of a tensor. `wanted` is what the program names of it, and the view is what of that exists."""

    view: View
    shape: Shape
    wanted: Exprs
    is_padding_observed: bool = True
    """Whether the zeros outside what is `wanted` can reach a result."""

    @property
    def needs_zeros(self) -> Expr:
        is_full = every(calc("eq", n, size) for n, size in zip(self.wanted, self.shape, strict=True))
        return is_not(is_full) if self.is_padding_observed else 0

    def permuted(self, axes: Sequence[int]) -> Box:
        def order(items: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(items[axis] for axis in axes)

        view = attrs.evolve(self.view, extents=order(self.view.extents), strides=order(self.view.strides))
        return Box(view, order(self.shape), order(self.wanted), self.is_padding_observed)

    def window(self, offsets: Sequence[Expr], shape: Shape) -> Box:
        left = [calc("sub", n, start) for n, start in zip(self.wanted, offsets, strict=True)]
        axes = zip(offsets, shape, self.shape, strict=True)
        may_overhang = any(facts(start).high + n > size for start, n, size in axes)
        wanted = tuple(map(clamp, left, shape))
        return Box(self.view.part(offsets, shape), shape, wanted, self.is_padding_observed or may_overhang)

    def reshaped(self, shape: Shape) -> Box | None:
        """None unless only unit axes change."""
        kept = [axis for axis, n in enumerate(self.shape) if n != 1]
        if [self.shape[axis] for axis in kept] != [n for n in shape if n != 1]:
            return None
        order = iter(kept)
        axes = [None if n == 1 else next(order) for n in shape]

        def counts(old: Exprs) -> Exprs:
            first, *rest = (1 if axis is None else old[axis] for axis in axes)
            return mul(first, *(calc("max", n, 0) for axis, n in enumerate(old) if axis not in kept)), *rest

        strides = tuple(1 if axis is None else self.view.strides[axis] for axis in axes)
        view = attrs.evolve(self.view, extents=counts(self.view.extents), strides=strides)
        return Box(view, shape, counts(self.wanted), self.is_padding_observed)


def box_of(view: View, offsets: Exprs, shape: Shape, wanted: Exprs) -> Box:
    # A box that starts inside cannot overhang on a unit axis.
    cut = view.part(offsets, wanted)
    extents = tuple(asked if n == 1 else have for n, asked, have in zip(shape, wanted, cut.extents, strict=True))
    return Box(attrs.evolve(cut, extents=extents), shape, wanted)
