"""The rules for reading and writing tensors, and single elements."""

from __future__ import annotations

import functools

import attrs

from pypto.ops import primitives as prim
from pypto.ops.chips import FRACTAL
from pypto_core import Op, Shape, Value
from pypto_machine.code import TileRef
from pypto_machine.scalars import Expr, Var, calc, facts, is_multiple, mul
from pypto_machine.units import round_up

from .. import copies, cube, tensors, transfers
from ..lowering import Lowering
from ..selection import Direct
from ..tiles import Load, Tiles
from ..writer import Fragment


def _box(kernel: Lowering, op: Op, shape: Shape) -> tensors.Box:
    view, (offsets, extent) = kernel.view(op["tensor"]), kernel.scalar((op["offsets"], op["extent"]))
    kernel.out.require_inside(op["tensor"].name, offsets, view.extents, extent)
    return tensors.box_of(view, offsets, shape, extent)


def _load(kernel: Lowering, op: Op) -> None:
    """Only keeps a place: the first use decides between Vec and Mat."""
    box, place = _box(kernel, op, op["shape"]), Fragment()
    box = attrs.evolve(box, is_padding_observed=not kernel.observed.is_within(op.result, op["extent"]))
    kernel.out.fragment.append(place)
    kernel.tiles.loads[op.result] = Load(box, place, not kernel.writes(box.view), kernel.tiles.stores)


def _part_in_acc(tiles: Tiles, tile: Value) -> tuple[TileRef, Expr] | None:
    """For a window of whole fractals of a product in Acc: the product from its first column on, and its first row."""
    op = tile.producer
    if op is None or op.definition is not prim.window or len(tile.shape) != 2:
        return None
    acc, corner = tiles.product(op["x"]), tiles.scalar(op["offsets"])
    axes = zip(corner, tile.shape, op["x"].shape, strict=True)
    is_inside = all(facts(at).low >= 0 and facts(at).high + n <= size for at, n, size in axes)
    if not isinstance(acc, TileRef) or not is_inside or not all(is_multiple(at, FRACTAL) for at in corner):
        return None
    top, left = corner
    offset = mul(left, acc.rows * acc.dtype.get_byte())
    return attrs.evolve(acc, cols=round_up(tile.shape[1], FRACTAL), offset=offset), top


def _store(kernel: Lowering, op: Op, mode: str = "") -> None:
    tiles, tile = kernel.tiles, op["tile"]
    box = _box(kernel, op, tile.shape)
    source = next((form for form in tiles.reshapings(tile) if tiles.product(form) or _part_in_acc(tiles, form)), tile)
    whole, shape = tiles.product(source), cube.pair(source.shape)
    product, top = (whole, 0) if whole else _part_in_acc(tiles, source) or (None, 0)
    plane = box.reshaped(shape) if product and shape else None
    if product and plane and plane.view.strides[1] == 1:
        cube.store(kernel.out, product, plane, mode, top)
    else:
        transfers.store(kernel.out, tiles.vector(tile), box, mode)
    tiles.stores += 1


def _get(kernel: Lowering, op: Op) -> Expr:
    out, source, indices = kernel.out, op["source"], kernel.scalar(op["indices"])
    if source.is_tile:
        out.require_inside(source.name, indices, source.shape)
        return copies.element(out, kernel.tiles.vector(source), indices)
    view, value = kernel.view(source), Var(op.result.name, source.dtype.is_float)
    out.require_inside(source.name, indices, view.extents)
    out.emit("read", value, view.element(indices))
    return value


def _put(kernel: Lowering, op: Op) -> None:
    view, (indices, value) = kernel.view(op["tensor"]), kernel.scalar((op["indices"], op["value"]))
    kernel.out.require_inside(op["tensor"].name, indices, view.extents)
    kernel.out.emit("write", view.element(indices), calc(view.dtype.name, value))
    kernel.tiles.stores += 1


RULES = [
    Direct(prim.load, _load),
    Direct(prim.store, _store),
    Direct(prim.accumulate, functools.partial(_store, mode="add")),
    Direct(prim.get, _get),
    Direct(prim.put, _put),
]
