"""Merges neighbouring narrow tiles, since memory is much faster in long runs. Programs are tiled for the NPU.

Where the blocks of a task, or the tasks of a loop, each do the same to their own columns, the first of every few does
it for all of them, on wider tiles, and the others do nothing. So tasks, blocks and edges stay as they were written.

| Module | Job |
|---|---|
| `neighbours` | Which number tells the blocks or tasks of a launch apart |
| `columns` | Whether a kernel keeps to its own columns, and which tiles hold them |
| `widening` | The kernel for several neighbours at once |
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from pypto.ops import primitives as prim
from pypto_core import Function, Liveness, Program, Value

from ..kernels.tiles import byte_size
from ..spelling import width
from .columns import Columns, columns_of
from .neighbours import Neighbours, neighbours_by_kernel
from .widening import widened

_LONG_ROW_BYTES = 16 << 10
_NARROW_ROW_BYTES = 1024
_FEWEST_ROWS = 16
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


def _kept(kernel: Function, columns: Columns) -> Iterator[Value]:
    """About those of the tiles that will lie in scratch memory."""
    users = Liveness(kernel.body).users
    for op in kernel.body.walk():
        for tile in columns.tiles.intersection(op.results) if op.definition is not prim.load else ():
            if op.regions or op.definition is prim.contract or len(users(tile)) > 1:
                yield tile


def _factor(kernel: Function, neighbours: Neighbours, columns: Columns, cores: int) -> int:
    """How many neighbours to merge. Enough groups must be left to share out."""
    ops = list(kernel.body.walk())
    products = [op for op in ops if op.definition is prim.contract and op.result in columns.tiles]
    if len(ops) > _MOST_OPS or any(op.result.shape[0] > _MOST_PRODUCT_ROWS for op in products):
        return 1
    tall = [each for each in columns.accesses if math.prod(each.tile.shape[:-1]) >= _FEWEST_ROWS]
    if sum(abs(math.prod(each.tensor.shape)) * width(each.tile.dtype) for each in tall) < _LEAST_BYTES:
        return 1
    row_bytes = min(each.tile.shape[-1] * width(each.tile.dtype) for each in tall)
    if row_bytes > _NARROW_ROW_BYTES:
        return 1
    for_a_core = neighbours.total // cores
    # Two groups for each core even out their loads, but that is worth less than rows of whole pages.
    limits = [_LONG_ROW_BYTES // row_bytes, for_a_core, max(for_a_core // 2, _PAGE_BYTES // row_bytes)]
    limits += [_MOST_TILE_BYTES // byte_size(tile) for tile in columns.tiles]
    limits += [_MOST_KEPT_BYTES // byte_size(tile) for tile in _kept(kernel, columns)]
    return max((factor for factor in range(1, min(limits) + 1) if neighbours.in_a_row % factor == 0), default=1)


def with_neighbours_merged(program: Program, cores: int) -> Program:
    functions = dict(program.functions)
    for name, candidates in neighbours_by_kernel(program).items():
        kernel = functions[name]
        for neighbours in candidates:
            columns = columns_of(kernel, neighbours)
            if columns and (factor := _factor(kernel, neighbours, columns, cores)) > 1:
                functions[name] = widened(kernel, neighbours, columns, factor)
                break
    return program.with_functions(list(functions.values()))
