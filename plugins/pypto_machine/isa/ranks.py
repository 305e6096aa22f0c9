"""The instructions that reach other ranks: what they do in NumPy, and how they are written in C++.

In NumPy a context is the address of the rank's own copy of the domain, and all copies lie in this process.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from pypto_core import Array
from pypto_tasks import windows
from pypto_tasks.regions import address_of

from ..code import GlobalRef, Instruction
from ..scalars import Expr, Var
from .spellings import Speller, Spelling
from .state import CoreState

NOTIFY, WAIT, DEFERRED_WAIT = "TNOTIFY", "TWAIT", "defer_wait"
NAMES = ("rank_in", "rank_count", "peer_distance", NOTIFY, WAIT, DEFERRED_WAIT)
"""Of all the instructions of this module."""


def _domain(core: CoreState, context: Expr) -> tuple[int, Sequence[Array | None]]:
    return windows.running_rank("", None).windows.copies_at(core.value(context))


def _assign(core: CoreState, instruction: Instruction, number: int) -> None:
    assert isinstance(instruction.target, Var)
    core.variables[instruction.target] = number


def rank_in(core: CoreState, instruction: Instruction, context: Expr) -> None:
    rank, _ = _domain(core, context)
    _assign(core, instruction, rank)


def rank_count(core: CoreState, instruction: Instruction, context: Expr) -> None:
    _, copies = _domain(core, context)
    _assign(core, instruction, len(copies))


def peer_distance(core: CoreState, instruction: Instruction, context: Expr, peer: Expr) -> None:
    """Its mode is the window's name, for the error of a peer that does not exist."""
    (_, copies), rank = _domain(core, context), core.value(peer)
    if not 0 <= rank < len(copies):
        raise windows.no_peer(instruction.mode, rank, len(copies), None)
    theirs = copies[rank]
    assert theirs is not None
    _assign(core, instruction, address_of(theirs) - core.value(context))


def notify(core: CoreState, instruction: Instruction, value: Expr) -> None:
    assert isinstance(instruction.target, GlobalRef)
    windows.notify(core.rows(instruction.target, (1, 1)), core.value(value), add=instruction.mode == "add")


def wait_of(core: CoreState, instruction: Instruction) -> windows.Wait:
    """What a wait waits for. It changes nothing, so pausing there is left to whoever runs the core."""
    place, expected = instruction.sources
    assert isinstance(place, GlobalRef) and isinstance(expected, Expr)
    name, tensor = core.tensor_of(place)
    is_plain = tensor.dtype == place.dtype.numpy and tensor.flags.c_contiguous
    cell, offset = core.rows(place, (1, 1)), core.value(place.offset)
    indices = tuple(map(int, np.unravel_index(offset, tensor.shape))) if is_plain else (offset,)
    is_deferred = instruction.name == DEFERRED_WAIT
    return windows.Wait(cell, name, indices, instruction.mode, core.value(expected), is_deferred, instruction.span)


def query(cpp: Speller, instruction: Instruction, *more: str) -> str:
    """Of an instruction that reads a context."""
    args = ", ".join([*map(cpp.operand, instruction.sources), *more])
    return f"{cpp.operand(instruction.target)} = {instruction.name}({args})"


def query_of_a_peer(cpp: Speller, instruction: Instruction) -> str:
    cause = f"this peer is out of bounds for the domain of `{instruction.mode or 'the window'}`"
    return query(cpp, instruction, cpp.message(attrs.evolve(instruction, mode=cause)))


def on_a_cell(function: str, **modes: str) -> Spelling:
    """A call with the cell's address, the number, and what `modes` gives for the instruction's mode."""

    def spelling(cpp: Speller, instruction: Instruction) -> str:
        cell, number = (item for item in (instruction.target, *instruction.sources) if item is not None)
        assert isinstance(cell, GlobalRef)
        return f"{function}({cpp.pointer(cell)}, {cpp.operand(number)}, {modes[instruction.mode]})"

    return spelling
