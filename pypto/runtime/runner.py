"""Kept for upstream's import path."""

from ..compat.options import DfxOptions as _DfxOpts
from ..compat.running import execute_compiled, run
from ..host.config import RunConfig

__all__ = ["RunConfig", "_DfxOpts", "execute_compiled", "run"]
