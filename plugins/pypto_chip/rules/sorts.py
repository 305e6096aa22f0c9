"""The rules for the primitives that SelectSorts puts in place of sorts and merges."""

from __future__ import annotations

from pypto_core import Op

from .. import merges, sorting
from ..lowering import Lowering
from ..selection import Direct
from ..strided import Strided


def _sort_blocks(kernel: Lowering, op: Op) -> Strided:
    return merges.sort_blocks(kernel.out, kernel.tiles.vector(op["values"]), kernel.tiles.vector(op["indices"]))


def _merge_runs(kernel: Lowering, op: Op) -> Strided:
    return merges.merge_runs(kernel.out, kernel.tiles.vector(op["records"]), kernel.scalar(op["length"]))


def _merge_lists(kernel: Lowering, op: Op) -> Strided:
    lists = [kernel.tiles.vector(part) for part in op["lists"]]
    return merges.merge_lists(kernel.out, lists, kernel.scalar(op["lengths"]), op.result.shape)


RULES = [
    Direct(sorting.sort_blocks, _sort_blocks),
    Direct(sorting.merge_runs, _merge_runs),
    Direct(sorting.merge_lists, _merge_lists),
]
