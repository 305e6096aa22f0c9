"""The findings of one run. A fault is known by its kind, tensor and lines, however often its loop runs."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Sequence

import attrs

from pypto.findings import Finding
from pypto.run_page.record import Journal
from pypto_core import Span


def region_text(box: Sequence[slice]) -> str:
    return f"[{', '.join(f'{part.start}:{part.stop}' for part in box)}]"


def _lines(spans: Iterable[Span | None]) -> Hashable:
    return frozenset(span and span[:2] for span in spans)


class Log:
    """Collects findings, and leaves out repeats and those that the rules in `ignore` silence."""

    def __init__(self, ignore: Sequence[str], journal: Journal | None = None) -> None:
        self.journal = journal or Journal()
        self.findings = self.journal.findings
        self._ignore = ignore
        self._seen: set[Hashable] = set()
        self._prefix = ""
        self.whole = self
        """The log that names no rank."""

    def on_rank(self, rank: int) -> Log:
        """A log that adds to the same findings, and names this rank in them: the first that shows a fault."""
        part = copy.copy(self)
        part._prefix = f"on rank {rank}: "
        return part

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def has(self, kind: str, tensor: str, *spans: Span | None) -> bool:
        return (kind, tensor, _lines(spans)) in self._seen

    def add(self, finding: Finding, launches: Sequence[Span | None] = ()) -> bool:
        """Returns whether the user gets to see it. At the same lines but other `launches`, it is another fault."""
        fault = finding.kind, finding.tensor, _lines(span for span, _ in finding.notes)
        if ((*fault, _lines(launches)) if launches else fault) in self._seen:
            return False
        self._seen.update([fault, (*fault, _lines(launches))])
        is_silenced = finding.is_silenced(self._ignore)
        kept = self.journal.silenced if is_silenced else self.findings
        kept.append(attrs.evolve(finding, message=self._prefix + finding.message))
        return not is_silenced
