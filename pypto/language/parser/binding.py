"""Gives an item to the target of an assignment, a loop or a `with`."""

from __future__ import annotations

import ast
from typing import Any

from pypto_core import ProgramError, current_builder

from .desugar import is_hidden, is_pinned
from .items import FrozenList, RunTime, Tile, described
from .state import Parser


class Submitted(tuple[Any, ...]):
    """A kernel's results and then its TaskId. It unpacks flat, or as `(results), tid`."""


def bind(parser: Parser, target: ast.expr, item: Any) -> None:
    if isinstance(target, ast.Name):
        _bind_name(parser, target.id, item)
    elif isinstance(target, ast.Tuple | ast.List):
        for part, piece in zip(target.elts, _unpacked(parser.present(item), target.elts), strict=True):
            bind(parser, part.value if isinstance(part, ast.Starred) else part, piece)
    elif isinstance(target, ast.Subscript):
        from .subscripts import Place  # which evaluates expressions, and those bind the names of comprehensions

        Place(parser, target).write(item)
    else:
        raise ProgramError(f"`{ast.unparse(target)}` cannot be assigned to", fix="assign to a name or a subscript")


def _bind_name(parser: Parser, name: str, item: Any) -> None:
    variables = parser.variables
    if parser.attributes.get("strict_ssa") and name in variables.names and name[0] != "_" and not is_hidden(name):
        raise ProgramError(f"`{name}` is bound twice", fix="use a new name, or drop strict_ssa=True")
    if isinstance(item, Tile) and is_pinned(name):  # `init_values` and `pl.yield_` hand on values, and not objects
        item = Tile(variables.content(item), item.fallback)
    if isinstance(item, RunTime) and not is_hidden(name):
        value = variables.content(item)
        value.name = value.name or name
        if parser.outputs.get(name, value) is not value:
            parser.rebound.setdefault(name, (current_builder().span, value))
    variables.names[name] = item


def _unpacked(item: Any, targets: list[ast.expr]) -> tuple[Any, ...]:
    items = item if isinstance(item, tuple) else tuple(item[: len(targets) + 1]) if type(item) is range else (item,)
    count = len(targets)
    star = next((n for n, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is not None and isinstance(item, tuple) and len(items) >= count - 1:
        end = len(items) - (count - 1 - star)
        return (*items[:star], FrozenList(items[star:end]), *items[end:])
    if isinstance(item, Submitted) and count == 2 != len(items):
        return tuple(items[:-1]), items[-1]
    if len(items) != count or star is not None:
        raise ProgramError(f"{count} names cannot take {described(item)}", fix="write one name per value")
    return items
