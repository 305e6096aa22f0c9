"""A user's mistake is reported with the user's frames only."""

from __future__ import annotations

import functools
import os
import sys
import types
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from pypto_core import Error, Span

P = ParamSpec("P")
R = TypeVar("R")


def caller_span() -> Span:
    """The line of the user's that called into us."""
    frame = users_frame()
    return Span(frame.f_code.co_filename, frame.f_lineno)


def users_frame() -> types.FrameType:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "pypto":
        frame = frame.f_back
    return frame


def trimmed(error: Error) -> Error:
    """The error without our frames, and with a place. `PYPTO_TRACEBACK=1` keeps them, for work on a plugin."""
    error.at(caller_span())
    return error if os.environ.get("PYPTO_TRACEBACK") == "1" else error.with_traceback(None)


def user_facing(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def entry_point(*args: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*args, **keywords)
        except Error as error:
            raise trimmed(error) from error.__cause__

    return entry_point
