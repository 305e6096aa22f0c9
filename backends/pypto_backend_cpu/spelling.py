"""How dtypes, numbers, scalar functions and conversions of single numbers are spelt in C."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from pypto.ops.meanings import element, wrap
from pypto.ops.scalar_functions import SCALAR_FUNCTIONS, c_definition
from pypto_core import DataType


def width(dtype: DataType) -> int:
    """Bytes per element. It refuses a dtype that has no form in memory."""
    return dtype.numpy.itemsize


def float_format(dtype: DataType) -> str:
    """The `pt_format` of a float dtype."""
    width(dtype)
    return f"PT_{dtype.name}"


def literal(number: int | float) -> str:
    """A `pt_int` or `float` constant."""
    if not isinstance(number, float):
        whole = wrap(int(number))
        if abs(whole) < 1 << 31:
            return str(whole) if whole >= 0 else f"({whole})"
        return f"((pt_int){whole % (1 << 64):#x}ull)"
    with np.errstate(all="ignore"):
        single = float(np.float32(number))
    if math.isnan(single):
        return '__builtin_nanf("")'
    if math.isinf(single):
        return "__builtin_inff()" if single > 0 else "(-__builtin_inff())"
    mantissa, exponent = single.hex().split("p")
    return f"({mantissa.rstrip('0')}p{exponent}f)"


def bits_of(number: int | float, dtype: DataType) -> int:
    """The bits in memory of a literal that is converted to `dtype`."""
    return int.from_bytes(element(number, dtype).tobytes(), "little")


def listed(items: Iterable[object]) -> str:
    """Arguments, or the members of an initialiser."""
    return ", ".join(map(str, items))


def braced(items: Iterable[object]) -> str:
    """An initialiser."""
    return f"{{{listed(items)}}}"


def numbers(items: Iterable[object]) -> str:
    """An array of `pt_int` expressions."""
    return f"(const pt_int[]){braced(items)}"


def byte_string(values: Iterable[int]) -> str:
    """A string constant of these bytes. All are escaped, so that none can end it."""
    return '"' + "".join(f"\\{value:o}" for value in values) + '"'


def scalar_type(dtype: DataType) -> str:
    """The type of the variable that holds a scalar."""
    return "float" if dtype.is_float else "pt_int"


def scalar_member(dtype: DataType) -> str:
    """The member of a `pt_scalar` that holds a scalar."""
    return "f" if dtype.is_float else "i"


def scalar_function(name: str, *, on_floats: bool) -> str:
    """The C name of a row of the scalar table."""
    return f"pt_{name}_float" if on_floats else f"pt_{name}_int"


def scalar_definitions() -> str:
    """The whole scalar table as C functions."""
    lines = ["typedef pt_int int64_t;", "typedef pt_uint uint64_t;"]
    for function in SCALAR_FUNCTIONS.values():
        for on_floats, form in ((False, function.on_integers), (True, function.on_floats)):
            if form and not function.symbol:
                name = scalar_function(function.name, on_floats=on_floats)
                lines.append(f"PT_INLINE {c_definition(function, name, on_floats=on_floats)}")
    return "\n".join(lines) + "\n"


def wrapped(integer: str, dtype: DataType) -> str:
    """The low bits of an integer, as the `pt_int` that they stand for in `dtype`."""
    if dtype is DataType.BOOL:
        return f"({integer} != 0)"
    if dtype.bits == 64:
        return integer
    return f"pt_{'signed' if dtype.kind == 'int' else 'unsigned'}_low({integer}, {dtype.bits})"


def converted(number: str, is_float: bool, dtype: DataType) -> str:
    """What `scalar_cast` makes of a `float` or `pt_int` expression."""
    if dtype is DataType.FP32:
        return number if is_float else f"(float){number}"
    if dtype.is_float:
        return f"pt_narrow_{'float' if is_float else 'integer'}({number}, {float_format(dtype)})"
    if is_float and dtype is not DataType.BOOL:
        wide = dtype if dtype.bits >= 32 else DataType.INT32
        number = f"pt_saturate({number}, {wide.bits}, {int(wide.kind != 'uint')})"
    return wrapped(number, dtype)


def read_element(address: str, dtype: DataType) -> str:
    """The scalar that the element at an address stands for."""
    bits = f"pt_read({address}, {width(dtype)})"
    if dtype.is_float:
        return f"pt_decode({bits}, {float_format(dtype)})"
    return wrapped(bits, dtype)


def element_bits(number: str, dtype: DataType) -> str:
    """The bits in memory of a scalar that `dtype` holds exactly."""
    if dtype.is_float:
        return f"pt_encode({number}, {float_format(dtype)})"
    return f"({number} & 15)" if dtype.bits == 4 else number
