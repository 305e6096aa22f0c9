"""Which names are still needed after each compound statement. Only those are carried or merged."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from .desugar import Loop


def _names(node: ast.AST | None, context: type[ast.expr_context]) -> set[str]:
    """The variables that a node reads, or binds. Those of a comprehension are its own."""
    found: set[str] = set()
    pending = [node] if node else []
    while pending:
        part = pending.pop()
        if type(part) is ast.Name and type(part.ctx) is context:
            found.add(part.id)
        elif not (type(part) is ast.comprehension and context is ast.Store):
            pending += ast.iter_child_nodes(part)
    return found


def assigned(loop: Loop) -> tuple[set[str], set[str]]:
    """The names that a loop's text assigns to: wholly, and by subscript."""
    subscripted = {
        node.value.id
        for node in ast.walk(loop)
        if type(node) is ast.Subscript and type(node.ctx) is ast.Store and type(node.value) is ast.Name
    }
    return _names(loop, ast.Store), subscripted


class Liveness:
    """`after[statement]` is filled for `if` and `with`. For a loop it also holds what the next iteration needs."""

    def __init__(self, body: Sequence[ast.stmt], at_exit: set[str]) -> None:
        self.after: dict[ast.stmt, frozenset[str]] = {}
        self._summaries: dict[ast.stmt, tuple[set[str], set[str]]] = {}
        self._iterations: dict[Loop, tuple[set[str], set[str]]] = {}
        self._record(body, frozenset(at_exit))

    def body_reads_first(self, loop: Loop, name: str) -> bool:
        """Whether an iteration may read what a name held when it began."""
        return name in self._iteration(loop)[0]

    def survives_body(self, loop: Loop, name: str) -> bool:
        """Whether what a name holds when an iteration begins may be read in it, or be there still at its end."""
        needs, binds = self._iteration(loop)
        return name in needs or name not in binds

    def _iteration(self, loop: Loop) -> tuple[set[str], set[str]]:
        if loop not in self._iterations:
            needs, binds = self._block(loop.body)
            targets = _names(loop.target, ast.Store)
            needs = (needs - targets) | _names(loop.test, ast.Load) | {loop.stop_flag, *loop.pinned}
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
            return self._iteration(node)[0] | _names(node.header, ast.Load), set()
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
