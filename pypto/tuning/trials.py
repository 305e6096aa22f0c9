"""One choice of constants, tried on copies of the user's tensors."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_core import Error

from ..host.compiled_program import CompiledProgram
from ..host.config import RunConfig

_MOST_RUNS = 20
_LEAST_RUNS = 3
_ENOUGH_SECONDS = 0.1


class Trial(NamedTuple):
    """What became of one choice: its time, or why it was skipped."""

    choice: Mapping[str, Any]
    microseconds: float | None = None
    problem: str = ""

    def __str__(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in self.choice.items())
        return f"{values}: " + (f"skipped: {self.problem}" if self.problem else f"{self.microseconds:,.1f} us")


def why(error: Error) -> str:
    return f"{error.span}: {error.cause}" if error.span else error.cause


def check_fits(compiled: CompiledProgram) -> None:
    """Raise if its tiles overflow the chip. Whatever else keeps it off the chip does not depend on tuning."""
    try:
        _ = compiled._estimating
    except Error as error:
        if error.code == "capacity":
            raise


def measured_microseconds(compiled: CompiledProgram, args: Sequence[Any], config: RunConfig) -> float:
    """The best of some runs after a first, each on fresh copies of what it writes."""
    originals, _ = compiled._signature.bind(args)
    writes = zip(originals, compiled._signature.writes, strict=True)
    copies = [arg.copy() if is_written and isinstance(arg, np.ndarray) else arg for arg, is_written in writes]
    seconds: list[float] = []
    while len(seconds) <= _LEAST_RUNS or (len(seconds) <= _MOST_RUNS and sum(seconds[1:]) < _ENOUGH_SECONDS):
        for copy, original in zip(copies, originals, strict=True):
            if copy is not original:
                copy[...] = original
        start = time.perf_counter()
        compiled(*copies, config=config)
        seconds.append(time.perf_counter() - start)
    return min(seconds[1:]) * 1e6
