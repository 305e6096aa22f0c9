"""Merges neighbouring narrow tiles, since memory is much faster in long runs. Programs are tiled for the NPU.

Where the blocks of a task, or the tasks of a loop, each do the same to their own columns, the first of every few does
it for all of them, on wider tiles, and the others do nothing. So tasks, blocks and edges stay as they were written.
A loop over columns within a kernel takes longer steps instead.

| Module | Job |
|---|---|
| `neighbours` | Which number tells blocks, tasks or turns apart |
| `numbers` | How other scalars follow from it |
| `columns` | Whether a kernel keeps to its own columns, and which tiles hold them |
| `widening` | The kernel or the loop for several neighbours at once |
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from pypto.ops import primitives as prim
from pypto_core import Block, Function, Liveness, Op, Program, Value

from ..kernels.tiles import byte_size
from ..spelling import width
from .columns import Access, Columns, columns_of
from .neighbours import Neighbours, neighbours_by_kernel, turns_of
from .widening import LoopWidener, Merge, widened

_LONG_ROW_BYTES = 16 << 10
_NARROW_ROW_BYTES = 1024
_FEWEST_ROWS = 8
"""The CPU follows fewer rows by itself, so only the cost of their tasks or blocks is to be saved."""
_MOST_TILE_BYTES = 2 << 20
_MOST_KEPT_BYTES = 128 << 10
"""Of a tile that is computed and used again, which must stay in the cache."""
_LEAST_BYTES = 1 << 20
"""Less than this is in the cache anyway, and not worth a second version of the kernel."""
_MOST_PRODUCT_ROWS = 16
"""A product of more rows is bound by arithmetic."""
_MOST_OPS = 60
_PAGE_BYTES = 4096
"""The CPU prefetches to the end of a page, so threads that share pages fetch each other's lines."""


def _kept(body: Block, columns: Columns) -> Iterator[Value]:
    """About those of the tiles that will lie in scratch memory."""
    users = Liveness(body).users
    for op in body.walk():
        for tile in columns.tiles.intersection(op.results) if op.definition is not prim.load else ():
            if op.regions or op.definition is prim.contract or len(users(tile)) > 1:
                yield tile


def _is_tall(access: Access) -> bool:
    return math.prod(access.tile.shape[:-1]) >= _FEWEST_ROWS


def _accesses_that_count(neighbours: Neighbours, columns: Columns) -> Sequence[Access]:
    """None do, if they move too little."""
    tall = list(filter(_is_tall, columns.accesses))
    if sum(abs(math.prod(each.tensor.shape)) * width(each.tile.dtype) for each in tall) >= _LEAST_BYTES:
        return tall
    moved = neighbours.total * sum(byte_size(each.tile) for each in columns.accesses)
    return columns.accesses if moved >= _LEAST_BYTES else ()


def _factor(body: Block, neighbours: Neighbours, columns: Columns, cores: int | None) -> int:
    """How many neighbours to merge, for the fewest pieces. If `cores` share them out, enough must be left for that."""
    products = [op for op in body.walk() if op.definition is prim.contract and op.result in columns.tiles]
    if any(op.result.shape[0] > _MOST_PRODUCT_ROWS for op in products):
        return 1
    rows = [each.tile.shape[-1] * width(each.tile.dtype) for each in _accesses_that_count(neighbours, columns)]
    if not rows or (row_bytes := min(rows)) > _NARROW_ROW_BYTES:
        return 1
    limits = [_LONG_ROW_BYTES // row_bytes]
    if cores:
        for_a_core = neighbours.total // cores
        # Two groups for each core even out their loads, but that is worth less than rows of whole pages.
        limits += [for_a_core, max(for_a_core // 2, _PAGE_BYTES // row_bytes)]
    limits += [_MOST_TILE_BYTES // byte_size(tile) for tile in columns.tiles]
    limits += [_MOST_KEPT_BYTES // byte_size(tile) for tile in _kept(body, columns)]
    count = len(neighbours.alike)
    factors = range(1, min(count, *limits) + 1)
    return min(factors, key=lambda factor: (count // factor + count % factor, count % factor), default=1)


def _first_merge(body: Block, kernel: Function, candidates: Sequence[Neighbours], cores: int | None) -> Merge | None:
    if not candidates or next(itertools.islice(body.walk(), _MOST_OPS, None), None):
        return None
    for neighbours in candidates:
        columns = columns_of(body, kernel, neighbours)
        if columns and (factor := _factor(body, neighbours, columns, cores)) > 1:
            return Merge(neighbours, columns, factor)
    return None


def _loops_to_merge(block: Block, kernel: Function) -> Iterator[tuple[Op, Merge]]:
    for op in block.ops:
        if op.is_loop and (merge := _first_merge(op.regions[0], kernel, turns_of(op), cores=None)):
            yield op, merge
        else:
            for region in op.regions:
                yield from _loops_to_merge(region, kernel)


def _merged(kernel: Function, candidates: Sequence[Neighbours], cores: int) -> Function:
    if merge := _first_merge(kernel.body, kernel, candidates, cores):
        return widened(kernel, merge)
    merges = dict(_loops_to_merge(kernel.body, kernel))
    return LoopWidener(merges).function(kernel) if merges else kernel


def with_neighbours_merged(program: Program, cores: int) -> Program:
    candidates = neighbours_by_kernel(program)
    return program.with_functions(
        [
            _merged(function, candidates.get(name, ()), cores) if function.func_type.is_kernel else function
            for name, function in program.functions.items()
        ]
    )
