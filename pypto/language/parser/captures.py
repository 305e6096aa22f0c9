"""The Python values that a parse has baked in, so that a jit function can notice when one changes."""

from __future__ import annotations

import dataclasses
import enum
import types
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from .items import Description, FrozenDict, FrozenList, Guarded, KnownFloat, RunTime, is_sequence

_PLAIN = (int, float, bool, str, KnownFloat)


def _converted(value: Any, convert: Callable[[Any, Callable[[Any], Any]], Any]) -> Any:
    """Apply `convert(item, inner)` from the top down, once for each object: rows may share one list."""
    done: dict[int, Any] = {}

    def inner(item: Any) -> Any:
        if type(item) in _PLAIN:
            return item
        if id(item) not in done:
            done[id(item)] = convert(item, inner)
        return done[id(item)]

    return inner(value)


def as_constant(value: Any) -> Any:
    """A Python value in the parser's terms: lists are frozen, and numbers are of the builtin types."""

    def convert(item: Any, inner: Callable[[Any], Any]) -> Any:
        if isinstance(item, list | FrozenList):
            return FrozenList(map(inner, item))
        if is_sequence(item):
            return tuple(map(inner, item))
        return item.item() if isinstance(item, np.generic) else item

    return value if type(value) in _PLAIN else _converted(value, convert)


def as_python(constant: Any) -> Any:
    """A constant as Python code expects it."""

    def convert(item: Any, inner: Callable[[Any], Any]) -> Any:
        if isinstance(item, FrozenDict):
            return {key: inner(part) for key, part in item.items()}
        if isinstance(item, FrozenList):
            return list(map(inner, item))
        return tuple(map(inner, item)) if is_sequence(item) else item

    return _converted(constant, convert)


def is_ours(item: Any) -> bool:
    """Whether an object is part of the language, so that what is reached through it never changes."""
    if isinstance(item, FrozenList | FrozenDict | KnownFloat):
        return False
    home = item.__name__ if isinstance(item, types.ModuleType) else getattr(item, "__module__", "")
    is_option_set = dataclasses.is_dataclass(item)  # such as a RunConfig
    return isinstance(home, str) and home.partition(".")[0] in ("pypto", "pypto_core") and not is_option_set


def _is_literal(item: Any) -> bool:
    return item is None or type(item) in _PLAIN or type(item) is range


def can_change(item: Any) -> bool:
    """Whether an object may give another answer later, while it stays the same object."""
    if isinstance(item, FrozenDict):
        return can_change(tuple(item.values()))
    if isinstance(item, tuple | slice):
        return any(map(can_change, item if isinstance(item, tuple) else (item.start, item.stop, item.step)))
    return not (_is_literal(item) or isinstance(item, enum.Enum) or is_ours(item))


def identity_of(item: Any) -> Hashable:
    """A key that only interchangeable constants share, while they live. Neither `==` nor `repr` tells all apart."""
    if is_sequence(item):
        return type(item), *map(identity_of, item)
    if isinstance(item, FrozenDict):
        return FrozenDict, identity_of(tuple(item.items()))
    if isinstance(item, types.MethodType | types.BuiltinMethodType):  # each lookup makes a new one
        return id(item.__self__), item.__name__
    return f"{type(item).__name__} {item!r}" if _is_literal(item) else id(item)


def _state(item: Any) -> Any:
    """The attributes of an object, be they in its dict or in slots."""
    slots = [
        name
        for kind in type(item).__mro__
        for name, member in vars(kind).items()
        if isinstance(member, types.MemberDescriptorType) and not name.startswith("__")
    ]
    return as_constant([*getattr(item, "__dict__", {}).values(), *(getattr(item, name, None) for name in slots)])


def same_constant(a: Any, b: Any) -> bool:
    """Whether one can stand for the other."""
    if a is b:
        return True
    if type(a) is not type(b) or isinstance(a, RunTime | Guarded | Description):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same_constant, a, b))
    if isinstance(a, FrozenDict):
        return same_constant(tuple(a.items()), tuple(b.items()))
    if isinstance(a, float):
        return repr(a) == repr(b)
    if isinstance(a, np.ndarray):
        return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
    # Equal objects can still differ: in a field that is not compared, or as 1 does from 1.0.
    return isinstance(a, Hashable) and (a == b) is True and (_is_literal(a) or same_constant(_state(a), _state(b)))


class Captures:
    """Each value that a parse has read, with the way to read it again."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, tuple[Callable[[], Any], Any]] = {}

    def observe(self, key: Hashable, read: Callable[[], Any]) -> Any:
        """Read a value, once for each key."""
        if key not in self._seen:
            self._seen[key] = read, as_constant(read())
        return self._seen[key][1]

    def __contains__(self, key: Hashable) -> bool:
        return key in self._seen

    def are_among(self, values: Mapping[Hashable, Any]) -> bool:
        """Whether each value that was read is this one for its key, and still is."""
        seen = self._seen.items()
        return all(key in values and same_constant(as_constant(values[key]), then) for key, (_, then) in seen) and (
            self.unchanged()
        )

    def unchanged(self) -> bool:
        return self._first_changed_key() is None

    def first_change(self) -> str:
        """The name of a value that has changed, if it was read by name."""
        key = self._first_changed_key()
        return f"`{key[-1]}`" if isinstance(key, tuple) and isinstance(key[-1], str) else ""

    def _first_changed_key(self) -> Hashable | None:
        for key, (read, then) in self._seen.items():
            try:
                now = read()
                if now is not then and not same_constant(as_constant(now), then):
                    return key
            except Exception:  # whatever went wrong, parsing again reports it at its line
                return key
        return None
