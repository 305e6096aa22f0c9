"""Plugin loading. Ours come through the same entry-point group and hooks as anyone's."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs
import importlib_metadata
import pluggy

from .backend import Backend
from .checks import Check
from .compatibility import REPORT_FIELDS, RESERVED_OPTION_NAMES
from .definitions import OpDef
from .errors import ConfigError, PluginError, warn
from .estimators import Estimator
from .observers import Observer
from .options import Option, ReportSection
from .passes import Pass, Property
from .ranks import Fabric
from .rules import R, Rule, Rules
from .tasks import Report, Runtime

API_VERSION = 1
"""A plugin module states the version that it was written for, as `PYPTO_API_VERSION = 1`."""

GROUP = "pypto"
OWN_DISTRIBUTION = "pypto-sdk"

hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)

T = TypeVar("T")


class _Hooks:
    """The functions that a plugin may have."""

    @_hookspec
    def pypto_ops(self) -> Iterable[OpDef[..., Any]]:
        """The plugin's ops."""
        return ()

    @_hookspec
    def pypto_passes(self) -> Iterable[Pass | Property]:
        """The plugin's passes, and the properties that they establish."""
        return ()

    @_hookspec
    def pypto_runtimes(self) -> Iterable[Runtime]:
        """The plugin's runtimes."""
        return ()

    @_hookspec
    def pypto_backends(self) -> Iterable[Backend]:
        """The plugin's backends."""
        return ()

    @_hookspec
    def pypto_fabrics(self) -> Iterable[Fabric]:
        """The plugin's fabrics."""
        return ()

    @_hookspec
    def pypto_options(self) -> Iterable[Option[Any] | ReportSection[Any]]:
        """The run options that the plugin reads, and the report sections that it fills in."""
        return ()

    @_hookspec
    def pypto_checks(self) -> Iterable[Check]:
        """What the plugin adds to the checker."""
        return ()

    @_hookspec
    def pypto_observers(self) -> Iterable[Observer]:
        """What watches the operands and results of ops as they run."""
        return ()

    @_hookspec
    def pypto_estimators(self) -> Iterable[Estimator]:
        """What estimates a program's time on a chip."""
        return ()

    @_hookspec
    def pypto_rules(self, backend: str) -> Iterable[Rule]:
        """The plugin's rules, or at least those for this backend. It is called only when that backend is used."""
        return ()


@attrs.define(eq=False)
class Plugin:
    """One entry point, and whether it could be loaded."""

    name: str
    distribution: str
    module: str
    problem: str = ""
    """Why it is not loaded, or "" if it is."""

    @property
    def is_ours(self) -> bool:
        return self.distribution == OWN_DISTRIBUTION

    @property
    def complaint(self) -> str:
        return f"{self} is not loaded: {self.problem}"

    def other_files(self) -> list[Path]:
        """What a third party's distribution installs, which may be more than the package of its entry point."""
        if self.is_ours:
            return []
        found = importlib_metadata.distributions(name=self.distribution)
        return [Path(str(file.locate())) for distribution in found for file in distribution.files or ()]

    def __str__(self) -> str:
        return f"plugin {self.name} from {self.distribution}"


class Table(Mapping[str, T], Generic[T]):
    """Things of one kind by name, each with the plugin that it came from.

    In a `shared` table, several plugins may list the very same object.
    """

    def __init__(self, noun: str, plugins: list[Plugin], *, shared: bool = False, reserved: Iterable[str] = ()) -> None:
        self.noun = noun
        self._plugins = plugins
        self._shared = shared
        self._reserved = frozenset(reserved)
        self._entries: dict[str, tuple[T, list[Plugin]]] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._entries:
            broken = [(None, plugin.complaint) for plugin in self._plugins if plugin.problem]
            raise ConfigError(f"unknown {self.noun} {name!r}", fix=f"use one of: {', '.join(self)}", related=broken)
        return self._entries[name][0]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def origin(self, name: str) -> Plugin:
        """The plugin that brought it first."""
        return self._entries[name][1][0]

    def users(self, name: str) -> list[Plugin]:
        """Every plugin that lists it."""
        return self._entries[name][1] if name in self else []

    def names_from(self, plugin: Plugin) -> list[str]:
        """All that one plugin lists."""
        return [name for name in self if plugin in self.users(name)]

    def add(self, name: str, item: T, plugin: Plugin) -> None:
        if name in self._reserved:
            raise PluginError(f"it takes the {self.noun} name {name!r}, which the SDK itself has")
        if name in self and not (self._shared and self[name] is item):
            raise PluginError(f"it takes the {self.noun} name {name!r}, which {self.origin(name)} already has")
        self._entries[name] = item, [*self.users(name), plugin]

    def discard(self, plugin: Plugin) -> None:
        for name in self.names_from(plugin):
            item, users = self._entries.pop(name)
            if others := [user for user in users if user is not plugin]:
                self._entries[name] = item, others


def _name_of(distribution: Any) -> str:
    """`distribution.name` imports a whole e-mail parser, which would add a tenth to every start."""
    if distribution is None:
        return "?"
    stated = re.search(r"(?m)^Name: *(\S+)", distribution.read_text("METADATA") or "")
    return stated[1] if stated else str(distribution.name)


class Registry:
    """Everything that the given entry points provide. A broken plugin provides nothing, and records why."""

    def __init__(self, entry_points: Iterable[importlib_metadata.EntryPoint]) -> None:
        self.plugins: list[Plugin] = []
        self.ops: Table[OpDef[..., Any]] = Table("op", self.plugins)
        self.passes: Table[Pass] = Table("pass", self.plugins)
        self.properties: Table[Property] = Table("IR property", self.plugins)
        self.runtimes: Table[Runtime] = Table("runtime", self.plugins)
        self.backends: Table[Backend] = Table("backend", self.plugins)
        self.fabrics: Table[Fabric] = Table("fabric", self.plugins)
        self.estimators: Table[Estimator] = Table("estimator", self.plugins)
        self.checks: Table[Check] = Table("check", self.plugins)
        self.observers: Table[Observer] = Table("observer", self.plugins)
        self.options: Table[Option[Any]] = Table("option", self.plugins, shared=True, reserved=RESERVED_OPTION_NAMES)
        self.report_sections: Table[ReportSection[Any]] = Table(
            "report section", self.plugins, shared=True, reserved=set(dir(Report)) - REPORT_FIELDS
        )
        self._tables_by_hook: dict[str, dict[type, Table[Any]]] = {
            "pypto_ops": {OpDef: self.ops},
            "pypto_passes": {Pass: self.passes, Property: self.properties},
            "pypto_runtimes": {Runtime: self.runtimes},
            "pypto_backends": {Backend: self.backends},
            "pypto_fabrics": {Fabric: self.fabrics},
            "pypto_estimators": {Estimator: self.estimators},
            "pypto_checks": {Check: self.checks},
            "pypto_observers": {Observer: self.observers},
            "pypto_options": {Option: self.options, ReportSection: self.report_sections},
        }
        self.tables = tuple(table for tables in self._tables_by_hook.values() for table in tables.values())
        self.rule_hooks: dict[Plugin, Callable[..., Iterable[Iterable[Rule]]]] = {}
        self._rules: dict[type[Rule], Rules[Any]] = {}
        self._given_rules: dict[tuple[Plugin, str], list[Rule]] = {}
        distribution_name: Callable[[Any], str] = functools.cache(_name_of)
        found = [(Plugin(point.name, distribution_name(point.dist), point.module), point) for point in entry_points]
        # In a clash ours wins, so that no install can break the SDK.
        found.sort(key=lambda pair: (not pair[0].is_ours, pair[0].distribution, pair[0].name))
        for plugin, point in found:
            self.plugins.append(plugin)
            try:
                self._register(plugin, point.load())
            except (Exception, SystemExit) as failure:
                plugin.problem = failure.cause if isinstance(failure, PluginError) else repr(failure)
                for table in self.tables:
                    table.discard(plugin)

    def _register(self, plugin: Plugin, module: Any) -> None:
        version = getattr(module, "PYPTO_API_VERSION", None)
        if version != API_VERSION:
            raise PluginError(f"its PYPTO_API_VERSION is {version}, and this SDK has version {API_VERSION}")
        manager = pluggy.PluginManager(GROUP)
        manager.add_hookspecs(_Hooks)
        manager.register(module)
        manager.check_pending()
        if not manager.get_hookcallers(module):
            raise PluginError("it has no function that is decorated with @hookimpl")
        for hook, tables in self._tables_by_hook.items():
            for item in (item for items in getattr(manager.hook, hook)() for item in items):
                table = next((table for kind, table in tables.items() if isinstance(item, kind)), None)
                if table is None:
                    kinds = " or ".join(kind.__name__ for kind in tables)
                    raise PluginError(f"its {hook} gives {item!r}, which is no instance of {kinds}")
                table.add(item.name, item, plugin)
        if manager.hook.pypto_rules.get_hookimpls():
            self.rule_hooks[plugin] = manager.hook.pypto_rules

    def has_pass(self, step: Pass) -> bool:
        """Whether a pass is an installed one, whatever its options are set to."""
        return step.name in self.passes and attrs.evolve(self.passes[step.name], chosen=step.chosen) == step

    def rules(self, kind: type[R]) -> Rules[R]:
        """The rules of this class and its subclasses, from every plugin. Of two for one op, ours wins."""
        if kind not in self._rules:
            found: dict[OpDef[..., Any], R] = {}
            for plugin in self.rule_hooks:
                for rule in self._rules_from(plugin, kind):
                    if found.setdefault(rule.op, rule) is not rule:
                        warn(f"{plugin} has a second {kind.backend} rule for {rule.op!r}, which is not used")
            self._rules[kind] = Rules(kind, found)
        return self._rules[kind]

    def third_party_rules(self, kind: type[R]) -> list[R]:
        """Those of them that are not ours, for a backend's fingerprint. This does not import our own."""
        return [rule for plugin in self.rule_hooks if not plugin.is_ours for rule in self._rules_from(plugin, kind)]

    def _rules_from(self, plugin: Plugin, kind: type[R]) -> list[R]:
        key = (plugin, kind.backend)
        if key not in self._given_rules:
            self._given_rules[key] = self._ask_for_rules(plugin, kind.backend)
        return [rule for rule in self._given_rules[key] if isinstance(rule, kind)]

    def _ask_for_rules(self, plugin: Plugin, backend: str) -> list[Rule]:
        try:
            given = [rule for rules in self.rule_hooks[plugin](backend=backend) for rule in rules]
            for rule in given:
                if not (isinstance(rule, Rule) and isinstance(rule.op, OpDef)):
                    raise TypeError(f"{rule!r} is no Rule for an op")
        except Exception as failure:
            if plugin.is_ours:
                raise
            why = failure if isinstance(failure, PluginError) else repr(failure)
            warn(f"{plugin} gives the {backend} backend no rules: its pypto_rules failed with {why}")
            return []
        return given


@functools.cache
def installed() -> Registry:
    """The registry of this Python environment. Its `ops`, `passes`, `backends` and so on map names to things."""
    registry = Registry(importlib_metadata.entry_points(group=GROUP))
    for plugin in registry.plugins:
        if plugin.problem:  # said at once: after a clash, a name means another plugin's thing
            warn(plugin.complaint)
    return registry
