"""A box of any size, cut into tiles that fit every chip."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pypto_core import Box, DataType, Value

from .. import control, scalars
from ..kinds import Index

PIECE_BYTES = 16 << 10
_ROW_BYTES = 32
"""A row of a tile takes at least this much on the chip."""
_COLUMNS_OF_UNKNOWN_ROW = 512


def sums(a: Sequence[Index], b: Sequence[Index]) -> Box:
    """Two positions, added axis by axis."""
    return tuple(scalars.apply("add", scalars.index(m), scalars.index(n)) for m, n in zip(a, b, strict=True))


def _piece_shape(extents: Box, dtype: DataType, size: int) -> tuple[int, ...]:
    """Whole rows if they fit in `size` bytes. Only the last two axes have more than one element."""
    *outer, last = extents
    most_columns = size // dtype.get_byte()
    has_rows = bool(outer) and outer[-1] != 1
    if isinstance(last, Value):
        columns = min(most_columns, _COLUMNS_OF_UNKNOWN_ROW) if has_rows else most_columns
    else:
        columns = max(1, min(last, most_columns))
    if not outer:
        return (columns,)
    rows = max(1, size // max(_ROW_BYTES, columns * dtype.get_byte()))
    if isinstance(outer[-1], int):
        rows = max(1, min(rows, outer[-1]))
    return (*(1 for _ in outer[1:]), rows, columns)


class Pieces:
    """The tiles that cover a box, numbered in row-major order."""

    def __init__(self, extents: Sequence[Index], dtype: DataType, size: int = PIECE_BYTES) -> None:
        self._extents: Box = tuple(scalars.apply("max", scalars.index(n), 0) for n in extents)
        self.shape = _piece_shape(self._extents, dtype, size)
        self._counts = [
            scalars.apply("floordiv", scalars.apply("add", extent, step - 1), step)
            for extent, step in zip(self._extents, self.shape, strict=True)
        ]
        self.count = scalars.product(self._counts)

    def each(self, action: Callable[[Box, Box], None]) -> None:
        """Emit a loop that calls `action(corner, extent)` for every piece."""
        self._loop(0, self.count, action)

    def each_of_share(self, share: Index, shares: Index, action: Callable[[Box, Box], None]) -> None:
        """As `each`, over one of several runs of pieces, which are as long as each other to within one."""

        def start_of(number: Index) -> Index:
            return scalars.apply("floordiv", scalars.apply("mul", number, self.count), shares)  # type: ignore[no-any-return]

        first = start_of(share)
        self._loop(first, scalars.apply("sub", start_of(scalars.apply("add", share, 1)), first), action)

    def _loop(self, first: Index, count: Index, action: Callable[[Box, Box], None]) -> None:
        def body(step: Value) -> list[Value]:
            corner = self._corner(scalars.apply("add", first, step))
            action(corner, self._extent_at(corner))
            return []

        control.repeat(count, (), body)

    def _corner(self, number: Index) -> Box:
        corner: list[Index] = []
        for count, step in zip(reversed(self._counts), reversed(self.shape), strict=True):
            if count in (0, 1):
                corner.insert(0, 0)
                continue
            corner.insert(0, scalars.apply("mul", scalars.apply("mod", number, count), step))
            number = scalars.apply("floordiv", number, count)
        return tuple(corner)

    def _extent_at(self, corner: Box) -> Box:
        """A constant on each axis that the pieces divide, since backends do better with those."""
        return tuple(
            step
            if step == 1 or (isinstance(extent, int) and extent % step == 0)
            else scalars.apply("min", scalars.apply("sub", extent, start), step)
            for extent, start, step in zip(self._extents, corner, self.shape, strict=True)
        )
