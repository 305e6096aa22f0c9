"""Upstream's option types."""

from __future__ import annotations

import dataclasses
import enum

from pypto_core import warn

from ..host.config import say_no_effect
from ..language.unsupported import EXTERNAL, MULTI_RANK, Unsupported

BackendType = enum.Enum("BackendType", "Ascend910B Ascend950")
OptimizationStrategy = enum.Enum("OptimizationStrategy", "Default")


class PassDumpLevel(enum.IntEnum):
    """Values for `dump_passes`. Our IR has one printed form, which leaves nothing implicit."""

    NONE = 0
    CONCISE = 1
    EXPLICIT = 2


def pto_isa_include_dir() -> Unsupported:
    """Modules call it as they define external kernels, so only a use of the path is refused."""
    return Unsupported("pto_isa_include_dir()", EXTERNAL)


def set_backend_type(backend_type: BackendType) -> None:
    """There is no process-wide chip here."""
    if backend_type is not BackendType.Ascend910B:
        warn('set_backend_type has no effect here: pass platform="a5sim" or backend_type= when you compile')


def reset_for_testing() -> None:
    """There is no process-wide state to reset."""


def configure_log(level: object = None, **_: object) -> None:
    """There is no device log, so whatever is asked for has no effect."""
    say_no_effect({"log_level": level, **_})


@dataclasses.dataclass
class DfxOptions:
    """The device's profiling switches."""

    enable_chip_swimlane: int = 0
    enable_l2_swimlane: int = 0
    enable_dump_args: int = 0
    enable_pmu: int = 0
    enable_dep_gen: bool = False
    enable_scope_stats: bool = False


class DistributedConfig:
    """It can be made, so that scripts reach the error that names the multi-rank function."""

    def __init__(self, *args: object, **options: object) -> None:
        vars(self).update(options)


class DistributedCompiledProgram:
    """Nothing is ever an instance."""

    from_dir = Unsupported("DistributedCompiledProgram.from_dir", MULTI_RANK)
