"""Finds data that the cube and the vector part of one kernel hand each other through a tensor, with nothing between.

The two run on different cores. A barrier or an event orders them, and so does a tile that crosses from one to the
other. Our Ascend backend adds the missing signals; upstream's compiler adds them only where the vector part loads what
the cube's one store has written, in the same block or in one within it.
"""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from pypto.findings import Finding
from pypto.ops import primitives as prim
from pypto_core import Aliases, Block, Function, Op, Span, Value, values_in
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import Region

from .log import Log, region_text
from .order import WatchedStrand
from .races import CONFLICTS, Access

CUBE, VECTOR = "cube", "vector"
_OTHER = {CUBE: VECTOR, VECTOR: CUBE}
_ON_EITHER_CORE = (prim.move, prim.reshape, prim.permute, prim.window, prim.insert, prim.convert, prim.broadcast)
"""A tile stays on its core through these."""
_BLANKS = (prim.empty, prim.fill)
_STORES = (prim.store, prim.accumulate)
_BY_ELEMENT = (prim.get, prim.put, prim.take, prim.scatter)


def lanes_disagree(span: Span | None, note: str) -> Finding:
    message = "the two lanes may hand the cube different tiles: here it gets lane 0's, and on a chip either"
    fix = "compute the same tile on both lanes, or let each hand over a half: split UP_DOWN or LEFT_RIGHT"
    return Finding("lanes-disagree", message, ((span, note),), fix, severity="warning")


def _loads_after(store: Op, body: Block) -> list[Op]:
    """Those in the rest of the block that holds the store."""
    blocks = [body, *(region for op in body.walk() for region in op.regions)]
    ops = next(block.ops for block in blocks if store in block.ops)
    return [op for op in Block(ops=ops[ops.index(store) :]).walk() if op.definition is prim.load]


class Parts:
    """Which core runs each load and store of a kernel, and where tiles cross between the two."""

    def __init__(self, kernel: Function) -> None:
        self.core_of: dict[Op, str] = {}
        """Empty if the two share no written tensor."""
        self.senders: dict[Op, str] = {}
        """The ops that take a tile from the other core, and that core."""
        self.signalled: set[tuple[Op, Op]] = set()
        """Each store of the cube and load of the vector part that every compiler puts in order."""
        ops = list(kernel.body.walk())
        if kernel.attributes.get("members", 1) > 1 or not any(op.definition is prim.contract for op in ops):
            return
        self._feeds = {value: values_in(feeds) for op in ops for value, feeds in op.feeds.items()}
        self._place([op for op in ops if not op.regions])
        aliases = Aliases(kernel.body)
        (cube_reads, cube_writes), (vector_reads, vector_writes) = (
            aliases.accesses(op for op, on in self.core_of.items() if on == core) for core in (CUBE, VECTOR)
        )
        if not (cube_writes & (vector_reads | vector_writes) or vector_writes & cube_reads):
            self.core_of = {}
        stores = [op for op, core in self.core_of.items() if core == CUBE and op.definition in _STORES]
        for root in cube_writes:
            if len(into := [op for op in stores if root in aliases.roots(op["tensor"])]) == 1:
                self.signalled.update((into[0], load) for load in _loads_after(into[0], kernel.body))

    def _makers(self, op: Op) -> Iterator[Op]:
        """The ops that may have loaded or computed the tiles that an op takes."""
        pending = [value for value in op.operands if value.is_tile]
        seen: set[Value] = set()
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            maker = value.producer
            if value in self._feeds:
                pending += self._feeds[value]
            elif maker and maker.definition in _ON_EITHER_CORE:
                pending += [operand for operand in maker.operands if operand.is_tile]
            elif maker and maker.definition not in _BLANKS:
                yield maker

    def _place(self, ops: list[Op]) -> None:
        for op in ops:
            if op.definition is prim.load:
                self.core_of[op] = VECTOR
            elif op.definition is prim.contract:
                for maker in self._makers(op):
                    if maker.definition is prim.load:
                        self.core_of[maker] = CUBE
                    elif maker.definition is not prim.contract:
                        self.senders[op] = VECTOR
            elif op.definition not in _ON_EITHER_CORE:
                are_products = [maker.definition is prim.contract for maker in self._makers(op)]
                if op.definition in _STORES:
                    self.core_of[op] = CUBE if are_products and all(are_products) else VECTOR
                elif op.definition in _BY_ELEMENT and op.tensors:
                    self.core_of[op] = VECTOR
                if any(are_products) and self.core_of.get(op) != CUBE:
                    self.senders[op] = CUBE


@attrs.define
class _Unordered:
    """What each core of one strand has touched since it last signalled the other."""

    time: int
    """By the strand's clock. A barrier or an event moves that on, and so ends this record."""
    by_core: dict[str, RegionIndex[Access]] = attrs.field(factory=dict)
    cube_has_tile: bool = False
    """Whether the lanes have sent one since they last got one."""


class HandOffs:
    """Compares the accesses of a kernel's two parts."""

    def __init__(self, log: Log, kernels: list[Parts]) -> None:
        self._log = log
        self.core_of = {op: core for parts in kernels for op, core in parts.core_of.items()}
        self._signalled = {pair for parts in kernels for pair in parts.signalled}
        self._unordered: dict[WatchedStrand, _Unordered] = {}

    def end_task(self, task: int) -> None:
        self._unordered = {strand: record for strand, record in self._unordered.items() if strand.task != task}

    def _of(self, strand: WatchedStrand) -> _Unordered:
        record = self._unordered.get(strand)
        if record is None or record.time < strand.time:
            record = self._unordered[strand] = _Unordered(strand.time)
        return record

    def tile_sent(self, strand: WatchedStrand, sender: str) -> None:
        record = self._of(strand)
        record.by_core.pop(sender, None)
        if sender == CUBE and record.cube_has_tile:
            strand.meet_lanes()
        record.cube_has_tile = sender == VECTOR

    def one_sided_barrier(self, strand: WatchedStrand) -> None:
        """The strand's next barrier does not order its cube and its vector part."""
        self._of(strand).time += 1

    def access(self, name: str, region: Region, new: Access) -> None:
        core, by_core = self.core_of[new.op], self._of(new.strand).by_core
        if (others := by_core.get(_OTHER[core])) is not None:
            for old in [old for touched in others.overlapping(region) for old in others[touched]]:
                if (old.op, new.op) in self._signalled:
                    self.tile_sent(new.strand, CUBE)
                elif old.mode in CONFLICTS[new.mode]:
                    self._report(name, old, new)
        own = by_core.setdefault(core, RegionIndex())
        own.add(region, ())
        if all(old.op is not new.op for old in own[region]):
            own[region].append(new)

    def _report(self, name: str, old: Access, new: Access) -> None:
        if any(self._log.has(kind, name, old.op.span, new.op.span) for kind in ("race", "mixed-kernel")):
            return
        region = region_text(new.box)
        message = (
            f"the cube and the vector part of one kernel both use `{name}`{region}: "
            "our Ascend backend orders them, and upstream's compiler does not"
        )
        notes = tuple((one.op.span, f"the {self.core_of[one.op]} part {one.mode} it here") for one in (old, new))
        fix = "hand the data over as a tile, put pl.system.syncall() between, or split the kernel in two"
        self._log.add(Finding("mixed-kernel", message, notes, fix, name, region, severity="warning"))
