"""What a variable can hold. Anything else is a Python constant.

Python itself can learn nothing from a `RunTime`: comparing, hashing or testing one raises. So a run-time value inside
a tuple, or in the hands of a builtin, can never pass for a constant.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import attrs

from pypto_core import Error, ProgramError, Type, Value, describe, is_operand, type_of

UNBOUND: Any = object()
"""What a name holds on a path that has not bound it."""


class _Opaque:
    """Refuses each question that Python could ask of a constant."""

    __slots__ = ()

    def _refuse(self, *_: object) -> NoReturn:
        raise ProgramError(
            f"{described(self)} is known only at run time, and Python needs a constant here",
            fix="compare it with an operator, or pass it as a pl.constexpr parameter",
        )

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __bool__ = __index__ = __float__ = _refuse


class RunTime(_Opaque):
    """A scalar or a tensor that only the run knows.

    `fallback` stands for it wherever it would be refused: the constant of a name that not every path binds, or the
    integer form of an integer tile's sum with a literal such as 1.0.
    """

    __slots__ = ("fallback", "value")

    def __init__(self, value: Value, fallback: Any = None) -> None:
        self.value = value
        self.fallback = fallback


_serials = itertools.count()


def now() -> int:
    """A moment of the parse. Every `Tile` that is made later has a greater serial number."""
    return next(_serials)


class Tile(RunTime):
    """A tile as Python sees it: an object, which several names can share, and which can be changed in place.

    `value` is its first content, and `Variables.content` its present one. That is a tensor once it has left its kernel.
    """

    __slots__ = ("lookalikes", "may_be_tensor", "serial", "window")

    def __init__(self, value: Value, fallback: Any = None, window: Window | None = None) -> None:
        super().__init__(value, fallback)
        self.serial = now()
        self.window = window
        self.may_be_tensor = False
        """Whether it is, on some paths, the copy of a tensor that its name held."""
        self.lookalikes: set[int] = set()
        """The serial numbers of the tiles that it is on some paths, and is not on others."""

    def resembles(self, other: Tile) -> bool:
        """Whether the two are one object on any path."""
        return self is other or other.serial in self.lookalikes

    def may_be(self, serials: set[int]) -> None:
        self.lookalikes |= serials - {self.serial}


@attrs.frozen(eq=False)
class Window:
    """Where a tile was sliced from. A sum into the slice reaches the whole. `offsets` is None once it is not known."""

    whole: Tile
    offsets: tuple[Any, ...] | None


class Guarded(_Opaque):
    """An item that some paths lack. They have None, or, if there is a `complaint`, something that cannot be read."""

    __slots__ = ("complaint", "is_missing", "item")

    def __init__(self, item: Any, is_missing: Any, complaint: str = "") -> None:
        self.item = item
        self.is_missing = is_missing
        self.complaint = complaint


@attrs.frozen(eq=False)
class Unusable:
    """What a variable or a tile holds when reading it would be an error. If nothing reads it, all is well."""

    error: Error
    blames_reader: bool = True
    """Whether the error stands at the line that reads it, and not where it came about."""

    def refuse(self) -> NoReturn:
        error = self.error
        if not self.blames_reader:
            raise ProgramError(error.cause, error.span, fix=error.fix, code=error.code)
        raise ProgramError(error.cause, fix=error.fix, code=error.code, related=[(error.span, "it is set here")])


class KnownFloat(float):
    """A float scalar whose value happens to be known. It computes in FP32, as it would at run time."""


class FrozenList(tuple[Any, ...]):
    """A list. It is a tuple to the parser, and a list again to a Python function."""


class FrozenDict(dict[Any, Any]):
    """A dict that a body has written out. A change would happen once, whatever paths the run takes."""

    def _refuse(self, *_args: object, **_keywords: object) -> NoReturn:
        raise ProgramError("a dict cannot be changed in a body", fix="write a new one")

    clear = pop = popitem = setdefault = update = __setitem__ = __delitem__ = _refuse


class Description(_Opaque):
    """An f-string that shows run-time values by their names and types. It serves only as a label or a message."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


def is_sequence(item: Any) -> bool:
    """Whether it is a list or a tuple, and no named one."""
    return isinstance(item, tuple) and not hasattr(item, "_fields")


def wrapped(result: Any) -> Any:
    """What an op has returned, as a variable holds it."""
    if type(result) is Value:
        return Tile(result) if result.is_tile else RunTime(result)
    if type(result) is tuple:
        return tuple(map(wrapped, result))
    return KnownFloat(result) if type(result) is float else result


def run_time_parts(item: Any) -> Iterator[RunTime]:
    """The run-time values in an item, at any depth."""
    if isinstance(item, RunTime):
        yield item
        return
    parts: Any = ()
    if isinstance(item, tuple):
        parts = item
    elif isinstance(item, Guarded):
        parts = (item.item, item.is_missing)
    elif isinstance(item, FrozenDict):
        parts = item.values()
    elif isinstance(item, slice):
        parts = (item.start, item.stop, item.step)
    for part in parts:
        if type(part) is not int:
            yield from run_time_parts(part)


def is_constant(item: Any) -> bool:
    return next(run_time_parts(item), None) is None


def with_parts(item: Any, change: Callable[[RunTime], Any]) -> Any:
    """A copy of an item with each run-time value changed, in the order of `run_time_parts`."""
    if isinstance(item, RunTime):
        return change(item)
    if is_constant(item):
        return item
    if isinstance(item, Guarded):
        return Guarded(with_parts(item.item, change), with_parts(item.is_missing, change), item.complaint)
    if isinstance(item, FrozenDict):
        return FrozenDict({key: with_parts(part, change) for key, part in item.items()})
    if isinstance(item, slice):
        return slice(*with_parts((item.start, item.stop, item.step), change))
    return type(item)(with_parts(part, change) for part in item)


def fallen_back(item: Any) -> Any:
    """The item with each fallback in place of its value, or None if it has none."""
    if all(part.fallback is None for part in run_time_parts(item)):
        return None
    return with_parts(item, lambda part: part if part.fallback is None else part.fallback)


def number_type(item: Any) -> Type | None:
    """The type of a constant number, and None for any other item."""
    if isinstance(item, KnownFloat):
        return type_of(float(item))
    return type_of(item) if is_operand(item) else None


def described(item: Any) -> str:
    """An item as a message shows it."""
    if isinstance(item, RunTime):
        return describe(item.value)
    if isinstance(item, Guarded):
        return described(item.item) if item.complaint else f"{described(item.item)} or None"
    if isinstance(item, Description):
        return repr(item.text)
    if isinstance(item, tuple):
        return f"[{', '.join(map(described, item[:8]))}{', ...' if len(item) > 8 else ''}]"
    return describe(item) if is_constant(item) else f"a {'dict' if isinstance(item, dict) else 'slice'}"
