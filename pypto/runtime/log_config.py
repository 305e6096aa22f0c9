"""Kept for upstream's import path."""

from ..compat.options import configure_log, current_level

__all__ = ["configure_log", "current_level"]
