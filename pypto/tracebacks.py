"""A user's mistake is reported with the user's frames only."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from pypto_core import Error

P = ParamSpec("P")
R = TypeVar("R")


def trimmed(error: Error) -> Error:
    """The error without our frames. `PYPTO_TRACEBACK=1` keeps them, for work on the SDK or a plugin."""
    return error if os.environ.get("PYPTO_TRACEBACK") == "1" else error.with_traceback(None)


def user_facing(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def entry_point(*args: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*args, **keywords)
        except Error as error:
            raise trimmed(error) from error.__cause__

    return entry_point
