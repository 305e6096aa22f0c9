"""`RunConfig`, and how it combines with a `PassContext` and the environment. An argument beats both."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from pypto_core import ConfigError, RunOptions, Target, warn
from pypto_core.plugins import installed

from ..ops.chips import PLATFORMS
from ..passes import PassContext, RuntimeKind

RINGS = 4


class _Unstated(str):
    """A default that reads as its value, and still tells that nobody chose it."""

    def __deepcopy__(self, _: object) -> _Unstated:
        return self


UNSTATED_PLATFORM: str = _Unstated("a2a3sim")

Ring = int | Sequence[int] | None


@dataclasses.dataclass
class RunConfig:
    """How to compile and run. `docs/running.md` describes each field."""

    __test__ = False

    platform: str = UNSTATED_PLATFORM
    device_id: int = 0
    rtol: float = 1e-5
    atol: float = 1e-5
    backend: str | None = None
    runtime: str | RuntimeKind | None = None
    check: bool | None = None
    check_ignore: Sequence[str] = ()
    passes: Sequence[str] | None = None
    threads: int | None = None
    ring_heap: Ring = None
    ring_task_window: Ring = None
    backend_type: Any = None
    codegen_only: bool = False
    dump_passes: Any = False
    save_kernels: bool = False
    save_kernels_dir: str | os.PathLike[str] | None = None
    trace_dir: str | os.PathLike[str] | None = None

    # These steer upstream's compiler or the device's tools. Setting one gives a warning, and nothing else.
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

    def __post_init__(self) -> None:
        _check_platform(self.platform)
        run_options(self)
        if any(values := [getattr(self, name) for name in _WITHOUT_EFFECT]):
            say_no_effect(dict(zip(_WITHOUT_EFFECT, values, strict=True)))


_FIELDS = [field.name for field in dataclasses.fields(RunConfig)]
_WITHOUT_EFFECT = _FIELDS[_FIELDS.index("strategy") :]


def say_no_effect(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if value and getattr(value, "name", "") != "Default":
            warn(f"{name}= has no effect here: it steers upstream's compiler or a device's tools")


def _check_platform(platform: str) -> None:
    if platform not in PLATFORMS:
        raise ConfigError(f"unknown platform {platform!r}", fix=f"use one of: {', '.join(PLATFORMS)}")


class Settings(NamedTuple):
    """All that shapes a compilation, with every default and every alias resolved."""

    backend: str
    runtime: str
    platform: str
    passes: tuple[str, ...]
    check: bool

    @property
    def target(self) -> Target:
        registry = installed()
        return Target(registry.backends[self.backend], registry.runtimes[self.runtime], self.platform, self.check)


def checks(config: RunConfig) -> bool:
    """The checker is also what records a trace."""
    if config.check is not None or config.trace_dir:
        return bool(config.check or config.trace_dir)
    setting = os.environ.get("PYPTO_CHECK", "")
    if setting and setting.lower() not in ("0", "1", "false", "true"):
        raise ConfigError(f"PYPTO_CHECK is {setting!r}", fix="set it to 1 or 0")
    return setting.lower() in ("1", "true")


def settings_of(config: RunConfig) -> Settings:
    environment, context = os.environ, PassContext.current()
    return resolve(
        config.backend or environment.get("PYPTO_BACKEND"),
        config.runtime or (context and context.runtime) or environment.get("PYPTO_RUNTIME"),
        environment.get("PYPTO_PLATFORM") or "a2a3sim" if config.platform is UNSTATED_PLATFORM else config.platform,
        config.backend_type,
        environment.get("PYPTO_PASSES", "") if config.passes is None else config.passes,
        checks(config),
    )


def resolve(backend: str | None, runtime: Any, platform: str, backend_type: Any, passes: Any, check: bool) -> Settings:
    try:
        return _resolved(
            backend, runtime, platform, backend_type, passes if isinstance(passes, str) else tuple(passes), check
        )
    except TypeError:
        raise ConfigError("backend=, runtime= and passes= take names", fix="`pypto plugins` lists them") from None


@functools.cache
def _resolved(
    backend: str | None, runtime: Any, platform: str, backend_type: Any, passes: str | tuple[str, ...], check: bool
) -> Settings:
    registry = installed()
    _check_platform(platform)
    if getattr(backend_type, "name", "") == "Ascend950":
        platform = platform.replace("a2a3", "a5")
    wanted = runtime.value if isinstance(runtime, RuntimeKind) else runtime or "tensormap"
    if wanted not in registry.runtimes:
        wanted = next((item.name for item in registry.runtimes.values() if item.wire_name == wanted), wanted)
    names = tuple(name.strip() for name in passes.split(",") if name.strip()) if isinstance(passes, str) else passes
    return Settings(
        _usable_backend(backend, check),
        registry.runtimes[wanted].name,
        platform,
        tuple(registry.passes[name].name for name in names),
        check,
    )


def _usable_backend(name: str | None, check: bool) -> str:
    backends = installed().backends
    chosen = backends[name or "cpu"]
    if check:
        return backends["sim"].name
    if not (why := chosen.unavailable()):
        return chosen.name
    if name:
        raise ConfigError(f"the {name} backend cannot work here: {why}", fix='mend that, or use backend="sim"')
    warn(f"running on the slower `sim` backend, since `cpu` cannot work here: {why}")
    return backends["sim"].name


def _ring(name: str, setting: Ring) -> tuple[int, ...]:
    sizes = tuple(setting) if isinstance(setting, list | tuple) else (setting or 0,) * RINGS
    if len(sizes) != RINGS or not all(type(size) is int and 0 <= size < 1 << 62 for size in sizes):
        raise ConfigError(f"{name} is {setting!r}", fix=f"give a positive integer, or a list of {RINGS}, one per ring")
    return sizes  # type: ignore[return-value]


def run_options(config: RunConfig, report: bool = False) -> RunOptions:
    threads: Any = config.threads or os.environ.get("PYPTO_THREADS") or 0
    if not (str(threads).isdecimal() and int(threads) <= 1024):
        raise ConfigError(f"the thread count is {threads!r}", fix="give threads= or PYPTO_THREADS from 1 to 1024")
    ignored = config.check_ignore or os.environ.get("PYPTO_CHECK_IGNORE", "")
    trace_dir = config.trace_dir or os.environ.get("PYPTO_TRACE_DIR")
    return RunOptions(
        report,
        _ring("ring_heap", config.ring_heap),
        _ring("ring_task_window", config.ring_task_window),
        int(threads),
        config.device_id,
        tuple(filter(None, ignored.split(",") if isinstance(ignored, str) else ignored)),
        os.fspath(trace_dir or ""),
    )
