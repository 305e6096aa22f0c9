"""SelectSorts: the chip sorts with instructions of its own, which the standard expansion would take apart.

The same pass selects the `lookups`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from pypto.ops import primitives as prim
from pypto.ops import scalars
from pypto.ops.boxes import as_tile, boxed, valid, with_rank
from pypto.ops.enums import PadValue
from pypto.ops.externals import external_of
from pypto.ops.kinds import Data, Index, Indices, Tile
from pypto.ops.standard import sorting
from pypto.ops.standard.lookups import mgather
from pypto.ops.standard.reductions import spread
from pypto.ops.standard.shapes import fillpad
from pypto_core import (
    DataType,
    Function,
    Op,
    OpDef,
    Operand,
    Program,
    ProgramError,
    Rewriter,
    Target,
    TileType,
    Value,
    composite,
    primitive,
)

from . import lookups


def per_record(dtype: DataType) -> int:
    """A record is a value and its index, in 8 bytes."""
    return 8 // dtype.get_byte()


@primitive()
def sort_blocks(values: Tile, indices: Tile) -> Value:
    """The records of each 32 values, from greatest to least."""
    return Value(TileType((*values.shape[:-1], values.shape[-1] * per_record(values.dtype)), values.dtype))


@primitive()
def merge_runs(records: Tile, length: Index) -> Value:
    """Merge each four sorted runs of `length` elements."""
    return Value(records.type)


@primitive()
def merge_lists(lists: tuple[Tile, ...], lengths: Indices) -> Value:
    """Merge the first `lengths` elements of sorted lists, row by row. The rest of the result is -inf."""
    return Value(TileType((*lists[0].shape[:-1], sum(part.shape[-1] for part in lists)), lists[0].dtype))


@composite
def chip_sort32(src: Data, idx: Data) -> Value:
    """`sort32`, in terms of `sort_blocks`."""
    tile = as_tile(src)
    words = prim.bitcast(as_tile(idx), DataType.UINT32)
    like = Value(TileType(tile.shape, DataType.UINT32))
    *rows, columns = valid(tile)
    records = sort_blocks(fillpad(tile, PadValue.min), spread(words, like))
    return boxed(records, (*rows, scalars.apply("mul", columns, per_record(tile.dtype))))


@composite
def chip_mrgsort(parts: tuple[Data, ...], block_len: Index | None) -> Value:
    """`mrgsort`, in terms of `merge_runs` and `merge_lists`."""
    lists = tuple(with_rank(as_tile(part), len(parts[0].shape)) for part in parts)
    if block_len is not None:
        return boxed(merge_runs(lists[0], block_len), valid(lists[0]))
    lengths = tuple(valid(part)[-1] for part in lists)
    total = functools.reduce(functools.partial(scalars.apply, "add"), lengths)
    return boxed(merge_lists(lists, lengths), (*valid(lists[0])[:-1], total))


OPS: list[OpDef[..., Any]] = [sort_blocks, merge_runs, merge_lists, chip_sort32, chip_mrgsort, lookups.chip_mgather]


def _has_own_form(op: Op) -> bool:
    is_lookup = op.definition is mgather and lookups.takes_rows_of_a_matrix(op)
    return is_lookup or op.definition in (sorting.sort32, sorting.mrgsort)


class _Selector(Rewriter):
    """Puts the chip's own composites in place of the standard ops."""

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is mgather and _has_own_form(op):
            return [lookups.selected(op)]
        if op.definition is sorting.sort32:
            return [chip_sort32(op["src"], op["idx"])]
        if op.definition is sorting.mrgsort:
            parts = (op[f"src{n}"] for n in range(4))
            return [chip_mrgsort(tuple(part for part in parts if part is not None), op["block_len"])]
        return self.keep(op)


def _to_select(function: Function) -> list[Op]:
    """Those of a stand-in stay as they are: it never runs on the chip."""
    return [] if external_of(function) else list(filter(_has_own_form, function.body.walk()))


def run(program: Program, target: Target) -> Program:
    functions = program.functions.values()
    return program.with_functions([_Selector().function(f) if _to_select(f) else f for f in functions])


def verify(program: Program, target: Target) -> None:
    for function in program.functions.values():
        for op in _to_select(function):
            raise ProgramError(f"pl.{op.name} in `{function.name}` is not selected", op.span)
