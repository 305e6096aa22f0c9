"""The steps of a kernel that touch tiles, and its schedule: the plain data between lowering and writing."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from pypto_core import DataType, Shape

from ..code import Step
from .tiles import Buffer, Formula, Number, Stored, Tile, parts_of


@attrs.frozen(eq=False, kw_only=True)
class TileStep(Step):
    """A step that needs buffers. On its own it does nothing but keep them intact and up to date."""

    uses: frozenset[Buffer]
    """The buffers whose bytes must be theirs at this point."""
    awaits: frozenset[Buffer] = frozenset()
    """Those of them in which a deferred matmul, if there is one, must be finished first."""


@attrs.frozen(eq=False)
class TileStatement(TileStep):
    """A line of C on whole tiles: mostly a call of the support library."""

    text: str


class Reduction(NamedTuple):
    """How a loop combines the elements along an axis."""

    combine: str
    """The function of `map` that joins two partial results."""
    identity: int | float
    axis: int
    target: Stored


@attrs.frozen(eq=False)
class VectorLoop(TileStep):
    """Compute `source` over a box, and write the elements to `target`, or their reduction, or both."""

    source: Tile
    shape: Shape
    extent: Sequence[Number]
    target: Stored | None
    reduction: Reduction | None

    @property
    def cost_per_element(self) -> int:
        """A rough count of its instructions."""
        return 1 + sum(part.cost for part in parts_of(self.source) if isinstance(part, Formula))

    @property
    def cost(self) -> int:
        return math.prod(self.shape) * self.cost_per_element


class AccessFlag(enum.Enum):
    """The flags of a `pt_access`. pt_tiles.h explains them."""

    ANY_LAST_STRIDE = "PT_ANY_LAST_STRIDE"
    UNPADDED = "PT_UNPADDED"
    OVERHANGS = "PT_OVERHANGS"
    MAY_BYPASS = "PT_MAY_BYPASS"
    ADDS = "PT_ADDS"


class Access(NamedTuple):
    """A `pt_access`: what is fixed about one access to a box of a tensor or a tile."""

    site: int
    shape: Shape
    dtype: DataType
    flags: Sequence[AccessFlag]


class Schedule(NamedTuple):
    """All that a kernel does, in order. Scratch offsets and prefetches are worked out from it, and then its text."""

    steps: Sequence[Step]
    buffers: Sequence[Buffer]
    accesses: Sequence[Access]
    deferred: frozenset[Buffer]
    """The accumulators of the matmuls that wait until their result is needed."""
    history_count: int
    """How many `pt_history` records its statements use."""
