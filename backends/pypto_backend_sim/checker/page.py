"""Pictures of a run: one self-contained HTML page, and a trace that Perfetto opens.

Both show each task starting as soon as the chip's edges allow, and lasting as long as it took in the simulator.
"""

from __future__ import annotations

import heapq
import itertools
import json
import linecache
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from pypto.findings import Finding
from pypto.language.printer import identifier
from pypto_core import ConfigError, Function, Op, Program

_MAX_SOURCE_LINES = 200


class TaskRun(NamedTuple):
    id: int
    launch: Op
    blocks: int
    waits_for: Sequence[int]
    deps: Sequence[int]
    seconds: float


class _Slot(NamedTuple):
    start: float
    length: float
    row: int


def _schedule(runs: Sequence[TaskRun]) -> list[_Slot]:
    """In microseconds. Tasks that overlap get different rows."""
    ends: dict[int, float] = {}
    starts = []
    for run in runs:
        starts.append(max((ends.get(other, 0.0) for other in run.waits_for), default=0.0))
        ends[run.id] = starts[-1] + round(run.seconds * 1e6) + 1
    slots: dict[int, _Slot] = {}
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for n in sorted(range(len(runs)), key=starts.__getitem__):
        while busy and busy[0][0] <= starts[n]:
            heapq.heappush(free, heapq.heappop(busy)[1])
        row = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (ends[runs[n].id], row))
        slots[n] = _Slot(starts[n], ends[runs[n].id] - starts[n], row)
    return [slots[n] for n in range(len(runs))]


def _source(kernel: Function) -> dict[str, Any]:
    if kernel.span is None:
        return {"file": "", "first": 1, "lines": []}
    file, first = kernel.span.file, kernel.span.line
    inside = [op.span.line for op in kernel.body.walk() if op.span and op.span.file == file]
    last = max((line for line in inside if first <= line < first + _MAX_SOURCE_LINES), default=first)
    return {
        "file": file,
        "first": first,
        "lines": [linecache.getline(file, n).rstrip() for n in range(first, last + 1)],
    }


def _page_data(
    program: Program, runs: Sequence[TaskRun], findings: Sequence[Finding], racing: Iterable[tuple[Any, Any]]
) -> dict[str, Any]:
    counts = Counter(run.launch for run in runs)  # a loop's tasks fold into the launch that submits them
    numbers = {launch: n for n, launch in enumerate(counts)}
    site_of = {run.id: numbers[run.launch] for run in runs}
    edges: Counter[tuple[int, int, bool]] = Counter()
    for run in runs:
        through_a_join = any(dep not in site_of for dep in run.deps)
        named = set(run.deps)
        edges.update((site_of[n], site_of[run.id], through_a_join or n in named) for n in run.waits_for if n in site_of)
    kernels = {launch: program.functions[launch["callee"]] for launch in counts}
    return {
        "title": program.name,
        "sites": [
            {
                "name": kernel.name,
                "count": counts[launch],
                "memory": kernel.attributes.get("memory", ()),
                **_source(kernel),
            }
            for launch, kernel in kernels.items()
        ],
        "edges": [[*edge, count] for edge, count in edges.items()],
        "races": [[numbers[a], numbers[b]] for a, b in racing],
        "tasks": [[site_of[run.id], *slot, run.blocks] for run, slot in zip(runs, _schedule(runs), strict=True)],
        "findings": [finding.as_json() for finding in findings],
    }


def _trace_events(data: dict[str, Any]) -> list[dict[str, Any]]:
    events = [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": data["title"]}}]
    for site, start, length, row, blocks in data["tasks"]:
        about = data["sites"][site]
        details = {"blocks": blocks, "source": f"{about['file']}:{about['first']}"}
        events.append(
            {"ph": "X", "name": about["name"], "pid": 1, "tid": row + 1, "ts": start, "dur": length, "args": details}
        )
    return events


def write_trace(
    directory: Path, program: Program, runs: Sequence[TaskRun], findings: Sequence[Finding], racing: Any
) -> None:
    """Writes `NAME.html` and `NAME.trace.json`, with a number in the name if it is taken."""
    data = _page_data(program, runs, findings, racing)
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    embedded = json.dumps(data).replace("<", "\\u003c")  # so that no text of the user's can close the script
    stem = identifier(program.name)[:50]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        names = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
        name = next(name for name in names if not any(directory.glob(f"{name}.*")))
        (directory / f"{name}.html").write_text(template.replace('"RUN_DATA"', embedded), "utf-8")
        (directory / f"{name}.trace.json").write_text(json.dumps({"traceEvents": _trace_events(data)}))
    except OSError as failure:
        raise ConfigError(f"cannot write to {directory}: {failure}", fix="name another trace directory") from None
