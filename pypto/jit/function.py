"""`JITFunction`, and its cache in memory."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Hashable, Sequence
from typing import Any

import attrs
import numpy as np

from pypto_core import Error, FunctionType, ParamDirection, Program, ProgramError

from ..host import lowering
from ..host.compiled_program import DEFAULT_CONFIG, CompiledProgram, checked_config
from ..host.config import RunConfig, Settings, settings_of
from ..host.options import Choices
from ..host.tensors import ArgumentError
from ..language.annotations import RUNTIME
from ..language.parser.assembly import Assembly
from ..language.parser.captures import Captures
from ..language.source import Source
from ..tracebacks import trimmed, user_facing
from .specialize import OMITTED, entry_types

_MAX_REMEMBERED_CALLS = 4096


def _outline(args: Sequence[Any]) -> Hashable:
    """What a call's specialisation depends on, cheaply. Other kinds of argument take the slow way every time."""
    parts: list[Any] = []
    for arg in args:
        kind = type(arg)
        if kind is int or kind is float or kind is bool:
            parts.append(repr(arg))
        elif (kind is np.ndarray or kind.__name__ in ("Tensor", "Parameter")) and (shape := arg.shape):
            parts += shape, arg.dtype
        else:
            return None
    return tuple(parts)


class JITFunction:
    """Parsed at first use, for the shapes, dtypes and scalar values of its arguments and the constants it names."""

    is_pypto_function = True

    def __init__(self, function: Any, source: Source) -> None:
        functools.update_wrapper(self, function)
        self.source = source
        self._function = function
        self._cache: dict[Hashable, CompiledProgram] = {}
        self._captures: dict[Hashable, Captures] = {}
        self._recent: dict[Hashable, tuple[Hashable, CompiledProgram, Captures]] = {}
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<jit {self.source.func_type.name} function {self.source.name}>"

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._function)

    @property
    def param_names(self) -> list[str]:
        return list(self._signature.parameters)

    @property
    def is_fully_annotated_entry(self) -> bool:
        """Whether `compile()` needs no arguments."""
        if self.source.func_type is not FunctionType.Orchestration or self.source.refusal:
            return False
        types = Assembly().declared_types(self.source)
        return types is not None and all(type_.shape or name in self.source.defaults for name, type_ in types.items())

    def __call__(self, *args: Any, config: RunConfig | None = None, **keywords: Any) -> Any:
        """Compile if need be, and run. Tensors are updated in place; `Out`s that are left out are returned."""
        try:
            config = DEFAULT_CONFIG if config is None else checked_config(config)
            choices = Choices(config)
            settings = settings_of(config, choices)
            call = None if keywords else _outline(args)
            if known := self._recent.get((call, settings)):
                key, compiled, captures = known
                if self._cache.get(key) is compiled and captures.unchanged():
                    compiled.write_outputs(config)
                    return compiled.call(args, config, choices)
            return self._first_call(args, keywords, config, settings, call)
        except Error as error:
            raise trimmed(error) from error.__cause__

    def _first_call(
        self, args: Sequence[Any], keywords: dict[str, Any], config: RunConfig, settings: Settings, call: Hashable
    ) -> Any:
        assembly = Assembly()
        named = self._named(assembly, args, keywords)
        if any(item is RUNTIME for item in named.values()):
            raise ArgumentError("pl.RUNTIME is no value to run with", fix="give it to .compile(), and call the result")
        key, compiled = self._compiled(assembly, named, config, settings)
        given = [item for item in named.values() if item is not OMITTED]
        omitted = [n for n, item in enumerate(named.values()) if item is OMITTED]
        if omitted and omitted != compiled.output_indices:
            missing = self.param_names[min(set(omitted) - set(compiled.output_indices) or omitted)]
            raise ArgumentError(f"the argument `{missing}` is missing", fix="pass all of them, or all but every Out")
        if call is not None and len(given) == len(args):
            if len(self._recent) >= _MAX_REMEMBERED_CALLS:
                self._recent.clear()
            self._recent[call, settings] = key, compiled, self._captures[key]
        return compiled.call(given, config, Choices(config))

    @user_facing
    def compile(self, *args: Any, config: RunConfig | None = None, **keywords: Any) -> CompiledProgram:
        """Compile for arguments like these. Fully annotated tensors may all be left out, and a scalar `pl.RUNTIME`."""
        assembly, config = Assembly(), checked_config(config)
        _, compiled = self._compiled(assembly, self._named(assembly, args, keywords), config, settings_of(config))
        return compiled.with_config(config)

    @user_facing
    def parse(self, *args: Any, **keywords: Any) -> Program:
        """The IR before any pass."""
        assembly = Assembly()
        return self._parsed(assembly, entry_types(assembly, self.source, self._named(assembly, args, keywords)))

    @user_facing
    def lower(self, *args: Any, config: RunConfig | None = None, **keywords: Any) -> Program:
        """The IR after the passes. Nothing is built or cached."""
        settings = settings_of(checked_config(config))
        return lowering.lower(lowering.runnable(self.parse(*args, **keywords)), settings)

    def _named(self, assembly: Assembly, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        source, names = self.source, self.param_names
        annotations = assembly.annotations(source)
        if source.func_type not in (FunctionType.Orchestration, FunctionType.Opaque, FunctionType.Inline):
            raise ProgramError(f"`{source.name}` is no entry", fix="call it from a @pl.jit function, and call that")
        fix = f"call it as {source.name}({', '.join(names)})"
        outputs = [name for name in names if getattr(annotations[name], "direction", None) is ParamDirection.Out]
        signature = self._signature
        if all(getattr(annotations[name], "type", None) for name in outputs) and self._skips(outputs, args, keywords):
            signature = signature.replace(
                parameters=[p for p in signature.parameters.values() if p.name not in outputs]
            )
        try:
            bound = signature.bind_partial(*args, **keywords)
        except TypeError as problem:
            cause = f"`{source.name}` takes {len(names)} arguments, and got {len(args) + len(keywords)}: {problem}"
            raise ArgumentError(cause, fix=fix) from None
        bound.apply_defaults()
        if args and (missing := [name for name in signature.parameters if name not in bound.arguments]):
            cause = f"`{source.name}` takes {len(names)} arguments, and `{missing[0]}` is missing"
            raise ArgumentError(cause, fix=fix)
        return {name: bound.arguments.get(name, OMITTED) for name in names}

    def _skips(self, outputs: list[str], args: Sequence[Any], keywords: dict[str, Any]) -> bool:
        """Whether a call leaves out every `Out`: it has too few arguments, or a scalar in the place of one."""
        parameters = self._signature.parameters
        given = dict(zip(parameters, args, strict=False)) | keywords
        if keywords.keys() & outputs or len(args) + len(keywords) > len(parameters) - len(outputs):
            return False
        required = {name for name, parameter in parameters.items() if parameter.default is parameter.empty}
        is_scalar = [not getattr(given.get(name), "shape", None) for name in outputs]
        return bool(required - given.keys()) or any(is_scalar) or len(given) < len(args) + len(keywords)

    def _parsed(self, assembly: Assembly, known: dict[str, Any]) -> Program:
        entry = attrs.evolve(assembly.parse(self.source, known).function, func_type=FunctionType.Orchestration)
        assembly.functions[entry.name] = entry
        return assembly.program(self.source.name, entry)

    def _compiled(
        self, assembly: Assembly, named: dict[str, Any], config: RunConfig, settings: Settings
    ) -> tuple[Hashable, CompiledProgram]:
        known = entry_types(assembly, self.source, named)
        key = (tuple(known.values()), settings)
        with self._lock:
            if key in self._cache and self._captures[key].unchanged():
                self._cache[key].write_outputs(config)
            else:
                self._cache[key] = CompiledProgram(self._parsed(assembly, known), settings, config)
                self._captures[key] = assembly.captures
            return key, self._cache[key]
