"""Single elements that go to global memory through Vec, and not through the scalar unit's cache.

That cache writes back whole lines of 64 bytes, and so undoes what another core or a tile's store put beside the
element. A store from Vec writes only its own bytes, but takes a round trip to the memory. So the neighbours that a
loop writes one after another are collected, and stored together.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import attrs

from pypto.ops.chips import Chip
from pypto_machine import code as m
from pypto_machine.code import Code, GlobalRef, Instruction, Kernel, Statement, TileRef, instructions, with_bodies
from pypto_machine.scalars import Expr, Facts, Var, add, calc
from pypto_machine.verifier import writes_beside_tiles

from . import strided
from .writer import Writer, finished

_RUN_BYTES = 256
_UNSEEN = frozenset({"read", "write", "require"})
"""The instructions without tiles by which no other core can learn how far this one has got."""


def store_element(out: Writer, place: GlobalRef, value: Expr) -> None:
    tile = strided.new(out, (1, 1), place.dtype, "element").tile
    out.emit("set", tile, 0, value)
    out.emit("TSTORE", place, tile)


class _Run:
    """Consecutive elements of one tensor that have been written, and are not stored yet."""

    def __init__(self, out: Writer, place: GlobalRef) -> None:
        self._length = _RUN_BYTES // place.dtype.get_byte()
        self._tile = strided.new(out, (1, self._length), place.dtype, "elements").tile
        self._start, self._count = Var("run_start"), Var("run_count", facts=Facts(0, self._length))
        self._place = attrs.evolve(place, offset=self._start)
        out.fragment += [m.Assign(self._start, 0), m.Assign(self._count, 0)]

    def append(self, out: Writer, offset: Expr, value: Expr) -> None:
        offset = out.let("offset", offset)
        is_apart, is_full = calc("ne", offset, add(self._start, self._count)), calc("eq", self._count, self._length)
        with out.when(out.let("", calc("or", is_apart, is_full))):
            self.store(out)
            out.fragment += [m.Assign(self._start, offset), m.Assign(self._count, 0)]
        out.emit("set", self._tile, self._count, value)
        out.fragment.append(m.Assign(self._count, add(self._count, 1)))

    def store(self, out: Writer) -> None:
        out.emit("TSTORE", self._place, self._tile.cut(1, self._count))


def _place_of(write: Instruction) -> GlobalRef:
    assert isinstance(write.target, GlobalRef)
    return write.target


def is_silent(statement: Statement) -> bool:
    """Whether it signals nothing to another core or rank, and hands no work to the other vector lane."""
    if isinstance(statement, Instruction):
        return bool(statement.tiles) or statement.name in _UNSEEN
    if isinstance(statement, m.Loop):
        return not statement.over_lanes
    return isinstance(statement, m.Assign | m.Begin | m.While | m.If)


class _Stager:
    """Replaces the `writes` of one kernel."""

    def __init__(self, kernel: Kernel, writes: set[Instruction], chip: Chip, *, collects: bool) -> None:
        self._tensors, self._writes, self._chip, self._collects = kernel.tensors, writes, chip, collects

    def replaced(self, code: Code, runs: Mapping[int, _Run]) -> Iterator[Statement]:
        """`runs` are those of the loops around the code, by tensor."""
        for statement in code:
            out = Writer(self._chip)
            if isinstance(statement, Instruction) and statement in self._writes:
                self._write(out, statement, runs)
            elif isinstance(statement, m.Loop | m.While) and self._collects:
                self._loop(out, statement, runs)
            else:
                out.fragment.append(with_bodies(statement, lambda body: self.replaced(body, runs)))
            yield from finished(out.fragment)

    def _write(self, out: Writer, write: Instruction, runs: Mapping[int, _Run]) -> None:
        out.span, place, (value,) = write.span, _place_of(write), write.sources
        assert not isinstance(value, GlobalRef | TileRef)
        if place.tensor in runs:
            runs[place.tensor].append(out, place.offset, value)
        else:
            store_element(out, place, value)

    def _loop(self, out: Writer, loop: Statement, runs: Mapping[int, _Run]) -> None:
        firsts = {tensor: write for tensor, write in self._deferrable(loop).items() if tensor not in runs}
        own = {}
        for tensor, write in firsts.items():
            out.span = write.span
            own[tensor] = _Run(out, _place_of(write))
        out.fragment.append(with_bodies(loop, lambda body: self.replaced(body, {**runs, **own})))
        for tensor, run in own.items():
            out.span = firsts[tensor].span
            run.store(out)

    def _deferrable(self, loop: Statement) -> dict[int, Instruction]:
        """The tensors whose writes nothing can see before the loop has ended, each with one of those writes."""
        inside = instructions([loop])
        writes = [each for each in inside if each in self._writes]
        if not writes or not all(map(is_silent, m.walk([loop]))):
            return {}
        uses = [(each, item) for each in inside for item in (each.target, *each.sources) if isinstance(item, GlobalRef)]

        def is_alone(place: GlobalRef) -> bool:
            memory = self._tensors[place.tensor].memory
            return not self._tensors[place.tensor].may_be_window and all(
                each in self._writes and (other.tensor, other.dtype) == (place.tensor, place.dtype)
                for each, other in uses
                if self._tensors[other.tensor].memory == memory
            )

        by_tensor = {_place_of(write).tensor: write for write in reversed(writes)}
        return {tensor: write for tensor, write in by_tensor.items() if is_alone(_place_of(write))}


def staged(kernel: Kernel, chip: Chip, *, shares_lines: bool, collects: bool) -> Code:
    """The kernel's body, without a scalar write into memory that it also stores tiles in.

    If it `shares_lines` of the cache with other blocks, no scalar write is left at all. If it `collects` neighbours,
    that takes a little of Vec.
    """
    writes = [each for each in instructions(kernel.body) if each.name == "write"]
    if unsafe := set(writes if shares_lines else writes_beside_tiles(kernel)):
        return tuple(_Stager(kernel, unsafe, chip, collects=collects).replaced(kernel.body, {}))
    return kernel.body
