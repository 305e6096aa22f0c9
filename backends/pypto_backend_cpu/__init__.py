"""The `cpu` backend: generated C, built with the system's compiler and run on a thread pool."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pypto.ops import properties
from pypto_core import (
    Backend,
    Dispatch,
    Engine,
    Executable,
    Option,
    PendingBuild,
    Program,
    ReportSection,
    Rule,
    RunOptions,
    Span,
    Target,
    Windows,
    hookimpl,
)
from pypto_tasks.options import THREADS
from pypto_tasks.profile import KERNEL_TIMES, PROFILE

PYPTO_API_VERSION = 1


class CpuBackend(Backend):
    """It imports its compiler only when a program is not in the cache, so that a cached start is fast."""

    name = "cpu"
    shares_windows = True
    builds_in_background = True
    moves_places = True
    whole_ops = frozenset({"op.sorted_runs"})
    requires = (
        properties.INLINED,
        properties.SCOPES_CHECKED,
        properties.OUTLINED,
        properties.PRIMITIVE,
        properties.SIMPLIFIED,
        properties.SELF_CONTAINED,
    )

    def unavailable(self) -> str:
        from .toolchain import why_unavailable

        return why_unavailable()

    def fingerprint(self, target: Target) -> str:
        from .support import fingerprint

        return fingerprint(target.runtime)

    def build(self, program: Program, target: Target, directory: Path) -> None:
        from .build import build

        build(program, target.runtime, directory)

    def start_build(self, program: Program, target: Target, cache_root: Path) -> PendingBuild:
        from .build import Build

        pending = Build(program, target.runtime, cache_root)
        importlib.import_module(".executable", __name__)  # while the compiler runs
        return pending

    def move_places(self, directory: Path, moved: Mapping[Span, Span]) -> bool:
        from . import manifest

        found = manifest.read(directory)
        if changed := found and found.with_moved_sites(moved):
            changed.write(directory)
        return bool(changed)

    def load(self, directory: Path, target: Target, lowered: Callable[[], Program]) -> Executable:
        from .executable import load

        return load(directory, target.runtime, lowered)

    def engine(self, target: Target, dispatches: Sequence[Dispatch], windows: Windows, options: RunOptions) -> Engine:
        from .engine import engine_for

        return engine_for(target, dispatches, windows, options)


@hookimpl
def pypto_backends() -> list[Backend]:
    return [CpuBackend()]


@hookimpl
def pypto_rules(backend: str) -> Sequence[Rule]:
    if backend != CpuBackend.name:
        return []
    from .rules import standard_rules

    return standard_rules()


@hookimpl
def pypto_options() -> list[Option[Any] | ReportSection[Any]]:
    return [THREADS, PROFILE, KERNEL_TIMES]
