"""The fences that other ranks rely on, placed in the code of each core.

Writes are *published* (drained, written back and fenced) before a notify, before the core lets another go on that may
notify, and at the end of a kernel that may have written a window. After a wait the core drops its whole cache.
"""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from pypto_core import Span
from pypto_machine.code import (
    BlockBarrier,
    Code,
    GlobalRef,
    Instruction,
    Kernel,
    Loop,
    PipeBarrier,
    Signal,
    Statement,
    While,
    bodies,
    instructions,
    walk,
    with_bodies,
)
from pypto_machine.isa.ranks import NOTIFY, WAIT
from pypto_machine.isa.table import instruction


def _publishing(span: Span | None) -> Code:
    return PipeBarrier("ALL"), instruction("invalidate", None, (), span), instruction("fence", None, (), span)


def _is(statement: Statement, name: str) -> bool:
    return isinstance(statement, Instruction) and statement.name == name


class _Fences:
    """Places the fences of one core. `is_dirty` says that a write may not have been published yet."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._notifies = kernel, kernel.uses(NOTIFY)
        self._is_dirty = False

    def part(self, code: Code) -> Code:
        fenced = tuple(self._block(code))
        has_window = any(self._kernel.tensors[n].may_be_window for n in self._written(code))
        return (*fenced, *_publishing(self._kernel.span)) if self._is_dirty and has_window else fenced

    def _written(self, code: Code) -> set[int]:
        """The tensors that it writes, but for the workspace. A notify publishes its own cell."""
        targets = (each.target for each in instructions(code) if each.name != NOTIFY)
        numbers = {target.tensor for target in targets if isinstance(target, GlobalRef)}
        return {n for n in numbers if self._kernel.tensors[n].memory is not None}

    def _vouches(self, statement: Statement) -> bool:
        """Whether a notify may tell other ranks of all that this core did before it."""
        if isinstance(statement, Signal):
            return self._notifies and (statement.core, statement.sender, statement.about) == ("aic", "aic", "ready")
        return _is(statement, NOTIFY) or (self._notifies and isinstance(statement, BlockBarrier))

    def _block(self, code: Code) -> Iterator[Statement]:
        for statement in code:
            writes = bool(self._written((statement,)))
            # Before a loop of notifies, once is enough.
            if self._is_dirty and not writes and any(map(self._vouches, walk((statement,)))):
                yield from _publishing(getattr(statement, "span", self._kernel.span))
                self._is_dirty = False
            elif _is(statement, NOTIFY):
                yield PipeBarrier("ALL")  # a peer may overwrite what a load is still reading
            if bodies(statement):
                yield self._construct(statement, writes)
                continue
            yield statement
            self._is_dirty |= writes
            if isinstance(statement, Instruction) and statement.name == WAIT:
                yield instruction("invalidate", None, (), statement.span)

    def _construct(self, statement: Statement, writes: bool) -> Statement:
        repeats = isinstance(statement, Loop | While)
        on_entry = self._is_dirty or (repeats and writes)
        on_exit = [self._is_dirty] if repeats else []

        def fenced(body: Code) -> Code:
            self._is_dirty = on_entry
            result = tuple(self._block(body))
            on_exit.append(self._is_dirty)
            return result

        statement = with_bodies(statement, fenced)
        self._is_dirty = any(on_exit)
        return statement


def placed(kernel: Kernel) -> Kernel:
    """The kernel, whose cores are split, with its fences."""
    if not kernel.uses(NOTIFY, WAIT) and not any(tensor.may_be_window for tensor in kernel.tensors):
        return kernel
    return attrs.evolve(kernel, cube=_Fences(kernel).part(kernel.cube), vector=_Fences(kernel).part(kernel.vector))
