"""Python's integers have no limit, and the IR's have 64 bits."""

from __future__ import annotations

from typing import Any

from pypto_core import DataType, OperandError, Value

from .constants import python


def is_too_wide(item: Any) -> bool:
    return type(item) is int and not -(1 << 63) <= item < 1 << 63


def fitted(number: Any, *, as_float: bool = False, wraps: bool = True) -> Any:
    """A literal as the IR holds it. One that needs all 64 bits `wraps`, as a bit pattern."""
    if not is_too_wide(number):
        return number
    if as_float:
        return python(lambda: float(number))
    if wraps and 0 < number < 1 << 64:
        return number - (1 << 64)
    raise OperandError("this integer does not fit in 64 bits", fix="write it as a float")


def fitted_arguments(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments of an op. Beside a float, a wide integer is a float."""
    dtypes = (arg.dtype if isinstance(arg, Value) else arg for arg in args)
    as_float = any(isinstance(dtype, DataType) and dtype.is_float for dtype in dtypes)

    def fit(arg: Any, as_float: bool) -> Any:
        return tuple(fit(part, False) for part in arg) if type(arg) is tuple else fitted(arg, as_float=as_float)

    return tuple(fit(arg, as_float) for arg in args)
