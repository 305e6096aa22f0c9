"""A `pl.Scalar` argument is a run-time value, unless the body cannot be compiled without knowing it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import attrs

from pypto_core import Error, FunctionType, Program, Span

from ..collector import collecting_seldom
from ..language.parser.assembly import Assembly
from ..language.parser.captures import Captures
from ..language.parser.externals import with_stand_ins
from ..language.parser.parameters import Constant, Known
from ..language.source import Source

Names = frozenset[str]


class Parsed(NamedTuple):
    """A program, and the scalar arguments whose values it holds."""

    program: Program
    fixed: Names
    stand_ins: set[Span]


def with_run_time(known: Mapping[str, Known], names: Names) -> dict[str, Known]:
    """The parameters, with the values of these scalars forgotten."""
    return {
        name: what.type if name in names and isinstance(what, Constant) and what.type else what
        for name, what in known.items()
    }


class Specializer:
    """Finds the fewest scalar arguments that one call needs as constants.

    It needs one if the body is refused without it, or if the body then means something else: a slice of constant
    extent gives a tile of that shape, and one of run-time extent only a valid box.
    """

    def __init__(self, source: Source, known: Mapping[str, Known], scalars: Names, captures: Captures) -> None:
        self._source, self._known, self._scalars, self._captures = source, known, scalars, captures
        self._parses: dict[Names, Parsed | Error] = {}

    @collecting_seldom()
    def parse(self, at_least: Names = frozenset(), accept: Callable[[Program], object] | None = None) -> Parsed:
        """`accept` raises an `Error` for a program that parses and cannot be compiled."""
        if found := self._attempt(at_least, accept):
            return found
        best = self._parsed(self._scalars)
        for name in sorted(self._scalars - at_least):
            if (fewer := best.fixed - {name}) != at_least:
                best = self._attempt(fewer, accept) or best
        return best

    def _attempt(self, fixed: Names, accept: Callable[[Program], object] | None) -> Parsed | None:
        if fixed == self._scalars:
            return self._parsed(fixed)
        try:
            parsed = self._parsed(fixed)
            if parsed.stand_ins and not parsed.stand_ins <= self._parsed(self._scalars).stand_ins:
                return None
            if accept:
                accept(parsed.program)
        except Error:
            return None
        return parsed

    def _parsed(self, fixed: Names) -> Parsed:
        if fixed not in self._parses:
            assembly = Assembly(self._captures, is_trial=fixed != self._scalars)
            try:
                version = assembly.parse(self._source, with_run_time(self._known, self._scalars - fixed))
            except Error as refusal:
                self._parses[fixed] = refusal
            else:
                entry = attrs.evolve(version.function, func_type=FunctionType.Orchestration)
                assembly.functions[entry.name] = entry
                program = with_stand_ins(assembly.program(self._source.name, entry), assembly)
                self._parses[fixed] = Parsed(program, fixed, assembly.stand_ins)
        found = self._parses[fixed]
        if isinstance(found, Error):
            raise found
        return found
