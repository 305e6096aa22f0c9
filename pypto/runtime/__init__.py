"""Running programs: `RunConfig`, and upstream's host-side names."""

from pypto_core import Report

from ..compat.options import configure_log, pto_isa_include_dir
from ..compat.running import TensorSpec, benchmark, execute_compiled, run
from ..compat.worker import ChipWorker, DeviceTensor
from ..host.config import CompileOptions, RunConfig
from ..host.dispatch_options import DfxOptions
from ..host.platforms import ExecutionMode
from ..language.unsupported import MULTI_RANK, Unsupported
from ..passes import RuntimeKind

DistributedWorker = Unsupported("DistributedWorker", MULTI_RANK)
StackedDeviceTensor = Unsupported("StackedDeviceTensor", MULTI_RANK)

__all__ = [
    "ChipWorker",
    "CompileOptions",
    "DeviceTensor",
    "DfxOptions",
    "ExecutionMode",
    "Report",
    "RunConfig",
    "RuntimeKind",
    "TensorSpec",
    "benchmark",
    "configure_log",
    "execute_compiled",
    "pto_isa_include_dir",
    "run",
]
