"""Kept for upstream's import path."""

from pypto_core import Function, FunctionType, ParamDirection, Program, TensorLayout

from ..ops.enums import AccPhase, AtomicType, CachePolicy, MemorySpace, PadValue, PipeType, STPhase, TileLayout

__all__ = [
    "AccPhase",
    "AtomicType",
    "CachePolicy",
    "Function",
    "FunctionType",
    "MemorySpace",
    "PadValue",
    "ParamDirection",
    "PipeType",
    "Program",
    "STPhase",
    "TensorLayout",
    "TileLayout",
]
