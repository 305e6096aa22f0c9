"""Kept for upstream's import path."""

from ..host.compiled_program import CompiledProgram

__all__ = ["CompiledProgram"]
