"""Evaluation by Python itself, of what is known while compiling."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from pypto_core import Error, ProgramError

from ..source import Source
from .captures import Captures, as_constant, as_python, can_change, identity_of

Path = tuple[Hashable, ...]
"""The calls and the unrolled iterations by which the parse has come to a line."""


def python(compute: Callable[[], Any]) -> Any:
    """Evaluate something constant, where Python's own complaint is the best one."""
    try:
        return as_constant(compute())
    except Error:
        raise
    except Exception as failure:
        raise ProgramError(f"this cannot be evaluated: {type(failure).__name__}: {failure}") from None


class PythonCall(NamedTuple):
    """One call of a user's Python function, which may give another answer when it is made again."""

    path: Path
    """From the function that is being parsed to the call."""
    identity: Hashable
    run: Callable[[], Any]
    result: Any


class Constants:
    """Reads the Python values around one function, and notes them for the next call of the program."""

    def __init__(self, source: Source, captures: Captures, path: Path) -> None:
        self._source = source
        self._captures = captures
        self.path = path
        """How the parse has come to this function."""
        self.calls: list[PythonCall] = []

    def capture(self, key: Hashable, read: Callable[[], Any]) -> Any:
        """A value from outside. A `@pl.function` keeps the one that it saw at decoration."""
        frozen = self._source.frozen
        if frozen is None:
            return python(lambda: self._captures.observe(key, read))
        if key not in frozen:
            frozen[key] = read, python(read)  # `read` keeps alive the objects whose ids are in the key
        return frozen[key][1]

    def pure(self, function: Callable[..., Any], *args: Any) -> Any:
        """A function of its arguments alone. It is asked again later only if one of them can change."""
        if not can_change(args):
            return python(lambda: function(*args))
        return self.capture((function, identity_of(args)), lambda: function(*as_python(args)))

    def call(self, path: Path, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Call any Python function: once for each path, however often its line is parsed."""
        identity = identity_of((function, args, *keywords.items()))
        named = tuple(keywords.items())
        return self.repeat(
            PythonCall(path, identity, lambda: function(*as_python(args), **dict(as_python(named))), None)
        )

    def repeat(self, call: PythonCall) -> Any:
        """Make a call that is known from another parse."""
        start = self.path if self._source.frozen is None else ()
        result = self.capture(((*start, *call.path), call.identity), call.run)
        if self._source.frozen is None:
            self.calls.append(call._replace(result=result))
        return result
