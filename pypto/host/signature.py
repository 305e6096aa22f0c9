"""Checks a call's arguments against a program's entry. Nothing is written until all of them have passed."""

from __future__ import annotations

import ctypes
import itertools
import numbers
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_core import DYNAMIC, Array, DataType, Function, ParamDirection, TensorType, Value, summarize, warn

from ..ops.primitives.arithmetic import cast_number
from ..tracebacks import caller_span
from .tensors import DTYPES, ArgumentError, PackedOutput, Resident, as_array, bytes_of, is_packed, is_torch, zeros


def reads_as(declared: DataType, actual: DataType | None) -> bool:
    """Whether an array's elements serve as the declared type. PyTorch users hold unsigned data in signed tensors."""
    if actual is None or actual.bits != declared.bits:
        return False
    if declared is DataType.FP4E2M1X2:
        return actual.is_integer
    return declared is actual or (actual.kind == "int" and declared.is_integer)


def _plain(number: Any) -> int | float:
    if type(number) is bool:
        return number
    return int(number) if isinstance(number, numbers.Integral) else float(number)


def number_for(name: str, dtype: DataType | None, item: Any) -> int | float:
    """A scalar argument as the number that a parameter of this dtype holds."""
    if isinstance(item, ctypes.c_uint16) and dtype in (DataType.FP16, DataType.BF16):
        item = np.array(item.value, np.uint16).view(dtype.numpy)[()]
    elif isinstance(item, ctypes._SimpleCData):
        item = item.value
    elif (array := as_array(item)) is not None and array.ndim == 0:
        item = array[()]
    item = item.item() if isinstance(item, np.generic) else item
    if not isinstance(item, numbers.Real):
        raise ArgumentError(f"`{name}` is a scalar, and got a {type(item).__name__}", fix="pass a number")
    number = _plain(item)
    if dtype is None:
        return number
    if dtype.is_float:  # `float` refuses a huge integer, which is an infinity in any of our dtypes
        return cast_number(float(max(min(number, 1e300), -1e300) if type(number) is int else number), dtype)
    low, high = dtype.limits
    if not low <= number <= high or number % 1:
        raise ArgumentError(
            f"`{name}` is {dtype}, which cannot hold {item!r}", fix=f"pass an integer from {low} to {high}"
        )
    return cast_number(int(number), dtype)


class ParamInfo(NamedTuple):
    """One parameter of an entry, as upstream's harness reads it."""

    name: str
    direction: ParamDirection
    shape: list[int] | None
    """None for a scalar. A dynamic axis has -1."""
    dtype: DataType


class Signature:
    """An entry's parameters, against which the arguments of each call are checked."""

    def __init__(self, entry: Function) -> None:
        self.entry = entry
        self.params = entry.params
        tensors = [param for param in self.params if param.is_tensor]
        written = {tensors[n] for n in summarize(entry.body, tensors).writes}
        declared = zip(self.params, entry.directions, strict=True)
        self.writes = [param in written or direction is not ParamDirection.In for param, direction in declared]
        self.outputs = [n for n, direction in enumerate(entry.directions) if direction is ParamDirection.Out]
        self._tensor_places = [n for n, param in enumerate(self.params) if param.is_tensor]
        self._fp4_outputs = [n for n, p in enumerate(self.params) if p.dtype is DataType.FP4 and self.writes[n]]
        self.fixed = dict(entry.attributes.get("fixed", ()))
        self._exact = [(param.shape, param.dtype.numpy) if param.is_tensor else None for param in self.params]

    def infos(self) -> list[ParamInfo]:
        pairs = zip(self.params, self.entry.directions, strict=True)
        return [ParamInfo(p.name, way, list(p.shape) if p.is_tensor else None, p.dtype) for p, way in pairs]

    def completed(self, args: Sequence[Any]) -> list[Any]:
        """The arguments with new tensors for the outputs, which the caller has left out."""
        if len(args) + len(self.outputs) != len(self.params):
            raise ArgumentError(
                f"`{self.entry.name}` takes {len(self.params)} arguments, and got {len(args)}",
                fix=f"call it as {self.entry.name}({', '.join(param.name for param in self.params)})",
            )
        given = iter(args)
        extents: dict[str, tuple[int, str]] = {}
        full = [None if n in self.outputs else next(given) for n in range(len(self.params))]
        for param, item in zip(self.params, full, strict=True):
            if param.is_tensor and item is not None:
                self._tensor(param, item, extents)
        for n in self.outputs:
            param = self.params[n]
            shape = tuple(extents.get(s, (size,))[0] for s, size in zip(_symbols(param), param.shape, strict=True))
            if DYNAMIC in shape:
                raise ArgumentError(f"the inputs do not tell the shape of `{param.name}`", fix="pass that output too")
            full[n] = zeros(shape, param.dtype, any(map(is_torch, args)))
        return full

    def bind(self, args: Sequence[Any], *, takes_residents: bool = False) -> tuple[list[Any], list[tuple[Any, Array]]]:
        """The arguments for a backend, and each strided or packed output with the dense copy that stands in for it."""
        if self._are_ready(args):
            return list(args), []
        bound: list[Any] = []
        strided: list[int] = []
        extents: dict[str, tuple[int, str]] = {}
        for n, item in enumerate(args):
            if (exact := self._exact[n]) is None:
                bound.append(self._scalar(n, item))
                continue
            if takes_residents and isinstance(item, Resident):
                self._tensor(self.params[n], item.outline(), extents)
                bound.append(item)
                continue
            array = item if type(item) is np.ndarray else as_array(item, self.params[n].dtype)
            if array is None or (array.shape, array.dtype) != exact:
                array = self._tensor(self.params[n], item, extents)
            flags = array.flags
            if not flags.writeable and self.writes[n]:
                raise ArgumentError(
                    f"`{self.params[n].name}` is written, and this array is read-only", fix="pass a copy"
                )
            if not (flags.c_contiguous and flags.aligned):
                strided.append(n)
            bound.append(array)
        packed = [(PackedOutput(bytes_of(args[n])), bound[n]) for n in self._fp4_outputs if is_packed(args[n])]
        dense, stand_ins = self._made_dense(bound, strided) if strided else (bound, [])
        return dense, [*stand_ins, *packed]

    def _are_ready(self, args: Sequence[Any]) -> bool:
        """Whether all are dense and writeable NumPy arrays of just the declared types, as they mostly are."""
        for n, item in enumerate(args):
            if type(item) is not np.ndarray or (item.shape, item.dtype) != self._exact[n] or not item.flags.carray:
                return False
        return True

    def tell_autograd(self, args: Sequence[Any]) -> None:
        """Before a run on these very arguments. It works on their memory, which PyTorch cannot see."""
        torch = sys.modules.get("torch")
        if torch is None:
            return
        for n in self._tensor_places:
            item = args[n]
            if type(item) is np.ndarray or not isinstance(item, torch.Tensor):
                continue
            if item.requires_grad and torch.is_grad_enabled():
                warn(
                    f"`{self.params[n].name}` requires grad, and no gradient flows through a plain call of "
                    f"`{self.entry.name}`: use pypto.torch.register with backward=, or call it under torch.no_grad()",
                    caller_span(),
                )
            if self.writes[n]:
                torch.autograd.graph.increment_version(item)

    def has_overlap(self, bound: Sequence[Any]) -> bool:
        """Whether a tensor that is written shares memory with another of these dense arguments."""
        tensors = [(array, self.writes[n]) for n, array in enumerate(bound) if self.params[n].is_tensor]
        pairs = itertools.combinations(tensors, 2)
        return any(np.may_share_memory(a, b) for (a, writes_a), (b, writes_b) in pairs if writes_a or writes_b)

    def _made_dense(self, bound: list[Any], strided: list[int]) -> tuple[list[Any], list[tuple[Array, Array]]]:
        dense = list(bound)
        for n in strided:
            array, name = bound[n], self.params[n].name
            if self.writes[n] and _overlaps_itself(array):
                raise ArgumentError(f"`{name}` is written, and its elements share memory", fix="pass a contiguous copy")
            for m, other in enumerate(bound):
                is_hazard = m != n and isinstance(other, np.ndarray) and (self.writes[n] or self.writes[m])
                if is_hazard and np.shares_memory(array, other):
                    raise ArgumentError(
                        f"`{name}` is strided and overlaps `{self.params[m].name}`, and one of them is written",
                        fix="pass contiguous arrays, or arrays that do not overlap",
                    )
            dense[n] = array.copy()
        return dense, [(bound[n], dense[n]) for n in strided if self.writes[n]]

    def _scalar(self, n: int, item: Any) -> int | float:
        param = self.params[n]
        number = number_for(param.name, param.dtype, item)
        if n in self.fixed and repr(cast_number(self.fixed[n], param.dtype)) != repr(number):
            raise ArgumentError(
                f"this program was compiled for {param.name}={self.fixed[n]}, and got {number}",
                fix="call the jit function itself, or make that parameter a pl.Scalar that no shape depends on",
            )
        return number

    def _tensor(self, param: Value, item: Any, extents: dict[str, tuple[int, str]]) -> Array:
        array = as_array(item, param.dtype)
        if array is None:
            raise not_a_tensor(param.name, item)
        check_tensor(param.name, param.type, array, extents)
        return array.view(param.dtype.numpy)


def not_a_tensor(name: str, item: Any) -> ArgumentError:
    if isinstance(item, Resident):
        return ArgumentError(
            f"`{name}` got a resident tensor", fix="pass it to the worker that holds it, with all Outs"
        )
    return ArgumentError(
        f"`{name}` is a tensor, and got a {type(item).__name__}",
        fix="pass a NumPy array or a PyTorch tensor",
    )


def _symbols(param: Value) -> tuple[str, ...]:
    return getattr(param.type, "symbols", ()) or ("",) * len(param.shape)


def check_tensor(name: str, declared: Any, array: Array, extents: dict[str, tuple[int, str]]) -> None:
    """`extents` gathers each dynamic dimension's value, and the parameter that gave it."""
    assert isinstance(declared, TensorType)
    if not reads_as(declared.dtype, DTYPES.get(array.dtype)):
        raise ArgumentError(
            f"`{name}` has the dtype {declared.dtype}, and got {array.dtype}",
            fix=f"convert it to {declared.dtype.numpy}",
        )
    if array.ndim != len(declared.shape) or any(
        n not in (DYNAMIC, m) for n, m in zip(declared.shape, array.shape, strict=True)
    ):
        raise ArgumentError(f"`{name}` is a {declared}, and got the shape {list(array.shape)}", fix="pass that shape")
    for symbol, size in zip(declared.symbols, array.shape, strict=False):
        first, giver = extents.setdefault(symbol, (size, name)) if symbol else (size, name)
        if first != size:
            raise ArgumentError(
                f"the dynamic dimension {symbol} is {first} in the shape of `{giver}`, and {size} in that of `{name}`",
                fix="pass matching shapes, or give each its own pl.dynamic",
            )


def _overlaps_itself(array: Array) -> bool:
    reach = array.itemsize
    for stride, size in sorted(
        (abs(stride), size) for stride, size in zip(array.strides, array.shape, strict=True) if size > 1
    ):
        if stride < reach:
            return True
        reach += stride * (size - 1)
    return False
