"""All that a page shows, as plain data. `assets/model.js` reads it.

Things name each other by their places in its lists. Tasks and blocks are many, so they are kept as columns.
"""

from __future__ import annotations

import collections
import datetime
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from pypto_core import Error, Function

from ..findings import Finding
from ..ops.chips import CHIPS
from . import graph, layout
from .buffers import buffers_of
from .record import ChipRun, Journal, Pipe, RanTask, Timeline
from .sources import Sources

Json = dict[str, Any]

_WAITS_LISTED = 24
"""Of each task. The graph has them all."""


def document_of(
    run: ChipRun, journal: Journal, timeline: Timeline | Exception, pages: Sequence[str], *, is_checked: bool
) -> Json:
    """`pages` names the file of each of the journal's runs."""
    if isinstance(timeline, Timeline) and _outline([timed.task for timed in timeline.tasks]) != _outline(run.tasks):
        timeline = Error("the run did not make the same tasks under the checker as under the estimator")
    document = _Document(run, timeline if isinstance(timeline, Timeline) else None, is_checked)
    problems = [document.finding(finding) for finding in journal.findings]
    problems += [document.finding(finding) | {"isSilenced": True} for finding in journal.silenced]
    return {
        "title": _title(run),
        "written": datetime.datetime.now().astimezone().strftime("%Y-%m-%d %H:%M:%S %Z"),
        "entry": document.sources.place(run.program.entry.span),
        "isChecked": is_checked,
        "rank": run.rank,
        "pages": [{"title": _title(one), "file": page} for one, page in zip(journal.runs, pages, strict=True)],
        "stoppedBy": document.error(journal.stopped_by) if journal.stopped_by else None,
        "findings": problems,
        "kernels": [document.kernel(name) for name in document.kernels],
        "tasks": document.task_columns(),
        **document.task_graph(),
        "estimate": document.estimate(timeline) if isinstance(timeline, Timeline) else None,
        "whyNoEstimate": None if isinstance(timeline, Timeline) else document.error(timeline),
        **document.sources.as_json(),  # last, once all places are known
    }


def _title(run: ChipRun) -> str:
    return run.program.name + ("" if run.rank is None else f" on rank {run.rank}")


def _outline(tasks: Sequence[RanTask]) -> set[tuple[int, str, int]]:
    return {(task.id, task.kernel, task.blocks) for task in tasks}


def _caption(box: graph.Box, tasks: int) -> str:
    line = f"{PurePath(box.span.file).name}:{box.span.line}" if box.span else ""
    return f"{tasks:,} tasks, {line}" if tasks > 1 else line


def _nanosecond(microseconds: float) -> float:
    return round(microseconds, 3)


class _Document:
    """Numbers the tasks, kernels and places of one run, and describes them by those numbers."""

    def __init__(self, run: ChipRun, timeline: Timeline | None, is_checked: bool) -> None:
        self._run, self._timeline = run, timeline
        self.sources = Sources()
        self._tasks = sorted(run.tasks, key=lambda task: task.id)
        self._numbers = {task.id: number for number, task in enumerate(self._tasks)}
        self._boxes, self._box_of = graph.boxes_of(self._tasks)
        functions = run.program.functions.items() if is_checked else ()  # only the checker's are those that ran
        self._functions: dict[str, Function] = {name: f for name, f in functions if f.func_type.is_kernel}
        names = dict.fromkeys([*(task.kernel for task in self._tasks), *self._functions])
        self.kernels = {name: number for number, name in enumerate(names)}
        self._lines: dict[str, set[tuple[str, int]]] = {}

    def _lines_of(self, kernel: str) -> set[tuple[str, int]]:
        if kernel not in self._lines:
            function = self._functions[kernel]
            spans = [function.span, *(op.span for op in function.body.walk())]
            spans += [box.span for box in self._boxes if box.kernel == kernel]
            self._lines[kernel] = {(span.file, span.line) for span in spans if span}
        return self._lines[kernel]

    def finding(self, finding: Finding) -> Json:
        """Its kernels are those of the tasks that race, or else those that have one of its lines."""
        race = next((race for race in self._run.races if race.finding is finding), None)
        tasks = list(dict.fromkeys([self._numbers[race.earlier], self._numbers[race.later]])) if race else []
        lines = {(span.file, span.line) for span in finding.locations}
        names = [self._tasks[task].kernel for task in tasks]
        names = names or [name for name in self._functions if not lines.isdisjoint(self._lines_of(name))]
        return {
            "kind": finding.kind,
            "severity": finding.severity,
            "message": finding.message,
            "notes": [{"place": self.sources.place(span), "text": text} for span, text in finding.notes],
            "fix": finding.fix,
            "tasks": tasks,
            "kernels": [self.kernels[name] for name in dict.fromkeys(names)],
        }

    def error(self, error: Exception) -> Json:
        """In the form of a finding."""
        if not isinstance(error, Error):
            return self.finding(Finding("error", f"{type(error).__name__}: {error}", (), ""))
        notes = ((error.span, "here"), *error.related) if error.span else error.related
        return self.finding(Finding(error.code, error.cause, notes, error.fix))

    def kernel(self, name: str) -> Json:
        function = self._functions.get(name)
        timed = self._timeline.kernels.get(name) if self._timeline else None
        capacity = CHIPS[self._timeline.chip].capacity if self._timeline else {}
        return {
            "name": name,
            "place": self.sources.place(function.span if function else timed.span if timed else None),
            "bound": timed.bound if timed else None,
            "busy": dict(timed.busy) if timed else {},
            "buffers": buffers_of(function, timed.tiles if timed else (), capacity, self.sources),
        }

    def task_columns(self) -> Json:
        """Without an estimate, each task takes one step."""
        if self._timeline:
            timed = sorted(self._timeline.tasks, key=lambda one: one.task.id)
            starts = [_nanosecond(min((block.start for block in one.blocks), default=one.ready)) for one in timed]
            ends = [_nanosecond(max((block.end for block in one.blocks), default=one.ready)) for one in timed]
            times: Json = {"ready": [_nanosecond(one.ready) for one in timed], "start": starts, "end": ends}
        else:
            steps = graph.steps_of(self._tasks)
            times = {"ready": steps, "start": steps, "end": [step + 1 for step in steps]}
        return {
            "kernel": [self.kernels[task.kernel] for task in self._tasks],
            "launch": self._box_of,
            "blocks": [task.blocks for task in self._tasks],
            "waitCount": [len(task.waits_for) for task in self._tasks],
            "waits": [
                [self._numbers[n] for n in t.waits_for[-_WAITS_LISTED:] if n in self._numbers] for t in self._tasks
            ],
            **times,
        }

    def task_graph(self) -> Json:
        box_of = {task.id: box for task, box in zip(self._tasks, self._box_of, strict=True)}
        races = dict.fromkeys((box_of[race.earlier], box_of[race.later]) for race in self._run.races)
        edges: list[Json] = [{"source": source, "target": target, "kind": "race"} for source, target in races]
        for (source, target, is_declared), count in graph.edges_of(self._tasks, box_of).items():
            kind = "declared" if is_declared else "inferred"
            edges.append({"source": source, "target": target, "kind": kind, "count": count})
        captions = list(map(_caption, self._boxes, collections.Counter(self._box_of).values()))
        launches: list[Json] = [
            {"kernel": self.kernels[box.kernel], "place": self.sources.place(box.span), "caption": caption}
            for box, caption in zip(self._boxes, captions, strict=True)
        ]
        if not 0 < len(launches) <= layout.MOST_BOXES:
            return {"launches": launches, "edges": edges, "graphSize": None}
        sizes = [layout.size_for(box.kernel, caption) for box, caption in zip(self._boxes, captions, strict=True)]
        laid_out = layout.layout_of(sizes, [(edge["source"], edge["target"]) for edge in edges])
        return {
            "launches": [launch | {"box": box} for launch, box in zip(launches, laid_out.boxes, strict=True)],
            "edges": [edge | {"route": route} for edge, route in zip(edges, laid_out.routes, strict=True)],
            "graphSize": (laid_out.width, laid_out.height),
        }

    def estimate(self, timeline: Timeline) -> Json:
        cores = {core: (kind, n) for kind, own in timeline.cores.items() for n, core in enumerate(own)}
        rows = {core: row for row, core in enumerate(cores)}
        timed = sorted(timeline.tasks, key=lambda one: one.task.id)
        blocks = [block for one in timed for block in one.blocks]
        return {
            "chip": timeline.chip,
            "microseconds": timeline.microseconds,
            "accuracy": timeline.accuracy,
            "cores": [{"kind": kind, "name": f"{kind} {number}"} for kind, number in cores.values()],
            "blocks": {
                "task": [number for number, one in enumerate(timed) for _ in one.blocks],
                "cores": [[rows[core] for core in block.cores] for block in blocks],
                "start": [_nanosecond(block.start) for block in blocks],
                "end": [_nanosecond(block.end) for block in blocks],
                "pipes": [block.pipes for block in blocks],
            },
            "criticalPath": [self._numbers[task] for task in timeline.critical_path],
            "pipes": [list(map(self._pipe, pipes)) for pipes in timeline.pipes],
            "advice": [
                {
                    "kind": tip.kind,
                    "kernel": self.kernels.get(tip.kernel),
                    "place": self.sources.place(tip.span),
                    "text": tip.text,
                    "gain": tip.gain,
                }
                for tip in timeline.advice
            ],
        }

    def _pipe(self, pipe: Pipe) -> Json:
        steps = [
            (step.name, self.sources.place(step.span), round(step.start, 4), round(step.end, 4), step.instructions)
            for step in pipe.steps
        ]
        busy = sum(step.busy for step in pipe.steps)
        return {"core": pipe.core, "name": pipe.name, "work": pipe.work, "busy": busy, "steps": steps}
