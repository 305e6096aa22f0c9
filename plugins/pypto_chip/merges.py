"""The vector unit's instructions that sort and merge lists of records."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pypto_core import Shape
from pypto_machine.code import TileRef
from pypto_machine.isa.headers import MAX_MERGED_RECORDS
from pypto_machine.scalars import Expr, add, calc, every, facts, mul, positive
from pypto_machine.units import per_block, round_up

from . import copies, strided
from .sorting import per_record
from .strided import Strided
from .vector import same_pitch
from .writer import Writer, no_instruction

_MAX_LISTS = 4


def sort_blocks(out: Writer, values: Strided, indices: Strided) -> Strided:
    shape = (*values.shape[:-1], values.shape[-1] * per_record(values.dtype))
    sources = same_pitch(out, values), same_pitch(out, indices)
    result = strided.new(out, shape, values.dtype)
    out.emit("TSORT32", result.tile, *sources)
    return result


def _row(tile: TileRef, n: Expr, count: Expr, cols: int) -> TileRef:
    offset = calc("add", tile.offset, mul(n, tile.cols * tile.dtype.get_byte()))
    return TileRef(tile.buffer, tile.dtype, 1, round_up(cols, per_block(tile.dtype)), (1, count), "ND", offset)


def merge_runs(out: Writer, records: Strided, length: Expr) -> Strided:
    source, cols = copies.operand(out, records), records.shape[-1]
    fits = [positive(length), calc("eq", calc("mod", length, 64), 0), calc("eq", calc("mod", cols, mul(length, 4)), 0)]
    out.require(every(fits), "the list is no whole number of four runs of block_len")
    result = strided.new(out, records.shape, records.dtype)
    with out.loop("row", source.rows) as n:
        out.emit("TMRGSORT", _row(result.tile, n, cols, cols), _row(source, n, cols, cols), length)
    return result


def merge_lists(out: Writer, lists: Sequence[Strided], lengths: Sequence[Expr], shape: Shape) -> Strided:
    """A list that is too long for the instruction goes in as several, since each part of it is sorted too."""
    pieces = [piece for part, length in zip(lists, lengths, strict=True) for piece in _pieces(out, part, length)]
    if len(pieces) <= _MAX_LISTS:
        return _merged(out, [part for part, _ in pieces], [length for _, length in pieces], shape)
    (heads, counts), (tails, tail_counts) = (
        zip(*some, strict=True) for some in (pieces[:_MAX_LISTS], pieces[_MAX_LISTS:])
    )
    head = _merged(out, heads, counts, (*shape[:-1], sum(part.shape[-1] for part in heads)))
    if len(_pieces(out, head, total := add(*counts))) >= _MAX_LISTS:
        raise no_instruction("merging so many records", "keep only the head of each list")
    return merge_lists(out, [head, *tails], [total, *tail_counts], shape)


def _pieces(out: Writer, records: Strided, length: Expr) -> list[tuple[Strided, Expr]]:
    """Each with its length. One that is known only at run time cannot be cut, as a piece must not be empty."""
    longest = MAX_MERGED_RECORDS * per_record(records.dtype)
    if min(facts(length).high, records.shape[-1]) <= longest:
        return [(records, length)]
    if not isinstance(length, int):
        out.require(calc("le", length, longest), f"the chip merges lists of at most {MAX_MERGED_RECORDS} valid records")
        return [(records, out.let("length", calc("min", length, longest)))]
    step, rows = longest - longest % per_block(records.dtype), records.shape[:-1]
    counts = {start: min(step, length - start) for start in range(0, length, step)}
    return [(records.window((*[0] * len(rows), start), (*rows, n)), n) for start, n in counts.items()]


def _merged(out: Writer, lists: Sequence[Strided], lengths: Sequence[Expr], shape: Shape) -> Strided:
    tiles, dtype = [copies.operand(out, part) for part in lists], lists[0].dtype
    is_full = add(*lengths) == shape[-1]
    result = strided.new(out, shape, dtype) if is_full else copies.filled(out, -math.inf, shape, dtype)
    room = strided.scratch(out, 1, shape[-1], dtype)
    with out.loop("row", tiles[0].rows) as n:
        parts = [_row(tile, n, count, part.shape[-1]) for tile, count, part in zip(tiles, lengths, lists, strict=True)]
        out.emit("TMRGSORT", _row(result.tile, n, add(*lengths), shape[-1]), *parts, scratch=room)
    return result
