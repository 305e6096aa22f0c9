"""The settings that all registered ops share."""

from __future__ import annotations

import os
from typing import Any

from ..host.config import CompileOptions, Ring, RunConfig, say_no_effect, settings_of
from ..tracebacks import user_facing

_shared: dict[str, Any] = {}


@user_facing
def init(
    *,
    device: int | None = None,
    platform: str | None = None,
    runtime: str | None = None,
    aicpu_thread_num: int = 0,
    enable_chip_swimlane: int = 0,
    enable_dep_gen: bool = False,
    output_dir: str | os.PathLike[str] | None = None,
    ring_task_window: Ring = None,
    ring_heap: Ring = None,
    ring_dep_pool: Ring = None,
    workspace_budget_bytes: int | None = None,
) -> None:
    """Set these fields of `RunConfig` for every registered op whose own config does not. Calling it is optional."""
    global _shared
    say_no_effect(
        {
            "aicpu_thread_num": aicpu_thread_num,
            "enable_chip_swimlane": enable_chip_swimlane,
            "enable_dep_gen": enable_dep_gen,
            "output_dir": output_dir,
            "ring_dep_pool": ring_dep_pool,
            "workspace_budget_bytes": workspace_budget_bytes,
        }
    )
    given = {
        "device_id": device,
        "platform": platform,
        "runtime": runtime,
        "ring_task_window": ring_task_window,
        "ring_heap": ring_heap,
    }
    stated = {name: value for name, value in given.items() if value is not None}
    settings_of(RunConfig(**stated))  # so that a wrong value is refused at this line
    _shared = stated


class OpConfig:
    """An op's own options, over those of the latest `init`."""

    def __init__(self, own: RunConfig) -> None:
        self.stated = own.compile_kwargs()
        self._merged: tuple[object, RunConfig] = (None, own)

    def current(self) -> RunConfig:
        shared = _shared
        if self._merged[0] is not shared:
            self._merged = shared, CompileOptions(**(shared | self.stated))
        return self._merged[1]
