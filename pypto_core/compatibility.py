"""What the first release fixed about chips and plugins, and the core would otherwise not know. Nothing is added here.

`Target`, `RunOptions` and `Report` inherit their released fields from these classes, in the released order. A field
holds the value of the `Option` or the `ReportSection` of its name, so both ways to read it agree. The subclasses
generate the methods.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

if TYPE_CHECKING:
    from .backend import Backend
    from .tasks import Runtime, TaskRecord


@attrs.frozen(init=False, repr=False, eq=False)
class _ReleasedTarget:
    """The positional fields of `Target`."""

    backend: Backend
    runtime: Runtime
    platform: str = "a2a3sim"
    """A chip's name, with "sim" after it for the vendor's simulator."""
    check: bool = False

    @property
    def chip(self) -> str:
        """The name of the platform's chip."""
        return self.platform.removesuffix("sim")


@attrs.frozen(init=False, repr=False, eq=False)
class _ReleasedRunOptions:
    """The positional fields of `RunOptions`."""

    report: bool = False
    """Whether the caller wants a `Report`."""
    ring_heap: tuple[int, ...] = (0, 0, 0, 0)
    ring_task_window: tuple[int, ...] = (0, 0, 0, 0)
    threads: int = 0
    device_id: int = 0
    check_ignore: tuple[str, ...] = ()
    trace_dir: str = ""


@attrs.frozen(init=False, repr=False, eq=False)
class _ReleasedReport:
    """The positional fields of `Report`."""

    tasks: Sequence[TaskRecord] = ()
    heap_peak_bytes: int = 0
    graphs_recorded: int = 0
    graphs_replayed: int = 0


TARGET_FIELDS = frozenset({"check"})
RUN_FIELDS = frozenset({"ring_heap", "ring_task_window", "threads", "device_id", "check_ignore", "trace_dir"})
REPORT_FIELDS = frozenset({"heap_peak_bytes", "graphs_recorded", "graphs_replayed"})

RELEASED_FLAGS = {"check_ignore": "--ignore", "trace_dir": "--trace"}
"""Second names for the flags of these options."""

UNSTATED_IF_EMPTY = frozenset({"threads", "check_ignore", "trace_dir"})
"""The fields of `RunConfig` in which 0, () and "" leave the choice to the environment, as None does."""

_CONFIG_FIELDS = """
    platform rtol atol backend runtime passes backend_type codegen_only dump_passes save_kernels save_kernels_dir
    strategy distributed_config dump_ptoas_passes memory_planner compile_profiling analyze_auto_scopes_for_deps
    aicpu_thread_num ring_dep_pool diagnostic_phase disabled_diagnostics golden_data_dir enable_chip_swimlane
    enable_l2_swimlane enable_dump_args enable_pmu enable_dep_gen enable_scope_stats plugin_options
"""
_COMPILE_KEYWORDS = """
    program output_dir skip_ptoas verification_level profiling enable_pypto_l0c_double_buffer emit_source_loc
"""
_FLAGS = "help json ignore trace output entry against tolerance"
_VARIABLES = "cache_dir cache_limit_mb prog_build_dir traceback ascend_run cpu_bf16_dot"

_LATER_FIELDS = "arch execution_mode cache_config"
RESERVED_OPTION_NAMES = frozenset(f"{_CONFIG_FIELDS} {_LATER_FIELDS} {_COMPILE_KEYWORDS} {_FLAGS} {_VARIABLES}".split())
"""No plugin's option may have one of these: its field, its flag or its variable means something already."""


def split_off(values: Mapping[str, Any], fields: frozenset[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that have one of these released fields to go in, and the others."""
    released = {name: value for name, value in values.items() if name in fields}
    return released, {name: value for name, value in values.items() if name not in fields}
