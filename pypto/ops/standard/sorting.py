"""Sorting. A sorted list is a row of 8-byte records: a value in the first word, and its UINT32 index in the second."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pypto_core import DataType, OperandError, Value, composite, describe

from .. import control, scalars
from .. import primitives as prim
from ..boxes import as_tile, boxed, converted, padded_to, valid, with_rank
from ..enums import PadValue
from ..kinds import Data, Index, Tile
from .catalog import standard
from .reductions import spread
from .shapes import fillpad

_BLOCK = 32
_WORD = DataType.UINT32


def _per_record(values: Value) -> int:
    """How many elements one record takes."""
    if values.dtype not in (DataType.FP32, DataType.FP16):
        raise OperandError(f"{describe(values)} cannot be sorted", fix="convert it to FP32 or FP16 with pl.cast")
    return 8 // values.dtype.get_byte()


@composite
def sorted_runs(records: Tile, run: int) -> Value:
    """Order each `run` consecutive records from greatest to least. Ties keep their order."""
    if run <= 0 or math.prod(records.shape) % (run * _per_record(records)):
        raise OperandError(f"{describe(records)} is no whole number of runs of {run} records")
    return _sorted_up_to(records, run, ())


def _sorted_up_to(records: Value, run: int, stops: Sequence[Index]) -> Value:
    """As `sorted_runs`, but a run ends with the first record of `stops`."""
    per_record = _per_record(records)
    count = math.prod(records.shape) // per_record
    keys = prim.window(prim.reshape(records, (count, per_record)), (0, 0), (count, 1))
    order = prim.argsort(prim.reshape(keys, (count // run, run)))
    first = prim.map_("mul", (prim.iota((count // run, 1), 0), run))
    places = prim.reshape(prim.map_("add", (order, first)), (count,))
    whole = prim.bitcast(prim.reshape(records, (count * per_record,)), DataType.INT64)
    ordered = prim.take(whole, places, (count,))
    for stop in stops:
        end = prim.reduce("argmax", converted(prim.map_("eq", (order, stop)), DataType.INT32), 1, run)
        ordered = prim.select(prim.reshape(prim.map_("le", (prim.iota((1, run), 1), end)), (count,)), ordered, 0)
    return prim.reshape(prim.bitcast(ordered, records.dtype), records.shape)


@standard()
def sort32(src: Data, idx: Data) -> Value:
    """Sort each 32 consecutive values from greatest to least, as records with their `idx`. Ties keep their order.

    A record is two FP32 elements or four FP16 ones.
    """
    tile, per_record = as_tile(src), _per_record(src)
    *rows, columns = tile.shape
    if columns % _BLOCK or idx.dtype.bits != 32:
        raise OperandError(f"pl.sort32 needs a multiple of {_BLOCK} columns and 32-bit indices")
    count = math.prod(tile.shape)
    bits = prim.bitcast(fillpad(tile, PadValue.min), _WORD if per_record == 2 else DataType.UINT16)
    words = converted(bits, _WORD)
    records = prim.empty((count, 2), _WORD)
    for word, part in enumerate((words, spread(prim.bitcast(as_tile(idx), _WORD), words))):
        records = prim.insert(records, prim.reshape(part, (count, 1)), (0, word), (count, 1))
    unsorted = prim.reshape(prim.bitcast(records, tile.dtype), (*rows, columns * per_record))
    *valid_rows, valid_columns = valid(tile)
    return boxed(sorted_runs(unsorted, _BLOCK), (*valid_rows, scalars.apply("mul", valid_columns, per_record)))


def _merge_in_fours(records: Value, block_len: Index) -> Value:
    per_record, columns = _per_record(records), records.shape[-1]
    lengths = [n for n in range(64, columns // 4 + 1, 64) if columns % (4 * n) == 0]
    cause, fix = f"{describe(records)} is no whole number of four runs of block_len", "use a multiple of 64 that fits"
    if isinstance(block_len, int):
        if block_len not in lengths:
            raise OperandError(cause, fix=fix)
        return sorted_runs(records, 4 * block_len // per_record)

    def first_that_matches(rest: list[int]) -> list[Value]:
        if not rest:
            prim.require(False, f"{cause}; {fix}")
            return [records]
        matches = scalars.apply("eq", block_len, rest[0])
        arms = (lambda: [_merge_in_fours(records, rest[0])], lambda: first_that_matches(rest[1:]))
        return [item for item in control.branch(matches, *arms) if isinstance(item, Value)]

    return first_that_matches(lengths)[0]


@standard()
def mrgsort(
    src0: Data,
    src1: Data | None = None,
    src2: Data | None = None,
    src3: Data | None = None,
    tmp: Data | None = None,
    exhausted: bool = False,
    *,
    block_len: Index | None = None,
) -> Value:
    """Merge sorted lists of records: two to four lists, or each four consecutive runs of `block_len` elements.

    With `exhausted`, the merge of several lists stops when one of them ends, and the rest is undefined.
    """
    lists = [as_tile(part) for part in (src0, src1, src2, src3) if part is not None]
    if (block_len is None) != (len(lists) > 1):
        raise OperandError("pl.mrgsort takes either one list and block_len=, or two to four lists")
    if exhausted and block_len is not None:
        raise OperandError("a merge within one list cannot stop early", fix="drop exhausted=")
    if block_len is not None:
        return boxed(prim.move(_merge_in_fours(lists[0], block_len)), valid(lists[0]))
    first = lists[0]
    width = sum(part.shape[-1] for part in lists)
    joined = prim.fill(-math.inf, (*first.shape[:-1], width), first.dtype)
    filled: Index = 0
    lasts: list[Index] = []
    for part in (with_rank(part, len(first.shape)) for part in lists):
        joined = prim.insert(joined, part, padded_to(len(first.shape), [filled], 0), valid(part))
        filled = scalars.apply("add", filled, valid(part)[-1])
        lasts.append(scalars.apply("sub", scalars.apply("floordiv", filled, _per_record(first)), 1))
    run = width // _per_record(first)
    merged = _sorted_up_to(joined, run, lasts) if exhausted else sorted_runs(joined, run)
    return boxed(merged, (*valid(first)[:-1], filled))
