"""Kept for upstream's import path."""

from ..compat.options import reset_for_testing, set_backend_type
from ..host.platforms import BackendType

__all__ = ["BackendType", "reset_for_testing", "set_backend_type"]
