"""Stops in the debugger, in a frame that stands for the user's line."""

from __future__ import annotations

import ast
import bdb
import inspect
from collections.abc import Mapping
from typing import Any

from pypto_core import Span


def _globals_of(file: str) -> dict[str, Any]:
    """The names of the user's module, if code from it is on the stack or has imported it."""
    frame = inspect.currentframe()
    while frame:
        modules = [vars(item) for item in frame.f_globals.values() if inspect.ismodule(item)]
        for names in (frame.f_globals, *modules):
            if names.get("__file__") == file:
                return names
        frame = frame.f_back
    return {}


def stop_at(span: Span, variables: Mapping[str, Any]) -> None:
    """Call `breakpoint()` as if from that line, so that `PYTHONBREAKPOINT` and pytest's debugger work as ever."""
    # The debugger stops at the line after the call.
    body = ast.increment_lineno(ast.parse("breakpoint()\npass"), span.line - 1)
    code = compile(body, span.file, "exec").replace(co_name="kernel")
    try:
        # As globals too, or a comprehension that is typed at the prompt would not see them.
        exec(code, {**_globals_of(span.file), **variables}, dict(variables))
    except bdb.BdbQuit:
        raise SystemExit(1) from None
