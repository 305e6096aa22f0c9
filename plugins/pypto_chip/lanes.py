"""Gives work to the second vector lane of a mixed kernel: its turn of each loop over the lanes, or its half of tiles.

Each lane computes for itself whatever else it needs, and only the first stores any of that. No signal goes from one
lane to the other, so if one would have to see the other's access to memory before a barrier, the first does it all.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pypto_machine.code import (
    Assign,
    BlockBarrier,
    Code,
    GlobalRef,
    If,
    Instruction,
    Kernel,
    Loop,
    Statement,
    bodies,
    instructions,
    walk,
    with_bodies,
)
from pypto_machine.isa import ranks

from .halves import ByLane, halved
from .liveness import BufferLiveness
from .staging import is_silent


class _Access(NamedTuple):
    """A lane's use of global memory. `kind` is "read", "write" or "add"."""

    lane: int
    memory: int
    kind: str


def _turns(code: Code) -> ByLane:
    """For the loops over the lanes that need no other core. A scalar write could undo the other lane's."""
    found: ByLane = {}
    for loop in (statement for statement in walk(code) if isinstance(statement, Loop) and statement.over_lanes):
        inside = instructions(loop.body)
        if all(map(is_silent, walk(loop.body))) and not any(i.core == "aic" or i.name == "write" for i in inside):
            found[loop] = (Assign(loop.index, 0), *loop.body), (Assign(loop.index, 1), *loop.body)
    return found


def _of_lane(code: Code, by_lane: ByLane, lane: int) -> Iterator[Statement]:
    for statement in code:
        if statement in by_lane:
            yield from by_lane[statement][lane]
        elif not (lane and isinstance(statement, Instruction) and isinstance(statement.target, GlobalRef)):
            yield with_bodies(statement, lambda body: _of_lane(body, by_lane, lane))


class _Meetings:
    """Looks for an access to memory that must come after one of the other lane, with no barrier between them."""

    def __init__(self, kernel: Kernel, by_lane: ByLane, parts: tuple[Code, Code]) -> None:
        self._tensors, self._by_lane = kernel.tensors, by_lane
        self._run_by = [set(instructions(part)) for part in parts]
        self.are_needed = False

    def _accesses(self, statement: Statement) -> Iterator[_Access]:
        for lane, code in enumerate(self._by_lane.get(statement, ((statement,), (statement,)))):
            for each in (each for each in instructions(code) if each in self._run_by[lane] and each.core != "aic"):
                for place in (item for item in (each.target, *each.sources) if isinstance(item, GlobalRef)):
                    tensor = self._tensors[place.tensor]
                    if tensor.memory is not None and not tensor.is_written_once:
                        yield _Access(lane, tensor.memory, (each.mode or "write") if place is each.target else "read")

    def after(self, code: Code, pending: frozenset[_Access]) -> frozenset[_Access]:
        """The accesses since the last barrier."""
        for statement in code:
            if isinstance(statement, BlockBarrier):
                pending = frozenset()
            elif statement in self._by_lane or not bodies(statement):
                own = frozenset(self._accesses(statement))
                self.are_needed |= any(_conflict(earlier, later) for earlier in pending for later in own)
                pending |= own
            elif isinstance(statement, If):
                pending = self.after(statement.then, pending) | self.after(statement.otherwise, pending)
            else:
                pending = self._after_loop(statement, pending)
        return pending

    def _after_loop(self, loop: Statement, pending: frozenset[_Access]) -> frozenset[_Access]:
        while True:  # until another iteration adds nothing
            wider = pending.union(*(self.after(body, pending) for body in bodies(loop)))
            if wider == pending:
                return pending
            pending = wider


def _conflict(a: _Access, b: _Access) -> bool:
    return a.lane != b.lane and a.memory == b.memory and (a.kind != b.kind or a.kind == "write")


def shared(kernel: Kernel, code: Code) -> tuple[Code, Code] | None:
    """A mixed kernel's code as each lane sees it, or None if the first does all the work."""
    if any(each.name in ranks.NAMES for each in instructions(code)) or any(t.may_be_window for t in kernel.tensors):
        return None
    by_lane = _turns(code) or (halved(kernel, code) if kernel.splits else {})
    if not by_lane:
        return None
    first, second = (tuple(_of_lane(code, by_lane, lane)) for lane in (0, 1))
    parts = first, BufferLiveness(second).pruned(second)
    meetings = _Meetings(kernel, by_lane, parts)
    meetings.after(code, frozenset())
    return None if meetings.are_needed else parts
