"""The parts of a `RunConfig` that upstream's harness reads when it starts a run."""

from __future__ import annotations

import dataclasses
from typing import Any


@dataclasses.dataclass
class DfxOptions:
    """The device's profiling switches."""

    enable_chip_swimlane: int = 0
    enable_l2_swimlane: int = 0
    enable_dump_args: int = 0
    enable_pmu: int = 0
    enable_dep_gen: bool = False
    enable_scope_stats: bool = False

    def any(self) -> bool:
        """Whether one of them is on."""
        return any(vars(self).values())


@dataclasses.dataclass
class DispatchOptions:
    """What `RunConfig.run_options()` gives."""

    platform: str
    device_id: int
    aicpu_thread_num: int | None
    ring_task_window: Any
    ring_heap: Any
    ring_dep_pool: Any
    dfx: DfxOptions
