"""The columns of the instruction table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import attrs

from pypto.ops.chips import Chip
from pypto_core import DataType

from ..code import Destination, GlobalRef, Instruction, Operand, TileRef
from .costs import Cost
from .meanings import Meaning
from .spellings import Spelling, plain


class Limit(NamedTuple):
    """A condition on an instruction, beyond the kinds and dtypes of its operands."""

    problem: Callable[[Instruction, Chip], str]
    """What is wrong, or ""."""
    fix: str = ""
    """What the user can do, if a program can break the limit. Without one, the lowering has to keep it."""
    band: Callable[[Instruction, Chip], int | None] | None = None
    """If cutting the instruction into bands of rows mends it: their height, or None if it is within the limit."""
    strip: Callable[[Instruction, Chip], int | None] | None = None
    """The same for strips of columns: their width."""


@attrs.frozen(eq=False)
class Opcode:
    """All that is known of one instruction. Where its forms differ in more than their operands, each has a row."""

    name: str
    """PTO-ISA's name. One in lower case is the scalar unit's work, or several transfers."""
    operands: tuple[str, ...]
    """The ways to give it operands, as `signature` writes them."""
    pipe: str
    dtypes: Mapping[str, frozenset[DataType]]
    """What it works on, by instruction set."""
    meaning: Meaning
    cost: Cost
    spelling: Spelling = plain
    limits: tuple[Limit, ...] = ()
    modes: tuple[str, ...] | None = ("",)
    """What `Instruction.mode` may be. None allows any text."""
    in_place: bool = False
    """Whether its target may be exactly one of its sources."""
    goes_by_rows: bool = False
    """Whether each row of its target follows from the same row of its sources, or from one that serves all rows."""
    typed_operand: int = 0
    """Which operand `dtypes` is about, counting the tiles and tensors among its sources and then its target."""
    may_be_empty: bool = False
    """Whether its tile's valid part may be empty, so that it has to be skipped. The lowering guards the others."""
    on_both_cores: bool = False
    """Whether in a mixed kernel it may run on the cube and on the vector core alike."""


def _kind(item: Operand) -> str:
    if isinstance(item, TileRef):
        return item.kind
    return "Global" if isinstance(item, GlobalRef) else "n"


def signature(target: Destination, sources: Sequence[Operand], scratch: TileRef | None) -> str:
    """The kinds of an instruction's operands, such as "Column = Vec scratch". "n" is a scalar."""
    words = ["none" if target is None else _kind(target), "=", *map(_kind, sources)]
    if scratch:
        words.append("scratch" if scratch.kind == "Vec" else scratch.kind)
    return " ".join(words)
