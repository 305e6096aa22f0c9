"""Finds a collective that ranks disagree on. The nth call of each rank on one signal belongs to the same collective."""

from __future__ import annotations

import collections
from collections.abc import Hashable
from typing import NamedTuple

from pypto.findings import Finding
from pypto_core import Op, Span

from ..log import Log


class _Entry(NamedTuple):
    """One rank's call."""

    rank: int
    op: Op
    call: str
    elements: int

    def note(self) -> tuple[Span | None, str]:
        size = f", with {self.elements:,} elements," if self.elements else ""
        return self.op.span, f"rank {self.rank} calls {self.call}{size} here"


class Collectives:
    """Compares each rank's call with that of the first rank to make it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._first: dict[tuple[Hashable, int], _Entry] = {}
        self._counts: collections.Counter[tuple[Hashable, int]] = collections.Counter()
        self._out_of_step: set[Hashable] = set()

    def enter(self, signal: Hashable, rank: int, op: Op, call: str, elements: int) -> None:
        self._counts[signal, rank] += 1
        number, entry = self._counts[signal, rank], _Entry(rank, op, call, elements)
        first = self._first.setdefault((signal, number), entry)
        if (first.call, first.elements) == (call, elements) or signal in self._out_of_step:
            return
        name = op["signal"].name
        message = f"ranks {first.rank} and {rank} disagree on collective number {number} on the signal `{name}`"
        fix = "let every rank make the same calls in the same order, with one op, root, mode, dtype and size"
        if self._log.add(Finding("collective", message, (first.note(), entry.note()), fix, name)):
            self._out_of_step.add(signal)  # one call too few shifts all that follow
