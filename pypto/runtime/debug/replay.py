"""Kept for upstream's import path."""

from ...compat.running import invalidate_binary_cache

__all__ = ["invalidate_binary_cache"]
