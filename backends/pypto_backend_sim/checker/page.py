"""Pictures of a run: one self-contained HTML page, and a trace that Perfetto opens.

Both show a task as soon as the chip's edges and a free row allow, for as long as its kind took in the simulator.
"""

from __future__ import annotations

import itertools
import json
import linecache
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from pypto.findings import Finding
from pypto_core import ConfigError, Function, Op, Program, identifier

_MAX_SOURCE_LINES = 200
_ROWS = 24


class TaskRun(NamedTuple):
    """One task as it ran, for the timeline."""

    id: int
    launch: Op
    blocks: int
    waits_for: Sequence[int]
    deps: Sequence[int]
    seconds: float


class _Slot(NamedTuple):
    """Where a task is drawn on the timeline."""

    start: int
    length: int
    row: int


def _typical_lengths(runs: Sequence[TaskRun]) -> dict[Op, int]:
    """In microseconds. The median, since one pause of Python's would dwarf everything else."""
    seconds: dict[Op, list[float]] = {}
    for run in runs:
        seconds.setdefault(run.launch, []).append(run.seconds)
    return {launch: round(statistics.median(times) * 1e6) + 1 for launch, times in seconds.items()}


def _schedule(runs: Sequence[TaskRun]) -> list[_Slot]:
    """Each task takes the first row that is free when it is ready, or else the one that is free soonest."""
    lengths, slots = _typical_lengths(runs), []
    ends: dict[int, int] = {}
    free_from = [0] * _ROWS
    for run in runs:
        start = max(min(free_from), *(ends.get(other, 0) for other in run.waits_for), 0)
        row = next(row for row, time in enumerate(free_from) if time <= start)
        slots.append(_Slot(start, lengths[run.launch], row))
        ends[run.id] = free_from[row] = start + lengths[run.launch]
    return slots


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
    program: Program,
    runs: Sequence[TaskRun],
    findings: Sequence[Finding],
    racing: Iterable[tuple[Any, Any]],
    title: str,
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
        "title": title,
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
        "races": [[numbers[a], numbers[b]] for a, b in racing if a in numbers and b in numbers],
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
    directory: Path,
    program: Program,
    runs: Sequence[TaskRun],
    findings: Sequence[Finding],
    racing: Any,
    suffix: str = "",
) -> None:
    """Writes `NAME.html` and `NAME.trace.json`, with a number in the name if it is taken."""
    data = _page_data(program, runs, findings, racing, program.name + suffix)
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    embedded = json.dumps(data).replace("<", "\\u003c")  # so that no text of the user's can close the script
    stem = identifier(program.name)[:50] + suffix
    try:
        directory.mkdir(parents=True, exist_ok=True)
        names = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
        name = next(name for name in names if not any(directory.glob(f"{name}.*")))
        (directory / f"{name}.html").write_text(template.replace('"RUN_DATA"', embedded), "utf-8")
        (directory / f"{name}.trace.json").write_text(json.dumps({"traceEvents": _trace_events(data)}))
    except OSError as failure:
        raise ConfigError(f"cannot write to {directory}: {failure}", fix="name another trace directory") from None
