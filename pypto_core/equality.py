"""Structural equality: the same ops on the same values, whatever their names and spans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from .errors import ProgramError
from .nodes import Block, EmbeddedIR, Function, Program, Value

Node = Program | Function


def structural_equal(left: Node, right: Node) -> bool:
    """Whether two programs, or two functions, differ only in the names and places of their values and ops."""
    return not _first_difference(left, right)


def assert_structural_equal(left: Node, right: Node) -> None:
    """Raise a `ProgramError` that says where they first differ, unless they are `structural_equal`."""
    if difference := _first_difference(left, right):
        raise ProgramError(f"the IR differs {difference}", code="not-equal")


def _first_difference(left: Node, right: Node) -> str:
    if isinstance(left, Function) and isinstance(right, Function):
        pairs = [(left, right)]
    elif isinstance(left, Program) and isinstance(right, Program):
        if left.functions.keys() != right.functions.keys() or left.entry_name != right.entry_name:
            return f"in its functions or entry: {sorted(left.functions)} against {sorted(right.functions)}"
        pairs = [(function, right.functions[name]) for name, function in left.functions.items()]
    else:
        return f"in kind: {type(left).__name__} against {type(right).__name__}"
    for a, b in pairs:
        for (mine, where), (theirs, _) in zip(_facts(a), _facts(b), strict=False):
            if mine != theirs:
                return f"in `{a.name}`, at {where}: {mine} against {theirs}"
    return ""


def _facts(function: Function) -> Iterator[tuple[Any, Any]]:
    """A flat description, in which each value is known by the order of its definition."""
    numbers: dict[Value, int] = {}

    def define(values: Sequence[Value]) -> list[Any]:
        for value in values:
            numbers[value] = len(numbers)
        return [value.type for value in values]

    def spell(arg: Any) -> Any:
        if isinstance(arg, Value):
            return f"%{numbers.get(arg)}"
        if isinstance(arg, EmbeddedIR):
            return repr(arg.as_text())
        # repr tells 1, 1.0 and True apart, and 0.0 from -0.0, and makes NaN equal to itself.
        return tuple(map(spell, arg)) if isinstance(arg, tuple) else repr(arg)

    def block_facts(block: Block, where: Any) -> Iterator[tuple[Any, Any]]:
        yield ("parameters", define(block.params)), where
        for op in block.ops:
            yield (op.name, {name: spell(arg) for name, arg in op.args.items()}, len(op.regions)), op.span
            for region in op.regions:
                yield from block_facts(region, op.span)
            yield ("results", define(op.results)), op.span
        yield ("yields", spell(block.results)), where

    attributes = [
        {name: spell(arg) for name, arg in table.items()} for table in (function.attributes, function.user_attributes)
    ]
    yield (function.func_type, function.directions, attributes), function.span
    yield from block_facts(function.body, function.span)
