"""Element types."""

from __future__ import annotations

import enum
from typing import Any

import ml_dtypes
import numpy as np

from .errors import UnsupportedError
from .forking import cached_property


class DataType(enum.Enum):
    """An element type. `kind` is "bool", "int", "uint", "float" or "task"."""

    BOOL = ("bool", 8, "bool")
    INT4 = ("int", 4, "int4")
    INT8 = ("int", 8, "int8")
    INT16 = ("int", 16, "int16")
    INT32 = ("int", 32, "int32")
    INT64 = ("int", 64, "int64")
    INDEX = ("int", 64, "i8")
    UINT4 = ("uint", 4, "uint4")
    UINT8 = ("uint", 8, "uint8")
    UINT16 = ("uint", 16, "uint16")
    UINT32 = ("uint", 32, "uint32")
    UINT64 = ("uint", 64, "uint64")
    FP4 = ("float", 4, "float4_e2m1fn")
    FP4E2M1X2 = ("uint", 8, "u1")  # a byte that holds two FP4 numbers: it is moved as a byte, and only cast
    FP8E4M3FN = ("float", 8, "float8_e4m3fn")
    FP8E5M2 = ("float", 8, "float8_e5m2")
    FP8E8M0 = ("float", 8, "float8_e8m0fnu")
    HF4 = ("float", 4, "")
    HF8 = ("float", 8, "")
    FP16 = ("float", 16, "float16")
    BF16 = ("float", 16, "bfloat16")
    FP32 = ("float", 32, "float32")
    TASK_ID = ("task", 64, "int64")

    def __init__(self, kind: str, bits: int, numpy_name: str) -> None:
        self.kind = kind
        self.bits = bits
        self.is_float = kind == "float"
        self.is_integer = kind in ("int", "uint")
        self._numpy_name = numpy_name

    __hash__ = object.__hash__  # Enum's own hashes the name in Python, on every type lookup

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__

    def get_byte(self) -> int:
        """Bytes per element, rounded up."""
        return (self.bits + 7) // 8

    def get_bit(self) -> int:
        """Bits per element."""
        return self.bits

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy dtype that holds one element."""
        if not self._numpy_name:
            raise UnsupportedError(f"{self} values cannot be computed or stored here", fix="use an FP8 or FP4 type")
        return np.dtype(getattr(ml_dtypes, self._numpy_name, self._numpy_name))

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer type."""
        if self.kind == "bool":
            return 0, 1
        if self.kind == "uint":
            return 0, (1 << self.bits) - 1
        return -(1 << self.bits - 1), (1 << self.bits - 1) - 1


def promote(a: DataType, b: DataType) -> DataType:
    """The type in which `a` and `b` are combined: floats beat integers, and wide beats narrow.

    A signed and an unsigned type meet in a signed one that holds both, or in 64 bits.
    """
    if a is b:
        return a
    if a.is_float and b.is_float and a.bits == b.bits:
        return DataType.FP32
    if {a.kind, b.kind} == {"int", "uint"}:
        signed, unsigned = (a, b) if a.kind == "int" else (b, a)
        if unsigned.bits >= signed.bits < 64:
            return DataType[f"INT{min(2 * unsigned.bits, 64)}"]
    return max(a, b, key=lambda t: (t.is_float, t.is_integer, t.bits, t is DataType.INDEX, t.kind == "int"))
