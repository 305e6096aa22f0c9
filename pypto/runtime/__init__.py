"""Running programs: `RunConfig`, and upstream's host-side names."""

from pypto_core import Report

from ..compat.options import configure_log, pto_isa_include_dir
from ..compat.running import TensorSpec, benchmark, execute_compiled, run
from ..compat.worker import ChipWorker, DeviceTensor
from ..host.config import CompileOptions, RunConfig
from ..host.dispatch_options import DfxOptions
from ..host.platforms import ExecutionMode
from ..passes import RuntimeKind
from ..ranks.compiled_program import execute_distributed_compiled
from ..ranks.residents import StackedDeviceTensor
from ..ranks.worker import DistributedRunHandle, DistributedWorker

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
