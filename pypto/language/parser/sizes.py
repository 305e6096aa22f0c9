"""Limits on constants, so that a slip in one is refused before it fills the memory."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable
from typing import Any, TypeVar

from pypto_core import ProgramError

MAX_CONSTANT_ITEMS = 1 << 20
MAX_CONSTANT_BITS = 4096

T = TypeVar("T")


def _too_large() -> ProgramError:
    return ProgramError(
        f"this constant is too large: the limits are {MAX_CONSTANT_ITEMS} items and {MAX_CONSTANT_BITS} bits",
        fix="pass a table as a tensor",
    )


def _weight(item: Any) -> int:
    """How many items a constant has at any depth, counting a shared list each time that it appears."""
    total, pending = 0, [item]
    while pending and total <= MAX_CONSTANT_ITEMS:
        part = pending.pop()
        if isinstance(part, tuple | str):
            total += len(part)
        if isinstance(part, tuple):
            pending += [inner for inner in part if isinstance(inner, tuple | str)]
    return total


def check_size(item: T) -> T:
    if _weight(item) > MAX_CONSTANT_ITEMS:
        raise _too_large()
    return item


def check_operation(kind: type[ast.AST], a: Any, b: Any) -> None:
    """Refuse an operator on constants before Python computes too much."""
    if isinstance(a, int) and isinstance(b, int):
        bits = a.bit_length() + b.bit_length()
        if kind is ast.Pow:
            bits = a.bit_length() * b
        elif kind is ast.LShift:
            bits = a.bit_length() + b
        is_too_large = bits > MAX_CONSTANT_BITS
    elif kind is ast.Mult:
        count, items = (a, b) if isinstance(a, int) else (b, a)
        is_too_large = isinstance(count, int) and count * _weight(items) > MAX_CONSTANT_ITEMS
    else:
        is_too_large = kind is ast.Add and _weight(a) + _weight(b) > MAX_CONSTANT_ITEMS
    if is_too_large:
        raise _too_large()
    if kind is ast.Mod and isinstance(a, str):
        raise ProgramError("% does not format strings here", fix="use an f-string")


def listed(iterable: Iterable[Any]) -> tuple[Any, ...]:
    return check_size(tuple(itertools.islice(iterable, MAX_CONSTANT_ITEMS + 1)))
