"""Running programs: `RunConfig`, and upstream's host-side names."""

from pypto_core import Report

from ..compat.options import configure_log
from ..compat.running import ChipWorker, TensorSpec, benchmark, execute_compiled, run
from ..host.config import RunConfig
from ..language.unsupported import MULTI_RANK, Unsupported
from ..passes import RuntimeKind

DistributedWorker = Unsupported("DistributedWorker", MULTI_RANK)
StackedDeviceTensor = Unsupported("StackedDeviceTensor", MULTI_RANK)

__all__ = [
    "ChipWorker",
    "Report",
    "RunConfig",
    "RuntimeKind",
    "TensorSpec",
    "benchmark",
    "configure_log",
    "execute_compiled",
    "run",
]
