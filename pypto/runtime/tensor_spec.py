"""Kept for upstream's import path."""

from ..compat.running import TensorSpec

__all__ = ["TensorSpec"]
