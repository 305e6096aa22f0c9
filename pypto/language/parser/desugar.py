"""Rewrites a body so that only assignments, `if`, loops and `with` are left to carry values.

`init_values` and `pl.yield_` become assignments to hidden "pinned" names, which the parser carries as written.
`break`, `continue` and an early `return` become flags.
"""

from __future__ import annotations

import ast
import copy
import itertools
import types
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pypto_core import ProgramError

from .. import syntax
from ..namespaces import REGISTERED_OPS
from ..source import Source

N = TypeVar("N", bound=ast.AST)

RESULT = "$result"
_RETURNED = "$returned"


def is_pinned(name: str) -> bool:
    return name.startswith("%")


def is_exact(name: str) -> bool:
    """From a `pl.op.yield_`, which hands on a tensor even where every path gives the same one."""
    return is_pinned(name) and name.endswith("!")


def is_hidden(name: str) -> bool:
    return name.startswith(("%", "$"))


class Loop(ast.stmt):
    """A `for` (with `header`) or a `while` (with `test`, unless its body holds a `pl.cond`)."""

    _fields = ("target", "header", "test", "body")
    target: ast.expr | None
    header: ast.expr | None
    test: ast.expr | None
    body: list[ast.stmt]
    pinned: list[str]
    private: dict[str, str]
    """The names that the body knows its explicit carries by, each with its pinned name."""
    stop_flag: str


def label(name: str) -> str:
    """The name that a variable gives to its IR values."""
    return "" if is_hidden(name) else name


def _resolved(source: Source, node: ast.expr) -> Any:
    """What a dotted name stands for, if it is reached through modules alone."""
    if isinstance(node, ast.Attribute):
        owner = _resolved(source, node.value)
        return vars(owner).get(node.attr) if isinstance(owner, types.ModuleType) else None
    read = source.lookup(node.id) if isinstance(node, ast.Name) else None
    try:
        return read() if read else None
    except (KeyError, ValueError):  # it is not bound yet
        return None


def _printed_word(source: Source, call: ast.AST | None) -> str:
    """The NAME of a call of `pl.op.NAME`, which is how printed IR spells what users do not write."""
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
        return ""
    return call.func.attr if _resolved(source, call.func.value) is REGISTERED_OPS else ""


def keyword_of(source: Source, call: ast.AST | None) -> Any:
    """The keyword of the language that an expression calls, under whatever name, or None."""
    if _printed_word(source, call) == "yield_":
        return syntax.yield_
    found = _resolved(source, call.func) if isinstance(call, ast.Call) else None
    return found if isinstance(found, syntax.Keyword) else None


def printed_literal(source: Source, test: ast.expr) -> ast.expr | None:
    """The x of `pl.op.literal(x)`, which is how a constant test is printed, so that it is not folded."""
    is_literal = isinstance(test, ast.Call) and len(test.args) == 1 and _printed_word(source, test) == "literal"
    return test.args[0] if is_literal and isinstance(test, ast.Call) else None


def _like(model: ast.AST, node: N) -> N:
    for part in ast.walk(node):
        if not hasattr(part, "lineno") and "lineno" in part._attributes:
            ast.copy_location(part, model)
    return node


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _set(model: ast.AST, names: Sequence[str], values: Sequence[ast.expr]) -> ast.stmt:
    targets: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names]
    return _like(model, ast.Assign([ast.Tuple(targets, ast.Store())], ast.Tuple(list(values), ast.Load())))


def _flag(model: ast.AST, names: Sequence[str], value: bool) -> ast.stmt:
    return _set(model, names, [ast.Constant(value) for _ in names])


def _with(node: N, **fields: Any) -> N:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _statements(body: Sequence[ast.stmt], into_loops: bool) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.If | ast.With) or (into_loops and isinstance(statement, ast.For | ast.While)):
            yield from _statements([*statement.body, *getattr(statement, "orelse", ())], into_loops)


def _holds(body: Sequence[ast.stmt], kind: type[ast.stmt]) -> bool:
    """Whether a `break`, `continue` or `return` in these statements leaves them."""
    return any(isinstance(statement, kind) for statement in _statements(body, kind is ast.Return))


def _may_reach_its_end(body: Sequence[ast.stmt]) -> bool:
    last = body[-1] if body else None
    if isinstance(last, ast.If):
        return _may_reach_its_end(last.body) or _may_reach_its_end(last.orelse)
    if isinstance(last, ast.With):
        return _may_reach_its_end(last.body)
    return not isinstance(last, ast.Return)


class Desugarer:
    """Rewrites one function. The nodes that it does not change are shared with the original."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._numbers = itertools.count()
        self._loops: list[tuple[str, str]] = []  # the skip flag and the stop flag of each enclosing loop

    def function(self) -> list[ast.stmt]:
        """The new body. It leaves what the function returns in `RESULT`."""
        tree = self._source.tree
        body = list(tree.body)
        if _holds(body, ast.Return) and _may_reach_its_end(body):
            body.append(ast.copy_location(ast.Return(None), tree))
        return [_flag(tree, [_RETURNED], False), *self._block(body)]

    def _is_generic(self, statement: ast.With | ast.Assign | ast.Expr) -> bool:
        call = statement.items[0].context_expr if isinstance(statement, ast.With) else statement.value
        return bool(_printed_word(self._source, call))

    def _yields(self, statement: ast.stmt) -> bool:
        return keyword_of(self._source, getattr(statement, "value", None)) is syntax.yield_

    def _block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for at, statement in enumerate(body):
            done += self._statement(statement)
            if isinstance(statement, ast.Break | ast.Continue | ast.Return):
                break
            jumps = (ast.Return, ast.Break, ast.Continue) if self._loops else (ast.Return,)
            if body[at + 1 :] and any(_holds([statement], kind) for kind in jumps):
                skipping = _load(self._loops[-1][0] if self._loops else _RETURNED)
                return [*done, _like(statement, ast.If(skipping, [], self._block(body[at + 1 :])))]
        return done

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.Continue | ast.Break):
            if not self._loops:
                raise ProgramError("this is not in a loop", self._source.span(node))
            skip, stop = self._loops[-1]
            return [_flag(node, [skip, stop] if isinstance(node, ast.Break) else [skip], True)]
        if isinstance(node, ast.Return):
            flags = [_RETURNED, *itertools.chain(*self._loops)]
            return [_set(node, [RESULT], [node.value or ast.Constant(None)]), _flag(node, flags, True)]
        if isinstance(node, ast.For | ast.While):
            return self._loop(node)
        if isinstance(node, ast.If):
            return self._branch(node)
        if isinstance(node, ast.With):
            if len(node.items) > 1:
                return self._statement(_with(node, items=node.items[:1], body=[_with(node, items=node.items[1:])]))
            found = self._find_yield(node.body) if self._is_generic(node) else None
            pinned = self._pin(found)
            body = self._block(self._replace_yield(node.body, found, pinned))
            return [_with(node, body=body), *self._after(found, pinned)]
        if self._yields(node):
            call: ast.Call = node.value  # type: ignore[attr-defined]
            return [_with(node, value=call.args[0] if len(call.args) == 1 else _like(call, ast.Tuple(call.args)))]
        return [node]

    def _find_yield(self, body: Sequence[ast.stmt]) -> Any:
        for statement in reversed(body):
            if self._yields(statement):
                return statement
            is_transparent = isinstance(statement, ast.With) and not self._is_generic(statement)
            if is_transparent and (found := self._find_yield(getattr(statement, "body", ()))):
                return found
        return None

    def _pin(self, found: Any, count: int = 0) -> list[str]:
        mark = "!" if found and self._is_generic(found) else ""
        return [f"%{next(self._numbers):06}{mark}" for _ in range(count or (len(found.value.args) if found else 0))]

    def _replace_yield(self, body: Sequence[ast.stmt], found: Any, pinned: list[str]) -> list[ast.stmt]:
        if found is None:
            return list(body)
        yielded = found.value.args
        if len(yielded) != len(pinned):
            raise ProgramError(
                f"this yields {len(yielded)} values, where {len(pinned)} are expected",
                self._source.span(found),
                fix="yield one value per entry of init_values, and the same number from both arms of an `if`",
            )
        done: list[ast.stmt] = []
        for statement in body:
            if statement is found:
                done.append(_set(statement, pinned, yielded))
                done += self._after(found, pinned) if statement is not body[-1] else []
            elif isinstance(statement, ast.With):
                done.append(_with(statement, body=self._replace_yield(statement.body, found, pinned)))
            else:
                done.append(statement)
        return done

    def _after(self, found: Any, pinned: list[str]) -> list[ast.stmt]:
        """The yield's own assignment, from the pinned names."""
        if found is None or isinstance(found, ast.Expr):
            return []
        values: list[ast.expr] = [_load(name) for name in pinned]
        return [_with(found, value=_like(found, values[0] if len(values) == 1 else ast.Tuple(values, ast.Load())))]

    def _branch(self, node: ast.If) -> list[ast.stmt]:
        yields = [self._find_yield(arm) for arm in (node.body, node.orelse)]
        if not all(yields):
            yields = [None, None]
        pinned = self._pin(yields[0])
        body, orelse = (
            self._block(self._replace_yield(arm, found, pinned))
            for arm, found in zip((node.body, node.orelse), yields, strict=True)
        )
        return [_with(node, body=body, orelse=orelse), *self._after(yields[1], pinned), *self._after(yields[0], pinned)]

    def _loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        if node.orelse:
            raise ProgramError("a loop cannot have an `else`", self._source.span(node), fix="test a flag after it")
        loop = ast.copy_location(Loop(), node)
        loop.target = loop.header = loop.test = None
        loop.pinned, loop.private = [], {}
        before: list[ast.stmt] = []
        after: list[ast.stmt] = []
        body = list(node.body)
        if isinstance(node, ast.While):
            loop.test = node.test
        else:
            loop.target, loop.header = node.target, node.iter
            if any(keyword.arg == "init_values" for keyword in getattr(node.iter, "keywords", ())):
                before, body, after = self._explicit_carries(node, loop)
        number = next(self._numbers)
        skip, stop = f"$skip{number}", f"$stop{number}"
        stops = _holds(body, ast.Break) or _holds(body, ast.Return)
        loop.stop_flag = stop if stops else ""
        self._loops.append((skip, stop))
        loop.body = [_flag(node, [skip], False), *self._block(body)]
        self._loops.pop()
        return [*before, _flag(node, [stop], False), loop, *after]

    def _explicit_carries(self, node: ast.For, loop: Loop) -> tuple[list[ast.stmt], list[ast.stmt], list[ast.stmt]]:
        header: Any = node.iter
        parts: Any = getattr(node.target, "elts", None)
        if keyword_of(self._source, header) is syntax.while_:
            loop.target, names = None, parts
        else:
            loop.target, names = (
                (parts[0], getattr(parts[1], "elts", parts[1:])) if parts and parts[1:] else (None, None)
            )
        if names is None or not all(isinstance(name, ast.Name) for name in names):
            raise ProgramError(
                "this loop does not name its carried values",
                self._source.span(node.target),
                fix="write `for i, (a, b) in pl.range(n, init_values=(x, y))`, or `for (a, b) in pl.while_(...)`",
            )
        (initial,) = (keyword.value for keyword in header.keywords if keyword.arg == "init_values")
        loop.header = _with(header, keywords=[keyword for keyword in header.keywords if keyword.value is not initial])
        found = self._find_yield(node.body)
        loop.pinned = pinned = self._pin(found, len(names))
        loop.private = dict(zip((name.id for name in names), pinned, strict=True))
        body = [_set(node, list(loop.private), [_load(name) for name in pinned])]
        body += self._replace_yield(node.body, found, pinned)
        if found is None:
            body.append(_set(node, pinned, [_load(name) for name in loop.private]))
        start = _with(_set(initial, pinned, []), value=initial)
        return [start], body, self._after(found, pinned)
