"""PlaceFlags: orders the pipes of a core, from the addresses that its instructions touch.

A flag is set right after the last instruction that another pipe must wait for, and awaited right before the first
that needs it. Both ends stand in one block, in which a loop or a branch counts as one step, so they pair up on every
path. A flag from one iteration to the next is set once before its loop, and awaited once after it. Where event ids
allow, it stays open throughout the loops around that one, so that the pipes need not drain between its runs.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from typing import NamedTuple

import attrs

from pypto.ops.chips import Chip
from pypto_machine.code import (
    Code,
    Flag,
    GlobalRef,
    If,
    Instruction,
    Kernel,
    Loop,
    PipeBarrier,
    Statement,
    TileRef,
    While,
    instructions,
)

Route = tuple[str, str]
Clock = dict[str, int]
"""For each pipe, the last step whose work on it is known to be done."""


class _Step(NamedTuple):
    """A statement of a block, with the flags inside it in place."""

    code: Code
    touched: dict[str, tuple[int, int]]
    """By pipe, the cells of memory that it reads and writes, as bits."""
    events: dict[Route, int]
    """The event ids in use inside it, as bits."""
    implied: frozenset[Route] = frozenset()
    """The (source, target) for which, on every path, the target's work in it ends after all of the source's."""
    open_flags: tuple[Flag, ...] = ()
    """Of a loop: those that have to be set before it, and awaited after it."""
    orders_itself: bool = False
    """Whether its flags order one run of it after the one before, as a loop's do while they stay open."""

    def closed(self) -> _Step:
        waits = (attrs.evolve(flag, action="wait") for flag in self.open_flags)
        code = (*map(attrs.evolve, self.open_flags), *self.code, *waits)
        return self._replace(code=code, open_flags=(), orders_itself=False)


class _Edge(NamedTuple):
    """The pipe `target` must not start step `before` until `source` has finished step `after`."""

    source: str
    target: str
    after: int
    before: int


class _Cells:
    """Cuts each memory at every buffer's ends, so that overlap is a test of bits."""

    def __init__(self, kernel: Kernel, code: Code) -> None:
        self._kernel = kernel
        buffers = {tile.buffer for instruction in instructions(code) for tile in instruction.tiles}
        self._cuts = sorted({(b.space, end) for b in buffers for end in (b.address, b.address + b.size)})

    def of(self, item: object) -> int:
        if isinstance(item, TileRef):
            buffer = item.buffer
            first, last = (bisect.bisect_left(self._cuts, (buffer.space, buffer.address + n)) for n in (0, buffer.size))
            return (1 << last) - (1 << first)
        tensor = self._kernel.tensors[item.tensor] if isinstance(item, GlobalRef) else None
        if tensor is None or tensor.memory is None or tensor.is_written_once:
            return 0
        return 1 << len(self._cuts) + tensor.memory

    def touched(self, instruction: Instruction) -> tuple[int, int]:
        reads = 0
        for source in instruction.sources:
            reads |= self.of(source)
        return reads, self.of(instruction.target) | self.of(instruction.scratch)


def _together(code: Code, steps: list[_Step]) -> _Step:
    touched: dict[str, tuple[int, int]] = {}
    events: defaultdict[Route, int] = defaultdict(int)
    for step in steps:
        for pipe, (reads, writes) in step.touched.items():
            old = touched.get(pipe, (0, 0))
            touched[pipe] = old[0] | reads, old[1] | writes
        for route, used in step.events.items():
            events[route] |= used
    return _Step(code, touched, events)


class _Ordering:
    """The edges that the steps of a block need.

    If it `repeats`, an edge whose `after` is not less than its `before` leads into the next iteration.
    """

    def __init__(self, steps: list[_Step], chip: Chip, *, repeats: bool) -> None:
        self._steps, self._chip = steps, chip
        self._edges: list[list[_Edge]] = [[] for _ in steps]
        self._clocks: defaultdict[str, Clock] = defaultdict(dict)
        self._history: list[dict[str, Clock]] = []
        """After each step, the clocks of its pipes."""
        self._visits: defaultdict[str, list[int]] = defaultdict(list)
        self._go_through()
        self.implied = frozenset(
            (source, target)
            for source, visits in self._visits.items()
            for target in self._visits
            if source != target and self._clocks[target].get(source, -1) >= visits[-1]
        )
        """As `_Step.implied`."""
        if repeats:
            self._go_through()
        self.edges = [edge for edges in self._edges for edge in edges]

    def _go_through(self) -> None:
        for place, step in enumerate(self._steps):
            now = len(self._history)
            for edge in self._edges[place]:
                self._learn(edge.source, edge.target, edge.after + len(self._steps))
            for target in step.touched:
                self._order(target, place, now)
            for pipe in step.touched:
                self._visits[pipe].append(now)
            for source, target in step.implied:
                self._clocks[target] = self._clocks[target] | {source: now}
            self._history.append({pipe: self._clocks[pipe] for pipe in step.touched})

    def _order(self, target: str, place: int, now: int) -> None:
        sources = [pipe for pipe in self._visits if pipe != target or pipe not in self._chip.in_order_pipes]
        # The latest first, since waiting for that often implies the others.
        while True:  # until no hazard is left
            after, source = max(((self._last_hazard(pipe, target, place), pipe) for pipe in sources), default=(-1, ""))
            if after < 0:
                return
            self._edges[place].append(_Edge(source, target, after % len(self._steps), place))
            self._learn(source, target, now - 1 if source == target else after)

    def _learn(self, source: str, target: str, after: int) -> None:
        known, clock = {**self._history[after].get(source, {}), source: after}, self._clocks[target]
        self._clocks[target] = {pipe: max(n, clock.get(pipe, -1)) for pipe, n in (clock | known).items()}

    def _last_hazard(self, source: str, target: str, place: int) -> int:
        step = self._steps[place]
        reads, writes = step.touched[target]
        for n in reversed(self._visits[source]):
            if n <= self._clocks[target].get(source, -1):
                break
            earlier = self._steps[n % len(self._steps)]
            earlier_reads, earlier_writes = earlier.touched[source]
            is_hazard = earlier_writes & (reads | writes) or earlier_reads & writes
            if is_hazard and not (earlier is step and step.orders_itself):
                return n
        return -1


class _Flags:
    """The flags of one block."""

    def __init__(self, steps: list[_Step], edges: list[_Edge], chip: Chip, *, brief: bool = False) -> None:
        self._steps = steps
        self._brief_event = chip.event_ids - 1
        """For a flag that is awaited as soon as it is set. It is therefore always free."""
        self._before: list[list[Statement]] = [[] for _ in steps]
        self._after: list[list[Statement]] = [[] for _ in steps]
        self._gaps: defaultdict[Route, list[int]] = defaultdict(lambda: [0] * len(steps))
        self.carried = [flag for step in steps for flag in step.open_flags]
        self.events: defaultdict[Route, int] = defaultdict(int)
        for flag in self.carried:
            route = flag.source, flag.target
            self._gaps[route] = [used | 1 << flag.event for used in self._gaps[route]]
        for edge in sorted(edges, key=lambda edge: edge.after >= edge.before):
            self._place(edge, brief)

    def _place(self, edge: _Edge, brief: bool) -> None:
        source, target, after, before = edge
        if source == target:
            self._before[before].append(PipeBarrier(source))
            return
        # The vendor's instructions use flags to and from the scalar pipe inside, so none of ours may be open there.
        event = None if brief or "S" in (source, target) else self._free_event(edge)
        flag = Flag("set", source, target, self._brief_event if event is None else event)
        if event is None:
            self._before[before].append(flag)
        else:
            self._after[after].append(flag)
            if after >= before:
                self.carried.append(flag)
        self._before[before].append(attrs.evolve(flag, action="wait"))

    def _free_event(self, edge: _Edge) -> int | None:
        route, is_carried = (edge.source, edge.target), edge.after >= edge.before
        span = range(len(self._steps)) if is_carried else range(edge.after, edge.before)
        gaps, used = self._gaps[route], 0
        for n in span:
            used |= gaps[n] | (self._steps[n].events.get(route, 0) if is_carried or n > edge.after else 0)
        event = next((n for n in range(self._brief_event) if not used >> n & 1), None)
        if event is not None:
            self.events[route] |= 1 << event
            for n in span:
                gaps[n] |= 1 << event
        return event

    def code(self, part: slice = slice(None)) -> Code:
        rows = list(zip(self._before, self._steps, self._after, strict=True))[part]
        return tuple(statement for before, step, after in rows for statement in (*before, *step.code, *after))


class _Synchroniser:
    """Places the flags of one core, from the innermost block outward."""

    def __init__(self, kernel: Kernel, code: Code, chip: Chip) -> None:
        self._cells, self._chip = _Cells(kernel, code), chip

    def block(self, code: Code, *, repeats: bool = False) -> _Step:
        steps = list(map(self._step, code))
        steps = [step if repeats and _may_stay_open(step, steps) else step.closed() for step in steps]
        ordering = _Ordering(steps, self._chip, repeats=repeats)
        flags = _Flags(steps, ordering.edges, self._chip)
        whole = _together(flags.code(), [*steps, _Step((), {}, flags.events)])
        return whole._replace(implied=ordering.implied, open_flags=tuple(flags.carried))

    def _step(self, statement: Statement) -> _Step:
        if isinstance(statement, Instruction):
            return _Step((statement,), {statement.pipe: self._cells.touched(statement)}, {})
        if isinstance(statement, If):
            then, otherwise = self.block(statement.then), self.block(statement.otherwise)
            both = _together((If(statement.condition, then.code, otherwise.code),), [then, otherwise])
            return both._replace(implied=then.implied & otherwise.implied)
        if isinstance(statement, Loop):
            body = self.block(statement.body, repeats=True)
            loop = attrs.evolve(statement, body=body.code)
            return body._replace(code=(loop,), implied=frozenset(), orders_itself=True)
        if isinstance(statement, While):
            # It leaves in the middle, where no flag may be open.
            steps = [self._step(inner).closed() for inner in (*statement.test, *statement.body)]
            flags = _Flags(steps, _Ordering(steps, self._chip, repeats=True).edges, self._chip, brief=True)
            middle = len(statement.test)
            code = (While(flags.code(slice(middle)), statement.condition, flags.code(slice(middle, None))),)
            return _together(code, steps)
        return _Step((statement,), {}, {})


def _may_stay_open(loop: _Step, steps: list[_Step]) -> bool:
    """Whether no other step of its block uses the event ids of its open flags."""
    return not any(
        step.events.get((flag.source, flag.target), 0) >> flag.event & 1
        for flag in loop.open_flags
        for step in steps
        if step is not loop
    )


def run(kernel: Kernel, chip: Chip) -> Kernel:
    def ordered(code: Code) -> Code:
        return _Synchroniser(kernel, code, chip).block(code).code

    return attrs.evolve(kernel, cube=ordered(kernel.cube), vector=ordered(kernel.vector), spare=ordered(kernel.spare))
