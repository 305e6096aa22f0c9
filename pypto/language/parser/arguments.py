"""The arguments of a call, as they are written."""

from __future__ import annotations

import ast
from typing import Any

from pypto_core import OpDef, ProgramError, UnsupportedError

from ...ops.scalar_functions import COMPARISONS
from ...ops.standard import memory
from ..unsupported import REMOVED
from .expressions import sequence
from .items import Guarded, RunTime, described
from .op_calls import checked, with_fallbacks
from .operators import OPERATORS
from .state import Parser

_REMOVED_KEYWORDS = ("chunk", "chunk_policy", "optimization")


def flattened(items: Any) -> list[Any]:
    return [leaf for item in items for leaf in flattened(item)] if isinstance(items, tuple) else [items]


def _items(table: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(table.items())


def keywords_of(parser: Parser, node: ast.Call, *, own: tuple[str, ...] = ()) -> dict[str, Any]:
    """The keywords of a call. Those of a launch have their special forms, unless the callee has its `own`."""
    found: dict[str, Any] = {}
    for keyword in node.keywords:
        if keyword.arg == "predicate" and keyword.arg not in own:
            found["predicate"] = _predicate(parser, keyword.value)
            continue
        item = parser.evaluate(keyword.value)
        if keyword.arg is None and not isinstance(item, dict):
            raise ProgramError(f"{described(item)} cannot follow **")
        found.update({keyword.arg: item} if keyword.arg else parser.constants.pure(_items, item))
    for name in found.keys() - own:
        if name in _REMOVED_KEYWORDS:
            raise UnsupportedError(f"{name}=: {REMOVED[0]}", fix=REMOVED[1])
        if name == "deps":
            found[name] = _tasks(found[name])
    return found


def _tasks(deps: Any) -> tuple[Any, ...]:
    """Where a list of TaskIds is None, each of them is "no task"."""
    if isinstance(deps, Guarded):
        return _tasks(deps.item)
    if isinstance(deps, tuple):
        return tuple(task for part in deps for task in _tasks(part))
    return () if deps is None else (deps,)


def checked_arguments(parser: Parser, definition: OpDef[..., Any], node: ast.Call) -> dict[str, Any]:
    """The arguments of a keyword or a construct, as IR values and constants."""
    args, keywords = tuple(sequence(parser, node.args)), keywords_of(parser, node)

    def check(items: tuple[Any, ...]) -> dict[str, Any]:
        return checked(parser, definition, items[: len(args)], dict(zip(keywords, items[len(args) :], strict=True)))

    return with_fallbacks(check, (*args, *keywords.values()))


def _predicate(parser: Parser, node: ast.expr) -> tuple[Any, ...] | None:
    """`tensor[i] > 0` as (tensor, indices, comparison, number). It is matched, and never evaluated here."""
    if isinstance(node, ast.Constant) and node.value is None:
        return None
    row = OPERATORS.get(type(node.ops[0])) if isinstance(node, ast.Compare) and len(node.ops) == 1 else None
    if row is not None and isinstance(node, ast.Compare):
        left, right, comparison = node.left, node.comparators[0], row.on_scalars
        for element, limit, test in ((left, right, comparison), (right, left, COMPARISONS[comparison].mirrored)):
            tensor, place = _element(parser, element)
            if not (isinstance(tensor, RunTime) and parser.lowered(tensor).is_tensor):
                continue
            place, number = place if isinstance(place, tuple) else (place,), parser.evaluate(limit)
            checked(parser, memory.read, (tensor, place), {})
            if type(number) is int and len(place) == len(tensor.value.shape):
                return tensor, place, test, number
    raise ProgramError(
        "a predicate is one comparison of a tensor's element with an integer constant",
        parser.source.span(node),
        fix="write predicate=(counts[i] > 0), and compute anything richer in an earlier kernel",
    )


def _element(parser: Parser, node: ast.expr) -> tuple[Any, Any]:
    """The owner and the indices of an expression that reads one element."""
    if isinstance(node, ast.Subscript):
        return parser.evaluate(node.value), parser.evaluate(node.slice)
    if isinstance(node, ast.Call) and len(node.args) == 2 and parser.evaluate(node.func) is memory.read:
        return parser.evaluate(node.args[0]), parser.evaluate(node.args[1])
    return None, None
