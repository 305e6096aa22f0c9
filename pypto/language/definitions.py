"""Finds the `def` of a Python function in its file, and makes sure that it is all that Python would run."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import time
import types
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from pypto_core import ProgramError, Span

_OLD_ENOUGH = time.time() - 60
"""A file from before then has not been edited since Python loaded it, so it need not be compiled and compared."""


def read_definition(lines: list[str], code: types.CodeType, wrappers: Sequence[Any] = ()) -> ast.FunctionDef:
    """The syntax tree of a function. `wrappers` are what its other decorators have made of it."""
    place = Span(code.co_filename, code.co_firstlineno)
    node = _find_in_own_lines(lines, code) or _find("".join(lines), code)
    if node is None or _was_edited("".join(lines), code):
        raise ProgramError(
            f"the source of `{code.co_name}` cannot be read, or has changed since Python loaded it",
            place,
            fix="define it with `def` in a file or a notebook cell, and load it again after an edit",
        )
    for wrapper in wrappers:
        if isinstance(wrapper, types.FunctionType) and not _only_passes_on(wrapper):
            raise ProgramError(
                f"`{code.co_name}` has a decorator that may change its arguments or its result, and that would be lost",
                place,
                related=[(Span(wrapper.__code__.co_filename, wrapper.__code__.co_firstlineno), "this is its wrapper")],
                fix="a body is parsed and not run: write the wrapper as a helper that calls this one",
            )
    return node


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[int, ast.FunctionDef]:
    """Every `def` in a file, by the line of its first decorator."""
    found: dict[int, ast.FunctionDef] = {}
    pending: list[ast.AST] = [ast.parse(text)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            found[min([node.lineno, *(item.lineno for item in node.decorator_list)])] = node
        pending += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return found


def _find_in_own_lines(lines: list[str], code: types.CodeType) -> ast.FunctionDef | None:
    """A function at the top of a file ends before the next line that starts with a name or a decorator.

    Most of a file is often other code. If that line is inside brackets or a string, this part alone does not parse.
    """
    start = code.co_firstlineno - 1
    starts = (n for n in range(start, len(lines)) if lines[n][:1] == "@" or lines[n][:1].isidentifier())
    header = next((n for n in starts if lines[n][0] != "@"), None)
    if header is None or lines[start][0] not in "@d" or not lines[header].startswith("def "):
        return None
    return _find("\n" * start + "".join(lines[start : next(starts, len(lines))]), code)


def _find(text: str, code: types.CodeType) -> ast.FunctionDef | None:
    try:
        node = _definitions(text).get(code.co_firstlineno)
    except SyntaxError:
        return None
    return node if node is not None and node.name == code.co_name else None


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _meaning(code: types.CodeType) -> str:
    """What a function computes, wherever its tokens stand."""
    constants = [_meaning(item) if isinstance(item, types.CodeType) else item for item in code.co_consts]
    ordered = [sorted(map(repr, item)) if isinstance(item, frozenset) else item for item in constants]
    return repr((code.co_code, code.co_names, code.co_varnames, code.co_freevars, ordered))


@functools.lru_cache(maxsize=32)
def _compiled(text: str) -> dict[tuple[int, str], types.CodeType]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has given them once
        module = compile(text, "", "exec", dont_inherit=True)
    return {(code.co_firstlineno, code.co_name): code for code in _nested(module)}


def _was_edited(text: str, code: types.CodeType) -> bool:
    try:
        if os.stat(code.co_filename).st_mtime < _OLD_ENOUGH:
            return False
    except (OSError, ValueError):  # a notebook's cell, which never changes
        return False
    if not all(name.isidentifier() for name in code.co_names + code.co_varnames):
        return False  # pytest has rewritten its asserts
    try:
        now = _compiled(text).get((code.co_firstlineno, code.co_name))
    except SyntaxError:
        return True
    return now is None or _meaning(now) != _meaning(code)


def _only_passes_on(wrapper: types.FunctionType) -> bool:
    """Whether a wrapper hands its own arguments to the function that it wraps, once, and returns the result."""
    code = wrapper.__code__
    node = _find("".join(linecache.getlines(code.co_filename, wrapper.__globals__)), code)
    cells = zip(code.co_freevars, wrapper.__closure__ or (), strict=True)
    inner = [name for name, cell in cells if cell.cell_contents is vars(wrapper)["__wrapped__"]]
    if node is None or len(inner) != 1:
        return False
    parts, signature = list(ast.walk(node)), node.args
    calls = [part for part in parts if isinstance(part, ast.Call) and ast.unparse(part.func) == inner[0]]
    own = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    own += [f"*{signature.vararg.arg}"] if signature.vararg else []
    own += [f"**{signature.kwarg.arg}"] if signature.kwarg else []
    passing_on = f"{inner[0]}({', '.join(own)})"
    stores = [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
    is_repeated = any(isinstance(part, ast.For | ast.While) for part in parts)
    changes_arguments = any(name.lstrip("*") in stores for name in own)
    if [ast.unparse(call) for call in calls] != [passing_on] or is_repeated or changes_arguments:
        return False
    assigned = [
        ast.unparse(part.targets[0]) for part in parts if isinstance(part, ast.Assign) and part.value is calls[0]
    ]
    results = {passing_on, *(name for name in assigned if stores.count(name) == 1)}
    returned = [ast.unparse(part.value) if part.value else "" for part in parts if isinstance(part, ast.Return)]
    return bool(returned) and results.issuperset(returned)
