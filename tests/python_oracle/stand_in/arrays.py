"""Tiles and tensors: NumPy arrays, with the language's rules for dtypes and slices."""

import contextlib
import contextvars

import numpy as np

from .scalars import Undecided, exact

in_kernel = contextvars.ContextVar("in_kernel", default=False)


@contextlib.contextmanager
def kernel():
    token = in_kernel.set(True)
    try:
        yield
    finally:
        in_kernel.reset(token)


def is_float(dtype):
    return dtype.kind == "f"


def converted(data, dtype):
    """`data` in another dtype. Narrower integers keep the low bits; a float must not need rounding."""
    result = data.astype(dtype)
    if is_float(result.dtype) and not np.array_equal(result.astype(np.float64), data):
        raise Undecided(f"a conversion to {result.dtype} rounds")
    return result


def _common_dtype(left, right):
    dtypes = [operand.data.dtype for operand in (left, right) if isinstance(operand, Array)]
    floats = [dtype for dtype in dtypes if is_float(dtype)]
    if not floats and float in (type(left), type(right)):
        return np.dtype(np.float32)
    return np.result_type(*(floats or dtypes))


def _as_dtype(operand, dtype):
    if isinstance(operand, Array):
        return converted(operand.data, dtype)
    if not isinstance(operand, int | float):
        raise TypeError(f"{operand!r} is no number")
    return dtype.type(exact(operand, dtype.type) if is_float(dtype) else operand)  # NumPy refuses an int out of range


def elementwise(function, left, right):
    dtype = _common_dtype(left, right)
    result = function(_as_dtype(left, dtype), _as_dtype(right, dtype))
    if not np.isfinite(result).all():
        raise Undecided("a tile is not finite")
    return Array(result)


def _divide(left, right):
    if is_float(left.dtype):
        return left / right
    quotient = np.trunc(left.astype(np.float64) / np.where(right == 0, 1, right))
    return np.where(right == 0, 0, quotient).astype(np.int64).astype(left.dtype)


def _operators(function):
    """The methods for `a + b`, `b + a` and `a += b`."""

    def in_place(self, other):
        self[:] = elementwise(function, self, other)
        return self

    return (lambda a, b: elementwise(function, a, b)), (lambda a, b: elementwise(function, b, a)), in_place


def _comparison(function):
    def compare(self, other):
        if isinstance(other, int) and not is_float(self.data.dtype):
            truths = function(self.data.astype(np.int64), other)  # as in NumPy, the int may be out of range
        else:
            truths = elementwise(function, self, other).data
        return Array(truths.astype(self.data.dtype))

    return compare


class Array:
    """A tile or a tensor. Like a NumPy array, it is an object that may have many names."""

    def __init__(self, data):
        self.data = data

    @property
    def shape(self):
        return self.data.shape

    def _checked(self, key):
        """NumPy would wrap or clip a subscript that leaves the array. The language promises neither."""
        for subscript, extent in zip(key if isinstance(key, tuple) else (key,), self.shape, strict=False):
            start, stop = subscript, None
            if isinstance(subscript, slice):
                start, stop = subscript.start or 0, subscript.stop
            if isinstance(start, bool):
                raise TypeError("NumPy reads a bool subscript as a mask")
            if not 0 <= start < extent or not (stop is None or start <= stop <= extent):
                raise IndexError(f"{subscript} is outside an axis of {extent}")
        return key

    def __getitem__(self, key):
        part = self.data[self._checked(key)]
        if part.ndim == 0:
            return part.item()
        return Array(part.copy() if in_kernel.get() else part)

    def __setitem__(self, key, value):
        dtype = self.data.dtype
        if isinstance(value, Array) and is_float(value.data.dtype) != is_float(dtype):
            raise TypeError("a store between floats and integers needs pl.cast")
        self.data[self._checked(key)] = _as_dtype(value, dtype)

    def __bool__(self):
        return bool(self.data)

    def __neg__(self):
        return Array(-self.data)

    def __abs__(self):
        return Array(np.abs(self.data))

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(_divide)
    __mod__, __rmod__, __imod__ = _operators(np.fmod)
    __eq__, __ne__ = _comparison(np.equal), _comparison(np.not_equal)
    __lt__, __le__ = _comparison(np.less), _comparison(np.less_equal)
    __gt__, __ge__ = _comparison(np.greater), _comparison(np.greater_equal)
