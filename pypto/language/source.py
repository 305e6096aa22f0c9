"""A decorated function as the parser needs it: its syntax tree, and the Python names that it can see."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import linecache
import re
import types
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from pypto_core import FunctionType, ProgramError, Span

from ..ops.externals import External
from ..tracebacks import caller_span, users_frame
from .definitions import read_definition

Lookup = Callable[[str], Callable[[], Any] | None]
"""From a name to a function that reads its current value, or to None if it is not defined."""


@attrs.define(eq=False)
class Source:
    """One function of a program, before it is parsed."""

    name: str
    file: str
    read_tree: Callable[[], ast.FunctionDef]
    lookup: Lookup
    func_type: FunctionType = FunctionType.Opaque
    attributes: dict[str, Any] = attrs.field(factory=dict)
    user_attributes: dict[str, Any] = attrs.field(factory=dict)
    is_jit: bool = False
    trusted: bool = True
    """False for text, which may call nothing but the language and a few builtins."""
    is_printed: bool = False
    """True for printed IR, in which no write is implied."""
    printed_format: int = 0
    """The format version in the first line of its file, if it has one."""
    siblings: Mapping[str, Source] | None = None
    """For a method, what `self.` reaches."""
    refusal: Callable[[], None] | None = None
    """Raises, for a kind of function that can be defined but not used."""
    external: External | None = None
    """For a kernel that is written in C++."""
    frozen: dict[Any, Any] | None = None
    """For a function that is parsed at decoration: the values that it saw then."""
    function: types.FunctionType | None = None
    """None for text."""
    _tree: ast.FunctionDef | None = None

    @property
    def tree(self) -> ast.FunctionDef:
        if self._tree is None:
            self._tree = self.read_tree()
        return self._tree

    @property
    def parameters(self) -> list[ast.arg]:
        signature = self.tree.args
        if signature.vararg or signature.kwarg:
            raise ProgramError("*args and **kwargs have no meaning here", self.span(self.tree), fix="name each one")
        parameters = [*signature.posonlyargs, *signature.args, *signature.kwonlyargs]
        # A program's sub-worker is the one function in it that need not take `self`.
        takes_self = self.siblings is not None and [first.arg for first in parameters[:1]] == ["self"]
        return parameters[1:] if takes_self else parameters

    @property
    def defaults(self) -> dict[str, ast.expr]:
        signature = self.tree.args
        positional = zip(
            reversed([*signature.posonlyargs, *signature.args]), reversed(signature.defaults), strict=False
        )
        named = zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
        return {parameter.arg: default for parameter, default in (*positional, *named) if default is not None}

    def span(self, node: Any) -> Span:
        one_line = node.end_lineno == node.lineno
        return Span(self.file, node.lineno, node.col_offset, node.end_col_offset if one_line else 0)


def printed_format_of(text: str) -> int:
    """The format version of printed IR, or 0 for any other text."""
    header = re.match(r"# pypto-ir (\d{1,9})\b", text)
    return int(header[1]) if header else 0


def source_of(function: Any, **fields: Any) -> Source:
    """Call this while the function is being decorated: that is when the locals around it can be seen."""
    wrappers: list[Any] = []
    if callable(function):
        function = inspect.unwrap(function, stop=wrappers.append)
    if not isinstance(function, types.FunctionType):
        raise ProgramError(f"{function!r} is not a function", caller_span(), fix="decorate a `def`")
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    reader = functools.partial(read_definition, lines, code, wrappers)
    fields["printed_format"] = printed_format_of(lines[0] if lines else "")
    return Source(function.__name__, code.co_filename, reader, _lookup_for(function), function=function, **fields)


def _lookup_for(function: types.FunctionType) -> Lookup:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    # A name that only annotations use gets no cell, so the locals around the definition are noted as well.
    around: dict[str, Any] = {}
    frame: types.FrameType | None = users_frame()
    enclosing = function.__qualname__.split(".")
    while frame is not None:
        if frame.f_code.co_name in enclosing[:-1] and frame.f_globals is function.__globals__:
            around = {k: v for k, v in frame.f_locals.items() if not hasattr(type(v), "__dlpack__")} | around
        frame = frame.f_back if len(enclosing) > 1 else None
    in_body = set(function.__code__.co_names)

    def lookup(name: str) -> Callable[[], Any] | None:
        if name in cells:
            return functools.partial(getattr, cells[name], "cell_contents")
        is_global = name in in_body and name in function.__globals__
        for table in ({} if is_global else around, function.__globals__):
            if name in table:
                return functools.partial(table.__getitem__, name)
        if hasattr(builtins, name):  # which a global may come to hide
            return functools.partial(function.__globals__.get, name, getattr(builtins, name))
        return None

    return lookup
