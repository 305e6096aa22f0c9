"""Puts a program together: each function is parsed once for each way in which it is called."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Hashable, Mapping
from typing import Any

from pypto_core import Builder, Error, Function, FunctionType, Program, ProgramError, Span, Type

from ...collector import collecting_seldom
from ...ops import control
from ...ops.function_attributes import KERNEL_HELPER, ON_HOST, SUB_WORKER
from ..annotations import Annotation, annotation_of
from ..source import Source
from .captures import Captures
from .constants import Path
from .expressions import annotation
from .functions import Version, parse_function
from .parameters import Known, Sharing
from .state import Parser

MAX_CALL_DEPTH = 32
MAX_UNROLLED_STEPS = 1 << 17
_MAX_RETRIES = 1024
_NO_SHARING = Sharing()

SOURCES: weakref.WeakKeyDictionary[Function, Source] = weakref.WeakKeyDictionary()
"""Where each stand-alone `@pl.function` came from, so that a program can call it."""


class Assembly:
    """The functions of one program, as far as they have been parsed.

    In a trial, the entry's scalar arguments are run-time values that could be made constants if the body needs that.
    """

    def __init__(self, captures: Captures | None = None, *, is_trial: bool = False) -> None:
        self.captures = captures or Captures()
        self.is_trial = is_trial
        self.functions: dict[str, Function] = {}
        self.stand_ins: set[Span] = set()
        """The places where a run-time value has another meaning than a constant would have."""
        self._versions: dict[Any, Version] = {}
        self._refusals: dict[Any, Error] = {}
        self._annotations: dict[Source, dict[str, Annotation | None]] = {}
        self._names: dict[str, Hashable] = {}
        self._open: list[Source] = []
        self._graph_keys: dict[str, Source] = {}
        self._printed: set[Hashable] = set()
        self._unrolled_steps = 0
        self._retries = 0

    def note_stand_in(self, span: Span) -> None:
        self.stand_ins.add(span)

    def print_once(self, place: Hashable, text: str) -> None:
        """A line may be parsed several times."""
        if (place, text) not in self._printed:
            self._printed.add((place, text))
            print(text)

    def count_unrolled(self) -> None:
        self._unrolled_steps += 1
        if self._unrolled_steps > MAX_UNROLLED_STEPS:
            cause = f"a program may unroll {MAX_UNROLLED_STEPS} iterations of loops and comprehensions in all"
            raise ProgramError(cause, fix="use pl.range, with the values in a tensor", code="limit")

    def may_retry(self) -> bool:
        """Whether a loop may be parsed anew, unrolled. Each enclosing loop would meet a real mistake again."""
        self._retries += 1
        return self._retries <= _MAX_RETRIES

    @staticmethod
    def source_for(item: Any) -> Source | None:
        if isinstance(item, Function):
            return SOURCES.get(item)
        found = item if isinstance(item, Source) else getattr(type(item), "is_pypto_function", False) and item.source
        return found or None

    def annotations(self, source: Source) -> dict[str, Annotation | None]:
        if source not in self._annotations:
            if source.refusal:
                source.refusal()
            reader = Parser(source, self)
            with Builder(isolated=True):
                self._annotations[source] = {
                    parameter.arg: annotation_of(annotation(reader, parameter.annotation))
                    if parameter.annotation
                    else None
                    for parameter in source.parameters
                }
        return self._annotations[source]

    def evaluate(self, source: Source, node: Any) -> Any:
        """A constant expression of the function's, outside its body."""
        with Builder(isolated=True):
            return annotation(Parser(source, self), node)

    def defaults(self, source: Source) -> dict[str, Any]:
        """Python has evaluated them at the `def`, and their names may mean something else by now."""
        if source.function is None or not source.defaults:
            return {name: self.evaluate(source, node) for name, node in source.defaults.items()}
        parameters, reader = inspect.signature(source.function).parameters, Parser(source, self).constants
        return {
            name: reader.capture((source, "default", name), functools.partial(getattr, parameters[name], "default"))
            for name in source.defaults
        }

    def declared_types(self, source: Source) -> dict[str, Type] | None:
        """The parameters' types, if the annotations give all of them."""
        types = {name: declared and declared.type for name, declared in self.annotations(source).items()}
        return {name: type_ for name, type_ in types.items() if type_} if all(types.values()) else None

    @collecting_seldom()
    def declare(self, sources: list[Source]) -> list[Function]:
        """Parse functions as they are annotated. One that leaves types open is parsed only where it is called."""
        declared = [(source, types) for source in sources if (types := self.declared_types(source)) is not None]
        for source, types in declared:
            self._names[source.name] = (
                source,
                tuple(types.values()),
                self._is_kernel_code(source, False),
                _NO_SHARING,
                (),
            )
        return [self.parse(source, types).function for source, types in declared]

    def _is_kernel_code(self, source: Source, called_from_kernel: bool) -> bool:
        return called_from_kernel or source.func_type.is_kernel or bool(source.attributes.get(KERNEL_HELPER))

    def parse(
        self,
        source: Source,
        known: Mapping[str, Known],
        called_from_kernel: bool = False,
        sharing: Sharing = _NO_SHARING,
        path: Path = (),
        *,
        for_path: bool = False,
    ) -> Version:
        """The version of a function for these arguments. With `for_path`, no other call shares it."""
        in_kernel = self._is_kernel_code(source, called_from_kernel)
        key = (source, tuple(known.values()), in_kernel, sharing, path if for_path else ())
        if key in self._refusals:
            raise self._refusals[key]
        if key not in self._versions:
            if source in self._open or len(self._open) >= MAX_CALL_DEPTH:
                chain = " -> ".join(caller.name for caller in (*self._open, source))
                raise ProgramError(
                    f"calls cannot recurse, or nest deeper than {MAX_CALL_DEPTH}: {chain}", fix="use a loop"
                )
            self._claim_graph_key(source)
            parser = Parser(source, self, path)
            parser.in_kernel = in_kernel
            self._open.append(source)
            try:
                version = parse_function(parser, self.name_for(source.name, key), known, sharing)
            except RecursionError:
                raise ProgramError("this function nests too deeply", source.span(source.tree), fix="split it") from None
            except Error as refusal:
                self._refusals[key] = refusal
                raise
            finally:
                self._open.pop()
            self._versions[key] = version
            self.functions[version.function.name] = version.function
        return self._versions[key]

    def _claim_graph_key(self, source: Source) -> None:
        """A function's name is its default key. Namesakes that state no key are told apart, as all functions are."""
        if source.func_type is not FunctionType.Graph:
            return
        key = source.attributes.get("graph", source.name)
        first = self._graph_keys.setdefault(key, source)
        if first is not source and "graph" in {*first.attributes, *source.attributes}:
            raise ProgramError(
                f"the Graph functions `{first.name}` and `{source.name}` both have the key {key!r}",
                source.span(source.tree),
                related=[(first.span(first.tree), "this is the other one")],
                fix="the key names the recording: give each its own",
                code="graph",
            )

    def name_for(self, stem: str, key: Hashable) -> str:
        """A name that no function with another key has."""
        name, number = stem, 0
        while self._names.setdefault(name, key) != key:
            number += 1
            name = f"{stem}_{number}"
        return name

    def program(self, name: str, entry: Function | None = None) -> Program:
        """Without `entry`, it is the one function that nothing calls and that is not a kernel or a helper."""
        called = {
            op["callee"] for f in self.functions.values() for op in f.body.walk() if op.definition is control.call
        }
        kinds = (FunctionType.Orchestration, FunctionType.Opaque)
        sources = {version.function.name: key[0] for key, version in self._versions.items()}
        in_use = {sources[name] for name in called if name in sources}
        roots = [f for f in self.functions.values() if f.name not in called and f.func_type in kinds]
        for superseded in [f for f in roots if sources.get(f.name) in in_use]:  # every call needed another version
            roots.remove(superseded)
            del self.functions[superseded.name]
        roots = [f for f in roots if SUB_WORKER not in f.attributes]
        for narrower in (
            lambda f: ON_HOST in f.attributes,
            lambda f: f.func_type is FunctionType.Orchestration,
            lambda f: f.name == "main",
        ):
            roots = list(filter(narrower, roots)) or roots
        entry = entry or (roots[0] if len(roots) == 1 else None)
        return Program(name, dict(self.functions), entry.name if entry else "")
