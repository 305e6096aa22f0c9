"""Runs two versions of a program on the same arguments, and compares each tile with its counterpart."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pypto_core import Array, Observation, Op, Program, Site, Watcher, warn

from ..host.compiled_program import CompiledProgram
from ..ops import primitives as prim
from ..ops.meanings import corner
from .gaps import Gap, Lineage, Outcome, StoredLineages, blended, distances, new_parting, placed
from .pairing import counterparts, is_followed
from .replay import Replay, copies_of, parameter_name, written_tensors
from .shadows import TileShadows
from .writers import Writers, flattened

MOST_BYTES = 2 << 30
"""Of the old version's tiles, which are kept until the new one has run."""

_FAR = 1e6
"""Stands for any greater error, so that a NaN's can be weighed."""

_COMPUTING = (prim.map_, prim.convert, prim.reduce, prim.contract, prim.select)

Turn = tuple[Op, int, int, int]
"""An op of the old version, the number of the task among those that run it, the block, and the member."""


class _Turns:
    """Tells runs of an op apart in a way that holds in both versions, whatever other tasks each has."""

    def __init__(self) -> None:
        self._tasks: dict[Op, dict[int, int]] = collections.defaultdict(dict)

    def of(self, op: Op, site: Site) -> Turn:
        tasks = self._tasks[op]
        return op, tasks.setdefault(site.task, len(tasks)), site.block, site.member


class _Run(NamedTuple):
    """One run of an op: the tile that it has made or stored, and the box of a load, a store or a slice."""

    tile: Array | None
    box: str


def _run_of(op: Op, args: Sequence[Any], result: Any) -> _Run:
    named = dict(zip(op.args, args, strict=True))
    box = ""
    if "offsets" in named:
        spans = zip(named["offsets"], named.get("extent") or named["shape"], strict=True)
        box = f"[{', '.join(f'{start}:{start + count}' for start, count in spans)}]"
    return _Run(result if op.results else args[0][corner(named["extent"])], box)


def _difference(new: _Run, old: _Run | None, *, is_store: bool) -> tuple[float, str] | None:
    """The error of one run against its counterpart, and its words. None if they cannot be compared."""
    if old is None or new.tile is None:
        return None
    is_comparable = old.tile is not None and old.tile.shape == new.tile.shape
    gap = Gap.of(new.tile, old.tile) if old.tile is not None and is_comparable else None
    if old.box != new.box:
        return 1.0 if gap is None or is_store else min(gap.error, _FAR), f"it takes the box {new.box}, not {old.box}"
    return None if gap is None else (min(gap.error, _FAR), f"element {gap.worst}")


class _Recorder(Observation):
    """Keeps the old version's tiles."""

    def __init__(self, wanted: set[Op]) -> None:
        self.runs: dict[Turn, list[_Run]] = collections.defaultdict(list)
        self.room = MOST_BYTES
        self._wanted, self._turns = wanted, _Turns()

    def watcher(self, op: Op) -> Watcher | None:
        return functools.partial(self._record, op) if op in self._wanted else None

    def _record(self, op: Op, site: Site, args: Sequence[Any], result: Any) -> None:
        run = _run_of(op, args, result)
        if op.definition is prim.load and self.room < MOST_BYTES // 2:
            run = run._replace(tile=None)  # weights are most of the bytes, and their boxes tell enough
        self.room -= 0 if run.tile is None else run.tile.nbytes
        self.runs[self._turns.of(op, site)].append(run if self.room > 0 else run._replace(tile=None))


class _Record(NamedTuple):
    """Of a tile that differs, or is made from one that does."""

    error: float
    lineage: Lineage


class _Comparer(Observation):
    """Follows the new version's run."""

    def __init__(
        self, program: Program, args: Sequence[Any], pairs: Mapping[Op, Op], old: _Recorder, tolerance: float
    ) -> None:
        self._pairs, self._old, self._tolerance = pairs, old, tolerance
        self._turns = _Turns()
        self._counts: collections.Counter[Turn] = collections.Counter()
        self._news = {before: after for after, before in pairs.items()}
        self._tiles: TileShadows[_Record] = TileShadows()
        self._writers = Writers(program, args)
        self._lineages = StoredLineages()
        self._in_scalars = StoredLineages()
        self._strands: dict[int, Site] = {}
        """Where each parting has come about, by its number."""
        self._turns_of: dict[Site, list[Turn]] = collections.defaultdict(list)

    def watcher(self, op: Op) -> Watcher | None:
        on_elements: dict[Any, Callable[..., None]] = {
            prim.get: self._get,
            prim.put: self._put,
            prim.scatter: self._put,
        }
        method = self._compare if is_followed(op) else on_elements.get(op.definition)
        watchers = [self._writers.watcher(op), method and functools.partial(method, op)]

        def watch(site: Site, args: Sequence[Any], result: Any) -> None:
            for watcher in filter(None, watchers):
                watcher(site, args, result)

        return watch

    def _counterpart(self, op: Op, site: Site) -> _Run | None:
        if op not in self._pairs:
            return None
        turn = self._turns.of(self._pairs[op], site)
        runs, count = self._old.runs.get(turn, ()), self._counts[turn]
        self._counts[turn] += 1
        if not count:
            self._turns_of[site].append(turn)
        return runs[count] if count < len(runs) else None

    def _stored(self, tensor: Array) -> Lineage | None:
        return self._lineages.get(self._writers.numbers.storage_of(tensor)) if tensor.size else None

    def _compare(self, op: Op, site: Site, args: Sequence[Any], result: Any) -> None:
        new, old = _run_of(op, args, result), self._counterpart(op, site)
        parts = [(record.error**2, record.lineage) for item in flattened(args) if (record := self._tiles.get(item))]
        stored = self._stored(args[0]) if op.effects.reads and op.results else None
        if (found := _difference(new, old, is_store=not op.results)) is None:
            # It cannot be compared, so it is taken to be as far off as what it is made from.
            parts += [(max(self._tolerance, 1e-9) ** 2, stored)] if stored else []
            error, lineage = math.sqrt(max((weight for weight, _ in parts), default=0)), blended(parts)
        else:
            error, text = found[0], f"in {site}, {found[1]}"
            if stored and old and old.box == new.box:  # the tensor explains all that a load from the same box finds
                parts.append((error**2, stored))
            own = max(error**2 - sum(weight for weight, _ in parts), 0.0)
            lineage = blended([*parts, (own, Lineage({op.span: 1.0}))]).begun(op.span, text)
            lineage = lineage.judged(error, self._tolerance, op.span, text, may_heal=op.definition in _COMPUTING)
            if lineage.parting:
                self._strands.setdefault(lineage.parting.number, site)
        if error and op.results:
            self._tiles.set(result, _Record(error, lineage))
        elif error and args[1].size:
            self._lineages.add(self._writers.numbers.storage_of(args[1]), error**2, lineage)

    def _get(self, op: Op, site: Site, args: Sequence[Any], result: Any) -> None:
        """A scalar has no identity to follow. So all that a strand has read may be in each that it writes."""
        record = self._tiles.get(args[0])
        if lineage := self._stored(args[0]) if op.tensors else record and record.lineage:
            self._in_scalars.add(site, 1.0, lineage)

    def _put(self, op: Op, site: Site, args: Sequence[Any], result: Any) -> None:
        record = self._tiles.get(args[2]) if op.definition is prim.scatter else None
        for lineage in filter(None, [self._in_scalars.get(site), record and record.lineage]):
            if args[0].size:
                self._lineages.add(self._writers.numbers.storage_of(args[0]), 1.0, lineage)

    def _other_count(self, site: Site) -> str:
        """Names the first op that a strand runs more or less often than in the old version."""
        for turn in self._turns_of[site]:
            if (now := self._counts[turn]) != (before := len(self._old.runs.get(turn, ()))):
                return placed(self._news[turn[0]].span, f"in that block, this runs {now} times, not {before}")
        return ""

    def outcome(self, name: str, tensor: Array, reference: Array) -> Outcome:
        gap, numbers = Gap.of(tensor, reference), self._writers.numbers
        lineage = self._stored(tensor) or Lineage({})
        if gap.error <= self._tolerance:
            return Outcome(name, gap, lineage)
        write = self._writers.writes[numbers.make(tensor).flat[distances(tensor, reference).argmax()]]
        if (parting := lineage.parting) is None:
            text = f"in {write.site}, this writes it, and no earlier tile that can be compared differs"
            parting = new_parting(write.span, text if write.span else "no line of this version writes that element")
        hint = self._other_count(self._strands.get(parting.number, write.site))
        return Outcome(name, gap, lineage._replace(parting=parting._replace(hint=hint)))


def against_version(
    new: CompiledProgram,
    new_args: Sequence[Any],
    old: CompiledProgram,
    old_args: Sequence[Any],
    outputs: Mapping[int, int],
    tolerance: float,
) -> list[Outcome]:
    """Each output of the new version against the old one's. `outputs` pairs their places, the new one's first."""
    new_replay, old_replay = Replay(new), Replay(old)
    pairs = counterparts(old_replay.program, new_replay.program)
    new_args, old_args, recorder = copies_of(new_args), copies_of(old_args), _Recorder(set(pairs.values()))
    old_replay.observe(old_args, recorder)
    if recorder.room <= 0:
        warn(f"only the first {MOST_BYTES >> 30} GiB of tiles are compared, and then the outputs: use smaller inputs")
    comparer = _Comparer(new_replay.program, new_args, pairs, recorder, tolerance)
    new_replay.observe(new_args, comparer)
    places = [place for place in written_tensors(new) if place in outputs]
    return [comparer.outcome(parameter_name(new.program, n), new_args[n], old_args[outputs[n]]) for n in places]
