"""The rule for replacing a part of a tile. It writes into a copy, which `sharing` drops where it can."""

from __future__ import annotations

from typing import Any

from pypto.ops import primitives as prim
from pypto_core import Op
from pypto_machine.scalars import calc, dot, is_multiple

from .. import copies, cube, strided, tensors, vector
from ..cube import pair
from ..lowering import Lowering
from ..selection import Origin, Selection
from ..tiles import Tiles
from ..writer import no_instruction


class _Insert(Selection):
    """In Mat if the tile was created there, and else in Vec."""

    def lower(self, kernel: Lowering, op: Op) -> strided.Strided | None:
        out, tiles, target = kernel.out, kernel.tiles, op["target"]
        offsets, wanted = tiles.scalar((op["offsets"], op["extent"]))
        out.require_inside(target.name, offsets, target.shape, wanted)
        room = [calc("sub", size, at) for size, at in zip(target.shape, offsets, strict=True)]
        extent = [
            n if size == 1 else out.let("extent", calc("min", n, left))
            for n, size, left in zip(wanted, op["source"].shape, room, strict=True)
        ]
        if tiles.spaces.of(op.result) != "Mat":
            return _insert_in_vec(tiles, op, extent)
        _insert_in_mat(tiles, op, (0, *offsets)[-2:], (1, *extent)[-2:])
        return None

    def origin(self, op: Op) -> Origin:
        source = op["source"].producer
        return Origin(updates=op["target"], writes_transposed=bool(source and source.definition is prim.permute))


def _insert_in_vec(tiles: Tiles, op: Op, extent: Any) -> strided.Strided:
    out, target, source = tiles.out, op["target"], op["source"]
    offsets, wanted = tiles.scalar((op["offsets"], op["extent"]))
    padding, number = tiles.constant(target), tiles.constant(source)
    if source.shape == target.shape and not any(op["offsets"]):
        if wanted == target.shape:
            return tiles.vector(source)
        if padding is not None and (result := vector.pad(out, tiles.vector(source), wanted, padding)):
            return result
    if number is not None and set(source.shape) == {1} and set(wanted) == {1}:
        result = copies.duplicate(out, tiles.vector(target))
        out.emit("set", copies.everything(result), dot(offsets, result.strides), number)
        return result
    part = tiles.vector(source)
    result = copies.duplicate(out, tiles.vector(target))
    copies.copy(out, result.window(offsets, source.shape), part, extent)
    return result


def _insert_in_mat(tiles: Tiles, op: Op, place: Any, extent: Any) -> None:
    out, source, shape = tiles.out, op["source"], pair(op["source"].shape)
    assert shape is not None
    product, box = tiles.product(source), tiles.box(source)
    box = box and box.reshaped(shape)
    tiles.matrices[op.result] = matrix = tiles.updatable_matrix(op["target"], op.result)
    is_aligned = all(is_multiple(n, cube.unit_of(source.dtype)) for n in (*place, *shape))
    if (
        product
        and source.dtype.bits == 16
        and is_aligned
        and extent == shape == cube.extent_of(product)
        and matrix.tile.layout == "NZ"
    ):
        cube.insert(out, matrix, product, place)
    elif box and cube.can_load_into(matrix, part := tensors.box_of(box.view, (0, 0), shape, extent), place):
        cube.load_into(out, matrix, part, place)
    else:
        with tiles.handed_to_cube(source) as slot:
            part = tensors.box_of(slot.view, (0, 0), shape, extent)
            if not cube.can_load_into(matrix, part, place):
                raise no_instruction("writing part of a 32-byte block in Mat", "write whole blocks of each row")
            cube.load_into(out, matrix, part, place)


RULES = [_Insert(prim.insert)]
