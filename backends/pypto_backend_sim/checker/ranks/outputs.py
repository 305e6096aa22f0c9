"""Judges an `Out` that a dispatch never writes. If others do, as when only a root gets the sum, that is a warning."""

from __future__ import annotations

import collections
from collections.abc import Iterable

import attrs

from pypto.findings import Finding
from pypto_core import Function

from ..log import Log


class Outputs:
    """Counts, for each `Out` parameter of a chip's function, the dispatches that have written something to it."""

    def __init__(self) -> None:
        self._writers: collections.Counter[tuple[str, str]] = collections.Counter()
        self._first_omissions: dict[tuple[str, str], tuple[Log, Finding]] = {}

    def expect(self, entry: Function, names: Iterable[str]) -> None:
        self._writers.update((entry.name, name) for name in names)

    def left_out(self, entry: Function, log: Log, finding: Finding) -> None:
        self._writers[entry.name, finding.tensor] -= 1
        self._first_omissions.setdefault((entry.name, finding.tensor), (log, finding))

    def finish(self) -> None:
        for key, (log, finding) in self._first_omissions.items():
            log.add(attrs.evolve(finding, severity="warning") if self._writers[key] else finding)
