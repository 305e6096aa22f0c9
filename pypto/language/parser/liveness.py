"""Which names are still needed after each compound statement. Only those are carried or merged."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from .desugar import Loop


def _names(node: ast.AST | None, context: type[ast.expr_context]) -> set[str]:
    nodes = ast.walk(node) if node else ()
    return {part.id for part in nodes if type(part) is ast.Name and type(part.ctx) is context}


def assigned(loop: Loop) -> set[str]:
    """The names that a loop's text assigns to, wholly or by subscript."""
    names = set()
    for node in ast.walk(loop):
        if type(node) in (ast.Name, ast.Subscript) and type(node.ctx) is ast.Store:  # type: ignore[attr-defined]
            names.add(getattr(getattr(node, "value", node), "id", ""))
    return names


class Liveness:
    """`after[statement]` is filled for `if` and `with`. For a loop it also holds what the next iteration needs."""

    def __init__(self, body: Sequence[ast.stmt], at_exit: set[str]) -> None:
        self.after: dict[ast.stmt, frozenset[str]] = {}
        self._summaries: dict[ast.stmt, tuple[set[str], set[str]]] = {}
        self._record(body, frozenset(at_exit))

    def reads_first(self, node: ast.stmt, name: str) -> bool:
        """Whether a statement may read a name before it binds it."""
        return name in self._summary(node)[0]

    def _record(self, body: Sequence[ast.stmt], live: frozenset[str]) -> None:
        for statement in reversed(body):
            needs, binds = self._summary(statement)
            if isinstance(statement, Loop):
                self.after[statement] = live | needs
            elif isinstance(statement, ast.If | ast.With):
                self.after[statement] = live
            for field in ("body", "orelse") if statement in self.after else ():
                self._record(getattr(statement, field, ()), self.after[statement])
            live = live - binds | needs

    def _block(self, body: Sequence[ast.stmt]) -> tuple[set[str], set[str]]:
        needs: set[str] = set()
        binds: set[str] = set()
        for statement in body:
            needed, bound = self._summary(statement)
            needs |= needed - binds
            binds |= bound
        return needs, binds

    def _summary(self, node: ast.stmt) -> tuple[set[str], set[str]]:
        """The names that it may read before binding them, and those that it binds on every path."""
        if node not in self._summaries:
            self._summaries[node] = self._summarize(node)
        return self._summaries[node]

    def _summarize(self, node: ast.stmt) -> tuple[set[str], set[str]]:
        if isinstance(node, Loop):
            needs = self._block(node.body)[0] - _names(node.target, ast.Store)
            return needs | _names(node.header or node.test, ast.Load) | {node.stop_flag, *node.pinned}, set()
        if isinstance(node, ast.If):
            (needs, binds), (other_needs, other_binds) = self._block(node.body), self._block(node.orelse)
            return needs | other_needs | _names(node.test, ast.Load), binds & other_binds
        if isinstance(node, ast.With):
            needs, binds = self._block(node.body)
            targets = _names(node.items[0], ast.Store)
            return needs - targets | _names(node.items[0], ast.Load), binds | targets
        binds = _names(node, ast.Store)
        if isinstance(node, ast.AnnAssign) and node.value is None:
            return set(), set()
        return _names(node, ast.Load) | (binds if isinstance(node, ast.AugAssign) else set()), binds
