"""The rules for views of tensors, which only compute extents, strides and an offset."""

from __future__ import annotations

import attrs

from pypto.ops import primitives as prim
from pypto_core import Op
from pypto_machine.scalars import Expr, calc, every, mul

from ..lowering import Lowering
from ..selection import Direct, Selection
from ..tensors import View


def _subview(kernel: Lowering, op: Op) -> View:
    out, (offsets, extent) = kernel.out, kernel.scalar((op["offsets"], op["extent"] or op["shape"]))
    part = kernel.view(op["tensor"]).part(offsets, extent)
    extents = tuple(out.let("extent", calc("max", n, 0)) for n in part.extents)
    return attrs.evolve(part, extents=extents, offset=out.let("offset", part.offset))


def _view_axes(kernel: Lowering, op: Op) -> View:
    view, axes = kernel.view(op["tensor"]), op["axes"]
    exists = mul(*(n for axis, n in enumerate(view.extents) if axis not in axes))
    extents = (mul(exists, 1 if axis is None else view.extents[axis]) for axis in axes)
    strides = tuple(1 if axis is None else view.strides[axis] for axis in axes)
    return attrs.evolve(view, extents=tuple(kernel.out.let("extent", n) for n in extents), strides=strides)


def _view_shape(kernel: Lowering, op: Op) -> View:
    out, view, shape = kernel.out, kernel.view(op["tensor"]), kernel.scalar(op["shape"])
    same = 0  # the leading axes that stay as they are
    while same < min(len(view.extents), len(shape)) - 1 and view.extents[same] == shape[same]:
        same += 1
    old, new = view.extents[same:], shape[same:]
    is_dense = [
        calc("or", calc("lt", n, 2), calc("eq", step, mul(*old[axis + 1 :])))
        for axis, (n, step) in enumerate(zip(old, view.strides[same:], strict=True))
    ]
    out.require(every([*is_dense, calc("eq", mul(*old), mul(*new))]), "this tensor has no view of that shape")
    strides = (out.let("stride", mul(*new[axis + 1 :])) for axis in range(len(new)))
    return attrs.evolve(view, extents=shape, strides=(*view.strides[:same], *strides))


def _view_dtype(kernel: Lowering, op: Op) -> View:
    view, dtype = kernel.view(op["tensor"]), op["dtype"]
    old, new = view.dtype.get_byte(), dtype.get_byte()
    if old == new:
        return attrs.evolve(view, dtype=dtype)

    def scaled(n: Expr) -> Expr:
        return calc("floordiv", mul(n, old), new)  # type: ignore[no-any-return]

    is_whole = (calc("eq", calc("mod", mul(n, old), new), 0) for n in (view.offset, *view.strides[:-1]))
    kernel.out.require(every(is_whole), f"the rows of this tensor do not start on a {dtype}")
    extents, strides = (*view.extents[:-1], scaled(view.extents[-1])), (*map(scaled, view.strides[:-1]), 1)
    return View(view.tensor, dtype, extents, strides, scaled(view.offset))


RULES = [
    Direct(prim.subview, _subview),
    Direct(prim.view_axes, _view_axes),
    Direct(prim.view_shape, _view_shape),
    Direct(prim.view_dtype, _view_dtype),
    Direct(prim.retype, lambda kernel, op: kernel.view(op["tensor"])),
    Direct(prim.extent_of, lambda kernel, op: kernel.view(op["tensor"]).extents[op["axis"]]),
    Selection(prim.no_tensor),  # nothing reads it
]
