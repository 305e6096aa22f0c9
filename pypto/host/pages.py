"""Gathers what the run page shows: the checker's journal, and the estimate of the same call."""

from __future__ import annotations

import contextlib
import io
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pypto_core import Error, Program, PyptoWarning, RunOptions, UnsupportedError
from pypto_core.forking import Lock, cached_property

from ..findings import CheckError
from ..run_page.record import ChipRun, Journal, Timeline
from .config import Settings
from .estimating import Estimating

_one_rehearsal_at_a_time = Lock()


def _timeline_of(estimate: Any) -> Timeline | Exception:
    """That of any estimator's estimate, or why there is none."""
    if not hasattr(estimate, "timeline"):
        return UnsupportedError(f"the installed estimator gives {estimate.microseconds:.1f} us, but no timeline")
    timeline: Timeline = estimate.timeline()
    return timeline


class _OthersOutput(io.StringIO):
    """Drops what this thread prints, and passes on what any other does."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream, self._thread = stream, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._thread else self._stream.write(text)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The checker's run will print and warn of the same. These settings are the process's, so threads take turns."""
    with _one_rehearsal_at_a_time, warnings.catch_warnings(), contextlib.redirect_stdout(_OthersOutput(sys.stdout)):
        warnings.simplefilter("ignore", PyptoWarning)
        yield


class Rehearsal:
    """Runs a call under the estimator before the checker runs it, and leaves no sign of that."""

    def __init__(self, program: Program, settings: Settings, writes: Sequence[bool]) -> None:
        self._program, self._settings, self._writes = program, settings, writes

    @cached_property
    def _estimating(self) -> Estimating | Error:
        try:
            return Estimating(self._program, self._settings)
        except Error as refusal:
            return refusal

    def timeline(self, args: Sequence[Any], options: RunOptions) -> Timeline | Exception:
        """Or why there is none. Nothing that goes wrong here may keep the checker from its work."""
        with _quietly():
            try:
                if isinstance(self._estimating, Error):
                    return self._estimating
                with self._restoring(args):
                    return _timeline_of(self._estimating.run(args, options)[0])
            except Exception as failure:
                return failure

    @contextlib.contextmanager
    def _restoring(self, args: Sequence[Any]) -> Iterator[None]:
        """The run takes the arguments themselves, since copies would not overlap as they may."""
        written = [
            arg for arg, writes in zip(args, self._writes, strict=True) if writes and isinstance(arg, np.ndarray)
        ]
        saved = [tensor.copy() for tensor in written]
        try:
            yield
        finally:
            for tensor, contents in zip(written, saved, strict=True):
                tensor[...] = contents


def _write(directory: Path, journal: Journal, timeline: Timeline | Exception, *, is_checked: bool) -> None:
    from ..run_page.writing import write_pages  # a check without a page has no need of it

    write_pages(directory, journal, timeline, is_checked=is_checked)


@contextlib.contextmanager
def journal_for_pages(directory: Path, timeline: Timeline | Exception) -> Iterator[Journal]:
    """A journal for the checker to fill in. Its pages are written when the call ends, with an error or without."""
    journal = Journal()
    try:
        yield journal
    except Exception as error:
        if not isinstance(error, CheckError):
            journal.stopped_by = error
        _write(directory, journal, timeline, is_checked=True)
        raise
    _write(directory, journal, timeline, is_checked=True)


def write_page_of_estimate(directory: Path, program: Program, estimate: Any, *, has_data: bool) -> None:
    """For a run that has not been checked."""
    timeline, run = _timeline_of(estimate), ChipRun(program)
    if isinstance(timeline, Timeline):
        run.tasks = [timed.task for timed in timeline.tasks]
        if not has_data:
            timeline = timeline._replace(accuracy=f"it takes every element to be 0; {timeline.accuracy}")
    _write(directory, Journal([run]), timeline, is_checked=False)


@contextlib.contextmanager
def page_on_failure(directory: Path, program: Program) -> Iterator[None]:
    """Around an estimate. If that is refused or stops, a page says why."""
    try:
        yield
    except Error as error:
        _write(directory, Journal([ChipRun(program)], stopped_by=error), error, is_checked=False)
        raise
