"""The Python values that a parse has baked in, so that a jit function can notice when one changes."""

from __future__ import annotations

import dataclasses
import enum
import types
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


def is_ours(item: Any) -> bool:
    """Whether an object is part of the language, so that what is reached through it never changes."""
    home = item.__name__ if isinstance(item, types.ModuleType) else getattr(item, "__module__", "")
    is_option_set = dataclasses.is_dataclass(item)  # such as a RunConfig
    return isinstance(home, str) and home.partition(".")[0] in ("pypto", "pypto_core") and not is_option_set


def _is_literal(item: Any) -> bool:
    return item is None or type(item) in (int, float, bool, str, range)


def can_change(item: Any) -> bool:
    """Whether an object may give another answer later, while it stays the same object."""
    if isinstance(item, tuple | slice):
        return any(map(can_change, item if isinstance(item, tuple) else (item.start, item.stop, item.step)))
    return not (_is_literal(item) or isinstance(item, enum.Enum) or is_ours(item))


def identity_of(item: Any) -> Hashable:
    """A key that only interchangeable constants share, while they live. Neither `==` nor `repr` tells all apart."""
    if type(item) is tuple:
        return tuple(map(identity_of, item))
    return repr(item) if _is_literal(item) else id(item)


def _state(item: Any) -> Any:
    names = [field.name for field in dataclasses.fields(item)] if dataclasses.is_dataclass(item) else ()
    return as_constant([*getattr(item, "__dict__", {}).values(), *(getattr(item, name, None) for name in names)])


def same_constant(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same_constant, a, b))
    if isinstance(a, float):
        return repr(a) == repr(b)
    if isinstance(a, np.ndarray):
        return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
    # Equal objects can still differ: in a field that is not compared, or as 1 does from 1.0.
    return isinstance(a, Hashable) and (a == b) is True and (_is_literal(a) or same_constant(_state(a), _state(b)))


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
