"""Keeps what one run dumps."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from pypto.ops import control, marks
from pypto.ops.meanings import corner
from pypto_core import (
    NO_TASK,
    Aliases,
    ArgDirection,
    Array,
    Function,
    Observation,
    Op,
    Program,
    Report,
    RunOptions,
    Site,
    Span,
    Task,
    Value,
    Watcher,
    warn,
)
from pypto_tasks.windows import RANK

from .files import write
from .marking import TAGGED
from .options import DUMP, DUMP_ARGS, DUMP_DIR, DUMPS, Dump, Dumps, Request

Launches = dict[tuple[str, Span | None], dict[int, str]]
"""By a launch's kernel and line: the names of the tensors to dump, by their places in its tasks."""


def _tagged(program: Program, function: Function, inherited: set[Value], *, all_: bool) -> Iterator[tuple[Op, int]]:
    """Each launch, with the place of each tensor of it that shares memory with a tagged one."""
    aliases, lasting, once = Aliases(function.body), set(inherited), set[Value]()
    for op in function.body.walk():
        if op.definition is marks.mark_tag:
            (once if op["once"] else lasting).update(aliases.roots(op["tensor"]))
        elif op.definition is control.call:
            callee = program.functions[op["callee"]]
            tensors = [param for param in callee.params if param.is_tensor]
            given = op.tensors[: len(tensors)]
            places = [n for n, tensor in enumerate(given) if all_ or aliases.roots(tensor) & (lasting | once)]
            once.clear()
            if callee.func_type.is_kernel:
                yield from ((op, n) for n in places)
            else:
                yield from _tagged(program, callee, {tensors[n] for n in places}, all_=all_)


class Collector(Observation):
    """The dumps of one run."""

    def __init__(self, program: Program, options: RunOptions) -> None:
        self._program, self._options = program, options
        self._requests = {text: Request.of(text) for text in options[DUMP]}
        self._unanswered = dict(self._requests)
        self._dumps: list[Dump] = []
        self._launches: Launches = {}
        if level := options[DUMP_ARGS]:
            for op, place in _tagged(program, program.entry, set(), all_=level == 2):
                name = op.tensors[place].name or f"argument_{place}"
                self._launches.setdefault((op["callee"], op.span), {})[place] = name

    def watcher(self, op: Op) -> Watcher | None:
        return functools.partial(self._keep, op) if op.definition is marks.mark_dump else None

    def _keep(self, op: Op, site: Site, args: Sequence[Any], result: None) -> None:
        name, array, extent = args
        asking = [text for text, request in self._requests.items() if request.name == name and request.takes(site)]
        for text in asking:
            self._unanswered.pop(text, None)
        if site.task == NO_TASK and asking:  # tasks have yet to write it
            self._dumps.append(Dump(name, array, site, op.span, "end"))
        elif asking or name.startswith(TAGGED):
            self._dumps.append(Dump(name.removeprefix(TAGGED), array[corner(extent)].copy(), site, op.span, "here"))

    def _arguments(self, task: Task) -> Iterator[tuple[int, str, Array]]:
        for place, name in self._launches.get((task.launch.name, task.launch.span), {}).items():
            yield place, name, task.tensors[place]

    def task_starts(self, site: Site, task: Task) -> None:
        for place, name, tensor in self._arguments(task):
            if task.launch.directions[place] is not ArgDirection.OutputExisting:
                self._dumps.append(Dump(name, tensor.copy(), site, task.launch.span, "before"))

    def task_ends(self, site: Site, task: Task) -> None:
        for place, name, tensor in self._arguments(task):
            if task.launch.writes[place]:
                self._dumps.append(Dump(name, tensor.copy(), site, task.launch.span, "after"))

    def _warn_of_missing(self, text: str, request: Request) -> None:
        ops = [op for function in self._program.functions.values() for op in function.body.walk()]
        if any(op.definition is marks.mark_dump and op["name"] == request.name for op in ops):
            why = "no such task and block has made it. Only a tile has a task"
        else:
            names = {value.name for op in ops for value in op.results if value.name and not value.is_scalar}
            close = ", ".join(difflib.get_close_matches(request.name, sorted(names - {request.name})))
            why = "no line makes a tile or a tensor of that name" + (f". Did you mean: {close}?" if close else "")
        warn(f"nothing is dumped for `{text}` in `{self._program.name}`: {why}")

    def finish(self, report: Report) -> Report:
        for text, request in self._unanswered.items():
            self._warn_of_missing(text, request)
        dumps = Dumps(dump._replace(array=dump.array.copy()) if dump.when == "end" else dump for dump in self._dumps)
        rank = RANK.get(None)
        is_returned = self._options.report and rank is None
        if dumps and (self._options[DUMP_DIR] or not is_returned):
            write(dumps, self._options[DUMP_DIR], None if rank is None else rank.device)
        return report.with_section(DUMPS, dumps) if rank is None else report
