"""Kept for upstream's import path."""

from ..ranks.compiled_program import DistributedCompiledProgram
from ..ranks.config import DistributedConfig

__all__ = ["DistributedCompiledProgram", "DistributedConfig"]
