"""What fills a kernel's on-chip buffers. The checker knows the least that it needs, and an estimate its addresses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pypto_core import Function, Span

from .record import PlacedTile
from .sources import Sources


def _covered(tiles: Sequence[PlacedTile]) -> int:
    """Tiles that are not live at once may share bytes, which count once."""
    covered = end = 0
    for tile in sorted(tiles, key=lambda tile: tile.address):
        covered += max(0, tile.address + tile.size - max(end, tile.address))
        end = max(end, tile.address + tile.size)
    return covered


def _tile(tile: PlacedTile, sources: Sources) -> dict[str, Any]:
    name = tile.name or sources.text_at(tile.span) or "a tile of the compiler's"
    return {"name": name, "place": sources.place(tile.span), "address": tile.address, "size": tile.size}


def buffers_of(
    kernel: Function | None, placed: Sequence[PlacedTile], capacity: Mapping[str, int], sources: Sources
) -> dict[str, Any]:
    """By memory space. `capacity` is needed only for the spaces of the `placed` tiles."""
    buffers: dict[str, Any] = {}
    for space in dict.fromkeys(tile.space for tile in placed):
        own = sorted((tile for tile in placed if tile.space == space), key=lambda tile: (tile.address, -tile.size))
        tiles = [_tile(tile, sources) for tile in own]
        buffers[space] = {"capacity": capacity[space], "placed": {"bytes": _covered(own), "tiles": tiles}}
    for space, room, peak, _, live in kernel.attributes.get("memory", ()) if kernel else ():
        tiles, address = [], 0
        for name, size, file, line in live:
            tiles.append(_tile(PlacedTile(name, Span(file, line) if file else None, space, address, size), sources))
            address += size
        buffers.setdefault(space, {"capacity": room})["needed"] = {"bytes": peak, "tiles": tiles}
    return buffers
