"""The options of a launch, each defined once.

A row here becomes a keyword of `pl.at`, `pl.spmd`, `pl.submit` and `pl.spmd_submit`, and an argument of the ops that
those turn into. It is printed, parsed and handed from op to op, and a backend finds it as `call[name]`.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

from pypto_core import Op

from .kinds import TaskIds


class LaunchOption(NamedTuple):
    """One keyword that says when or how a task starts."""

    name: str
    annotation: Any
    default: Any
    needs_blocks: bool = False
    """Whether only a launch with a block count takes it."""


LAUNCH_OPTIONS = (
    # The tasks to wait for, beside those that the runtime infers.
    LaunchOption("deps", tuple[TaskIds, ...], ()),
    # (tensor, indices, comparison, number): the task does nothing unless that holds when it is due to start.
    LaunchOption("predicate", tuple[Any, ...] | None, None),
    # The chip's scheduler may prepare the tasks that wait for this one before it ends.
    LaunchOption("allow_early_resolve", bool, False),
    # All blocks start together.
    LaunchOption("sync_start", bool, False, needs_blocks=True),
)


def options_of(launch: Op) -> dict[str, Any]:
    """The launch options of an `at`, a `spmd` or a `call`."""
    return {option.name: launch[option.name] for option in LAUNCH_OPTIONS if option.name in launch.args}


def takes_launch_options(*, has_blocks: bool, order: str = "") -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the options to the signature of a construct's function, as keywords.

    `order` names parameters whose places are released. They come first, and can be given by position.
    """

    def add(function: Callable[..., None]) -> Callable[..., None]:
        parameters = dict(inspect.signature(function).parameters)
        annotations = typing.get_type_hints(function, include_extras=True)
        for option in LAUNCH_OPTIONS:
            if has_blocks or not option.needs_blocks:
                parameters[option.name] = inspect.Parameter(
                    option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=option.annotation
                )
                annotations[option.name] = option.annotation
        first = [parameters.pop(name).replace(kind=inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in order.split()]
        function.__annotations__ = annotations
        function.__signature__ = inspect.Signature([*first, *parameters.values()])  # type: ignore[attr-defined]
        return function

    return add
