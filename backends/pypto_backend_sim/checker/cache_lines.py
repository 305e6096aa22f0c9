"""Finds a scalar store whose cache line another core writes too.

`pl.write` and `pl.mscatter` go through their core's cache, which writes back whole lines, and so undoes what others
put beside them.
"""

from __future__ import annotations

from pypto.findings import Finding, Severity
from pypto.ops import primitives as prim
from pypto_core import Aliases, Op, Program
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import Region

from .log import Log, region_text
from .memory import Buffer
from .races import ATOMIC, WRITE, Access, RaceFinder, actor

LINE_BYTES = 64
SCALAR_STORES = (prim.put, prim.scatter)


def line_of(buffer: Buffer, address: int) -> Region:
    """As on the chip, wherever the buffer lies here."""
    return Region(address - (address - buffer.start + buffer.line_offset) % LINE_BYTES, LINE_BYTES)


def uncached_writes(program: Program) -> set[Op]:
    """Scatters, and scalar stores to a tensor that gets tiles too. Whether they use the cache is up to the compiler."""
    found = set()
    for kernel in program.functions.values():
        ops = list(kernel.body.walk())
        writes = [op for op in ops if op.definition in SCALAR_STORES and op.tensors]
        if kernel.func_type.is_kernel and writes:
            aliases = Aliases(kernel.body)
            _, with_tiles = aliases.accesses(op for op in ops if not op.regions and op.definition is not prim.put)
            found |= {op for op in writes if not with_tiles.isdisjoint(aliases.roots(op.tensors[0]))}
    return found


class CacheLines:
    """Compares each write with the scalar stores into its lines."""

    def __init__(self, log: Log, races: RaceFinder, uncached: set[Op]) -> None:
        self._log, self._races, self._uncached = log, races, uncached

    def write(self, buffer: Buffer, region: Region, new: Access) -> None:
        if new.op.definition in SCALAR_STORES:
            # A scatter writes runs of elements. Only the lines at the ends of a run can hold anything else.
            for line in dict.fromkeys(line_of(buffer, region.start + n) for n in (0, region.reach - 1)):
                self._scalar_store(buffer, line, new)
        elif (lines := buffer.cached_lines) is not None:
            for line in lines.overlapping(region):
                for old in lines[line]:
                    self._compare(buffer, old, new)

    def _scalar_store(self, buffer: Buffer, line: Region, new: Access) -> None:
        if buffer.cached_lines is None:
            buffer.cached_lines = RegionIndex()
        buffer.cached_lines.add(line, ())
        stores = buffer.cached_lines[line]
        if stores and (stores[-1].strand, stores[-1].time, stores[-1].lane) == (new.strand, new.time, new.lane):
            return
        for mode in (WRITE, ATOMIC):
            if (index := buffer.history.indexes.get(mode)) is not None:
                for written in index.overlapping(line):
                    for old in index[written]:
                        self._compare(buffer, old, new)
        stores[:] = [*(old for old in stores[-1:] if not self._races.is_ordered(old, new)), new]

    def _compare(self, buffer: Buffer, old: Access, new: Access) -> None:
        name, spans = buffer.name, (old.op.span, new.op.span)
        if self._races.is_ordered(old, new) or any(
            self._log.has(kind, name, *spans) for kind in ("race", "cache-line")
        ):
            return
        # The blocks of a launch start together. Tasks may never meet, and one core may do the work of both lanes.
        are_blocks = old.strand.shares_task_with(new.strand) and old.strand.block != new.strand.block
        is_cached = any(one.op.definition is prim.put and one.op not in self._uncached for one in (old, new))
        severity: Severity = "error" if are_blocks and is_cached else "warning"
        region = region_text(new.box)
        message = (
            f"two cores write into the {LINE_BYTES}-byte cache line of `{name}`{region}: "
            "a scalar store writes back its whole line, and undoes the other write"
        )
        if not is_cached:
            message += " (our Ascend backend avoids the cache here, and upstream's compiler does not)"
        notes = tuple((one.op.span, f"{actor(one, old, new)} writes {region_text(one.box)} here") for one in (new, old))
        fix = f"keep different cores' numbers {LINE_BYTES} bytes apart, store tiles, or let one block write them all"
        self._log.add(Finding("cache-line", message, notes, fix, name, region, severity=severity))
