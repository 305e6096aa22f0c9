"""Kept for upstream's import path."""

from ..compat.options import OptimizationStrategy, PassDumpLevel

__all__ = ["OptimizationStrategy", "PassDumpLevel"]
