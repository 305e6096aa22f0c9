"""Finds dispatches of different ranks that share a host tensor, with no edge between them on the chip.

A dispatch gets its inputs when it starts. When it ends, all of each output is copied back, written or not.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pypto.findings import Finding
from pypto_core import Dispatch, ParamDirection, Span
from pypto_tasks.regions import Region, overlap, region_of

from .timeline import Clock


class DispatchRun(NamedTuple):
    """A dispatch that has ended."""

    dispatch: Dispatch
    parameters: Sequence[str]
    first_moment: int
    last_moment: int
    last_clock: Clock


class _Use(NamedTuple):
    """One argument that lies in the host's memory."""

    run: DispatchRun
    name: str
    region: Region
    is_written: bool

    def note(self) -> tuple[Span | None, str]:
        dispatch, role = self.run.dispatch, "an output" if self.is_written else "an input"
        return dispatch.span, f"on rank {dispatch.device}, `{dispatch.name}` takes it as {role}, `{self.name}`, here"


def _uses(run: DispatchRun) -> Iterator[_Use]:
    for name, arg, direction in zip(run.parameters, run.dispatch.args, run.dispatch.directions, strict=True):
        if isinstance(arg, np.ndarray) and arg.size:
            yield _Use(run, name, region_of(arg), direction is not ParamDirection.In)


def races_between(earlier: DispatchRun, later: DispatchRun) -> Iterator[Finding]:
    """For a dispatch, and one of those that it `follows`."""
    for new in (use for use in _uses(later) if use.is_written):
        for old in (use for use in _uses(earlier) if overlap(use.region, new.region)):
            if later.last_clock.past.has(earlier.last_moment if old.is_written else earlier.first_moment):
                continue
            ranks = f"ranks {earlier.dispatch.device} and {later.dispatch.device}"
            if old.is_written:
                what = f"{ranks} both take it as an output; on the chip all of it comes back, and the last one wins"
                fix = "give each rank its own slice, as in y[r]"
            else:
                what = f"nothing orders {ranks} on the chip, which does not hold a write back behind earlier reads"
                fix = "write to another tensor, or let the writer wait for a signal from the reader"
            message = f"a race on the host's tensor `{new.name}`: {what}"
            yield Finding("race", message, (old.note(), new.note()), fix, new.name)
