"""What a plugin adds to a run: options that go in, and report sections that come out."""

from __future__ import annotations

import keyword
import math
import numbers
import os
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import attrs

from .errors import ConfigError, Error, PluginError

T = TypeVar("T")

_SWITCH_WORDS = {"1": True, "true": True, "0": False, "false": False}


def _switch(given: Any) -> bool:
    word = str(given).lower()
    if word not in _SWITCH_WORDS:
        raise ValueError("give True or False, or 1 or 0")
    return _SWITCH_WORDS[word]


def _integer(given: Any) -> int:
    is_text = isinstance(given, str) and given.removeprefix("-").isdecimal()
    if not is_text and (isinstance(given, bool) or not isinstance(given, numbers.Integral)):
        raise ValueError("give an integer")
    return int(given)


def _real(given: Any) -> float:
    try:
        number = float(given)
    except (TypeError, ValueError):
        number = math.nan
    if isinstance(given, bool) or math.isnan(number):
        raise ValueError("give a number")
    return number


def _text(given: Any) -> str:
    if not isinstance(given, str | os.PathLike):
        raise ValueError("give a string")
    return os.fsdecode(given)


def _words(given: Any) -> tuple[str, ...]:
    words = given.split(",") if isinstance(given, str) else given
    if not (isinstance(words, list | tuple | set | frozenset) and all(isinstance(word, str) for word in words)):
        raise ValueError("give a list of strings, or one string with commas between them")
    return tuple(word.strip() for word in words if word.strip())


_PARSERS: dict[type, Callable[[Any], Any]] = {bool: _switch, int: _integer, float: _real, str: _text, tuple: _words}


def _is_plain(value: Any) -> bool:
    """Plain data can be part of a key, and be stored: it is immutable, its text says all, and JSON holds it."""
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or type(value) in _PARSERS


def _check_name(owner: Any, _field: Any, name: str) -> None:
    is_word = isinstance(name, str) and name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    if not (is_word and name.islower() and name[0].isalpha()):
        raise PluginError(f"{name!r} is no name for its {type(owner).__name__}: write it like `ring_heap`")


@attrs.frozen(eq=False)
class Option(Generic[T]):
    """A value that the user may choose, such as `Option("verbose", False, "name each task")`.

    From the hook `pypto_options`, it gives `RunConfig(verbose=)`, `PYPTO_VERBOSE` and `--verbose`, and is read as
    `options[VERBOSE]`. In `Pass.options`, it is a keyword argument of that pass.

    It has the type of its default: bool, int, float, str, or a tuple of strings.
    """

    name: str = attrs.field(validator=_check_name)
    default: T
    summary: str
    choices: Sequence[Any] = attrs.field(default=(), kw_only=True)
    """The values that it may have, or a `range` of them. For a tuple, those that its items may have."""
    parse: Callable[[Any], T] | None = attrs.field(default=None, kw_only=True)
    """For any other type. It takes text, a user's value or its own result, and returns a number, a string or a tuple
    of them. It refuses with a `ValueError` that says what to give instead."""
    shapes_compilation: bool = attrs.field(default=False, kw_only=True)
    """Whether passes and `Backend.build` may read it, as `target[option]`. It is then part of the cache key."""
    needs: Option[bool] | None = attrs.field(default=None, kw_only=True)
    """A switch without which it has no effect, and says so. That switch must shape compilation."""
    implies: Option[bool] | None = attrs.field(default=None, kw_only=True)
    """As `needs`, but choosing this option turns that switch on."""

    def __attrs_post_init__(self) -> None:
        if not _is_plain(self.default) or not (self.parse or type(self.default) in _PARSERS):
            raise PluginError(f"the option {self.name} needs a default that is a bool, int, float, str or tuple")
        for switch in filter(None, (self.needs, self.implies)):
            if not (switch.default is False and switch.shapes_compilation):
                raise PluginError(f"{self.name} depends on {switch.name}, which is no switch that shapes compilation")

    @property
    def variable(self) -> str:
        """Its name in the environment."""
        return f"PYPTO_{self.name.upper()}"

    @property
    def flag(self) -> str:
        """Its name on the command line."""
        return "--" + self.name.replace("_", "-")

    def read(self, given: Any, source: str = "") -> T:
        """The value that a user's argument or text stands for. A `ConfigError` calls the option `source`."""
        try:
            value: T = (self.parse or _PARSERS[type(self.default)])(given)
            self._check_choices(value)
        except Error:
            raise
        except (TypeError, ValueError) as problem:
            raise ConfigError(f"{source or self.name} is {given!r}", fix=str(problem)) from None
        if not _is_plain(value):
            raise PluginError(f"the option {self.name} parses to {value!r}", fix="return numbers, strings or tuples")
        return value

    def _check_choices(self, value: Any) -> None:
        items = value if type(value) is tuple else (value,)
        if not self.choices or all(item in self.choices for item in items):
            return
        if isinstance(self.choices, range) and self.choices.step == 1:
            raise ValueError(f"give an integer from {self.choices[0]} to {self.choices[-1]}")
        raise ValueError(f"use one of: {', '.join(map(str, self.choices))}")


@attrs.frozen(eq=False)
class ReportSection(Generic[T]):
    """A part of a run's report. From the hook `pypto_options`, it gives `report.NAME`.

    A backend or a runtime fills it in with `report.with_section(section, value)`. In any other run it is `default`.
    """

    name: str = attrs.field(validator=_check_name)
    default: T
    summary: str
