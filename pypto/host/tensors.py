"""Users' arrays as NumPy arrays over the same memory. PyTorch is never imported here: its user has done that."""

from __future__ import annotations

import abc
import functools
import sys
from typing import Any

import numpy as np

from pypto_core import Array, DataType, Error


class ArgumentError(Error, TypeError, ValueError):
    """A call's arguments do not fit the program."""

    code = "argument"


class Resident(abc.ABC):
    """A tensor that lives on the ranks of a worker, and perhaps in another process."""

    @abc.abstractmethod
    def outline(self) -> Array:
        """An array of its shape and dtype, without its contents."""


_NEVER_INFERRED = (DataType.INDEX, DataType.TASK_ID, DataType.FP4E2M1X2, DataType.HF4, DataType.HF8)
DTYPES = {dtype.numpy: dtype for dtype in DataType if dtype not in _NEVER_INFERRED}


def is_torch(item: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(item, torch.Tensor)


@functools.cache
def _carrier(torch_dtype: Any) -> tuple[Any, np.dtype[Any]] | None:
    """For a dtype that PyTorch cannot hand to NumPy: the integer type of its width, and its NumPy twin."""
    name = str(torch_dtype).removeprefix("torch.")
    twin = next((dtype for dtype in DTYPES if dtype.name == name and not hasattr(np, name)), None)
    return None if twin is None else (getattr(sys.modules["torch"], f"int{8 * twin.itemsize}"), twin)


@functools.cache
def _holds_pairs(torch_dtype: Any) -> bool:
    return str(torch_dtype) == "torch.float4_e2m1fn_x2"


def is_packed(item: Any) -> bool:
    """Whether it is a PyTorch tensor of FP4 pairs. We hold one FP4 element per byte, so it is copied in and out."""
    return type(item) is not np.ndarray and is_torch(item) and _holds_pairs(item.dtype)


def unpacked(pairs: Array) -> Array:
    """Bytes as FP4 elements, the low four bits first."""
    return np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(*pairs.shape[:-1], -1).view(DataType.FP4.numpy)


class PackedOutput:
    """Takes FP4 elements back into the bytes that they came from."""

    def __init__(self, pairs: Array) -> None:
        self._pairs = pairs

    def __setitem__(self, _: object, elements: Array) -> None:
        codes = elements.view(np.uint8)
        self._pairs[...] = codes[..., 0::2] & 15 | codes[..., 1::2] << 4


def bytes_of(tensor: Any) -> Array:
    return tensor.view(sys.modules["torch"].uint8).numpy()  # type: ignore[no-any-return]


def speaks_dlpack(item: object) -> bool:
    return hasattr(type(item), "__dlpack__") and not isinstance(item, np.generic)


def _through_dlpack(item: Any) -> Array:
    from .dlpack import from_dlpack

    try:
        return from_dlpack(item)
    except (BufferError, RuntimeError, TypeError, ValueError) as failure:
        raise ArgumentError(
            f"this {type(item).__name__} cannot be used through DLPack: {failure}",
            fix="pass an array in the CPU's memory, of a dtype that the chip has",
        ) from None


def as_array(item: Any, declared: DataType | None = None) -> Array | None:
    """None for what is not a tensor. FP4 pairs are unpacked, unless the parameter is declared as pairs."""
    if type(item) is np.ndarray:
        return item
    if not is_torch(item):
        if isinstance(item, np.ma.MaskedArray):
            raise ArgumentError("a masked array's mask would be ignored", fix="pass its .filled(...) or its .data")
        if isinstance(item, np.ndarray):
            return np.asarray(item)
        return _through_dlpack(item) if speaks_dlpack(item) else None
    tensor = item.detach() if item.requires_grad else item
    try:
        if carrier := _carrier(tensor.dtype):
            return tensor.view(carrier[0]).numpy().view(carrier[1])  # type: ignore[no-any-return]
        if _holds_pairs(tensor.dtype):
            return bytes_of(tensor) if declared is DataType.FP4E2M1X2 else unpacked(bytes_of(tensor))
        return tensor.numpy()  # type: ignore[no-any-return]
    except (TypeError, RuntimeError) as failure:
        raise ArgumentError(
            f"a {item.dtype} tensor on {item.device} cannot be used: {failure}", fix="pass a dense CPU tensor"
        ) from None


def outline_of(item: Any, declared: DataType | None = None) -> Array | None:
    """As `as_array`, where only the shape and the dtype count. So it takes a meta tensor too, which has no memory."""
    if isinstance(item, Resident):
        return item.outline()
    if not (is_torch(item) and item.is_meta and item.ndim):
        return as_array(item, declared)
    element = as_array(sys.modules["torch"].empty(1, dtype=item.dtype, device="cpu"), declared)
    assert element is not None
    return np.broadcast_to(element[:1], (*item.shape[:-1], item.shape[-1] * element.size))


def torch_dtype(dtype: DataType) -> Any:
    """PyTorch's name for a dtype, or None if it has none."""
    name = "float4_e2m1fn_x2" if dtype in (DataType.FP4, DataType.FP4E2M1X2) else dtype.numpy.name
    return getattr(sys.modules["torch"], name, None)


def as_torch(array: Array) -> Any:
    """A PyTorch tensor over the same memory, or the array itself if PyTorch lacks its dtype."""
    torch = sys.modules["torch"]
    dtype = getattr(torch, array.dtype.name, None)
    return array if dtype is None else torch.from_numpy(array.view(f"int{8 * array.itemsize}")).view(dtype)


def zeros(shape: tuple[int, ...], dtype: DataType, like_torch: bool) -> Any:
    if like_torch and dtype in (DataType.FP4, DataType.FP4E2M1X2):
        torch = sys.modules["torch"]
        return torch.zeros((*shape[:-1], shape[-1] * dtype.bits // 8), dtype=torch.uint8).view(torch_dtype(dtype))
    return sys.modules["torch"].zeros(shape, dtype=torch_dtype(dtype)) if like_torch else np.zeros(shape, dtype.numpy)
