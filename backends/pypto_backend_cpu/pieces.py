"""Object code by kernel. A piece of C is known by its text, which holds no name, line or file of the user's.

Starting the compiler costs as much as a small kernel, so the pieces that the cache lacks are compiled together, in
units. A unit is a cache entry, with an alias for each of its pieces. A later program links the units that hold its
pieces, and the linker drops the rest of them.
"""

from __future__ import annotations

import collections
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pypto import cache

from .background import cpu_count
from .kernels.emitter import PRELUDE, KernelCode, Needs
from .support import headers_key
from .toolchain import digest
from .workshop import Workshop

OWN_SYMBOL = "pt_this_piece"
"""What a piece's text calls itself, until its symbol is known."""

_OBJECT = "program.o"
_LEAST_UNIT_CHARACTERS = 4_000
"""Below this much C, starting another compiler costs more than it saves."""
_MOST_UNIT_CHARACTERS = 100_000
"""Several units for each core even out their loads, and keep the compiler's memory small."""


class Piece(NamedTuple):
    """A kernel's C, which defines one symbol, and otherwise only statics."""

    symbol: str
    text: str
    needs: Needs
    is_quick: bool
    """Whether it is compiled with little optimisation."""

    @property
    def alias(self) -> str:
        return f"{self.symbol}-quick" if self.is_quick else self.symbol


def piece_of(code: KernelCode, *, is_quick: bool) -> Piece:
    """Name a kernel after all that shapes its object code."""
    parts = [headers_key(), PRELUDE, code.text, *code.needs.plugin_sources]
    if any(re.search(r"#\s*(include|import|embed)|incbin", source) for source in code.needs.plugin_sources):
        parts.append(os.urandom(16).hex())  # it reads a file, which no key of ours covers
    symbol = f"kernel_{digest(*parts)}"
    return Piece(symbol, code.text.replace(OWN_SYMBOL, symbol), code.needs, is_quick)


def text_of(pieces: Sequence[Piece]) -> str:
    """One translation unit."""
    plugin_sources = dict.fromkeys(source for piece in pieces for source in piece.needs.plugin_sources)
    return "\n".join([PRELUDE, *plugin_sources, *(piece.text for piece in pieces)])


def objects_of(pieces: Sequence[Piece], workshop: Workshop, root: Path) -> list[Path]:
    """Object files that hold these pieces, from the cache at `root` or yet to be made.

    Of two definitions the linker takes the first, so those that must be optimised come first.
    """
    found = cache.aliased({name for piece in pieces for name in (piece.symbol, piece.alias)}, root)
    objects = []
    for is_quick in (False, True):
        units = {
            piece: found.get(piece.symbol) or found.get(piece.alias) for piece in pieces if piece.is_quick == is_quick
        }
        for unit in filter(None, dict.fromkeys(units.values())):
            objects += [workshop.take(unit / _OBJECT)]
        for missing in _units(piece for piece, unit in units.items() if not unit):
            aliases = [piece.alias for piece in missing]
            objects.append(workshop.compile(workshop.write(text_of(missing)), is_quick=is_quick))
            workshop.keep(f"unit-{digest(*aliases)}", objects[-1:], root, aliases)
    return objects


def _units(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Spread pieces evenly. Those in one unit need the same, so none brings along what another's key does not cover."""
    alike = collections.defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: len(piece.text), reverse=True):
        alike[piece.needs].append(piece)
    for group in alike.values():
        characters, cpus = sum(len(piece.text) for piece in group), cpu_count()
        rounds = -(-characters // (cpus * _MOST_UNIT_CHARACTERS))
        count = max(1, min(cpus * rounds, len(group), characters // _LEAST_UNIT_CHARACTERS))
        units: list[list[Piece]] = [[] for _ in range(count)]
        sizes = [0] * count
        for piece in group:
            smallest = sizes.index(min(sizes))
            units[smallest].append(piece)
            sizes[smallest] += len(piece.text)
        yield from units
