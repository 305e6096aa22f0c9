"""Conversion between element types, in every rounding mode. Native backends match this bit for bit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, get_args

import ml_dtypes
import numpy as np

from pypto_core import Array, DataType

RoundMode = Literal["none", "rint", "round", "floor", "ceil", "trunc", "odd"]
ROUND_MODES: tuple[RoundMode, ...] = get_args(RoundMode)


def _ties_away(x: Array) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _to_odd(x: Array) -> Any:
    whole = np.trunc(x)
    return np.where((whole != x) & (np.fmod(whole, 2) == 0), whole + np.sign(x), whole)


_TO_WHOLE: dict[str, Callable[[Array], Any]] = {
    "rint": np.rint,
    "round": _ties_away,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "odd": _to_odd,
}


def convert(x: Array, source: DataType, target: DataType, mode: RoundMode) -> Array:
    """Mode "none" truncates into an integer and is "rint" otherwise. Any non-zero value is a true BOOL."""
    if target is DataType.BOOL:
        return np.asarray(x != 0)
    if source.is_integer and source.bits == 4:  # ml_dtypes before 0.7 has no cast between INT4 and UINT4
        x = x.astype(np.int8)
    if not target.is_float:
        return _float_to_integer(x, target, mode) if source.is_float else x.astype(target.numpy)
    if target is DataType.FP32 and source.bits <= 16:
        return x.astype(np.float32)
    if source.is_float and mode in ("none", "rint"):
        return x.astype(np.float32, copy=False).astype(target.numpy)
    if source is DataType.FP32 and target is DataType.BF16 and mode == "round":
        rounded = ((x.view(np.uint32) + np.uint32(0x8000)) >> 16).astype(np.uint16)
        return np.where(np.isnan(x), np.uint16(0x7FC0), rounded).view(target.numpy)
    if not source.is_float and source.bits < 64 and _all_exact(x, target):
        return x.astype(np.float32).astype(target.numpy)
    return _narrow(_widen(x), target, "rint" if mode == "none" else mode)


def _finfo(dtype: DataType) -> Any:
    return ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call, unused-ignore]


def _all_exact(integers: Array, target: DataType) -> bool:
    limit = 2 << _finfo(target).nmant
    return bool(-limit <= int(integers.min()) and int(integers.max()) <= limit)


def _widen(x: Array) -> Array:
    """To FP64. A 64-bit integer keeps a sticky low bit, so that the later rounding is still the right one."""
    if x.dtype.kind not in "iu" or x.itemsize < 8:
        return x.astype(np.float64)
    low = x.dtype.type(0x7FF)
    sticky = np.where(x & low, (x & ~low) | x.dtype.type(0x800), x)
    return np.where(np.abs(x.astype(np.float64)) >= 2.0**53, sticky, x).astype(np.float64)


def _narrow(x: Array, target: DataType, mode: str) -> Array:
    info = _finfo(target)
    step = np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant
    rounded = np.ldexp(_TO_WHOLE[mode](np.ldexp(x, -step)), step)
    # A mode that rounds toward zero never turns a finite value into an infinity.
    largest = float(info.max)
    low = -largest if mode in ("trunc", "odd", "ceil") else -np.inf
    high = largest if mode in ("trunc", "odd", "floor") else np.inf
    return np.where(np.isfinite(x), np.clip(rounded, low, high), x).astype(np.float32).astype(target.numpy)


def _float_to_integer(x: Array, target: DataType, mode: str) -> Array:
    """NaN gives 0. The value saturates at 32 or 64 bits, and narrower types keep its low bits, as the chip does."""
    wide = target if target.bits >= 32 else DataType.INT32
    low, high = wide.limits
    whole = _TO_WHOLE["trunc" if mode == "none" else mode](x.astype(np.float64))
    too_high = whole >= float(high + 1)
    inside = np.where(too_high | np.isnan(whole), 0, np.maximum(whole, low)).astype(wide.numpy)
    return np.where(too_high, wide.numpy.type(high), inside).astype(target.numpy, copy=False)
