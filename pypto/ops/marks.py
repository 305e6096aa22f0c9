"""Marks that passes leave for the checker, where lowering for a CPU would lose a fact about the chip.

They are emitted only under `check`, and do nothing when they run.
"""

from __future__ import annotations

from pypto_core import primitive

from .kinds import Index, Indices, Tensor, Tile


@primitive(ordered=True, strict=True)
def mark_lane(lane: Index | None) -> None:
    """The ops that follow are this vector lane's own, or with None the whole kernel's again."""


@primitive(ordered=True, strict=True)
def mark_shared_slot(first: Tile, second: Tile) -> None:
    """The two lanes have pushed these tiles into one slot, and the cube gets either."""


@primitive(ordered=True, strict=True)
def mark_flush(tensor: Tensor | None, indices: Indices) -> None:
    """This core writes back and drops the cache line of one element, or without a tensor all its lines."""


@primitive(ordered=True, strict=True)
def mark_one_sided_barrier() -> None:
    """The next barrier is for the cubes alone, or for the vector cores alone."""


MARKS = (mark_lane, mark_shared_slot, mark_flush, mark_one_sided_barrier)

for _mark in MARKS:
    _mark.means(lambda op, *args: None)
