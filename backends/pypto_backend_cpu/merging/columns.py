"""Whether a kernel, or a loop in it, keeps to its own columns: no result depends on another column of its tiles."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.function_attributes import MEMBERS
from pypto_core import Block, Function, Op, Operand, Value, values_in

from .neighbours import Neighbours
from .numbers import Line, Numbers, numbers_in

ELEMENTWISE = (prim.map_, prim.select, prim.convert, prim.broadcast, prim.fill, prim.empty)
_WITHOUT_EFFECTS = (control.for_, control.if_)


class Access(NamedTuple):
    """A load or a store of the kernel's own columns, which start at `column`."""

    tensor: Value
    tile: Value
    column: Line
    writes: bool


class Columns(NamedTuple):
    """What has to grow with the number of neighbours."""

    tiles: set[Value]
    accesses: Sequence[Access]
    steady: Mapping[Operand, int]
    """The scalars that are known, of which some are widths."""


def _access(op: Op, numbers: Numbers, step: int) -> Access | None:
    """None unless neighbours' boxes lie side by side, with nothing between them."""
    if op.definition not in (prim.load, prim.store) or not (column := numbers.lines.get(op["offsets"][-1])):
        return None
    tile, extent = op.result if op.definition is prim.load else op["tile"], op["extent"][-1]
    extent = numbers.steady.get(extent, extent)
    if type(extent) is int and column.slope * step == tile.shape[-1] == extent > 1:
        return Access(op["tensor"], tile, column, op.definition is prim.store)
    return None


def _sharing_columns(op: Op) -> list[Value]:
    """The tiles of an op without regions that it treats column by column, if it does so at all."""
    if op.definition in ELEMENTWISE:
        return [tile for tile in (op.result, *op.operands) if tile.is_tile and tile.shape[-1] == op.result.shape[-1]]
    if op.definition is prim.reduce and op["axis"] < len(op.result.shape) - 1:
        return [op.result, op["x"]]
    if op.definition is prim.contract and op["extent"][1] == op.result.shape[1] and op["a"] not in (op["b"], op["acc"]):
        return [tile for tile in (op.result, op["b"], op["acc"]) if tile]
    return []


def _groups(ops: Sequence[Op]) -> Iterator[list[Value]]:
    for op in ops:
        if op.regions:
            yield from ([end, *values_in(items)] for end, items in op.feeds.items() if end.is_tile)
        else:
            yield _sharing_columns(op)


def _connected(ops: Sequence[Op], seeds: Sequence[Value]) -> set[Value]:
    linked: dict[Value, list[Value]] = collections.defaultdict(list)
    for group in _groups(ops):
        for tile in group:
            linked[tile] += group
    found, pending = set(), list(seeds)
    while pending:
        if (tile := pending.pop()) not in found:
            found.add(tile)
            pending += linked[tile]
    return found


def _can_run_for_several(op: Op, tiles: set[Value], numbers: Numbers, written: Set[Value]) -> bool:
    """For an op that is no access to the kernel's own columns."""
    if op.definition is prim.scalar and (op.result in numbers.varying or op.result in numbers.steady):
        return True
    if op.definition is prim.require and numbers.steady.get(op["condition"]):
        return True
    yielded = [item for region in op.regions for item in region.results if isinstance(item, Value)]
    if any(value in numbers.varying for value in (*op.operands, *yielded)):
        return False
    if op.regions:
        return op.definition in _WITHOUT_EFFECTS
    if op.effects.writes or op.effects.ordered or op.effects.aliases or not written.isdisjoint(op.tensors):
        return False
    return tiles.intersection((*op.operands, *op.results)) <= set(_sharing_columns(op))


def columns_of(body: Block, kernel: Function, neighbours: Neighbours) -> Columns | None:
    """None if neighbours cannot be run as one. `body` is what each of them runs: the kernel's, or a loop's in it."""
    if kernel.attributes.get(MEMBERS, 1) != 1 or any(isinstance(r, Value) and not r.is_tensor for r in body.results):
        return None
    ops = list(body.walk())
    numbers = numbers_in(body, neighbours.number, neighbours.alike, neighbours.steady)
    accesses = {op: access for op in ops if (access := _access(op, numbers, neighbours.row.step))}
    written = {access.tensor for access in accesses.values() if access.writes}
    if not written or not {tensor for op in ops for tensor in op.tensors} <= set(kernel.params):
        return None
    for op, access in accesses.items():
        others = (*op["offsets"][:-1], *op["extent"])
        columns = {other.column for other in accesses.values() if other.tensor is access.tensor}
        if not numbers.varying.isdisjoint(others):
            return None
        if access.tensor in written and len(columns) > 1:
            return None
        if access.column.at(neighbours.row.start) < 0:
            return None
    tiles = _connected(ops, [access.tile for access in accesses.values()])
    made_here = {value for op in ops for values in (op.results, *(r.params for r in op.regions)) for value in values}
    if tiles <= made_here and all(op in accesses or _can_run_for_several(op, tiles, numbers, written) for op in ops):
        return Columns(tiles, list(accesses.values()), numbers.steady)
    return None
