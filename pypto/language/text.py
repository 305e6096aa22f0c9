"""Programs from text. Nothing in the text is executed: it is read by the same parser as any function's body."""

from __future__ import annotations

import ast
import hashlib
import linecache
import os
import re
import tokenize
import warnings
from typing import Any

from pypto_core import Builder, Error, Function, Program, ProgramError, Span

from ..tracebacks import user_facing
from . import decorators, distributed
from .parser.arguments import keywords_of
from .parser.assembly import Assembly
from .parser.binding import bind
from .parser.expressions import annotation
from .parser.python_calls import TEXT_BUILTINS
from .parser.state import Parser
from .printer import FORMAT_VERSION
from .source import Source, printed_format_of

MAX_TEXT_BYTES = 64 << 20


class TextSyntaxError(Error, SyntaxError):
    """The text is not Python."""

    code = "syntax"


class _Module:
    """The top level of a text: imports of the language, constants, and decorated definitions."""

    def __init__(self, file: str, printed_format: int) -> None:
        from .. import language

        self.file, self.printed_format = file, printed_format
        self.language = language
        self.names: dict[str, Any] = {**TEXT_BUILTINS, "pl": language}
        self.found: list[Function | Program] = []
        self.reader = Parser(self._source("<text>", None), Assembly())
        self.reader.variables.names = self.names

    def _source(self, name: str, tree: Any) -> Source:
        def lookup(name: str) -> Any:
            return (lambda: self.names[name]) if name in self.names else None

        return Source(
            name,
            self.file,
            lambda: tree,
            lookup,
            trusted=False,
            is_printed=self.printed_format > 0,
            printed_format=self.printed_format,
        )

    def read(self, node: ast.stmt) -> None:
        with Builder(isolated=True), self.reader.at(node):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._import(node)
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in getattr(node, "targets", None) or [node.target]:  # type: ignore[union-attr]
                    bind(self.reader, target, annotation(self.reader, node.value))
            elif isinstance(node, ast.FunctionDef):
                self.names[node.name] = parsed = decorators.standalone(self._function(node))
                self.found += [parsed] if isinstance(parsed, Function) else []
            elif isinstance(node, ast.ClassDef):
                self._program(node)
            elif not _is_filler(node) and "__name__" not in ast.unparse(getattr(node, "test", node))[:10]:
                raise ProgramError("text is never executed, so this cannot stand in it", fix="keep only definitions")

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        parent = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            if parent + alias.name == "pypto.language":
                self.names[alias.asname or alias.name] = self.language
            elif parent + alias.name == "pypto.language.distributed":
                self.names[alias.asname or alias.name] = distributed
            elif parent == "pypto.language." and alias.name in self.language.__all__:
                self.names[alias.asname or alias.name] = getattr(self.language, alias.name)

    def _decorator(self, node: ast.FunctionDef | ast.ClassDef, *allowed: Any) -> tuple[Any, dict[str, Any]]:
        if len(node.decorator_list) == 1:
            (written,) = node.decorator_list
            decorator = self.reader.evaluate(getattr(written, "func", written))
            if any(decorator is item for item in allowed):
                options = keywords_of(self.reader, written) if isinstance(written, ast.Call) else {}
                return decorator, {name: self.reader.lowered(item) for name, item in options.items()}
        raise ProgramError(
            f"`{node.name}` needs the decorator @pl.{allowed[0].__name__}", self.reader.source.span(node)
        )

    def _function(self, node: ast.FunctionDef) -> Source:
        decorator, options = self._decorator(node, decorators.function, decorators.inline)
        if decorator is decorators.inline:
            options["type"] = self.language.FunctionType.Inline
        with self.reader.at(node):
            return decorators.configured(self._source(node.name, node), options)

    def _program(self, node: ast.ClassDef) -> None:
        self._decorator(node, decorators.program)
        methods: dict[str, Source] = {}
        for item in node.body:
            if isinstance(item, ast.FunctionDef) and [a.arg for a in item.args.args[:1]] == ["self"]:
                methods[item.name] = self._function(item)
            elif not _is_filler(item):
                raise ProgramError("a program holds only methods that take `self`", self.reader.source.span(item))
        self.found.append(decorators.assemble(node.name, methods))


def _is_filler(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _syntax_tree(code: str, file: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(code, file)
    except SyntaxError as failure:
        raise TextSyntaxError(failure.msg, Span(file, failure.lineno or 1, max(0, (failure.offset or 1) - 1))) from None
    except (ValueError, RecursionError, MemoryError) as failure:
        raise TextSyntaxError(f"this is not Python that can be read: {failure}", Span(file, 1)) from None


@user_facing
def parse(code: str, filename: str = "") -> Function | Program:
    """Read the one `@pl.program` or `@pl.function` in a text, such as `as_python()` prints."""
    if not isinstance(code, str) or len(code) > MAX_TEXT_BYTES:
        raise ProgramError(f"pl.parse takes a string of at most {MAX_TEXT_BYTES >> 20} MiB", fix="for a file: pl.loads")
    code = code.removeprefix("\ufeff")
    file = filename or f"<text {hashlib.sha256(code.encode(errors='replace')).hexdigest()[:8]}>"
    linecache.cache[file] = len(code), None, re.split(r"(?<=\n)", code), file
    printed_format = printed_format_of(code)
    if printed_format > FORMAT_VERSION:
        raise ProgramError(
            f"this text has IR format {printed_format}, and this SDK reads up to {FORMAT_VERSION}",
            Span(file, 1),
            fix="upgrade pypto-sdk",
        )
    module = _Module(file, printed_format)
    try:
        for node in _syntax_tree(code, file).body:
            module.read(node)
    except RecursionError:
        raise ProgramError("this text nests too deeply", Span(file, 1)) from None
    found = [item for item in module.found if isinstance(item, Program)] or module.found
    if len(found) != 1:
        raise ProgramError(
            f"the text defines {len(found)} programs or functions" + "".join(f" `{item.name}`" for item in found),
            Span(file, 1),
            fix="give it exactly one @pl.program, or one fully annotated @pl.function",
        )
    return found[0]


class UnreadableFileError(Error, OSError):
    """A file cannot be opened or decoded."""

    code = "file"


@user_facing
def loads(filepath: str | os.PathLike[str]) -> Function | Program:
    """`parse` a file."""
    try:
        with tokenize.open(filepath) as file:
            code = file.read(MAX_TEXT_BYTES + 1)
    except (OSError, SyntaxError, UnicodeError) as failure:
        raise UnreadableFileError(f"{filepath} cannot be read: {failure}", fix="name a Python file in UTF-8") from None
    return parse(code, os.fspath(filepath))


def _only_a_program(found: Function | Program) -> Program:
    if not isinstance(found, Program):
        raise ProgramError(f"`{found.name}` is a function, not a program", found.span, fix="use pl.parse or pl.loads")
    return found


def parse_program(code: str, filename: str = "") -> Program:
    """`parse`, for a text that must hold a program."""
    return _only_a_program(parse(code, filename))


def loads_program(filepath: str | os.PathLike[str]) -> Program:
    """`loads`, for a file that must hold a program."""
    return _only_a_program(loads(filepath))
