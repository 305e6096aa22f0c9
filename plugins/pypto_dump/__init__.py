"""`dump=` and `dump_args=`: intermediates by name, as arrays, in `report.dumps` or in a file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto.ops import properties
from pypto_core import (
    Observation,
    Observer,
    Option,
    Pass,
    Program,
    Property,
    ReportSection,
    RunOptions,
    Stage,
    Target,
    hookimpl,
)

from .options import DUMP, DUMP_ARGS, DUMP_DIR, DUMPS

PYPTO_API_VERSION = 1

_MARKED = "dumps-marked"


def _mark(program: Program, target: Target) -> Program:
    from .marking import with_dumps_marked

    return with_dumps_marked(program, target)


def _start(program: Program, args: Sequence[Any], options: RunOptions) -> Observation:
    from .collector import Collector

    return Collector(program, options)


@hookimpl
def pypto_options() -> list[Option[Any] | ReportSection[Any]]:
    return [DUMP, DUMP_ARGS, DUMP_DIR, DUMPS]


@hookimpl
def pypto_passes() -> list[Pass | Property]:
    summary = "Mark what dump= and pl.dump_tag ask for, while it has the user's names"
    step = Pass("MarkDumps", _mark, Stage.NORMALIZE, summary, provides=(_MARKED,), before=(properties.INLINED,))
    return [step, Property(_MARKED, lambda program, target: None)]


@hookimpl
def pypto_observers() -> list[Observer]:
    return [Observer("dump", (DUMP, DUMP_ARGS), _start, requires=(_MARKED,))]
