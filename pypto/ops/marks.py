"""Marks that passes leave for the checker, where lowering for a CPU would lose a fact about the chip.

They are emitted only under `check`, and do nothing when they run. So do the marks for dumps, which an observer reads.
Only `mark_pause` acts.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pypto_core import Op, Span, primitive

from .kinds import Data, Index, Indices, Scalar, Tensor, Tile
from .primitives.bounds import corner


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


@primitive(ordered=True, strict=True)
def mark_tag(tensor: Tensor, once: bool) -> None:
    """Later launches that take this tensor are to dump it. With `once`, only the next is."""


@primitive(ordered=True, strict=True)
def mark_dump(name: str, value: Data, extent: Indices) -> None:
    """This tensor, or the first `extent` of this tile, is to be dumped."""


@primitive(ordered=True, strict=True)
def mark_pause(names: tuple[str, ...], values: tuple[Data | Scalar, ...], extents: tuple[Indices, ...]) -> None:
    """Stop in the debugger. Each name is bound to a scalar, a tensor, or the first extent of a tile."""


MARKS = (mark_lane, mark_shared_slot, mark_flush, mark_one_sided_barrier, mark_tag, mark_dump, mark_pause)

for _mark in MARKS:
    _mark.means(lambda op, *args: None)


def _read_only(value: Any, extent: tuple[int, ...]) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    view = value[corner(extent)]
    view.flags.writeable = False
    return view


@mark_pause.means
def _pause(op: Op, names: tuple[str, ...], values: tuple[Any, ...], extents: tuple[Any, ...]) -> None:
    from .pausing import stop_at

    stop_at(op.span or Span("<kernel>", 1), dict(zip(names, map(_read_only, values, extents), strict=True)))
