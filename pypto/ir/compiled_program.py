"""Kept for upstream's import path."""

from ..host.compiled_program import CompiledProgram
from ..host.tensors import torch_dtype as _to_torch_dtype

__all__ = ["CompiledProgram", "_to_torch_dtype"]
