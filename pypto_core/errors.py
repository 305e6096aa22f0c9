"""Diagnostics: where in the user's source something is, and what went wrong there."""

from __future__ import annotations

import linecache
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple


class Span(NamedTuple):
    """A place in a source file. Columns count UTF-8 bytes, as Python's `ast` does."""

    file: str
    line: int
    column: int = 0
    end_column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def excerpt(self) -> str:
        """The source line with a caret under the span, or "" when the file is gone."""
        try:
            line = linecache.getline(self.file, self.line).rstrip()
        except ValueError:  # stored IR may hold a name that no file can have here
            return ""
        if not line:
            return ""
        raw = line.encode(errors="replace")
        before = raw[: self.column].decode(errors="ignore").lstrip()
        marked = raw[self.column : self.end_column or None].decode(errors="ignore").strip()
        return f"    {line.lstrip().expandtabs(1)}\n    {' ' * _width(before)}{'^' * max(1, _width(marked))}"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


class Error(Exception):
    """Base of every error that a user can cause. Its text holds the place, the cause and the fix."""

    code = "error"

    def __init__(
        self,
        cause: str,
        span: Span | None = None,
        *,
        fix: str = "",
        code: str = "",
        related: Iterable[tuple[Span | None, str]] = (),
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.span = span
        self.fix = fix
        self.code = code or self.code
        self.related = tuple(related)

    def at(self, span: Span | None) -> Error:
        """Place an error that was raised without knowing its line."""
        self.span = self.span or span
        return self

    def __str__(self) -> str:
        parts = [_placed(self.span, f"{self.cause} [{self.code}]")]
        parts += [_placed(span, note) for span, note in self.related]
        if self.fix:
            parts.append(f"  fix: {self.fix}")
        return "\n".join(parts)


def _placed(span: Span | None, text: str) -> str:
    return f"{span}: {text}\n{span.excerpt()}".rstrip() if span else text


class ProgramError(Error, ValueError):
    """The program breaks a rule of the language."""

    code = "program"


class OperandError(ProgramError, TypeError):
    """An op was given operands of the wrong kind, shape or dtype."""

    code = "operand"


class UnsupportedError(Error, NotImplementedError):
    """The program is legal PyPTO, but needs something that this SDK or this target lacks."""

    code = "unsupported"


class ConfigError(Error, ValueError):
    """An option has a value that cannot work."""

    code = "config"


class RunError(Error, RuntimeError):
    """The program failed while it ran."""

    code = "run"


class PluginError(Error):
    """A plugin cannot be loaded or ordered, or broke the IR."""

    code = "plugin"


class PyptoWarning(UserWarning):
    """Something that a user should know, though the run goes on."""


_already_warned: dict[str, dict[Any, Any]] = {}
_warning_count = 0


def warnings_so_far() -> int:
    """How often `warn` has been called, whether or not a filter let it through."""
    return _warning_count


def warn(message: str, span: Span | None = None) -> None:
    """Warn at the user's line. Python's default filter shows each text once per line."""
    global _warning_count
    _warning_count += 1
    file, line = (span.file, span.line) if span else ("pypto", 0)
    warnings.warn_explicit(message, PyptoWarning, file, line, registry=_already_warned.setdefault(file, {}))
