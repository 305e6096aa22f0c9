"""C expressions on vectors, in the terms of pt_lanes.h.

FP32 lanes are floats. Narrower floats are their bits, so moving them changes nothing and every result is rounded.
Those of FP16 are packed, in a vector of half the size.
Integers are sign- or zero-extended to 32 or 64 bits, and a BOOL is a mask.
"""

from __future__ import annotations

import enum

from pypto.ops.scalar_functions import COMPARISONS
from pypto_core import DataType

from ..spelling import float_format, listed, width
from .tiles import Formula, Number, Tile

_INLINE_ENCODINGS = {DataType.BF16: ("rint", "round", "trunc"), DataType.FP16: ("rint", "round")}
_STAYS_IN_RANGE = frozenset({"max", "min", "mod", "rem", "and", "or", "xor", "shr"})
"""The functions of `map` whose results on narrow integers need no wrapping."""
_COSTS = {"div": 6, "sqrt": 6, "exp": 14, "log": 24, "sin": 40, "cos": 40}
_CONVERSION_COST = 3


class Count(enum.Enum):
    """How many lanes of a vector hold elements, as C says it."""

    ONE = "1"
    SOME = "lanes"
    ALL = "PT_LANES"

    def __str__(self) -> str:
        return self.value


def kind(dtype: DataType) -> str:
    """The suffix of the functions, and of the type, for lanes that hold this dtype."""
    if dtype is DataType.FP32:
        return "f"
    if dtype is DataType.FP16:
        return "h"
    if dtype.bits == 64:
        return "ul" if dtype.kind == "uint" else "l"
    return "u" if dtype is DataType.UINT32 else "i"


def vector_type(dtype: DataType) -> str:
    return f"pt_v{kind(dtype)}"


def working_dtype(dtype: DataType) -> DataType:
    """The dtype in which arithmetic on this one is done."""
    return DataType.FP32 if dtype.is_float else dtype


def splat(lane: str, dtype: DataType) -> str:
    if dtype is DataType.FP32:
        return f"pt_splat_f({lane})"
    if dtype is DataType.FP16:
        return f"pt_low_halves(pt_splat_i((int){lane}))"
    bits = f"pt_splat_l({lane})" if dtype.bits == 64 else f"pt_splat_i((int){lane})"
    return f"({vector_type(dtype)}){bits}"


def _low_bits(bits: str, dtype: DataType) -> str:
    """The lanes for the low bits of some `pt_vi`."""
    if dtype.bits >= 32:
        return f"({vector_type(dtype)}){bits}"
    return f"pt_sign_extend({bits}, {dtype.bits})" if dtype.kind == "int" else f"({bits} & {(1 << dtype.bits) - 1})"


def load(address: str, dtype: DataType, stride: Number, count: Count) -> str:
    size = width(dtype)
    if dtype is DataType.FP16 and stride == size:
        return f"pt_load_h({address})" if count is Count.ALL else f"pt_load_h_part({address}, {count})"
    if stride == 0:
        element = f"pt_read({address}, {size})"
        bits = f"pt_splat_l({element})" if size == 8 else f"pt_splat_i((int){element})"
    elif size == 8:
        bits = f"pt_gather_wide({address}, {stride}, {count})"
    elif stride != size:
        bits = f"pt_gather({address}, {stride}, {size}, {count})"
    else:
        bits = f"pt_load{size}({address})" if count is Count.ALL else f"pt_load{size}_part({address}, {count})"
    if dtype is DataType.BOOL:
        return f"({bits} != 0)"
    if dtype is DataType.FP16:
        return f"pt_low_halves({bits})"
    return _low_bits(bits, dtype) if dtype.is_integer or size >= 4 else bits


def store(address: str, dtype: DataType, stride: Number, count: Count, lanes: str) -> str:
    size = width(dtype)
    if size == 8:
        return f"pt_spread_wide({address}, {stride}, (pt_vl){lanes}, {count});"
    if dtype is DataType.FP16 and stride == size and count is not Count.ONE:
        return f"pt_store_h_part({address}, {lanes}, {count});"
    if dtype is DataType.FP16:
        bits = f"pt_convert({lanes}, pt_vi)"
    elif dtype is DataType.BOOL:
        bits = f"{lanes} & 1"
    elif dtype.bits == 4:
        bits = f"{lanes} & 15"
    else:
        bits = f"(pt_vi){lanes}"
    if count is Count.ONE:
        return f"pt_write({address}, {size}, ({bits})[0]);"
    if stride != size:
        return f"pt_spread({address}, {stride}, {size}, {bits}, {count});"
    if count is Count.ALL:
        return f"pt_store{size}({address}, {bits});"
    return f"pt_store{size}_part({address}, {bits}, {count});"


def bypass(address: str, dtype: DataType, lanes: str) -> str:
    """A store of a whole vector that goes past the cache."""
    if dtype is DataType.FP16:
        return f"pt_bypass_h({address}, {lanes});"
    return f"pt_bypass{width(dtype)}({address}, (pt_vi){lanes});"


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
    bits = f"pt_encode_lanes({lanes}, {float_format(dtype)}, PT_{mode.upper()})"
    return f"pt_low_halves({bits})" if dtype is DataType.FP16 else bits


def _mask(comparison: str, dtype: DataType) -> str:
    return f"pt_convert({comparison}, pt_vi)" if dtype.bits == 64 else f"({comparison})"


def _float_to_integer(x: str, target: DataType, mode: str) -> str:
    whole = x if mode in ("none", "trunc") else f"pt_whole_{mode}({x})"
    if target.bits < 64 and target is not DataType.UINT32:
        return _low_bits(f"pt_saturate_i({whole})", target)
    return f"pt_convert(pt_saturate_l({whole}, {target.bits}, {int(target.kind != 'uint')}), {vector_type(target)})"


def _integer_to_fp32(x: str, source: DataType, mode: str) -> str:
    if source.bits <= 16 or (source is DataType.INT32 and mode == "rint"):
        return f"pt_convert({x}, pt_vf)"
    if source is DataType.INT32:
        return f"pt_float_of_i({x}, PT_{mode.upper()})"
    return f"pt_float_of_l(pt_convert({x}, pt_vl), {int(source.kind != 'uint')}, PT_{mode.upper()})"


def _converted(x: str, source: DataType, target: DataType, mode: str) -> str:
    x = f"({x} & 1)" if source is DataType.BOOL else widened(x, source)
    if target is DataType.BOOL:
        return _mask(f"{x} != 0", source)
    if target.is_float:
        mode = "rint" if mode == "none" else mode
        if target is DataType.FP16 and not source.is_float:  # what FP32 has to round is out of its range anyway
            x = _integer_to_fp32(x, source, "rint")
        elif not source.is_float:  # rounding to odd first keeps a second rounding right
            x = _integer_to_fp32(x, source, mode if target is DataType.FP32 else "odd")
        return narrowed(x, target, mode)
    if source.is_float:
        return _float_to_integer(x, target, mode)
    return narrowed(f"pt_convert({x}, {vector_type(target)})", target)


def conversion(x: Tile, dtype: DataType, mode: str) -> Formula:
    """What `convert` makes of a tile."""
    return Formula(dtype, (x,), _converted("{0}", x.dtype, dtype, mode), _CONVERSION_COST)


def working_operands(args: tuple[Tile, ...]) -> list[str]:
    """For a formula's expression: each of its arguments, in its working dtype."""
    return [widened(f"{{{position}}}", arg.dtype) for position, arg in enumerate(args)]


def mapping(fn: str, args: tuple[Tile, ...]) -> Formula:
    """What `map` makes of some tiles of one dtype."""
    dtype, operands = args[0].dtype, working_operands(args)
    if fn in COMPARISONS:
        return Formula(DataType.BOOL, args, _mask(f" {COMPARISONS[fn].symbol} ".join(operands), dtype))
    result = f"pt_{fn}_{kind(working_dtype(dtype))}({listed(operands)})"
    if dtype.is_float or fn not in _STAYS_IN_RANGE:
        result = narrowed(result, dtype)
    return Formula(dtype, args, result, _COSTS.get(fn, 1))
