"""Which part of each tensor one block of a lowered kernel can touch, as far as that is known while compiling."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pypto_core import Aliases, Function, Op, Operand, Value

from . import control
from . import primitives as prim


class Band(NamedTuple):
    """Along one axis, block b touches only what lies from `start + b * step` up to `stop + b * step`."""

    start: int
    stop: int
    step: int = 0


class Footprint(NamedTuple):
    """What a block does to one tensor parameter. An axis of which nothing is known has None for its band."""

    bands: tuple[Band | None, ...]
    is_written: bool

    @property
    def separates_blocks(self) -> bool:
        """Whether no two blocks touch the same element."""
        return any(band is not None and abs(band.step) >= band.stop - band.start for band in self.bands)

    def union(self, other: Footprint) -> Footprint:
        """A footprint that holds both, which are on one tensor."""
        bands = tuple(_hull(mine, theirs) for mine, theirs in zip(self.bands, other.bands, strict=True))
        return Footprint(bands, self.is_written or other.is_written)


def footprints(kernel: Function, scalars: Mapping[Value, int] | None = None) -> dict[Value, Footprint]:
    """The footprint on each tensor parameter that a kernel of primitives reads or writes, given some of its scalars."""
    aliases, ranges = Aliases(kernel.body), Ranges(scalars)
    found: dict[Value, Footprint] = {}
    for op in kernel.body.walk():
        ranges.note(op)
        for place in op.effects.reads | op.effects.writes:
            tensor = op.tensors[place]
            for param in aliases.roots(tensor).intersection(kernel.params):
                bands = _bands(op, ranges) if param is tensor else None
                footprint = Footprint(bands or (None,) * len(param.shape), place in op.effects.writes)
                found[param] = found[param].union(footprint) if param in found else footprint
    return found


def _hull(a: Band | None, b: Band | None) -> Band | None:
    if a is None or b is None or a.step != b.step:
        return None
    return Band(min(a.start, b.start), max(a.stop, b.stop), a.step)


def _bands(op: Op, ranges: Ranges) -> tuple[Band | None, ...] | None:
    if op.definition is prim.load:
        offsets, shape = op["offsets"], op.result.shape
    elif op.definition in (prim.store, prim.accumulate):
        offsets, shape = op["offsets"], op["tile"].shape
    elif op.definition in (prim.get, prim.put):
        offsets, shape = op["indices"], (1,) * len(op["indices"])
    else:
        return None
    firsts = map(ranges.of, offsets)
    return tuple(first and first._replace(stop=first.stop + n - 1) for first, n in zip(firsts, shape, strict=True))


class Ranges:
    """The numbers that each integer scalar can be, as a band. `note` each op in order, and then ask with `of`."""

    def __init__(self, given: Mapping[Value, int] | None = None) -> None:
        self._known: dict[Operand, Band | None] = {value: Band(n, n + 1) for value, n in (given or {}).items()}

    def of(self, operand: Operand) -> Band | None:
        """None if nothing is known."""
        return Band(operand, operand + 1) if type(operand) is int else self._known.get(operand)

    def note(self, op: Op) -> None:
        """Learn the range of an op's result, or of a loop's index."""
        if op.definition is prim.block_idx:
            self._known[op.result] = Band(0, 1, step=1)
        elif op.definition is prim.scalar and op["fn"] in ("add", "sub", "mul"):
            a, b = map(self.of, op["args"])
            self._known[op.result] = a and b and _combined(op["fn"], a, b)
        elif op.definition is control.for_:
            start, stop, step = op["start"], op["stop"], op["step"]
            if all(type(bound) is int for bound in (start, stop, step)) and step and range(start, stop, step):
                last = range(start, stop, step)[-1]
                self._known[op.index_params[0]] = Band(min(start, last), max(start, last) + 1)


def _combined(fn: str, a: Band, b: Band) -> Band | None:
    if fn == "sub":
        return _combined("add", a, _scaled(b, -1))
    if fn == "add":
        return Band(a.start + b.start, a.stop + b.stop - 1, a.step + b.step)
    for band, factor in ((a, b), (b, a)):
        if factor.step == 0 and factor.stop == factor.start + 1:
            return _scaled(band, factor.start)
    return None


def _scaled(band: Band, factor: int) -> Band:
    ends = (band.start * factor, (band.stop - 1) * factor)
    return Band(min(ends), max(ends) + 1, band.step * factor)
