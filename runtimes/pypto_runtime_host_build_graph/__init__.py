"""The `host-build-graph` runtime: the whole graph is built before a task runs, and Graph functions are replayed."""

from __future__ import annotations

from pathlib import Path

from pypto.ops import properties
from pypto_core import RunOptions, Runtime, Session, hookimpl

PYPTO_API_VERSION = 1

LIMITS = {"graphs": 16, "graph_tasks": 1024, "graph_tensors": 128, "graph_scalars": 64}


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
            limits=LIMITS,
            c_sources=(Path(__file__).with_name("host_build_graph.c"), Path(__file__).with_name("recording.c")),
        )
    ]
