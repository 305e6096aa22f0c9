"""The `tensormap` runtime: tasks run while orchestration goes on, and memory comes back scope by scope."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pypto.ops import properties
from pypto_core import Option, ReportSection, RunOptions, Runtime, Session, hookimpl
from pypto_tasks.options import OF_BASE_SESSION

PYPTO_API_VERSION = 1


def _start(options: RunOptions) -> Session:
    from .session import TensormapSession

    return TensormapSession(options)


@hookimpl
def pypto_runtimes() -> list[Runtime]:
    return [
        Runtime(
            name="tensormap",
            wire_name="tensormap_and_ringbuffer",
            start=_start,
            requires=(properties.SCOPES_PLACED, properties.DIRECTIONS),
            c_sources=(Path(__file__).with_name("tensormap.c"),),
        )
    ]


@hookimpl
def pypto_options() -> list[Option[Any] | ReportSection[Any]]:
    return [*OF_BASE_SESSION]
