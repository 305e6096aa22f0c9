"""Kept for upstream's import path."""

from ..compat.running import execute_compiled, run
from ..host.config import CompileOptions, RunConfig
from ..host.dispatch_options import DfxOptions
from ..host.platforms import ExecutionMode

_DfxOpts = DfxOptions

__all__ = ["CompileOptions", "DfxOptions", "ExecutionMode", "RunConfig", "_DfxOpts", "execute_compiled", "run"]
