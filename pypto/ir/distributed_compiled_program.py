"""Kept for upstream's import path."""

from ..compat.options import DistributedCompiledProgram, DistributedConfig

__all__ = ["DistributedCompiledProgram", "DistributedConfig"]
