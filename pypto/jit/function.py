"""`JITFunction`, and its cache in memory."""

from __future__ import annotations

import enum
import functools
import inspect
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_core import Error, FunctionType, ParamDirection, Program, ProgramError
from pypto_core.forking import cached_property

from ..cache_config import checked_cache_config
from ..collector import collecting_seldom
from ..host import lowering
from ..host.compiled_program import DEFAULT_CONFIG, CompiledProgram, checked_config, compiled_for
from ..host.config import RunConfig, Settings, settings_of
from ..host.interception import ACTIVE
from ..host.options import Choices
from ..host.remembered import Remembered
from ..host.tensors import ArgumentError, as_array, speaks_dlpack
from ..language.annotations import RUNTIME
from ..language.parser.assembly import Assembly
from ..language.parser.captures import Captures
from ..language.parser.parameters import Constant, Known
from ..language.source import Source
from ..ops.function_attributes import has_host_level
from ..tracebacks import trimmed, user_facing
from .builds import MAX_BUILDS, Build, Builds
from .scalars import Names, Specializer, with_run_time
from .specialize import OMITTED, entry_types
from .stored_parses import parse_or_recall

_FUNCTIONS: weakref.WeakSet[JITFunction] = weakref.WeakSet()


def _unlock_all() -> None:
    """The thread that was compiling does not exist in a forked child."""
    for function in _FUNCTIONS:
        function._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)


def _outline(args: Sequence[Any], run_time_places: frozenset[int]) -> Hashable:
    """What a call's specialisation depends on, cheaply. Other kinds of argument take the slow way every time."""
    parts: list[Any] = []
    for place, arg in enumerate(args):
        kind = type(arg)
        if kind is int or kind is float or kind is bool:
            parts.append(None if place in run_time_places else repr(arg))
        elif (kind is np.ndarray or kind.__name__ in ("Tensor", "Parameter")) and (shape := arg.shape):
            parts += shape, arg.dtype
        elif kind is str or (isinstance(arg, enum.Enum) and arg is not RUNTIME):
            parts.append((arg,))
        elif speaks_dlpack(arg) and (array := as_array(arg)) is not None and array.shape:
            parts += array.shape, array.dtype
        else:
            return None
    return tuple(parts)


def _choices_and_settings(config: RunConfig) -> tuple[Choices, Settings]:
    choices = Choices(config)
    return choices, settings_of(config, choices)


class _KnownCall(NamedTuple):
    """What a call with all its arguments in order has led to."""

    build: Build
    passed: list[int] | None
    """The places of the arguments that the compiled program takes, if it does not take all."""


class JITFunction:
    """Parsed at first use, for the shapes and dtypes of its arguments, and the constants that it names."""

    is_pypto_function = True
    __name__: str
    __qualname__: str

    def __init__(self, function: Any, source: Source) -> None:
        functools.update_wrapper(self, function)
        self.source = source
        self._function = function
        self._builds = Builds(source.name)
        self._cache = self._builds.programs  # upstream's programs look into it, and clear it
        self._recent: dict[Hashable, _KnownCall] = {}
        self._last_settings: Remembered[tuple[Choices, Settings]] = Remembered()
        self._needed: dict[Hashable, Names] = {}
        """For each set of argument types and settings, the scalars whose values the body needs."""
        self._ever_needed: Names = frozenset()
        self._run_time_places: frozenset[int] = frozenset()
        self._lock = threading.RLock()
        _FUNCTIONS.add(self)

    def __reduce__(self) -> str:
        """It is pickled by its name, as a function is."""
        return str(self._function.__qualname__)

    def __repr__(self) -> str:
        return f"<jit {self.source.func_type.name} function {self.source.name}>"

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._function)

    @property
    def param_names(self) -> list[str]:
        return list(self._signature.parameters)

    @property
    def output_param_names(self) -> tuple[str, ...]:
        """The `Out` and `InOut` parameters, in order."""
        annotations = Assembly().annotations(self.source).items()
        return tuple(name for name, known in annotations if known and known.direction is not ParamDirection.In)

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
            choices, settings = self._last_settings.answer(config, _choices_and_settings)
            known = None if keywords else self._recent.get((_outline(args, self._run_time_places), settings))
            if known and self._builds.still_serves(known.build):
                known.build.compiled.write_outputs(config)
                passed = args if known.passed is None else [args[place] for place in known.passed]
                return known.build.compiled.call(passed, config, choices)
            return self._first_call(args, keywords, config, settings)
        except Error as error:
            raise trimmed(error) from error.__cause__

    def _first_call(self, args: Sequence[Any], keywords: dict[str, Any], config: RunConfig, settings: Settings) -> Any:
        assembly = Assembly()
        named = self._named(assembly, args, keywords)
        if any(item is RUNTIME for item in named.values()):
            raise ArgumentError("pl.RUNTIME is no value to run with", fix="give it to .compile(), and call the result")
        known = entry_types(assembly, self.source, named)
        build = self._built(assembly, known, config, settings)
        passed = [name for name, what in known.items() if not isinstance(what, Constant) or what.type]
        omitted = [n for n, name in enumerate(passed) if named[name] is OMITTED]
        if omitted and omitted != build.compiled.output_indices:
            missing = passed[min(set(omitted) - set(build.compiled.output_indices) or omitted)]
            raise ArgumentError(f"the argument `{missing}` is missing", fix="pass all of them, or all but every Out")
        if not keywords and len(args) == len(named):
            self._remember(args, settings, _KnownCall(build, self._places(passed) if len(passed) < len(args) else None))
        return build.compiled.call(
            [named[name] for name in passed if named[name] is not OMITTED], config, Choices(config)
        )

    def _places(self, names: Sequence[str] | Names) -> list[int]:
        return [place for place, name in enumerate(self.param_names) if name in names]

    def _remember(self, args: Sequence[Any], settings: Settings, call: _KnownCall) -> None:
        with self._lock:
            outline = _outline(args, self._run_time_places)
            if len(self._recent) >= MAX_BUILDS:
                self._recent.clear()
            if outline is not None:
                self._recent[outline, settings] = call

    @user_facing
    def compile(self, *args: Any, config: RunConfig | None = None, **keywords: Any) -> CompiledProgram:
        """Compile for arguments like these. If all are fully annotated, they may be left out."""
        assembly, config = Assembly(), checked_config(config)
        samples = self._named(assembly, args, keywords)
        known = entry_types(assembly, self.source, samples, are_samples=True)
        compiled = self._built(assembly, known, config, settings_of(config)).compiled.with_config(config)
        if ACTIVE:
            ACTIVE[-1].sampled(compiled, samples)
        return compiled

    @user_facing
    def parse(self, *args: Any, **keywords: Any) -> Program:
        """The IR before any pass."""
        return self._specializer(args, keywords).parse().program

    specialize = parse  # upstream's name

    @user_facing
    def warmup(self, *args: Any, config: RunConfig | None = None, **keywords: Any) -> CompiledProgram:
        """As `compile`, and load the program too, so that the first call only runs it."""
        return self.compile(*args, config=config, **keywords).load()

    @user_facing
    def lower(self, *args: Any, config: RunConfig | None = None, **keywords: Any) -> Program:
        """The IR after the passes. Nothing is built or cached."""
        lower = functools.cache(functools.partial(_lowered, settings=settings_of(checked_config(config))))
        return lower(self._specializer(args, keywords).parse(accept=lower).program)

    def _specializer(self, args: Sequence[Any], keywords: dict[str, Any]) -> Specializer:
        assembly = Assembly()
        known = entry_types(assembly, self.source, self._named(assembly, args, keywords))
        return Specializer(self.source, known, self._scalars(assembly, known), assembly.captures)

    def _scalars(self, assembly: Assembly, known: dict[str, Known]) -> Names:
        """The parameters that are annotated as scalars, and have been given a value."""
        annotations = assembly.annotations(self.source)
        return frozenset(
            name
            for name, what in known.items()
            if isinstance(what, Constant) and what.type and getattr(annotations[name], "dtype", None)
        )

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

    def _built(self, assembly: Assembly, known: dict[str, Known], config: RunConfig, settings: Settings) -> Build:
        scalars = self._scalars(assembly, known)
        types = (tuple(with_run_time(known, scalars).values()), settings)
        with self._lock:
            needed = self._needed.get(types, frozenset()) & scalars
            build = self._builds.get((tuple(with_run_time(known, scalars - needed).values()), settings))
            if build is not None:
                build.compiled.write_outputs(config)
                return build
            compiled, needed = self._compiled(known, scalars, needed, assembly.captures, config, settings)
            if len(self._needed) >= MAX_BUILDS:
                self._needed.clear()
            self._needed[types] = needed
            self._ever_needed |= needed
            places = frozenset(self._places(scalars - self._ever_needed))
            if places != self._run_time_places:
                self._recent, self._run_time_places = {}, places
            known = with_run_time(known, scalars - needed)
            build = Build((tuple(known.values()), settings), compiled, assembly.captures)
            self._builds.add(build, known, self.source.span(self.source.tree))
            return build

    @collecting_seldom()
    def _compiled(
        self,
        known: dict[str, Known],
        scalars: Names,
        needed: Names,
        captures: Captures,
        config: RunConfig,
        settings: Settings,
    ) -> tuple[CompiledProgram, Names]:
        specializer = Specializer(self.source, known, scalars, captures)
        parse = functools.partial(specializer.parse, needed)
        arguments = list(known.items()), sorted(scalars), sorted(needed)
        parsed = parse_or_recall(parse, self.source, arguments, captures, checked_cache_config(config.cache_config))
        try:
            compiled = compiled_for(parsed.program, settings, config)
        except Error as refusal:
            if parsed.fixed == scalars:
                raise
            # A pass may need a value too, as one that records a Graph function does.
            trials = _Trials(settings, {parsed.program: refusal})
            retried = specializer.parse(parsed.fixed, accept=trials.lowered)
            parsed = specializer.parse(scalars) if retried.fixed == parsed.fixed else retried
            compiled = compiled_for(parsed.program, settings, config)
        return compiled, parsed.fixed


class _Trials:
    """Lowers the candidates for a compilation. While this lives, compiling one of them does not lower it again."""

    def __init__(self, settings: Settings, refused: dict[Program, Error]) -> None:
        self._settings, self._refused = settings, refused
        self._kept: list[lowering.Lowering] = []

    def lowered(self, program: Program) -> Program:
        if program in self._refused:
            raise self._refused[program]
        return _for_each_chip(program, self._lower)

    def _lower(self, program: Program) -> Program:
        self._kept.append(lowering.Lowering(program, self._settings))
        return self._kept[-1].lowered()


def _lowered(program: Program, settings: Settings) -> Program:
    return _for_each_chip(program, functools.partial(lowering.lower, settings=settings))


def _for_each_chip(program: Program, lower: Callable[[Program], Program]) -> Program:
    """Of a program for several chips: its host function, and each chip's functions under that chip's name."""
    program = lowering.runnable(program)
    if not has_host_level(program):
        return lower(program)
    from ..ranks.host_level import split

    return split(program).joined(lambda chip: lower(lowering.runnable(chip)))
