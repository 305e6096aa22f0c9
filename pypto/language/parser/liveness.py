"""Which names are still needed after each compound statement. Only those are carried or merged."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

from .desugar import Loop


class _Names(NamedTuple):
    """The variables in some text. Those of a comprehension are its own."""

    read: set[str]
    bound: set[str]
    subscripted: set[str]
    """Those that it assigns to by subscript."""


def _names_in(node: ast.AST | None) -> _Names:
    found = _Names(set(), set(), set())
    pending: list[Any] = [node]
    while pending:
        part = pending.pop()
        kind = type(part)
        if kind is ast.Name:
            (found.bound if type(part.ctx) is ast.Store else found.read).add(part.id)
        elif kind is list:
            pending += part
        elif kind is ast.comprehension:
            pending += part.iter, part.ifs
        elif kind is not ast.Constant and isinstance(part, ast.AST):
            if isinstance(part, ast.Subscript) and type(part.ctx) is ast.Store and type(part.value) is ast.Name:
                found.subscripted.add(part.value.id)
            pending += [getattr(part, field, None) for field in part._fields]
    return found


class Liveness:
    """`after[statement]` is filled for `if` and `with`. For a loop it also holds what the next iteration needs."""

    def __init__(self, body: Sequence[ast.stmt], at_exit: set[str]) -> None:
        self.body = body
        self.after: dict[ast.stmt, frozenset[str]] = {}
        self._summaries: dict[ast.stmt, tuple[set[str], set[str]]] = {}
        self._iterations: dict[Loop, tuple[set[str], set[str]]] = {}
        self._texts: dict[ast.AST | None, _Names] = {}
        self._record(body, frozenset(at_exit))

    def body_reads_first(self, loop: Loop, name: str) -> bool:
        """Whether an iteration may read what a name held when it began."""
        return name in self._iteration(loop)[0]

    def survives_body(self, loop: Loop, name: str) -> bool:
        """Whether what a name holds when an iteration begins may be read in it, or be there still at its end."""
        needs, binds = self._iteration(loop)
        return name in needs or name not in binds

    def assigned(self, node: ast.stmt) -> tuple[set[str], set[str]]:
        """The names that a statement's text assigns to: wholly, and by subscript."""
        if not isinstance(node, Loop | ast.If | ast.With):
            return self._names(node).bound, self._names(node).subscripted
        header = node.target if isinstance(node, Loop) else node.items[0] if isinstance(node, ast.With) else None
        bound, subscripted = set(self._names(header).bound), set[str]()
        for statement in (*node.body, *getattr(node, "orelse", ())):
            inner_bound, inner_subscripted = self.assigned(statement)
            bound |= inner_bound
            subscripted |= inner_subscripted
        return bound, subscripted

    def _names(self, node: ast.AST | None) -> _Names:
        if node not in self._texts:
            self._texts[node] = _names_in(node)
        return self._texts[node]

    def _iteration(self, loop: Loop) -> tuple[set[str], set[str]]:
        if loop not in self._iterations:
            needs, binds = self._block(loop.body)
            targets = self._names(loop.target).bound
            needs = (needs - targets) | self._names(loop.test).read | {loop.stop_flag, *loop.pinned}
            self._iterations[loop] = needs, binds | targets
        return self._iterations[loop]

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
            return self._iteration(node)[0] | self._names(node.header).read, set()
        if isinstance(node, ast.If):
            (needs, binds), (other_needs, other_binds) = self._block(node.body), self._block(node.orelse)
            return needs | other_needs | self._names(node.test).read, binds & other_binds
        if isinstance(node, ast.With):
            needs, binds = self._block(node.body)
            targets = self._names(node.items[0]).bound
            return needs - targets | self._names(node.items[0]).read, binds | targets
        binds = self._names(node).bound
        if isinstance(node, ast.AnnAssign) and node.value is None:
            return set(), set()
        return self._names(node).read | (binds if isinstance(node, ast.AugAssign) else set()), binds
