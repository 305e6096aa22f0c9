"""Kept for upstream's import path."""

from ..compat.options import BackendType, reset_for_testing, set_backend_type

__all__ = ["BackendType", "reset_for_testing", "set_backend_type"]
