"""The ops that users write. Each is a composite, so each works on every backend."""

from . import elementwise, gathers, matmul, memory, reductions, shapes, sorting, system
from .catalog import SPELLINGS

__all__ = ["SPELLINGS", "elementwise", "gathers", "matmul", "memory", "reductions", "shapes", "sorting", "system"]
