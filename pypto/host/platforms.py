"""The two halves of a platform's name, as upstream spells them: the chip, and whether it is simulated."""

from __future__ import annotations

import enum
from typing import Any

from pypto_core import ConfigError

from ..ops.chips import CHIPS, PLATFORMS

BackendType = enum.Enum("BackendType", {"Ascend910B": 1, "Ascend950": 2, "Ascend910": 1})
ExecutionMode = enum.Enum("ExecutionMode", "ONBOARD SIM")

_BACKEND_TYPES = {"a2a3": BackendType.Ascend910B, "a5": BackendType.Ascend950}


def check_platform(platform: str) -> None:
    if not (isinstance(platform, str) and platform in PLATFORMS):
        raise ConfigError(f"unknown platform {platform!r}", fix=f"use one of: {', '.join(PLATFORMS)}")


def chip_of(backend_type: Any, option: str = "backend_type") -> str:
    """The chip that a `BackendType`, its name or a chip's name stands for, or "" for None."""
    if backend_type is None:
        return ""
    name = str(getattr(backend_type, "name", backend_type))
    chip = next((chip for chip, kind in _BACKEND_TYPES.items() if kind is BackendType.__members__.get(name)), name)
    if chip not in CHIPS:
        choices = ", ".join([*map(str, BackendType), *map(repr, CHIPS)])
        raise ConfigError(f"unknown {option} {backend_type!r}", fix=f"use one of: {choices}")
    return chip


def backend_type_of(platform: str) -> BackendType:
    return _BACKEND_TYPES[PLATFORMS[platform].chip.name]


def is_simulated(execution_mode: Any) -> bool:
    """Scripts also pass their `--sim` flag as it is."""
    if not isinstance(execution_mode, ExecutionMode | bool):
        raise ConfigError(
            f"unknown execution_mode {execution_mode!r}", fix="use ExecutionMode.SIM or ExecutionMode.ONBOARD"
        )
    return execution_mode in (ExecutionMode.SIM, True)


def platform_with(platform: str, chip: str = "", is_simulator: bool | None = None) -> str:
    """A platform's name with either half replaced."""
    old = PLATFORMS[platform]
    wanted = (chip or old.chip.name, old.is_simulator if is_simulator is None else is_simulator)
    return next(new.name for new in PLATFORMS.values() if (new.chip.name, new.is_simulator) == wanted)
