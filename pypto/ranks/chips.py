"""The program of one function that the host dispatches, as a fabric gets it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pypto_core import ConfigError, Executable, ParamDirection, Program, installed, summarize

from ..host import artifact
from ..host.chosen_passes import from_stored_form, stored_form
from ..host.compiled_program import CompiledProgram
from ..host.config import Settings, resolve


class Chip:
    """A `ChipProgram`, with its parameters and what it really does to each."""

    def __init__(self, compiled: CompiledProgram) -> None:
        self.compiled = compiled
        entry = compiled.program.entry
        self.params = entry.params
        tensors = [param for param in entry.params if param.is_tensor]
        effects = summarize(entry.body, tensors)
        inferred = {
            tensors[n]: ParamDirection.InOut if n in effects.reads else ParamDirection.Out for n in effects.writes
        }
        self.directions = tuple(
            inferred.get(param, declared) if declared is ParamDirection.In else declared
            for param, declared in zip(entry.params, entry.directions, strict=True)
        )

    @property
    def key(self) -> str:
        return self.compiled._key

    @property
    def directory(self) -> Path:
        return self.compiled._built()

    def load(self) -> Executable:
        return self.compiled._loaded

    def __reduce__(self) -> tuple[Any, ...]:
        settings, registry = self.compiled.settings, installed()
        ops = (op for function in self.compiled.program.functions.values() for op in function.body.walk())
        fix = "let a plugin register it, and install that for every process"
        if op := next((op for op in ops if op.name not in registry.ops), None):
            raise ConfigError(f"another process cannot run the op `{op.name}`, which no plugin has", op.span, fix=fix)
        if step := next((step for step in settings.passes if not registry.has_pass(step)), None):
            raise ConfigError(f"another process cannot run the pass {step.name}, which no plugin has", fix=fix)
        stored = settings._replace(passes=tuple(map(stored_form, settings.passes)))  # type: ignore[arg-type]
        return _rebuilt, (artifact.serialize(self.compiled.program), stored)


def _rebuilt(data: bytes, stored: Any) -> Chip:
    program = artifact.deserialize(data)
    assert isinstance(program, Program)
    passes = tuple(map(from_stored_form, stored.passes))
    settings: Settings = resolve(stored.backend, stored.runtime, stored.platform, passes, stored.values)
    return Chip(CompiledProgram(program, settings))
