"""Finds a number that stays in one core's cache, though a barrier or a pipe orders its write and its read.

Our Ascend backend writes each `pl.write` back at once, and drops the line before each `pl.read`. Upstream's compiler
leaves that to `pl.system.cacheinvalid`. Tiles do not go through the cache, and the runtime drops it between tasks.
"""

from __future__ import annotations

import attrs

from pypto.findings import Finding
from pypto.ops import primitives as prim
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import Region, overlap

from .cache_lines import line_of
from .log import Log, region_text
from .memory import Buffer
from .order import WatchedStrand
from .races import READ, Access

Core = tuple[WatchedStrand, int]
"""A strand, and the number of its lane."""


def _core(strand: WatchedStrand) -> Core:
    return strand, strand.lane.number if strand.lane else 0


@attrs.define
class _Store:
    """A scalar store of one element."""

    core: Core
    access: Access
    flushed_at: int | None = None
    """When it left the cache, by its strand's clock."""

    def has_reached(self, reader: WatchedStrand) -> bool:
        writer, _ = self.core
        return self.flushed_at is not None and (writer is reader or reader.known.get(writer, -1) >= self.flushed_at)


@attrs.define
class _Copy:
    """A line in one core's cache."""

    own_stores: dict[Region, _Store] = attrs.field(factory=dict)
    missed_writes: dict[Region, Access] = attrs.field(factory=dict)
    """What other cores have written since it was fetched."""


class StaleLines:
    """The caches of the cores of one task."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._caches: dict[Core, dict[Region, _Copy]] = {}
        self._holders: RegionIndex[Core] = RegionIndex()
        """By line: the cores that have ever fetched it."""
        self._stores: RegionIndex[_Store] = RegionIndex()
        """By element: the latest write, if that is a scalar store."""

    def access(self, buffer: Buffer, region: Region, new: Access) -> None:
        core = _core(new.strand)
        if new.mode is READ:
            self._read(buffer.name, core, region, new)
        else:
            self._write(core, region, new)
        if new.op.definition in (prim.get, prim.put):
            self._through_cache(buffer.name, core, line_of(buffer, region.start), region, new)

    def flush(self, strand: WatchedStrand, line: Region | None) -> None:
        """`pl.system.cacheinvalid`, of one line or of all."""
        cache = self._caches.get(_core(strand), {})
        for dropped in [held for held in cache if line in (None, held)]:
            for store in cache.pop(dropped).own_stores.values():
                store.flushed_at = strand.time

    def _read(self, name: str, core: Core, region: Region, new: Access) -> None:
        for element in self._stores.overlapping(region):
            (store,) = self._stores[element]
            if store.core != core and not store.has_reached(new.strand):
                fix = "call pl.system.cacheinvalid() and pl.system.fence() after the write, before the cores meet"
                self._report(name, store.access, new, "may still be in the writer's cache", fix)

    def _write(self, core: Core, region: Region, new: Access) -> None:
        self._stores.clear(region)
        for line in self._holders.overlapping(region):
            for holder in self._holders[line]:
                if holder != core and line in self._caches[holder]:
                    self._caches[holder][line].missed_writes[region] = new

    def _through_cache(self, name: str, core: Core, line: Region, element: Region, new: Access) -> None:
        copy = self._caches.setdefault(core, {}).setdefault(line, _Copy())
        self._holders.add(line, ())
        if core not in self._holders[line]:
            self._holders[line].append(core)
        if new.mode is not READ:
            copy.own_stores[element] = _Store(core, new)
            self._stores.add(element, [copy.own_stores[element]])
        elif element not in copy.own_stores:
            for written, old in copy.missed_writes.items():
                if overlap(written, element):
                    fix = "call pl.system.cacheinvalid() after the cores have met, before the read"
                    self._report(name, old, new, "may be read from an old copy in the reader's cache", fix)

    def _report(self, name: str, old: Access, new: Access, what: str, fix: str) -> None:
        if self._log.has("race", name, old.op.span, new.op.span):
            return
        region = region_text(new.box)
        message = f"`{name}`{region} {what}: our Ascend backend keeps caches fresh, and upstream's compiler does not"
        notes = ((new.op.span, "one core reads it here"), (old.op.span, f"another {old.mode} it here"))
        self._log.add(Finding("cache-line", message, notes, fix, name, region, severity="warning"))
