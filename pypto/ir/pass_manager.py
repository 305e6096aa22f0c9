"""Kept for upstream's import path."""

from ..compat.options import OptimizationStrategy

__all__ = ["OptimizationStrategy"]
