"""Single elements that go to global memory through Vec, and not through the scalar unit's cache.

That cache writes back whole lines of 64 bytes, and so undoes what another core or a tile's store put beside the
element. A store from Vec writes only its own bytes.
"""

from __future__ import annotations

from collections.abc import Iterator

from pypto.ops.chips import Chip
from pypto_machine.code import Code, GlobalRef, Instruction, Kernel, Statement, TileRef, instructions, with_bodies
from pypto_machine.scalars import Expr
from pypto_machine.verifier import writes_beside_tiles

from . import strided
from .writer import Writer, finished


def store_element(out: Writer, place: GlobalRef, value: Expr) -> None:
    tile = strided.new(out, (1, 1), place.dtype, "element").tile
    out.emit("set", tile, 0, value)
    out.emit("TSTORE", place, tile)


def _through_vec(write: Instruction, chip: Chip) -> Code:
    out, place, (value,) = Writer(chip), write.target, write.sources
    assert isinstance(place, GlobalRef) and not isinstance(value, GlobalRef | TileRef)
    out.span = write.span
    store_element(out, place, value)
    return finished(out.fragment)


def staged(kernel: Kernel, chip: Chip, *, shares_lines: bool) -> Code:
    """The kernel's body, without a scalar write into memory that it also stores tiles in.

    If it `shares_lines` of the cache with other blocks, no scalar write is left at all.
    """
    writes = [each for each in instructions(kernel.body) if each.name == "write"]
    unsafe: dict[Statement, Code] = {
        write: _through_vec(write, chip) for write in (writes if shares_lines else writes_beside_tiles(kernel))
    }

    def replaced(code: Code) -> Iterator[Statement]:
        for statement in code:
            yield from unsafe.get(statement) or [with_bodies(statement, replaced)]

    return tuple(replaced(kernel.body)) if unsafe else kernel.body
