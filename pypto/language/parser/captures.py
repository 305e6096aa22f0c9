"""The Python values that a parse has baked in, so that a jit function can notice when one changes."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np


def as_constant(value: Any) -> Any:
    """A Python value in the parser's terms: lists are tuples, and numbers are of the builtin types."""
    if type(value) in (int, float, bool, str) or isinstance(value, enum.Enum):
        return value
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return tuple(map(as_constant, value))
    if isinstance(value, np.generic):
        return value.item()
    return value


def same_constant(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same_constant, a, b))
    if isinstance(a, float):
        return repr(a) == repr(b)
    return isinstance(a, Hashable) and (a == b) is True


class Captures:
    def __init__(self) -> None:
        self._seen: dict[Hashable, tuple[Callable[[], Any], Any]] = {}

    def observe(self, key: Hashable, read: Callable[[], Any]) -> Any:
        if key not in self._seen:
            self._seen[key] = read, as_constant(read())
        return self._seen[key][1]

    def unchanged(self) -> bool:
        try:
            for read, then in self._seen.values():
                now = read()
                if now is not then and not same_constant(as_constant(now), then):
                    return False
        except Exception:  # whatever went wrong, parsing again reports it at its line
            return False
        return True
