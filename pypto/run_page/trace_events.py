"""A page's timeline in the Trace Event Format, which Perfetto opens. Its times are in microseconds."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

Event = dict[str, Any]

_PROCESS = 1


def trace_of(document: dict[str, Any]) -> dict[str, Any]:
    estimate = document["estimate"]
    times = f"an estimate for {estimate['chip']}" if estimate else "no estimate, so each task is drawn as 1 us"
    name = {"ph": "M", "name": "process_name", "pid": _PROCESS, "args": {"name": f"{document['title']}: {times}"}}
    events = _on_cores(document) if estimate else _in_steps(document)
    return {"traceEvents": [name, *events], "displayTimeUnit": "ns"}


def _slice(document: dict[str, Any], task: int, row: int, start: float, end: float, **more: Any) -> Event:
    tasks = document["tasks"]
    details = {"task": task, "blocks": tasks["blocks"][task], **more}
    if (place := document["launches"][tasks["launch"][task]]["place"]) is not None:
        file, line = document["places"][place]
        details["source"] = f"{document['files'][file]['path']}:{line}"
    name, length = document["kernels"][tasks["kernel"][task]]["name"], round(end - start, 3)
    return {"ph": "X", "name": name, "pid": _PROCESS, "tid": row + 1, "ts": start, "dur": length, "args": details}


def _on_cores(document: dict[str, Any]) -> Iterator[Event]:
    """Each core is a thread. A mixed block is shown on its cube, and `cores` names all that it takes."""
    estimate = document["estimate"]
    blocks, critical = estimate["blocks"], set(estimate["criticalPath"])
    names = [core["name"] for core in estimate["cores"]]
    for core in sorted({cores[0] for cores in blocks["cores"]}):
        yield {"ph": "M", "name": "thread_name", "pid": _PROCESS, "tid": core + 1, "args": {"name": names[core]}}
    for task, cores, start, end in zip(blocks["task"], blocks["cores"], blocks["start"], blocks["end"], strict=True):
        taken = ", ".join(names[core] for core in cores)
        yield _slice(document, task, cores[0], start, end, cores=taken, on_critical_path=task in critical)


def _in_steps(document: dict[str, Any]) -> Iterator[Event]:
    """The slices of a thread may not overlap, so each task of a step has a thread of its own."""
    rows: collections.Counter[int] = collections.Counter()
    for task, step in enumerate(document["tasks"]["start"]):
        yield _slice(document, task, rows[step], step, step + 1)
        rows[step] += 1
