"""The values of the options that plugins declare. An argument beats the environment, which beats the default."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pypto_core import Option, Pass
from pypto_core.compatibility import RUN_FIELDS, UNSTATED_IF_EMPTY
from pypto_core.plugins import Plugin, Registry, installed
from pypto_tasks.options import DEVICE_ID

from ..findings import CHECK

if TYPE_CHECKING:
    from .config import RunConfig

Values = tuple[tuple[str, Any], ...]
"""Options that differ from their defaults, by name. It is a tuple so that it can be part of a key."""


class Unstated:
    """Marks a default that reads as its value, and still tells that nobody chose it."""


class _Declared:
    """The installed options, sorted once by when they are read: every call of a program reads them again."""

    def __init__(self, registry: Registry) -> None:
        # RunConfig has device_id even where no installed plugin declares it.
        self.by_name: dict[str, Option[Any]] = {DEVICE_ID.name: DEVICE_ID, **registry.options}
        self.variables = {name: option.variable for name, option in self.by_name.items()}
        self.of_compilation = [option for option in self.by_name.values() if option.shapes_compilation]
        self.of_run = [option for option in self.by_name.values() if not option.shapes_compilation]
        self.implying = [(option, option.implies) for option in self.by_name.values() if option.implies]

    def value(self, config: RunConfig, option: Option[Any]) -> Any:
        given = _argument(config, option)
        if given is not None:
            return option.read(given)
        variable = self.variables[option.name]
        text = os.environ.get(variable)
        return option.read(text, variable) if text else option.default


_declared_in = functools.lru_cache(maxsize=1)(_Declared)


def declared() -> Mapping[str, Option[Any]]:
    """Every option, by name."""
    return _declared_in(installed()).by_name


def is_stated(name: str, given: Any) -> bool:
    """Whether this value of a `RunConfig` field is a choice, or leaves the choice to the environment."""
    if given is None or isinstance(given, Unstated):
        return False
    return bool(given) if name in UNSTATED_IF_EMPTY else True


def _argument(config: RunConfig, option: Option[Any]) -> Any:
    given = getattr(config, option.name, None)
    return given if given is None or is_stated(option.name, given) else None


def compilation_values(config: RunConfig, compiled_with: Values = ()) -> Values:
    """The options that shape compilation. Those that a program was compiled with yield only to an argument."""
    options, values = _declared_in(installed()), dict(compiled_with)
    for option in options.of_compilation:
        if option.name not in values or _argument(config, option) is not None:
            values[option.name] = options.value(config, option)
    for option, switch in options.implying:
        is_chosen = values.get(option.name) if option.shapes_compilation else options.value(config, option)
        # A variable cannot turn on what an argument turns off.
        if is_chosen not in (None, option.default) and (_argument(config, option) or _argument(config, switch) is None):
            values[switch.name] = True
    return tuple((o.name, values[o.name]) for o in options.of_compilation if values[o.name] != o.default)


def run_values(config: RunConfig) -> Values:
    """The options that do not shape compilation."""
    options = _declared_in(installed())
    values = []
    for option in options.of_run:
        value = options.value(config, option)
        if value != option.default:
            values.append((option.name, value))
    return tuple(values)


def without_effect(chosen: Values, switches: Values, backend: str, runtime: str, pipeline: list[Pass]) -> Iterator[str]:
    """A warning for each chosen option that nothing in this run reads."""
    registry = installed()
    running = {registry.backends.origin(backend), registry.runtimes.origin(runtime)}
    compiling = {registry.passes.origin(step.name) for step in pipeline if step.name in registry.passes}
    for name, _ in chosen:
        option = declared()[name]
        users = registry.options.users(name)
        switch = option.needs or option.implies
        if option is CHECK:  # it chooses its backend
            continue
        if switch and switch.name not in dict(switches):
            yield f"{_spellings(option)} has no effect without {switch.name}=True"
        elif not (
            any(user in running | compiling or _offers_nothing_to_choose(user) for user in users)
            or (name in RUN_FIELDS and any(map(_declares_no_options, running)))
        ):
            purpose = f"it is for {' and '.join(user.name for user in users)}" if users else "no plugin reads it"
            yield f"{_spellings(option)} has no effect on the {backend} backend under {runtime}: {purpose}"


def _spellings(option: Option[Any]) -> str:
    return f"{option.name}= ({option.variable}, {option.flag})"


def _offers_nothing_to_choose(plugin: Plugin) -> bool:
    """Such a plugin, one of rules for example, may take part in any run."""
    registry = installed()
    return not any(table.names_from(plugin) for table in (registry.backends, registry.runtimes, registry.passes))


def _declares_no_options(plugin: Plugin) -> bool:
    """Such a plugin may be older than the hook, and read any released field of `RunOptions`."""
    return not installed().options.names_from(plugin)
