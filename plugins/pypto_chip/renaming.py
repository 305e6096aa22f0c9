"""Machine code with other buffers, or other variables, in place of some."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from pypto_machine.code import (
    Assign,
    Begin,
    Buffer,
    Code,
    GlobalRef,
    If,
    Instruction,
    Loop,
    Statement,
    TileRef,
    While,
    with_bodies,
)
from pypto_machine.scalars import Calc, Expr, Var, calc

_SCALAR_FIELDS: dict[type, tuple[str, ...]] = {
    Assign: ("target", "value"),
    Instruction: ("target", "sources", "scratch"),
    Loop: ("index", "start", "stop", "step"),
    While: ("condition",),
    If: ("condition",),
    TileRef: ("valid", "offset"),
    GlobalRef: ("offset", "pitch", "distance"),
}


def renamed(code: Code, names: Mapping[Buffer, Buffer]) -> Code:
    """The code with other buffers in place of these."""

    def operand(item: Any) -> Any:
        return item.moved(names[item.buffer]) if type(item) is TileRef and item.buffer in names else item

    def statement(old: Statement) -> Statement:
        if isinstance(old, Instruction):
            sources = tuple(map(operand, old.sources))
            return Instruction(old.opcode, operand(old.target), sources, old.span, old.mode, operand(old.scratch))
        if isinstance(old, Begin):
            return Begin(names.get(old.buffer, old.buffer), old.source and names.get(old.source, old.source), old.span)
        return with_bodies(old, lambda body: renamed(body, names))

    return tuple(map(statement, code))


def substituted(expr: Expr, values: Mapping[Var, Expr]) -> Expr:
    """The expression with these values in place of their variables, and simplified."""
    if isinstance(expr, Calc):
        result: Expr = calc(expr.fn, *(substituted(arg, values) for arg in expr.args))
        return result
    return values.get(expr, expr) if isinstance(expr, Var) else expr


def with_variables(code: Code, names: Mapping[Var, Var]) -> Code:
    """The code with other variables in place of these."""

    def changed(item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(changed, item))
        if isinstance(item, Var | Calc):
            return substituted(item, names)
        fields = _SCALAR_FIELDS.get(type(item))
        return attrs.evolve(item, **{name: changed(getattr(item, name)) for name in fields}) if fields else item

    return tuple(with_bodies(changed(statement), lambda body: with_variables(body, names)) for statement in code)
