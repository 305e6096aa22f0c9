"""An op's annotations are its argument checks."""

from __future__ import annotations

import enum
import functools
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from .nodes import Value


class Kind(NamedTuple):
    """A test of an argument, and its wording. As `Annotated[Value, Kind(...)]` it narrows an annotation."""

    words: str
    accepts: Callable[[Any], bool]


_PLAIN = {
    Any: Kind("anything", lambda _: True),
    type(None): Kind("None", lambda arg: arg is None),
    bool: Kind("True or False", lambda arg: type(arg) is bool),
    int: Kind("a compile-time integer", lambda arg: type(arg) is int),
    float: Kind("a compile-time number", lambda arg: type(arg) in (bool, int, float)),
    str: Kind("a string", lambda arg: type(arg) is str),
    Value: Kind("a run-time value", lambda arg: type(arg) is Value),
}


def kind_of(annotation: Any) -> Kind:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return typing.cast(Kind, parts[-1])
    if origin is Literal:
        return Kind(f"one of {', '.join(map(repr, parts))}", lambda arg: arg in parts)
    if origin in (typing.Union, types.UnionType):
        options = [kind_of(part) for part in parts]
        tests = [option.accepts for option in options]
        either = functools.reduce(lambda first, second: lambda arg: first(arg) or second(arg), tests)
        return Kind(" or ".join(option.words for option in options), either)
    if origin is tuple:
        item = kind_of(parts[0])
        return Kind(f"a list, each item {item.words}", lambda arg: type(arg) is tuple and all(map(item.accepts, arg)))
    return _PLAIN.get(annotation) or Kind(f"a pl.{annotation.__name__}", lambda arg: isinstance(arg, annotation))


def describe(arg: Any) -> str:
    """An argument as a message shows it."""
    if isinstance(arg, Value):
        return f"`{arg.name}` ({arg.type})" if arg.name else f"a {arg.type}"
    if isinstance(arg, tuple):
        return f"[{', '.join(map(describe, arg[:8]))}{', ...' if len(arg) > 8 else ''}]"
    if isinstance(arg, enum.Enum):
        return str(arg)
    return repr(arg)[:80]
