"""From a parsed program to a built one: the pipeline, and the key under which the result is cached."""

from __future__ import annotations

import functools
import hashlib
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs

from pypto_core import (
    DYNAMIC,
    Aliases,
    Block,
    Builder,
    Function,
    OpDef,
    ParamDirection,
    Pass,
    Program,
    ProgramError,
    Span,
    TensorType,
    Value,
    values_in,
    warn,
)
from pypto_core.passes import run_pipeline
from pypto_core.plugins import Plugin, installed

from ..collector import collecting_seldom
from ..digests import files_digest, package_digest
from ..language.parser.assembly import Assembly
from ..language.parser.externals import with_stand_ins
from ..ops import control
from ..ops.standard import memory
from .artifact import Printed
from .config import Settings

_SDK_PACKAGES = ("pypto", "pypto_core", "pypto_machine", "pypto_tasks")


def runnable(program: Program) -> Program:
    """A program whose entry hands over its results in parameters, as every backend expects."""
    if not program.entry_name:
        first = next(iter(program.functions.values()), None)
        raise ProgramError(
            f"`{program.name}` has no single entry among: {', '.join(program.functions)}",
            first.span if first else None,
            fix="give it one fully annotated Orchestration function that launches the kernels and that nothing calls",
        )
    program = with_stand_ins(program, Assembly())
    entry = program.entry
    for param in entry.params:
        if param.is_tile or param.type == control.TASK_ID:
            raise ProgramError(f"the entry cannot take `{param.name}`, a {param.type}", entry.span, fix="pass a tensor")
    aliases = Aliases(entry.body)
    made = [
        v
        for v in dict.fromkeys(values_in(entry.body.results))
        if v.is_tensor and not aliases.roots(v) & {*entry.params}
    ]
    if not made:
        return program
    if ParamDirection.Out in entry.directions:
        cause = f"`{entry.name}` has Out parameters, so its caller gets those, and not the `{made[0].name or 'tensor'}`"
        warn(f"{cause} that it returns: write that to an Out parameter too", entry.span)
        return program
    if any(DYNAMIC in value.shape for value in made):
        raise ProgramError("a returned tensor has a dynamic shape", entry.span, fix="write it to a pl.Out parameter")
    return attrs.evolve(program, functions={**program.functions, entry.name: with_outputs_for(entry, made)})


def with_outputs_for(entry: Function, made: Sequence[Value]) -> Function:
    """A function that copies each of these tensors of its own to a new last parameter, and returns those."""
    outputs = [Value(TensorType(value.shape, value.dtype), f"{value.name or 'result'}_out") for value in made]
    with Builder(entry.span, isolated=True) as copies:
        for value, output in zip(made, outputs, strict=True):
            memory.copy_into(output, value, (0,) * len(value.shape))
    body = Block((*entry.params, *outputs), (*entry.body.ops, *copies.ops), tuple(outputs))
    return attrs.evolve(entry, body=body, directions=entry.directions + (ParamDirection.Out,) * len(outputs))


@collecting_seldom()
def lower(program: Program, settings: Settings, after_each: Callable[[Pass, Program], None] | None = None) -> Program:
    return run_pipeline(installed(), settings.pipeline(), program, settings.target, after_each)


def dumper(directory: Path, program: Program) -> Callable[[Pass, Program], None]:
    """Writes the IR after each pass into a directory, and the IR before the first."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "00_frontend.py").write_text(program.as_python(), "utf-8")
    numbers = iter(range(1, 1000))

    def dump(step: Pass, result: Program) -> None:
        name = "".join(char if char.isalnum() or char in "-_" else "_" for char in step.name)
        (directory / f"{next(numbers):02}_after_{name}.py").write_text(result.as_python(), "utf-8")

    return dump


@functools.cache
def _plugin_digest(plugin: Plugin) -> str:
    return package_digest(plugin.module.partition(".")[0]) + files_digest(plugin.other_files())


_lowered_by_key: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()
"""What the passes have made, while some `Lowering` still holds it."""


class Lowering:
    """One program under some settings: its keys on disk, and what the passes make of it. Each is worked out once.

    The printed program holds the captured constants and the callees; its places are what errors point at. No digest
    covers an op or a pass that may come from anywhere, so with one the key holds what the passes make.
    """

    def __init__(self, program: Program, settings: Settings) -> None:
        self.program, self.settings = program, settings
        self.printed = Printed.of(program)
        self._lowered: Program | None = None
        registry, steps = installed(), settings.pipeline()
        ops = {op.definition for function in program.functions.values() for op in function.body.walk()}
        is_foreign = not all(map(_is_ours, ops)) or not all(map(registry.has_pass, steps))
        if is_foreign:
            self._lowered = lower(program, settings)

        self.places, outline = _split_places(self.printed.places)
        """The program's places, each once."""
        code = _digest(self.printed.text, program.entry_name, outline, _environment(settings, steps, ops))
        self.key = _digest(code, self.places, Printed.of(self._lowered) if self._lowered else "")
        only_hands_places_on = not is_foreign and all(registry.passes.origin(step.name).is_ours for step in steps)
        self.key_without_places = code if only_hands_places_on else ""
        """Shared by programs that differ only in where their lines stand, or "" if a pass might tell them apart."""

    def lowered(self) -> Program:
        if self._lowered is None:
            found = _lowered_by_key.get(self.key) if self.key_without_places else None
            self._lowered = _lowered_by_key[self.key] = found or lower(self.program, self.settings)
        return self._lowered


def cache_key(program: Program, settings: Settings) -> str:
    return Lowering(program, settings).key


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:40]


def _split_places(places: dict[str, Any]) -> tuple[list[Span], object]:
    """The distinct spans, and all the rest: which op has which of them, and the names of values."""
    numbers: dict[tuple[int, ...], int] = {}
    outline = [
        (name, [row and numbers.setdefault(tuple(row), len(numbers)) for row in own["spans"]], own["names"])
        for name, own in places["functions"].items()
    ]
    return [Span(places["files"][file], *rest) for file, *rest in numbers], outline


def _environment(settings: Settings, steps: Sequence[Pass], ops: Iterable[OpDef[..., Any]]) -> object:
    """All that shapes a build beyond the program."""
    registry, target = installed(), settings.target
    plugins = {
        registry.backends.origin(settings.backend),
        registry.runtimes.origin(settings.runtime),
        *registry.rule_hooks,
        *(registry.passes.origin(step.name) for step in steps if registry.has_pass(step)),
        *(registry.ops.origin(op.name) for op in ops if op.name in registry.ops),
    }
    return (
        (settings.backend, settings.runtime, settings.platform, settings.values),
        [(step.name, step.chosen) for step in steps],
        target.backend.fingerprint(target),
        sorted({*map(package_digest, _SDK_PACKAGES), *map(_plugin_digest, plugins)}),
    )


def _is_ours(op: OpDef[..., Any]) -> bool:
    table = installed().ops
    return op.name in table and table[op.name] is op and table.origin(op.name).is_ours
