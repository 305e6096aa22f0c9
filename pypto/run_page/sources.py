"""The user's lines that a page speaks of, and the files that they stand in."""

from __future__ import annotations

import ast
import linecache
from typing import Any

from pypto_core import Span


def _lines_of(file: str) -> list[str]:
    try:
        return linecache.getlines(file)
    except ValueError:  # stored IR may hold a name that no file can have here
        return []


def _long_statements(lines: list[str]) -> list[tuple[int, int]]:
    """The first and last line of each statement that has several. Of one with a body, only the head counts."""
    try:
        tree = ast.parse("\n".join(lines))
    except (SyntaxError, ValueError):  # the file has been edited since
        return []
    extents = []
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt) and not isinstance(node, ast.FunctionDef):
            body = getattr(node, "body", None)
            extents.append((node.lineno, body[0].lineno - 1 if body else node.end_lineno or node.lineno))
    return [(first, last) for first, last in extents if last > first]


class Sources:
    """Numbers each place, so that the page's data can name it briefly."""

    def __init__(self) -> None:
        self._files: dict[str, int] = {}
        self._places: dict[tuple[str, int], int] = {}

    def place(self, span: Span | None) -> int | None:
        if span is None:
            return None
        self._files.setdefault(span.file, len(self._files))
        return self._places.setdefault((span.file, span.line), len(self._places))

    def text_at(self, span: Span | None) -> str:
        """The expression there, which stands in for the name of a tile that has none."""
        lines = _lines_of(span.file) if span else []
        if not (span and 0 < span.line <= len(lines)):
            return ""
        raw = lines[span.line - 1].encode(errors="replace")
        return raw[span.column : span.end_column or None].decode(errors="ignore").strip()

    def as_json(self) -> dict[str, Any]:
        texts = {file: [line.rstrip("\r\n") for line in _lines_of(file)] for file in self._files}
        return {
            "places": [(self._files[file], line) for file, line in self._places],
            "files": [{"path": file, "lines": own, "statements": _long_statements(own)} for file, own in texts.items()],
        }
