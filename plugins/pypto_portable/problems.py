"""What a rule says, and how that becomes a finding."""

from __future__ import annotations

from typing import NamedTuple

from pypto.findings import Finding
from pypto_core import Span

KIND = "portability"
LATER = "; its later dialect accepts it"


class Problem(NamedTuple):
    """What upstream does with something, and the portable way to write it."""

    message: str
    fix: str

    def at(self, span: Span | None, *related: tuple[Span | None, str]) -> Finding:
        return Finding(KIND, self.message, ((span, "here"), *related), self.fix)


def refused(what: str, fix: str) -> Problem:
    return Problem(f"upstream refuses {what}", fix)


def miscomputed(what: str, fix: str) -> Problem:
    return Problem(f"upstream accepts this, and computes something else: {what}", fix)
