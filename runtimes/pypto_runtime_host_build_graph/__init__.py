"""The `host-build-graph` runtime: the whole graph is built before a task runs, and Graph functions are replayed."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pypto.ops import properties
from pypto_core import Option, ReportSection, RunOptions, Runtime, Session, hookimpl
from pypto_tasks.options import OF_BASE_SESSION

PYPTO_API_VERSION = 1

LIMITS = {"graphs": 16, "graph_tasks": 1024, "graph_tensors": 128, "graph_scalars": 64}

GRAPHS_RECORDED = ReportSection("graphs_recorded", 0, "how many calls of Graph functions were recorded")
GRAPHS_REPLAYED = ReportSection("graphs_replayed", 0, "how many were replayed")


def _start(options: RunOptions) -> Session:
    from .session import HostBuildGraphSession

    return HostBuildGraphSession(options, LIMITS)


@hookimpl
def pypto_runtimes() -> list[Runtime]:
    return [
        Runtime(
            name="host-build-graph",
            wire_name="host_build_graph",
            start=_start,
            requires=(properties.SCOPES_PLACED, properties.DIRECTIONS, properties.GRAPH_BOUNDARY),
            records_graphs=True,
            limits={**LIMITS, "task_edges": 128},
            c_sources=(Path(__file__).with_name("host_build_graph.c"), Path(__file__).with_name("recording.c")),
        )
    ]


@hookimpl
def pypto_options() -> list[Option[Any] | ReportSection[Any]]:
    return [*OF_BASE_SESSION, GRAPHS_RECORDED, GRAPHS_REPLAYED]
