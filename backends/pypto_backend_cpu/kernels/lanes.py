"""C expressions on vectors, in the terms of pt_lanes.h.

FP32 lanes are floats. Narrower floats are their bits, so moving them changes nothing and every result is rounded.
Integers are sign- or zero-extended to 32 or 64 bits, and a BOOL is a mask.
"""

from __future__ import annotations

from pypto_core import DataType

from .spelling import float_format, width
from .statements import COMPARISONS
from .tiles import Formula, Number

_INLINE_ENCODINGS = {DataType.BF16: ("rint", "round", "trunc"), DataType.FP16: ("rint", "round")}
_MAY_OVERFLOW = frozenset({"add", "sub", "mul", "div", "neg", "abs", "not", "shl"})
WHOLE = "PT_LANES"
"""The count of lanes in a vector that is not cut short."""


def kind(dtype: DataType) -> str:
    """The suffix of the functions, and of the type, for lanes that hold this dtype."""
    if dtype is DataType.FP32:
        return "f"
    if dtype.bits == 64:
        return "ul" if dtype.kind == "uint" else "l"
    return "u" if dtype is DataType.UINT32 else "i"


def vector_type(dtype: DataType) -> str:
    return f"pt_v{kind(dtype)}"


def working_dtype(dtype: DataType) -> DataType:
    return DataType.FP32 if dtype.is_float else dtype


def splat(lane: str, dtype: DataType) -> str:
    if dtype is DataType.FP32:
        return f"pt_splat_f({lane})"
    return f"({vector_type(dtype)})" + (f"pt_splat_l({lane})" if dtype.bits == 64 else f"pt_splat_i((int){lane})")


def _low_bits(bits: str, dtype: DataType) -> str:
    """The lanes for the low bits of some `pt_vi`."""
    if dtype.bits >= 32:
        return f"({vector_type(dtype)}){bits}"
    return f"pt_sign_extend({bits}, {dtype.bits})" if dtype.kind == "int" else f"({bits} & {(1 << dtype.bits) - 1})"


def load(address: str, dtype: DataType, stride: Number, count: str) -> str:
    size = width(dtype)
    if stride == 0:
        bits = f"pt_splat_{'l(' if size == 8 else 'i((int)'}pt_read({address}, {size}))"
    elif size == 8:
        bits = f"pt_gather_wide({address}, {stride}, {count})"
    elif stride != size:
        bits = f"pt_gather({address}, {stride}, {size}, {count})"
    else:
        bits = f"pt_load{size}({address})" if count == WHOLE else f"pt_load{size}_part({address}, {count})"
    if dtype is DataType.BOOL:
        return f"({bits} != 0)"
    return _low_bits(bits, dtype) if dtype.is_integer or size >= 4 else bits


def store(address: str, dtype: DataType, stride: Number, count: str, lanes: str) -> str:
    size = width(dtype)
    if size == 8:
        return f"pt_spread_wide({address}, {stride}, (pt_vl){lanes}, {count});"
    bits = f"{lanes} & 1" if dtype is DataType.BOOL else f"{lanes} & 15" if dtype.bits == 4 else f"(pt_vi){lanes}"
    if count == "1":
        return f"pt_write({address}, {size}, ({bits})[0]);"
    if stride != size:
        return f"pt_spread({address}, {stride}, {size}, {bits}, {count});"
    return (
        f"pt_store{size}({address}, {bits});" if count == WHOLE else f"pt_store{size}_part({address}, {bits}, {count});"
    )


def widened(lanes: str, dtype: DataType) -> str:
    """Lanes of `dtype` as lanes of its working dtype."""
    if dtype is working_dtype(dtype):
        return lanes
    if dtype in _INLINE_ENCODINGS:
        return f"pt_from_{dtype.name.lower()}({lanes})"
    return f"pt_decode_lanes({lanes}, {float_format(dtype)})"


def narrowed(lanes: str, dtype: DataType, mode: str = "rint") -> str:
    """A result in the working dtype, rounded or wrapped to `dtype`."""
    if dtype.bits >= 32 or dtype is DataType.BOOL:
        return lanes
    if not dtype.is_float:
        return _low_bits(lanes, dtype)
    if mode in _INLINE_ENCODINGS.get(dtype, ()):
        return f"pt_to_{dtype.name.lower()}_{mode}({lanes})"
    return f"pt_encode_lanes({lanes}, {float_format(dtype)}, PT_{mode.upper()})"


def _mask(comparison: str, dtype: DataType) -> str:
    return f"pt_convert({comparison}, pt_vi)" if dtype.bits == 64 else f"({comparison})"


def _float_to_integer(x: str, target: DataType, mode: str) -> str:
    whole = x if mode in ("none", "trunc") else f"pt_whole_{mode}({x})"
    if kind(target) == "i":
        return _low_bits(f"pt_saturate_i({whole})", target)
    return f"pt_convert(pt_saturate_l({whole}, {target.bits}, {int(target.kind != 'uint')}), {vector_type(target)})"


def _integer_to_fp32(x: str, source: DataType, mode: str) -> str:
    if source.bits <= 16 or (source is DataType.INT32 and mode == "rint"):
        return f"pt_convert({x}, pt_vf)"
    if source is DataType.INT32:
        return f"pt_float_of_i({x}, PT_{mode.upper()})"
    return f"pt_float_of_l(pt_convert({x}, pt_vl), {int(source.kind != 'uint')}, PT_{mode.upper()})"


def converted(x: str, source: DataType, target: DataType, mode: str) -> str:
    x = f"({x} & 1)" if source is DataType.BOOL else widened(x, source)
    if target is DataType.BOOL:
        return _mask(f"{x} != 0", source)
    if target.is_float:
        mode = "rint" if mode == "none" else mode
        if not source.is_float:  # rounding to odd first keeps a second rounding right
            x = _integer_to_fp32(x, source, mode if target is DataType.FP32 else "odd")
        return narrowed(x, target, mode)
    if source.is_float:
        return _float_to_integer(x, target, mode)
    return narrowed(f"pt_convert({x}, {vector_type(target)})", target)


def computed(formula: Formula, args: list[str]) -> str:
    """The formula's lanes, given those of its arguments."""
    fn, dtype = formula.fn, formula.args[0].dtype
    if fn == "select":
        return f"pt_select_{kind(formula.dtype)}({', '.join(args)})"
    if fn == "convert":
        return converted(args[0], dtype, formula.dtype, formula.mode)
    args = [widened(arg, dtype) for arg in args]
    if fn in COMPARISONS:
        return _mask(f"{args[0]} {COMPARISONS[fn]} {args[1]}", dtype)
    result = f"pt_{fn}_{kind(working_dtype(dtype))}({', '.join(args)})"
    return narrowed(result, dtype) if dtype.is_float or fn in _MAY_OVERFLOW else result
