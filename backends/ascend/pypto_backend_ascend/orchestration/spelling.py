"""C++ text for numbers, dtypes and the user's own words."""

from __future__ import annotations

import linecache
import math
import re
from collections.abc import Iterable
from pathlib import PurePath

import numpy as np

from pypto_core import DataType, Span, UnsupportedError, Value

_WIRE_DTYPES = {
    DataType.FP32: "FLOAT32",
    DataType.FP16: "FLOAT16",
    DataType.BF16: "BFLOAT16",
    DataType.INDEX: "INT64",
    DataType.TASK_ID: "INT64",
    # The runtime needs only the width of an element, and its Python side lacks a name for these two.
    DataType.FP8E5M2: "UINT8",
    DataType.BOOL: "UINT8",
    DataType.FP8E4M3FN: "FP8E4M3FN",
    DataType.FP8E8M0: "FP8E8M0",
    **{dtype: dtype.name for dtype in DataType if dtype.name.lstrip("U").startswith("INT") and dtype.bits >= 8},
}


def wire_dtype(dtype: DataType) -> str:
    """The name of a tensor's dtype in the runtime."""
    if dtype not in _WIRE_DTYPES:
        raise UnsupportedError(f"the ascend backend has no {dtype} tensors", fix="use a dtype of 8 bits or more")
    return _WIRE_DTYPES[dtype]


def dtype_constant(dtype: DataType) -> str:
    return f"DataType::{wire_dtype(dtype)}"


def element_type(dtype: DataType) -> str:
    return "float" if dtype.is_float else "int64_t"


def type_name(value: Value) -> str:
    if value.is_tensor:
        return "ChipTensor"
    if not value.is_tile:
        return element_type(value.dtype)
    if len(value.shape) != 1:
        raise UnsupportedError("orchestration can hold only arrays of one axis", fix="keep this data in a tensor")
    return f"std::vector<{element_type(value.dtype)}>"


def identifier(name: str, number: int) -> str:
    """The number keeps it apart from every other name, keyword and macro."""
    stem = re.sub(r"[^a-z0-9]+", "_", name.lower())[:60].strip("_")
    return f"{stem if stem[:1].isalpha() else 'v' + stem}_{number}"


def string(text: str) -> str:
    encoded = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in encoded) + '"'


def comment(span: Span) -> str:
    text = f"{PurePath(span.file).name}:{span.line}: {linecache.getline(span.file, span.line).strip()}"[:160]
    # A backslash at the end, or its trigraph, would swallow the next line.
    return "// " + "".join(char if char.isprintable() else " " for char in text).rstrip("\\/ ")


def literal(number: int | float) -> str:
    if not isinstance(number, float):
        signed = (int(number) + (1 << 63)) % (1 << 64) - (1 << 63)
        return "INT64_MIN" if signed == -(1 << 63) else str(signed)
    with np.errstate(over="ignore"):
        single = np.float32(number)
    if math.isnan(single):
        return "NAN"
    if math.isinf(single):
        return "INFINITY" if single > 0 else "-INFINITY"
    return f"{single!s}f"


def braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def _float_format(dtype: DataType) -> str:
    if dtype not in (DataType.FP32, DataType.FP16, DataType.BF16):
        raise UnsupportedError(f"orchestration on Ascend cannot hold a {dtype} scalar", fix="use FP32, or a kernel")
    return f"pypto::{dtype}"


def _integer_type(dtype: DataType) -> str:
    if dtype.bits < 8:
        raise UnsupportedError(f"orchestration on Ascend cannot hold a {dtype} scalar", fix="use INT8, or a kernel")
    return f"uint{dtype.bits}_t" if dtype.kind == "uint" else f"int{dtype.bits}_t"


def cast(text: str, source: DataType, target: DataType) -> str:
    """As `scalar_cast`."""
    if source is target:
        return text
    if target is DataType.BOOL:
        return f"int64_t({text} != 0)"
    if target.is_float:
        number = f"uint64_t({text})" if source is DataType.UINT64 else text
        return f"float({number})" if target is DataType.FP32 else from_bits(to_bits(number, target), target)
    if source.is_float:
        text = f"pypto::saturated<{_integer_type(target if target.bits >= 32 else DataType.INT32)}>({text})"
    return from_bits(text, target)


def to_bits(text: str, dtype: DataType) -> str:
    """A scalar as the 64 bits that carry it to a task or into a tensor."""
    return f"{_float_format(dtype)}::bits({text})" if dtype.is_float else f"uint64_t({text})"


def from_bits(text: str, dtype: DataType) -> str:
    if dtype.is_float:
        return f"{_float_format(dtype)}::value({text})"
    if dtype is DataType.BOOL:
        return f"int64_t(uint8_t({text}) != 0)"
    return f"int64_t({text})" if dtype.bits == 64 else f"int64_t({_integer_type(dtype)}({text}))"
