"""Kept for upstream's import path."""

from ..passes import MemoryPlanner, PassContext, RuntimeKind

__all__ = ["MemoryPlanner", "PassContext", "RuntimeKind"]
