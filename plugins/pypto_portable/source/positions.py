"""Which nodes of a body upstream's parser looks at, and how it treats each where it stands."""

from __future__ import annotations

import ast
import enum
from collections.abc import Iterator, Sequence

import attrs

from .body import Body, word_of
from .signatures import SPELLINGS, UNCHANGED_NAMESPACES


class Position(enum.Enum):
    """How the parser treats an expression."""

    TRANSLATED = enum.auto()
    """It becomes IR, so only the language's own syntax will do."""
    ARGUMENT = enum.auto()
    """As that, but an op's positional argument may also name a dtype, an enum member or a number."""
    EVALUATED = enum.auto()
    """Python computes it."""


@attrs.frozen
class Visit:
    """One node, and what stands around it."""

    body: Body
    node: ast.AST
    position: Position = Position.TRANSLATED
    around: tuple[ast.stmt, ...] = ()
    """The compound statements around it, from the outermost."""

    def to(self, node: ast.AST, position: Position = Position.TRANSLATED) -> Visit:
        return attrs.evolve(self, node=node, position=position)


_READ_BY_THEMSELVES = ("at", "const", "dump_tag", "dynamic", "func_attr", "scope", "static_assert", "static_print")
"""The words of the language whose arguments have a syntax of their own."""
_TRANSLATED_KEYWORDS = ("core_num", "init_values", "stage")
_WITH_OPERANDS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.List, ast.Tuple, ast.Subscript, ast.Slice)


def visits(body: Body) -> Iterator[Visit]:
    """Every node that a rule may have something to say about, each before its parts."""
    start = Visit(body, body.source.tree)
    yield from map(start.to, body.parameters)
    yield start
    yield from _block(start, body.source.tree.body)


def _block(outer: Visit, statements: Sequence[ast.stmt]) -> Iterator[Visit]:
    for statement in statements:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            continue
        visit = outer.to(statement)
        yield visit
        for part in _expressions_of(statement):
            yield from _expression(visit.to(part))
        inner = attrs.evolve(visit, around=(*visit.around, statement))
        yield from _block(inner, [*getattr(statement, "body", ()), *getattr(statement, "orelse", ())])


def _expressions_of(statement: ast.stmt) -> list[ast.expr]:
    """Those of a statement that is itself refused are left out."""
    if isinstance(statement, ast.Assign):
        return [statement.value, *(target.slice for target in statement.targets if isinstance(target, ast.Subscript))]
    if isinstance(statement, ast.AnnAssign | ast.Expr | ast.Return):
        return [statement.value] if statement.value else []
    if isinstance(statement, ast.If | ast.While):
        return [statement.test]
    if isinstance(statement, ast.With):
        return [item.context_expr for item in statement.items]
    return [statement.iter] if isinstance(statement, ast.For) and word_of(statement.iter) else []


def _expression(visit: Visit) -> Iterator[Visit]:
    node = visit.node
    is_folded = isinstance(node, ast.BinOp | ast.UnaryOp) and visit.body[node].folds
    if visit.position is Position.EVALUATED or is_folded:
        names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
        yield from (visit.to(name, Position.EVALUATED) for name in names)
        return
    yield visit
    if isinstance(node, ast.Call):
        for part in _arguments(visit, node):
            yield from _expression(part)
    elif isinstance(node, _WITH_OPERANDS):
        is_negated = isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Attribute)
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                yield from _expression(visit.to(child, visit.position if is_negated else Position.TRANSLATED))


def _arguments(visit: Visit, call: ast.Call) -> Iterator[Visit]:
    word = word_of(call)
    if word in _READ_BY_THEMSELVES or getattr(call.func, "attr", "") == "bind_dynamic":
        return
    is_op = word in SPELLINGS or word.startswith(UNCHANGED_NAMESPACES)
    skipped = 1 if word in ("submit", "spmd_submit") else 0
    for arg in call.args[skipped:]:
        yield visit.to(arg, Position.ARGUMENT if is_op else Position.TRANSLATED)
    for keyword in call.keywords:
        if is_op and keyword.arg not in ("attrs", "deps"):
            yield visit.to(keyword.value, _position_of_keyword(visit.body, keyword))
        elif keyword.arg in _TRANSLATED_KEYWORDS:
            yield visit.to(keyword.value)


def _position_of_keyword(body: Body, keyword: ast.keyword) -> Position:
    value = keyword.value
    if isinstance(value, ast.Attribute) and body[value.value].level:
        return Position.ARGUMENT
    is_outside_list = isinstance(value, ast.List) and not body[value].is_variable
    if keyword.arg == "dtype" or is_outside_list or isinstance(value, ast.Constant | ast.Name | ast.Attribute):
        return Position.EVALUATED
    return Position.TRANSLATED
