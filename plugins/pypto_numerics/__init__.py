"""`numerics=True`: names the op that made a NaN, an infinity or a wrapped integer, if that reaches an output.

`faults` finds the elements that an op gets wrong, `spreading` says where their marks go, `tracker` follows them
through a run, and `events` words the findings.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto.findings import CHECK
from pypto_core import Observation, Observer, Option, Program, RunOptions, hookimpl

PYPTO_API_VERSION = 1

NUMERICS = Option(
    "numerics", False, "report where a NaN, an infinity or an overflow is made", implies=CHECK, shapes_compilation=True
)


def _start(program: Program, args: Sequence[Any], options: RunOptions) -> Observation:
    from .tracker import Tracker

    return Tracker(program, args)


@hookimpl
def pypto_options() -> list[Option[Any]]:
    return [NUMERICS]


@hookimpl
def pypto_observers() -> list[Observer]:
    return [Observer("numerics", (NUMERICS,), _start)]
