"""The findings of one run. A fault is known by its kind, tensor and lines, however often its loop runs."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence

import attrs

from pypto.findings import Finding
from pypto_core import Span


def region_text(box: Sequence[slice]) -> str:
    return f"[{', '.join(f'{part.start}:{part.stop}' for part in box)}]"


class Log:
    """Collects findings, and leaves out repeats and those that the rules in `ignore` silence."""

    def __init__(self, ignore: Sequence[str]) -> None:
        self.findings: list[Finding] = []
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
        return (kind, tensor, frozenset(span and span[:2] for span in spans)) in self._seen

    def add(self, finding: Finding) -> bool:
        """Returns whether the user gets to see it."""
        spans = [span for span, _ in finding.notes]
        if self.has(finding.kind, finding.tensor, *spans):
            return False
        self._seen.add((finding.kind, finding.tensor, frozenset(span and span[:2] for span in spans)))
        if finding.is_silenced(self._ignore):
            return False
        self.findings.append(attrs.evolve(finding, message=self._prefix + finding.message))
        return True
