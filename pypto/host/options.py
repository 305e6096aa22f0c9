"""The values of the options that plugins declare. An argument beats the environment, which beats the default."""

from __future__ import annotations

import functools
from collections.abc import Container, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pypto_core import Option, Pass
from pypto_core.compatibility import RUN_FIELDS, TARGET_FIELDS, UNSTATED_IF_EMPTY
from pypto_core.plugins import Plugin, Registry, installed
from pypto_tasks.options import DEVICE_ID, FABRIC

from ..findings import CHECK
from .environment import variables

if TYPE_CHECKING:
    from .config import RunConfig

Values = tuple[tuple[str, Any], ...]
"""Options that differ from their defaults, by name. It is a tuple so that it can be part of a key."""

_RELEASED_FIELDS = RUN_FIELDS | TARGET_FIELDS


class Unstated:
    """Marks a default that reads as its value, and still tells that nobody chose it."""


class _Declared:
    """The installed options, sorted once by when they are read: every call of a program reads them again."""

    def __init__(self, registry: Registry) -> None:
        # RunConfig has device_id even where no installed plugin declares it.
        self.by_name: dict[str, Option[Any]] = {DEVICE_ID.name: DEVICE_ID, **registry.options}
        self.of_compilation = [option for option in self.by_name.values() if option.shapes_compilation]
        self.of_run = [option for option in self.by_name.values() if not option.shapes_compilation]
        self.implying = [(option, option.implies) for option in self.by_name.values() if option.implies]
        self._by_variable = {option.variable: option for option in self.by_name.values()}

    def in_environment(self, overridden: Container[str]) -> dict[str, Any]:
        """The options that the environment states, by name. One that is overridden is not even read."""
        found = {}
        for variable, text in variables().items():
            option = self._by_variable.get(variable)
            if option and text and option.name not in overridden:
                found[option.name] = _read_scalar(option, text, variable)
        return found


_declared_in = functools.lru_cache(maxsize=1)(_Declared)


def declared() -> Mapping[str, Option[Any]]:
    """Every option, by name."""
    return _declared_in(installed()).by_name


def observer_switches() -> set[str]:
    """The names of the options that turn an observer on."""
    return {switch.name for observer in installed().observers.values() for switch in observer.switches}


def is_stated(name: str, given: Any) -> bool:
    """Whether this value of a `RunConfig` field is a choice, or leaves the choice to the environment."""
    if given is None or isinstance(given, Unstated):
        return False
    return bool(given) if name in UNSTATED_IF_EMPTY else True


def _arguments(config: RunConfig, options: _Declared) -> dict[str, Any]:
    """The options that a config states, by name."""
    stated, fields = {}, vars(config)
    for name in _RELEASED_FIELDS:  # plain loops, since every call of a program comes here
        value = fields[name]
        if value is not None and is_stated(name, value):
            stated[name] = _read(options.by_name[name], value)
    given = config.plugin_options
    if config.enable_dump_args and "dump_args" in options.by_name:  # upstream's spelling
        given = {"dump_args": config.enable_dump_args, **given}
    for name, value in given.items():
        if is_stated(name, value):
            stated[name] = _read(options.by_name[name], value)
    return stated


def _read(option: Option[Any], given: Any) -> Any:
    return _read_scalar(option, given) if type(given) in (bool, int, str) else option.read(given)


_read_scalar = functools.lru_cache(maxsize=256, typed=True)(Option.read)


class Choices:
    """What one config and the environment choose at this moment."""

    def __init__(self, config: RunConfig) -> None:
        self._options = _declared_in(installed())
        self._arguments = _arguments(config, self._options)
        self._chosen = self._options.in_environment(self._arguments) | self._arguments

    def of_compilation(self, compiled_with: Values = ()) -> Values:
        """The options that shape compilation. Those that a program was compiled with yield only to an argument."""
        if not self._chosen:
            return compiled_with
        values = self._chosen | dict(compiled_with) | self._arguments
        for option, switch in self._options.implying:
            # A variable cannot turn on what an argument turns off.
            may_turn_on = option.name in self._arguments or switch.name not in self._arguments
            if may_turn_on and values.get(option.name, option.default) != option.default:
                values[switch.name] = True
        return _beyond_defaults(self._options.of_compilation, values)

    def of_run(self) -> Values:
        """The options that do not shape compilation."""
        return _beyond_defaults(self._options.of_run, self._chosen) if self._chosen else ()


def _beyond_defaults(options: list[Option[Any]], values: Mapping[str, Any]) -> Values:
    return tuple([(o.name, values[o.name]) for o in options if o.name in values and values[o.name] != o.default])


def without_effect(chosen: Values, switches: Values, backend: str, runtime: str, pipeline: list[Pass]) -> Iterator[str]:
    """A warning for each chosen option that nothing in this run reads."""
    registry = installed()
    running = {registry.backends.origin(backend), registry.runtimes.origin(runtime)}
    fabric = dict(chosen).get(FABRIC.name, FABRIC.default)
    connecting = {registry.fabrics.origin(fabric)} if fabric in registry.fabrics else set()
    compiling = {registry.passes.origin(step.name) for step in pipeline if step.name in registry.passes}
    for name, _ in chosen:
        option = declared()[name]
        users = registry.options.users(name)
        switch = option.needs or option.implies
        if option is CHECK or option is FABRIC:  # each chooses its plugin
            continue
        if switch and switch.name not in dict(switches):
            yield f"{_spellings(option)} has no effect without {switch.name}=True"
        elif name in observer_switches() and not registry.backends[backend].can_observe:
            yield f'{_spellings(option)} has no effect on the {backend} backend: use backend="sim"'
        elif not (
            any(user in running | connecting | compiling or _offers_nothing_to_choose(user) for user in users)
            or (name in RUN_FIELDS and any(map(_declares_no_options, running)))
        ):
            purpose = f"it is for {' and '.join(user.name for user in users)}" if users else "no plugin reads it"
            yield f"{_spellings(option)} has no effect on the {backend} backend under {runtime}: {purpose}"


def _spellings(option: Option[Any]) -> str:
    return f"{option.name}= ({option.variable}, {option.flag})"


def _offers_nothing_to_choose(plugin: Plugin) -> bool:
    """Such a plugin, one of rules for example, may take part in any run."""
    registry = installed()
    tables = (registry.backends, registry.runtimes, registry.fabrics, registry.passes)
    return not any(table.names_from(plugin) for table in tables)


def _declares_no_options(plugin: Plugin) -> bool:
    """Such a plugin may be older than the hook, and read any released field of `RunOptions`."""
    return not installed().options.names_from(plugin)
