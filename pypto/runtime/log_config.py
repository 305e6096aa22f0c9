"""Kept for upstream's import path."""

from ..compat.options import configure_log

__all__ = ["configure_log"]
