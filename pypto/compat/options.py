"""Upstream's option types."""

from __future__ import annotations

import enum
import os
from pathlib import Path

from pypto_core import warn

from ..host.config import say_no_effect
from ..host.platforms import BackendType

OptimizationStrategy = enum.Enum("OptimizationStrategy", "Default")


class PassDumpLevel(enum.IntEnum):
    """Values for `dump_passes`. Our IR has one printed form, which leaves nothing implicit."""

    NONE = 0
    CONCISE = 1
    EXPLICIT = 2


def pto_isa_include_dir() -> Path:
    """The headers under `PTO_ISA_ROOT`, for an external kernel's `include_dirs`. They need not exist on a CPU."""
    return Path(os.environ.get("PTO_ISA_ROOT", ""), "include").absolute()


def set_backend_type(backend_type: BackendType) -> None:
    """There is no process-wide chip here."""
    if backend_type is not BackendType.Ascend910B:
        warn('set_backend_type has no effect here: pass platform="a5sim" or backend_type= when you compile')


def reset_for_testing() -> None:
    """There is no process-wide state to reset."""


def current_level() -> None:
    """There is no device log, and so no level for `configure_log` to restore."""


def configure_log(level: object = None, **_: object) -> None:
    """There is no device log, so whatever is asked for has no effect."""
    say_no_effect({"log_level": level, **_})
