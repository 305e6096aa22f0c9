"""The rules that all IR obeys: on where values are defined, on types, and on the arguments that ops declare."""

from __future__ import annotations

import weakref
from collections.abc import Iterable

from .arguments import describe
from .builder import Builder
from .errors import Error, ProgramError, Span
from .nodes import Block, Function, Op, Program, Value, is_operand, type_of, values_in
from .types import can_stand_for

_sound: weakref.WeakKeyDictionary[Function, list[Op]] = weakref.WeakKeyDictionary()
"""Functions never change, so each is checked once. Each maps to its ops whose rules look at the rest of the program."""


def verify(program: Program) -> None:
    """Raise a `ProgramError` of code "ir" unless all of this holds.

    - Each value is defined once, and used only after that, in its own block or deeper.
    - What a loop or a branch yields has the types of its carries and results.
    - A `strict` op has the arguments that its signature declares, and a primitive the results that its rule gives.
    """
    for function in program.functions.values():
        if function not in _sound:
            with Builder(isolated=True):  # a type rule may ask for valid boxes
                _sound[function] = _FunctionVerifier(function).ops_with_rules
        for op in _sound[function]:
            assert op.definition.program_rule is not None
            try:
                op.definition.program_rule(op, program)
            except Error as error:
                raise _broken(error.cause, op.span) from None


def _broken(cause: str, span: Span | None) -> ProgramError:
    return ProgramError(cause, span, code="ir")


class _FunctionVerifier:
    """Checks all that can be told from one function."""

    def __init__(self, function: Function) -> None:
        self._visible: set[Value] = set()
        self._defined: set[Value] = set()
        self.ops_with_rules: list[Op] = []
        if len(function.directions) != len(function.params):
            raise _broken(f"`{function.name}` has not one direction per parameter", function.span)
        self._block(function.body, function.span)

    def _block(self, block: Block, span: Span | None) -> None:
        self._define(block.params, span)
        for op in block.ops:
            self._use(op.operands, op.span)
            for region in op.regions:
                self._block(region, op.span)
            self._define(op.results, op.span)
            self._op(op)
        if not all(map(is_operand, block.results)):
            raise _broken(f"a block cannot yield {describe(block.results)}", span)
        self._use(values_in(block.results), span)
        self._visible.difference_update(block.params, *(op.results for op in block.ops))

    def _define(self, values: Iterable[Value], span: Span | None) -> None:
        for value in values:
            if value in self._defined:
                raise _broken(f"`{value.name}` is defined twice", span)
            self._defined.add(value)
            self._visible.add(value)

    def _use(self, values: Iterable[Value], span: Span | None) -> None:
        for value in values:
            if value not in self._visible:
                raise _broken(f"`{value.name}` is used where it is not defined", span)

    def _op(self, op: Op) -> None:
        definition = op.definition
        if definition.strict:
            try:
                definition.check_use(op)
            except Error as error:
                raise _broken(error.cause, op.span) from None
        if definition.forwards_yields:
            _check_yields(op)
        if definition.program_rule:
            self.ops_with_rules.append(op)


def _check_yields(op: Op) -> None:
    counts = [len(region.results) for region in op.regions]
    if op.is_loop:
        counts.append(len(op.initial_values))
        if len(op.regions) != 1 or len(op.regions[0].params) < len(op.initial_values):
            raise _broken(f"{op.definition!r} needs one region, with a parameter for each carry", op.span)
    if any(count != len(op.results) for count in counts):
        raise _broken(
            f"{op.definition!r} has {len(op.results)} results, and is given {counts} values for them", op.span
        )
    for value, sources in op.feeds.items():
        for source in sources:
            if not can_stand_for(type_of(source), value.type):
                raise _broken(f"{op.definition!r} hands on {describe(source)} as {describe(value)}", op.span)
