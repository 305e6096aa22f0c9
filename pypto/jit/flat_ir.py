"""Parsed IR as nested tuples, which load many times faster than printed IR parses. Only the disk cache holds them.

A value among an op's arguments is a list of its number. Places and sources are numbered too, so they can be replaced.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from typing import Any

from pypto_core import Block, Function, Op, Program, Span, Type, Value, installed

from ..language.source import Source
from .inputs import NotPlain, is_ours_by_name, is_standard

_LITERALS = (type(None), bool, int, float, str)


class Flattener:
    """Raises `NotPlain` for IR that holds anything else than standard ops, plain arguments and these places."""

    def __init__(self, places: Sequence[Span], sources: Sequence[Source]) -> None:
        self._places: dict[Span | None, int] = {place: number for number, place in enumerate(places)} | {None: -1}
        self._sources: dict[Any, int] = {source: number for number, source in enumerate(sources)}
        self._numbers: dict[Value, int] = {}
        self._shared: dict[Any, Any] = {}

    def program(self, program: Program) -> Any:
        try:
            return program.name, [*map(self._function, program.functions.values())], program.entry_name
        except KeyError:
            raise NotPlain from None

    def _function(self, function: Function) -> Any:
        tables = self._argument(dict(function.attributes)), self._argument(dict(function.user_attributes))
        header = function.name, function.func_type, function.directions, *tables
        return *header, self._block(function.body), self._places[function.span], self._sources[function.source]

    def _block(self, block: Block) -> Any:
        return self._define(block.params), [*map(self._op, block.ops)], self._argument(block.results)

    def _op(self, op: Op) -> Any:
        if op.definition not in self._shared and not is_standard(op.definition):
            raise NotPlain
        name = self._shared.setdefault(op.definition, op.name)
        args, regions = self._argument(dict(op.args)), [*map(self._block, op.regions)]
        effects = self._shared.setdefault(op.effects, op.effects)
        return name, args, regions, self._define(op.results), self._places[op.span], effects

    def _define(self, values: Iterable[Value]) -> list[tuple[Type, str]]:
        found = []
        for value in values:
            if value in self._numbers:
                raise NotPlain
            self._numbers[value] = len(self._numbers)
            type_ = self._shared.setdefault((value.type, getattr(value.type, "symbols", ())), value.type)
            found.append((type_, value.name))
        return found

    def _argument(self, arg: Any) -> Any:
        kind = type(arg)
        if kind is Value:
            return [self._numbers[arg]]
        if kind is tuple:
            return tuple(map(self._argument, arg))
        if kind is dict and all(type(name) is str for name in arg):
            return {name: self._argument(item) for name, item in arg.items()}
        if kind in _LITERALS or (isinstance(arg, enum.Enum) and is_ours_by_name(kind)):
            return arg
        raise NotPlain


class Restorer:
    """The inverse of a `Flattener`, with other places and sources."""

    def __init__(self, places: Sequence[Span], sources: Sequence[Source]) -> None:
        self._places, self._sources = [*places, None], sources
        self._values: list[Value] = []
        self._ops = dict(installed().ops)

    def program(self, flat: Any) -> Program:
        name, functions, entry_name = flat
        return Program(name, {function.name: function for function in map(self._function, functions)}, entry_name)

    def _function(self, flat: Any) -> Function:
        name, func_type, directions, attributes, user_attributes, body, place, source = flat
        body, span = self._block(body), self._places[place]
        return Function(
            name, func_type, body, directions, attributes, span, user_attributes, source=self._sources[source]
        )

    def _block(self, flat: Any) -> Block:
        params, ops, results = flat
        return Block(self._define(params), tuple(map(self._op, ops)), self._argument(results))

    def _op(self, flat: Any) -> Op:
        name, args, regions, results, place, effects = flat
        args, regions = self._argument(args), tuple(map(self._block, regions))
        op = Op(self._ops[name], args, self._define(results), regions, self._places[place], effects)
        for result in op.results:
            result.producer = op
        return op

    def _define(self, flat: Iterable[tuple[Type, str]]) -> tuple[Value, ...]:
        values = tuple([Value(*fields) for fields in flat])
        self._values += values
        return values

    def _argument(self, arg: Any) -> Any:
        kind = type(arg)
        if kind is list:
            return self._values[arg[0]]
        if kind is tuple:
            return tuple(map(self._argument, arg))
        return {name: self._argument(item) for name, item in arg.items()} if kind is dict else arg
