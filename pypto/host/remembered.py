"""What a config comes to, from one call to the next. Working that out takes longer than a small kernel does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from pypto_core.errors import warnings_so_far
from pypto_core.plugins import installed

from ..passes import PassContext
from .config import RunConfig, last_assignment
from .environment import variables

T = TypeVar("T")


def _surroundings() -> tuple[object, ...]:
    """All that settings are read from, beyond the config. A new assignment to any config counts as a change."""
    context = PassContext.current()
    return last_assignment(), variables(), installed(), context and context.runtime


def _changes_only_by_assignment(config: RunConfig) -> bool:
    """A list, for example, may change in place."""
    try:
        hash((config.ring_heap, config.ring_task_window, config.check_ignore, config.passes))
    except TypeError:
        return False
    return not config.plugin_options


class Remembered(Generic[T]):
    """The last answer for a config, for as long as nothing that it can depend on has changed."""

    def __init__(self) -> None:
        self._last: tuple[RunConfig, object, T] | None = None

    def answer(self, config: RunConfig, work_out: Callable[[RunConfig], T]) -> T:
        last, surroundings = self._last, _surroundings()
        if last and last[0] is config and last[1] == surroundings and not config.plugin_options:
            return last[2]
        warnings = warnings_so_far()
        found = work_out(config)
        is_silent = warnings_so_far() == warnings  # or the next call would lose a warning
        self._last = (config, surroundings, found) if is_silent and _changes_only_by_assignment(config) else None
        return found
