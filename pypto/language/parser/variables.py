"""What each name and each tile holds at one point of a body. This is the only place where a tile changes in place."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import attrs

from pypto_core import Error, ProgramError, Value, current_builder

from .items import UNBOUND, RunTime, Tile, Unusable, run_time_parts

_HOLD_NO_TILE = (RunTime, int, bool, type(None))


@attrs.define
class Variables:
    """The state on one path."""

    names: dict[str, Any] = attrs.field(factory=dict)
    contents: dict[int, Value | Unusable] = attrs.field(factory=dict)
    """By serial number, each tile that no longer has its first content."""

    def copy(self) -> Variables:
        return Variables(dict(self.names), dict(self.contents))

    def get(self, name: str) -> Any:
        return self.names.get(name, UNBOUND)

    def peek(self, item: RunTime) -> Value | Unusable:
        """What an item holds now, even if it cannot be read."""
        return self.contents.get(item.serial, item.value) if isinstance(item, Tile) else item.value

    def content(self, item: RunTime) -> Value:
        """The IR value that stands for an item now."""
        found = self.peek(item)
        if isinstance(found, Unusable):
            found.refuse()
        return found

    def tiles(self, names: Iterable[str], others: Any = ()) -> dict[int, Tile]:
        """The tiles that these names and items hold, by serial number."""
        items = (*(item for item in map(self.names.get, names) if type(item) not in _HOLD_NO_TILE), others)
        return {part.serial: part for part in run_time_parts(items) if isinstance(part, Tile)}

    def change(self, tile: Tile, content: Value) -> None:
        """Give a tile a new content, under all its names."""
        content.name = content.name or tile.value.name
        self.contents[tile.serial] = content
        tile.fallback = None
        if tile.lookalikes:
            cause = "whether this tile was changed in place, under another name, depends on the path that the run takes"
            fix = "give that name a copy of its own, such as `t * 1`"
            self._spoil(tile.lookalikes, ProgramError(cause, current_builder().span, fix=fix))

    def spoil(self, tile: Tile, error: Error) -> None:
        """Make reading a tile an error, under all the names that it may have."""
        self._spoil({tile.serial, *tile.lookalikes}, error)

    def _spoil(self, serials: set[int], error: Error) -> None:
        self.contents.update(dict.fromkeys(serials, Unusable(error)))


def note_lookalike(tile: Tile, other: Tile) -> None:
    """Record that two tiles are one object on some path."""
    tile.may_be({other.serial})
    other.may_be({tile.serial})
