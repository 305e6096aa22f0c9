"""Runs the strands of one task in turn, each until it has to wait for another."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Generator, Iterable
from typing import Any

import attrs

from pypto.ops import primitives as prim
from pypto_core import Op, RunError, Site
from pypto_tasks.windows import Wait

from .observing import Observing
from .rank_ops import rank_of, wait_of

Waiting = tuple[Op, tuple[Any, ...]]


@attrs.define(eq=False)
class Strand:
    """One block of a task, or one member of a block. It is the context of a translated kernel."""

    block: int
    blocks: int
    member: int = 0
    observing: Observing | None = attrs.field(default=None, init=False)
    site: Site | None = attrs.field(default=None, init=False)

    def side_by_side(self, loop: Op, indices: range) -> Iterable[int]:
        return indices

    def signal(self) -> Any:
        """What a strand that waits for this one gets to know."""

    def resume(self, signals: list[Any]) -> None:
        """It has waited for the strands that gave these signals."""

    def pass_wait(self, op: Op, wait: Wait) -> None:
        """Its wait for a cell of a signal is over."""


@attrs.define
class _Pipe:
    """The slots between two members of a block. A slot is occupied from its push until it is freed."""

    tiles: deque[tuple[Any, Any]] = attrs.field(factory=deque)
    occupied: int = 0
    freed: deque[Any] = attrs.field(factory=deque)
    pushed: int = 0


_BLOCKED = object()


class Scheduler:
    """Runs strands that wait for each other at barriers and pipes, and for other ranks at signals."""

    def __init__(self, kernel: str, strands: dict[Strand, Generator[Waiting, Any, None]]) -> None:
        self._kernel, self._strands = kernel, strands
        self._waiting: dict[Strand, Waiting] = {}
        self._pipes: defaultdict[tuple[int, int], _Pipe] = defaultdict(_Pipe)

    def run(self) -> None:
        for strand in self._strands:
            self._advance(strand, None)
        while self._waiting:
            moved = self._open_barrier()
            for strand in list(self._waiting):
                while strand in self._waiting and (answer := self._try(strand)) is not _BLOCKED:
                    self._advance(strand, answer)
                    moved = True
            if not moved:
                self._await_other_ranks()

    def _await_other_ranks(self) -> None:
        at_signals = [(op, args) for op, args in self._waiting.values() if op.definition is prim.signal_wait]
        if not at_signals:
            raise self._deadlock()
        rank_of(at_signals[0][0]).wait([wait_of(op, *args) for op, args in at_signals])

    def _advance(self, strand: Strand, answer: Any) -> None:
        try:
            self._waiting[strand] = self._strands[strand].send(answer)
        except StopIteration:
            self._waiting.pop(strand, None)

    def _at_barrier(self, strand: Strand, members: tuple[int, ...]) -> bool:
        op = self._waiting[strand][0] if strand in self._waiting else None
        return op is not None and op.definition is prim.barrier and op["members"] == members

    def _open_barrier(self) -> bool:
        for members in {op["members"] for op, _ in self._waiting.values() if op.definition is prim.barrier}:
            party = [strand for strand in self._strands if strand.member in members]
            if party and all(self._at_barrier(strand, members) for strand in party):
                signals = [strand.signal() for strand in party]
                for strand in party:
                    strand.resume(signals)
                    self._advance(strand, None)
                return True
        return False

    def _try(self, strand: Strand) -> Any:
        """The answer to what a strand waits for, if it can go on by itself."""
        op, args = self._waiting[strand]
        if op.definition is prim.barrier:
            return _BLOCKED
        if op.definition is prim.signal_wait:
            if not (wait := wait_of(op, *args)).passes():
                return _BLOCKED
            strand.pass_wait(op, wait)
            return None
        pipe = self._pipes[strand.block, op["pipe"]]
        if op.definition is prim.pipe_push:
            if pipe.occupied >= op["depth"]:
                return _BLOCKED
            if pipe.pushed >= op["depth"]:
                strand.resume([pipe.freed.popleft()])
            pipe.tiles.append((args[0], strand.signal()))
            pipe.occupied += 1
            pipe.pushed += 1
            return None
        if op.definition is prim.pipe_free:
            if pipe.occupied == len(pipe.tiles):
                raise RunError("this frees a slot that no pop holds", op.span, fix="free each popped tile once")
            pipe.occupied -= 1
            pipe.freed.append(strand.signal())
            return None
        if not pipe.tiles:
            return _BLOCKED
        tile, signal = pipe.tiles.popleft()
        if (tile.shape, tile.dtype) != (op["shape"], op["dtype"].numpy):
            cause = f"this pops a {op.result.type}, and the tile that was pushed is {list(tile.shape)} of {tile.dtype}"
            raise RunError(cause, op.span, fix="give both ends one type")
        strand.resume([signal])
        return tile

    def _deadlock(self) -> RunError:
        notes: dict[Op, str] = {}
        for strand, (op, _) in self._waiting.items():
            if op not in notes:
                notes[op] = f"{self._title(strand)} waits here {self._reason(strand, op)}"
        (first, note), *others = notes.items()
        return RunError(
            f"deadlock in `{self._kernel}`: {note}",
            first.span,
            related=[(op.span, text) for op, text in others],
            fix="let every block reach each barrier, and match each push with one pop and one free",
            code="deadlock",
        )

    def _title(self, strand: Strand) -> str:
        alone = all(other.member == 0 for other in self._strands)
        return f"block {strand.block}" if alone else f"member {strand.member} of block {strand.block}"

    def _reason(self, strand: Strand, op: Op) -> str:
        if op.definition is prim.barrier:
            party = [other for other in self._strands if other.member in op["members"]]
            others = [other for other in party if not self._at_barrier(other, op["members"])]
            purpose = "at a barrier for"
        else:
            others = [other for other in self._strands if other.block == strand.block and other is not strand]
            purpose = "for a tile from" if op.definition is prim.pipe_pop else "for a slot to be freed by"
        states = [f"{self._title(o)} (which {'waits too' if o in self._waiting else 'has ended'})" for o in others[:3]]
        return f"{purpose} {', '.join(states) or 'nobody'}" + (f" and {len(others) - 3} more" if others[3:] else "")
