"""`RunConfig`, and how it combines with a `PassContext` and the environment. An argument beats both."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pypto_core import ConfigError, Pass, RunOptions, Target, warn
from pypto_core.compatibility import RUN_FIELDS, TARGET_FIELDS
from pypto_core.passes import plan
from pypto_core.plugins import installed
from pypto_tasks.profile import PROFILE

from ..cache_config import CacheConfig, checked_cache_config
from ..findings import CHECK
from ..ops.chips import CHIPS, DEFAULT_PLATFORM, PLATFORMS
from ..passes import PassContext, RuntimeKind
from . import options
from .chosen_passes import chosen_passes
from .environment import variables
from .options import Choices, Unstated, Values
from .platforms import BackendType, ExecutionMode, backend_type_of, check_platform, chip_of, is_simulated, platform_with
from .tensors import ArgumentError

if TYPE_CHECKING:
    from .dispatch_options import DfxOptions, DispatchOptions


class _UnstatedText(Unstated, str):
    """The default of `platform`."""


class _UnstatedNumber(Unstated, int):
    """The default of `device_id`."""


UNSTATED_PLATFORM: str = _UnstatedText(DEFAULT_PLATFORM)
_UNSTATED_DEVICE: int = _UnstatedNumber(0)

Ring = int | Sequence[int] | None


@dataclasses.dataclass
class _Fields:
    """The fields of `RunConfig`, in their released order. A new option is declared by its plugin, and not here."""

    __test__ = False

    platform: str = UNSTATED_PLATFORM
    device_id: int = _UNSTATED_DEVICE
    rtol: float = 1e-5
    atol: float = 1e-5
    backend: str | None = None
    runtime: str | RuntimeKind | None = None
    check: bool | None = None
    check_ignore: Sequence[str] = ()
    passes: Sequence[str | Pass] | None = None
    threads: int | None = None
    ring_heap: Ring = None
    ring_task_window: Ring = None
    backend_type: Any = None
    codegen_only: bool = False
    dump_passes: Any = False
    save_kernels: bool = False
    save_kernels_dir: str | os.PathLike[str] | None = None
    trace_dir: str | os.PathLike[str] | None = None

    # All but distributed_config and enable_dump_args steer upstream's compiler or a device's tools, and only warn.
    strategy: Any = None
    distributed_config: Any = None
    dump_ptoas_passes: bool = False
    memory_planner: Any = None
    compile_profiling: bool = False
    analyze_auto_scopes_for_deps: bool = False
    aicpu_thread_num: int | None = None
    ring_dep_pool: Ring = None
    diagnostic_phase: Any = None
    disabled_diagnostics: Any = None
    golden_data_dir: str | None = None
    enable_chip_swimlane: int = 0
    enable_l2_swimlane: int = 0
    enable_dump_args: int = 0
    enable_pmu: int = 0
    enable_dep_gen: bool = False
    enable_scope_stats: bool = False

    plugin_options: Mapping[str, Any] = dataclasses.field(default_factory=dict, kw_only=True)
    """The options that have no field above, by name. Being a field, it survives `dataclasses.replace`."""
    cache_config: CacheConfig | None = dataclasses.field(default=None, kw_only=True)


_DEFAULTS = vars(_Fields())
_NAMES = list(_DEFAULTS)
_WITHOUT_EFFECT = frozenset(_NAMES[_NAMES.index("strategy") : _NAMES.index("plugin_options")]) - {
    "distributed_config",
    "enable_dump_args",
}
_SIGNATURE = inspect.signature(_Fields.__init__)
_last_assignment = object()


def last_assignment() -> object:
    """A token that is replaced whenever a field of any config is assigned."""
    return _last_assignment


class RunConfig(_Fields):
    """How to compile and run. `docs/running.md` describes each field, and every option of a plugin is one too.

    A value is checked when it is given or assigned.
    """

    def __init__(self, *args: Any, **given: Any) -> None:
        if args:
            _, *positional = _SIGNATURE.bind(self, *args, **{n: given[n] for n in given if n in _DEFAULTS}).arguments
            given = dict(zip(positional, args, strict=False)) | given
        vars(self).update(_DEFAULTS, plugin_options={})
        halves = {name: given.pop(name, None) for name in ("arch", "execution_mode")}
        for name, value in {**given.pop("plugin_options", {}), **given}.items():
            if name not in _DEFAULTS and name not in options.declared():
                known = ", ".join(options.declared())
                raise ArgumentError(f"there is no option {name}=", fix=f"use a field of RunConfig, or one of: {known}")
            setattr(self, name, value)
        for name, half in halves.items():
            if half is not None:
                setattr(self, name, half)

    __init__.__signature__ = _SIGNATURE.replace(  # type: ignore[attr-defined]
        parameters=[*_SIGNATURE.parameters.values(), inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)]
    )

    def __setattr__(self, name: str, value: Any) -> None:
        global _last_assignment
        is_of_plugin = name not in _DEFAULTS and name in options.declared()
        if name == "platform":
            check_platform(value)
        elif name == "backend_type":
            chip_of(value)
        elif name == "cache_config":
            checked_cache_config(value)
        elif name == "distributed_config" and value is not None:
            from ..ranks.config import checked_device_ids

            checked_device_ids(value)
        elif name in _WITHOUT_EFFECT:
            say_no_effect({name: value})
        elif (is_of_plugin or name in RUN_FIELDS or name in TARGET_FIELDS) and options.is_stated(name, value):
            options.declared()[name].read(value)
        if is_of_plugin:  # a new mapping, since a copy of this config shares the old one
            name, value = "plugin_options", {**self.plugin_options, name: value}
        super().__setattr__(name, value)
        _last_assignment = object()

    def __getattr__(self, name: str) -> Any:
        """A plugin's option. Like `check`, it is None unless it was given."""
        if name.startswith("_") or name in _DEFAULTS or name not in options.declared():
            raise AttributeError(f"RunConfig has no option {name!r}")
        return self.plugin_options.get(name)

    @property
    def _platform(self) -> str:
        """The platform of a compilation with this config."""
        return platform_of(self, variables().get("PYPTO_PLATFORM") or DEFAULT_PLATFORM)

    @property
    def arch(self) -> BackendType:
        """The platform's chip. Setting it changes `platform`."""
        return backend_type_of(self._platform)

    @arch.setter
    def arch(self, arch: BackendType | str) -> None:
        self.platform = platform_with(self._platform, chip_of(arch, "arch"))

    @property
    def execution_mode(self) -> ExecutionMode:
        """Whether the platform is a simulator's. Setting it changes `platform`."""
        return ExecutionMode.SIM if PLATFORMS[self._platform].is_simulator else ExecutionMode.ONBOARD

    @execution_mode.setter
    def execution_mode(self, mode: ExecutionMode | bool) -> None:
        self.platform = platform_with(self._platform, is_simulator=is_simulated(mode))

    def compile_kwargs(self) -> dict[str, Any]:
        """What this config states, as keywords with which `ir.compile` makes the program that it asks for."""
        names = [name for name in _NAMES if name not in _WITHOUT_EFFECT and name != "plugin_options"]
        stated = {name: getattr(self, name) for name in names if getattr(self, name) is not _DEFAULTS[name]}
        if "save_kernels_dir" in stated:
            stated["output_dir"] = stated.pop("save_kernels_dir")
        return stated | dict(self.plugin_options)

    def compile_options(self) -> CompileOptions:
        """The same, as an object."""
        return CompileOptions(**self.compile_kwargs())

    def run_options(self) -> DispatchOptions:
        """The fields that upstream reads when it starts a run. Here a call takes the config itself."""
        from .dispatch_options import DispatchOptions

        rings = (self.ring_task_window, self.ring_heap, self.ring_dep_pool)
        return DispatchOptions(self._platform, self.device_id, self.aicpu_thread_num, *rings, self.dfx_options())

    def dfx_options(self) -> DfxOptions:
        """The device's profiling switches."""
        from .dispatch_options import DfxOptions

        return DfxOptions(**{name: getattr(self, name) for name in vars(DfxOptions())})


class CompileOptions(RunConfig):
    """A `RunConfig` that also takes `ir.compile`'s names for its fields."""

    def __init__(self, *, output_dir: Any = None, profiling: bool = False, **given: Any) -> None:
        super().__init__(**{"save_kernels_dir": output_dir, "compile_profiling": profiling} | given)

    @property
    def output_dir(self) -> Any:
        return self.save_kernels_dir

    def as_compile_kwargs(self) -> dict[str, Any]:
        """As `compile_kwargs`."""
        return self.compile_kwargs()


def say_no_effect(given: Mapping[str, Any]) -> None:
    """Warn of each of upstream's options that asks for something."""
    for name, value in given.items():
        if value and getattr(value, "name", "") != "Default":
            warn(f"{name}= has no effect here: it steers upstream's compiler or a device's tools")


def platform_of(config: RunConfig, otherwise: str) -> str:
    """A `backend_type` moves the default chip's platforms to its own chip. Every other platform beats it."""
    is_stated = not isinstance(config.platform, Unstated)
    name = config.platform if is_stated else otherwise
    if config.backend_type is None:
        return name
    check_platform(name)
    platform, chip = PLATFORMS[name], CHIPS[chip_of(config.backend_type)]
    if platform.chip is chip:
        return name
    if platform.chip is not PLATFORMS[DEFAULT_PLATFORM].chip:
        warn(f"backend_type= has no effect: it names {chip.name}, and the platform is {name}")
        return name
    moved = platform_with(name, chip.name)
    if is_stated:
        warn(f"backend_type= names {chip.name}, so the platform is {moved}, and not {name}")
    return moved


class Settings(NamedTuple):
    """All that shapes a compilation, with every default and every alias resolved."""

    backend: str
    runtime: str
    platform: str
    passes: tuple[Pass, ...]
    values: Values

    @property
    def target(self) -> Target:
        registry = installed()
        backend, runtime = registry.backends[self.backend], registry.runtimes[self.runtime]
        return Target.of(backend, runtime, self.platform, dict(self.values))

    def pipeline(self) -> list[Pass]:
        """Every pass that runs, in order."""
        target = self.target
        return plan(installed(), {*target.backend.needs(target), *target.runtime.requires}, self.passes)

    def for_overlapping_arguments(self) -> Settings | None:
        """These settings without the passes that need disjoint arguments, or None if there are no such passes."""
        kept = tuple(step for step in self.passes if not step.needs_disjoint_arguments)
        return None if kept == self.passes else self._replace(passes=kept)

    def warnings_of(self, chosen: Values) -> tuple[str, ...]:
        """Says which of these options have no effect under these settings."""
        if not chosen:
            return ()
        return tuple(options.without_effect(chosen, self.values, self.backend, self.runtime, self.pipeline()))


def settings_of(config: RunConfig, choices: Choices | None = None) -> Settings:
    """The settings for a new compilation. A caller that has the config's `choices` saves reading them again."""
    environment, context = variables(), PassContext.current()
    return resolve(
        config.backend or environment.get("PYPTO_BACKEND"),
        config.runtime or (context and context.runtime) or environment.get("PYPTO_RUNTIME"),
        platform_of(config, environment.get("PYPTO_PLATFORM") or DEFAULT_PLATFORM),
        environment.get("PYPTO_PASSES", "") if config.passes is None else config.passes,
        (choices or Choices(config)).of_compilation(),
    )


def settings_for_call(config: RunConfig, choices: Choices, own: Settings) -> Settings:
    """The settings for a call of a compiled program. Only what the call's config states can differ from its own."""
    platform = platform_of(config, own.platform)
    values = choices.of_compilation(own.values)
    keeps_plugins = config.backend in (None, own.backend) and config.runtime in (None, own.runtime)
    if keeps_plugins and config.passes is None and platform == own.platform and values == own.values:
        return own
    backend = config.backend or own.backend
    if not config.backend and CHECK.name in dict(values):
        backend = _able_backend(backend, "check")
    elif not config.backend and _is_observed(values):
        backend = _able_backend(backend, "observe")
    passes = own.passes if config.passes is None else config.passes
    return resolve(backend, config.runtime or own.runtime, platform, passes, values)


def resolve(backend: str | None, runtime: Any, platform: str, passes: Any = (), values: Values = ()) -> Settings:
    """The settings that these names stand for, whatever the environment says."""
    try:
        if isinstance(passes, Pass):
            passes = (passes,)
        elif not isinstance(passes, str):
            passes = tuple(passes)
        hash((backend, runtime, passes))
    except TypeError:
        cause = "backend= and runtime= take a name, and passes= takes a list of names or of Pass objects"
        raise ConfigError(cause, fix="`pypto plugins` lists the names") from None
    return _resolved(backend, runtime, platform, passes, values)


@functools.lru_cache(maxsize=256)
def _resolved(backend: str | None, runtime: Any, platform: str, passes: Any, values: Values) -> Settings:
    check_platform(platform)
    usable = _usable_backend(backend, values)
    settings = Settings(usable, _runtime_name(runtime), platform, chosen_passes(passes), values)
    for message in settings.warnings_of(values):
        warn(message)
    return settings


def _runtime_name(runtime: Any) -> str:
    runtimes = installed().runtimes
    wanted = runtime.value if isinstance(runtime, RuntimeKind) else runtime or "tensormap"
    if wanted not in runtimes:
        wanted = next((item.name for item in runtimes.values() if item.wire_name == wanted), wanted)
    return runtimes[wanted].name


def _is_observed(values: Values) -> bool:
    return not options.observer_switches().isdisjoint(dict(values))


def _able_backend(preferred: str, ability: Literal["check", "observe"]) -> str:
    backends = installed().backends
    for backend in (backends[preferred], *backends.values()):
        if getattr(backend, f"can_{ability}") and not backend.unavailable():
            return backend.name
    raise ConfigError(f"no backend that works here can {ability}", fix="`pypto plugins` says what is not loaded")


def _usable_backend(name: str | None, values: Values) -> str:
    backends = installed().backends
    chosen = backends[name or "cpu"]
    if CHECK.name in dict(values) and not chosen.can_check:
        checking = _able_backend(chosen.name, "check")
        if name:
            warn(f"the {name} backend cannot check, so under the checker this is compiled for `{checking}` instead")
        return checking
    if not name and _is_observed(values):
        return _able_backend(chosen.name, "observe")
    if not (why := chosen.unavailable()):
        return chosen.name
    if name:
        raise ConfigError(f"the {name} backend cannot work here: {why}", fix='mend that, or use backend="sim"')
    warn(f"running on the slower `sim` backend, since `cpu` cannot work here: {why}")
    return backends["sim"].name


def run_options(choices: Choices, settings: Settings, *, report: bool) -> RunOptions:
    """The options of one run. It warns of those that nothing in this run reads."""
    found, warnings = _run_options(choices.of_run(), settings, report)
    for message in warnings:
        warn(message)
    return found


@functools.lru_cache(maxsize=256)
def _run_options(values: Values, settings: Settings, report: bool) -> tuple[RunOptions, tuple[str, ...]]:
    report = report or PROFILE.name in dict(values)  # the times are those of the report's tasks
    return RunOptions.of(dict(settings.values + values), report=report), settings.warnings_of(values)
