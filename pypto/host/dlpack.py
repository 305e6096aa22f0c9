"""Any library's CPU array as a NumPy array over the same memory, through DLPack."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from pypto_core import Array, DataType

# The numbers and the layouts are those of dlpack.h.
_UNSIGNED = 1
_UNKNOWN_TO_NUMPY = {
    (4, 16): DataType.BF16,
    (10, 8): DataType.FP8E4M3FN,
    (12, 8): DataType.FP8E5M2,
    (14, 8): DataType.FP8E8M0,
}
"""By DLPack's type code and bits."""


class _Tensor(ctypes.Structure):
    """The start of a `DLTensor`, with which a `DLManagedTensor` starts too."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    """The start of a `DLManagedTensorVersioned`."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _capsule_function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_is_named = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_address_in = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p)


def _tensor_in(capsule: object) -> _Tensor:
    if not _is_named(capsule, b"dltensor_versioned"):
        return _Tensor.from_address(_address_in(capsule, b"dltensor"))
    managed = _Versioned.from_address(_address_in(capsule, b"dltensor_versioned"))
    if managed.major != 1:
        raise BufferError(f"it speaks DLPack {managed.major}, and we know DLPack 1")
    return managed.tensor  # type: ignore[no-any-return]


class _Export:
    """Stands between an array and NumPy. It forbids a copy, and passes BF16 and FP8 off as unsigned integers."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.true_dtype: DataType | None = None

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        if "copy" in options:  # NumPy asks again without any options if the array knows none
            options["copy"] = False
        capsule = self._array.__dlpack__(**options)
        tensor = _tensor_in(capsule)
        self.true_dtype = _UNKNOWN_TO_NUMPY.get((tensor.code, tensor.bits))
        if self.true_dtype:
            tensor.code = _UNSIGNED
        return capsule


def from_dlpack(item: Any) -> Array:
    """It is read-only unless its library says otherwise, which none could before DLPack 1."""
    export = _Export(item)
    array = np.from_dlpack(export)
    return array.view(export.true_dtype.numpy) if export.true_dtype else array
