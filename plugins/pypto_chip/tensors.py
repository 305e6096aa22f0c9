"""Views of global memory in a kernel, and the boxes of them that loads and stores touch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from pypto.ops import primitives as prim
from pypto_core import DataType, Shape
from pypto_machine.code import Region
from pypto_machine.scalars import Expr, add, calc, clamp, dot, every, mul

from .writer import Writer

Exprs = tuple[Expr, ...]


@attrs.frozen
class View:
    """`extents` are the run-time ones. The strides and the offset count elements."""

    tensor: int
    dtype: DataType
    extents: Exprs
    strides: Exprs
    offset: Expr = 0

    def element(self, indices: Sequence[Expr]) -> Region:
        return Region(self.tensor, self.dtype, add(self.offset, dot(indices, self.strides)))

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

    @property
    def is_full(self) -> Expr:
        return every(calc("eq", n, size) for n, size in zip(self.wanted, self.shape, strict=True))  # type: ignore[no-any-return]

    def permuted(self, axes: Sequence[int]) -> Box:
        def order(items: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(items[axis] for axis in axes)

        view = attrs.evolve(self.view, extents=order(self.view.extents), strides=order(self.view.strides))
        return Box(view, order(self.shape), order(self.wanted))

    def window(self, offsets: Sequence[Expr], shape: Shape) -> Box:
        left = [calc("sub", n, start) for n, start in zip(self.wanted, offsets, strict=True)]
        return Box(self.view.part(offsets, shape), shape, tuple(map(clamp, left, shape)))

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
        return Box(
            attrs.evolve(self.view, extents=counts(self.view.extents), strides=strides), shape, counts(self.wanted)
        )


def box_of(view: View, offsets: Exprs, shape: Shape, wanted: Exprs) -> Box:
    # A box that starts inside cannot overhang on a unit axis.
    cut = view.part(offsets, wanted)
    extents = tuple(asked if n == 1 else have for n, asked, have in zip(shape, wanted, cut.extents, strict=True))
    return Box(attrs.evolve(cut, extents=extents), shape, wanted)


def _subview(out: Writer, view: View, offsets: Exprs, shape: Exprs, extent: Exprs | None) -> View:
    part = view.part(offsets, extent or shape)
    extents = tuple(out.let("extent", calc("max", n, 0)) for n in part.extents)
    return attrs.evolve(part, extents=extents, offset=out.let("offset", part.offset))


def _view_axes(out: Writer, view: View, axes: tuple[int | None, ...]) -> View:
    exists = mul(*(n for axis, n in enumerate(view.extents) if axis not in axes))
    extents = tuple(out.let("extent", mul(exists, 1 if axis is None else view.extents[axis])) for axis in axes)
    return attrs.evolve(view, extents=extents, strides=tuple(1 if n is None else view.strides[n] for n in axes))


def _view_shape(out: Writer, view: View, shape: Exprs) -> View:
    same = len(
        list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(view.extents[:-1], shape[:-1], strict=False)))
    )
    old, new = view.extents[same:], shape[same:]
    is_dense = [
        calc("or", calc("lt", n, 2), calc("eq", step, mul(*old[axis + 1 :])))
        for axis, (n, step) in enumerate(zip(old, view.strides[same:], strict=True))
    ]
    out.require(every([*is_dense, calc("eq", mul(*old), mul(*new))]), "this tensor has no view of that shape")
    strides = (out.let("stride", mul(*new[axis + 1 :])) for axis in range(len(new)))
    return attrs.evolve(view, extents=shape, strides=(*view.strides[:same], *strides))


def _view_dtype(out: Writer, view: View, dtype: DataType) -> View:
    def scaled(n: Expr) -> Expr:
        return calc("floordiv", mul(n, view.dtype.get_byte()), dtype.get_byte())  # type: ignore[no-any-return]

    if dtype.get_byte() == view.dtype.get_byte():
        return attrs.evolve(view, dtype=dtype)
    whole = (calc("mod", mul(n, view.dtype.get_byte()), dtype.get_byte()) for n in (view.offset, *view.strides[:-1]))
    out.require(every(calc("eq", rest, 0) for rest in whole), f"the rows of this tensor do not start on a {dtype}")
    extents, strides = (*view.extents[:-1], scaled(view.extents[-1])), (*map(scaled, view.strides[:-1]), 1)
    return View(view.tensor, dtype, extents, strides, scaled(view.offset))


VIEWS: dict[object, Callable[..., View]] = {
    prim.subview: _subview,
    prim.view_axes: _view_axes,
    prim.view_shape: _view_shape,
    prim.view_dtype: _view_dtype,
    prim.retype: lambda out, view, *_: view,
}
