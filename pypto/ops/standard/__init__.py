"""The ops that users write. Each is a composite, so each works on every backend."""

from . import (
    elementwise,
    gathers,
    generators,
    hints,
    lanes,
    lookups,
    masks,
    matmul,
    memory,
    pipes,
    quantization,
    reductions,
    scatters,
    shapes,
    sorting,
    system,
)
from .catalog import SPELLINGS

__all__ = [
    "SPELLINGS",
    "elementwise",
    "gathers",
    "generators",
    "hints",
    "lanes",
    "lookups",
    "masks",
    "matmul",
    "memory",
    "pipes",
    "quantization",
    "reductions",
    "scatters",
    "shapes",
    "sorting",
    "system",
]
