"""The rules that all IR obeys, whatever its ops."""

from __future__ import annotations

from .errors import ProgramError, Span
from .nodes import Block, Program, Value, values_in


def verify(program: Program) -> None:
    """Each value is defined once, and used only after that, in its own block or deeper."""
    for function in program.functions.values():
        if len(function.directions) != len(function.params):
            raise ProgramError(f"`{function.name}` has not one direction per parameter", function.span, code="ir")
        _verify_block(function.body, set(), set(), function.span)


def _verify_block(block: Block, visible: set[Value], defined: set[Value], span: Span | None) -> None:
    own: list[Value] = []

    def define(values: tuple[Value, ...], where: Span | None) -> None:
        for value in values:
            if value in defined:
                raise ProgramError(f"`{value.name}` is defined twice", where, code="ir")
            defined.add(value)
        visible.update(values)
        own.extend(values)

    def use(values: list[Value], where: Span | None) -> None:
        for value in values:
            if value not in visible:
                raise ProgramError(f"`{value.name}` is used where it is not defined", where, code="ir")

    define(block.params, span)
    for op in block.ops:
        use(op.operands, op.span)
        for region in op.regions:
            _verify_block(region, visible, defined, op.span)
        define(op.results, op.span)
    use(values_in(block.results), span)
    visible.difference_update(own)
