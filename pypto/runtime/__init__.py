"""Running programs: `RunConfig`, and upstream's host-side names."""

import typing

from pypto_core import Report

from ..compat.options import configure_log, pto_isa_include_dir
from ..host.config import CompileOptions, RunConfig
from ..host.platforms import ExecutionMode
from ..late_imports import import_late
from ..passes import RuntimeKind

if typing.TYPE_CHECKING:
    from ..compat.running import TensorSpec, benchmark, execute_compiled, run
    from ..compat.worker import ChipWorker, DeviceTensor
    from ..host.dispatch_options import DfxOptions
    from ..ranks.compiled_program import execute_distributed_compiled
    from ..ranks.residents import StackedDeviceTensor
    from ..ranks.worker import DistributedRunHandle, DistributedWorker

import_late(
    globals(),
    {
        **dict.fromkeys(["TensorSpec", "benchmark", "execute_compiled", "run"], "..compat.running"),
        **dict.fromkeys(["ChipWorker", "DeviceTensor"], "..compat.worker"),
        "DfxOptions": "..host.dispatch_options",
        "execute_distributed_compiled": "..ranks.compiled_program",
        "StackedDeviceTensor": "..ranks.residents",
        **dict.fromkeys(["DistributedRunHandle", "DistributedWorker"], "..ranks.worker"),
    },
)

__all__ = [
    "ChipWorker",
    "CompileOptions",
    "DeviceTensor",
    "DfxOptions",
    "DistributedRunHandle",
    "DistributedWorker",
    "ExecutionMode",
    "Report",
    "RunConfig",
    "RuntimeKind",
    "StackedDeviceTensor",
    "TensorSpec",
    "benchmark",
    "configure_log",
    "execute_compiled",
    "execute_distributed_compiled",
    "pto_isa_include_dir",
    "run",
]
