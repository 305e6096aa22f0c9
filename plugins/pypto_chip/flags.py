"""PlaceFlags: orders the pipes of a core, from the addresses that its instructions touch.

A flag is set right after the last instruction that another pipe must wait for, and awaited right before the first
that needs it. Both ends stand in one block, in which a loop or a branch counts as one step, so they pair up on every
path. A flag from one iteration to the next is set once before its loop, and awaited once after it.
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
        memory = self._kernel.tensors[item.tensor].memory if isinstance(item, GlobalRef) else None
        return 0 if memory is None else 1 << len(self._cuts) + memory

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


def _edges(steps: list[_Step], chip: Chip, *, repeats: bool) -> list[_Edge]:
    """In a loop, an edge whose `after` is not less than its `before` leads into the next iteration."""
    count, edges = len(steps), defaultdict[int, list[_Edge]](list)
    clocks: defaultdict[str, Clock] = defaultdict(dict)
    history: list[dict[str, Clock]] = []
    visits: defaultdict[str, list[int]] = defaultdict(list)

    def learn(source: str, target: str, after: int) -> None:
        known = {**history[after].get(source, {}), source: after}
        clocks[target] = {pipe: max(n, clocks[target].get(pipe, -1)) for pipe, n in (clocks[target] | known).items()}

    def last_hazard(source: str, target: str, reads: int, writes: int) -> int:
        for n in reversed(visits[source]):
            if n <= clocks[target].get(source, -1):
                break
            earlier_reads, earlier_writes = steps[n % count].touched[source]
            if earlier_writes & (reads | writes) or earlier_reads & writes:
                return n
        return -1

    for now in range(2 * count if repeats else count):
        place = now % count
        for edge in edges[place]:
            learn(edge.source, edge.target, edge.after + count)
        for target, (reads, writes) in steps[place].touched.items():
            sources = [pipe for pipe in visits if pipe != target or pipe not in chip.in_order_pipes]
            # The latest first, since waiting for that often implies the others.
            while True:  # until no hazard is left
                after, source = max(((last_hazard(p, target, reads, writes), p) for p in sources), default=(-1, ""))
                if after < 0:
                    break
                edges[place].append(_Edge(source, target, after % count, place))
                learn(source, target, now - 1 if source == target else after)
        for pipe in steps[place].touched:
            visits[pipe].append(now)
        history.append({pipe: clocks[pipe] for pipe in steps[place].touched})
    return [edge for place in range(count) for edge in edges[place]]


class _Flags:
    """The flags of one block."""

    def __init__(self, steps: list[_Step], edges: list[_Edge], chip: Chip, *, brief: bool = False) -> None:
        self._steps = steps
        self._brief_event = chip.event_ids - 1
        """For a flag that is awaited as soon as it is set. It is therefore always free."""
        self._before: list[list[Statement]] = [[] for _ in steps]
        self._after: list[list[Statement]] = [[] for _ in steps]
        self._gaps: defaultdict[Route, list[int]] = defaultdict(lambda: [0] * len(steps))
        self.carried: list[Flag] = []
        self.events: defaultdict[Route, int] = defaultdict(int)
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

    def block(self, code: Code, *, repeats: bool = False) -> tuple[_Step, list[Flag]]:
        steps = list(map(self._step, code))
        flags = _Flags(steps, _edges(steps, self._chip, repeats=repeats), self._chip)
        return _together(flags.code(), [*steps, _Step((), {}, flags.events)]), flags.carried

    def _step(self, statement: Statement) -> _Step:
        if isinstance(statement, Instruction):
            return _Step((statement,), {statement.pipe: self._cells.touched(statement)}, {})
        if isinstance(statement, If):
            arms = [self.block(arm)[0] for arm in (statement.then, statement.otherwise)]
            return _together((If(statement.condition, arms[0].code, arms[1].code),), arms)
        if isinstance(statement, Loop):
            body, carried = self.block(statement.body, repeats=True)
            waits = (attrs.evolve(flag, action="wait") for flag in carried)
            return body._replace(code=(*map(attrs.evolve, carried), attrs.evolve(statement, body=body.code), *waits))
        if isinstance(statement, While):
            # It leaves in the middle, where no flag may be open.
            steps, middle = list(map(self._step, (*statement.test, *statement.body))), len(statement.test)
            flags = _Flags(steps, _edges(steps, self._chip, repeats=True), self._chip, brief=True)
            loop = While(flags.code(slice(middle)), statement.condition, flags.code(slice(middle, None)))
            return _together((loop,), steps)
        return _Step((statement,), {}, {})


def run(kernel: Kernel, chip: Chip) -> Kernel:
    def ordered(code: Code) -> Code:
        return _Synchroniser(kernel, code, chip).block(code)[0].code

    return attrs.evolve(kernel, cube=ordered(kernel.cube), vector=ordered(kernel.vector))
