"""Interprets the host function. It cannot read data, so all its calls are known before any of them runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_core import Block, DataType, Error, Function, Op, OpDef, Primitive, RunError, Value

from ..ops import control
from ..ops import primitives as prim
from ..ops.primitives.bounds import outside
from ..ops.primitives.compute import element
from ..ops.standard import memory
from .views import Numbers, View, WindowBuffer

MAX_CALLS = 1 << 20
MAX_WINDOW_BYTES = 1 << 40


class HostCall(NamedTuple):
    """One `call`, or one copy between tensors, with the views and numbers that it has got."""

    op: Op
    args: Sequence[View | int | float]
    device: int | None = None


class _LoopEnded(Exception):
    """A `cond` has failed."""


class Planner:
    """One run of a host function. Afterwards `calls` and `buffers` hold what it has asked for, in order."""

    def __init__(self, world_size: int) -> None:
        self.calls: list[HostCall] = []
        self.buffers: list[WindowBuffer] = []
        self._world_size = world_size
        self._values: dict[Value, Any] = {}
        self._constructs: dict[OpDef[..., Any], Callable[[Op], Sequence[Any]]] = {
            control.for_: self._for,
            control.while_: self._while,
            control.if_: self._if,
            control.cond: self._cond,
            control.call: self._call,
            memory.copy_into: self._copy,
        }
        self._meanings: dict[OpDef[..., Any], Callable[..., Any]] = {
            prim.world_size: lambda op: world_size,
            prim.window_buffer: self._window_buffer,
            prim.window_view: _window_view,
            prim.allocate: _allocate,
            prim.extent_of: lambda op, view, axis: view.shape[axis],
            prim.retype: lambda op, view, *_: view,
            prim.subview: _subview,
            prim.view_axes: lambda op, view, axes: view.with_axes(axes),
            prim.view_shape: lambda op, view, shape: view.with_shape(shape, op["tensor"].name),
            prim.view_dtype: lambda op, view, dtype: view.with_dtype(dtype.numpy),
        }

    def run(self, host: Function, args: Sequence[View | int | float]) -> None:
        with np.errstate(all="ignore"):
            self._block(host.body, args)

    def _value(self, arg: Any) -> Any:
        if type(arg) is tuple:
            return tuple([self._value(item) for item in arg])
        return self._values[arg] if type(arg) is Value else arg

    def _block(self, block: Block, args: Sequence[Any] = ()) -> Sequence[Any]:
        self._values.update(zip(block.params, args, strict=True))
        for op in block.ops:
            try:
                results = self._constructs.get(op.definition, self._primitive)(op)
            except Error as error:
                raise error.at(op.span) from None
            self._values.update(zip(op.results, results, strict=False))
        return self._value(block.results)  # type: ignore[no-any-return]

    def _primitive(self, op: Op) -> Sequence[Any]:
        assert isinstance(op.definition, Primitive)
        meaning = self._meanings.get(op.definition) or op.definition.meaning
        assert meaning is not None
        return [meaning(op, *map(self._value, op.args.values()))]

    def _for(self, op: Op) -> Sequence[Any]:
        start, stop, step = self._value((op["start"], op["stop"], op["step"]))
        if step == 0:
            raise control.zero_step()
        carried: Sequence[Any] = self._value(op.initial_values)
        for index in range(start, stop, step):
            carried = self._block(op.regions[0], (index, *carried))
        return carried

    def _while(self, op: Op) -> Sequence[Any]:
        carried: Sequence[Any] = self._value(op.initial_values)
        try:
            while True:
                carried = self._block(op.regions[0], carried)
        except _LoopEnded:
            return carried

    def _cond(self, op: Op) -> Sequence[Any]:
        if not self._value(op["condition"]):
            raise _LoopEnded
        return ()

    def _if(self, op: Op) -> Sequence[Any]:
        return self._block(op.regions[0 if self._value(op["condition"]) else 1])

    def _call(self, op: Op) -> Sequence[Any]:
        device = self._value(op.args.get("device"))
        if device is not None and not 0 <= device < self._world_size:
            raise RunError(
                f"device {device} is out of bounds: this call has {self._world_size} of them",
                fix="give a place in device_ids, and list more of those in the DistributedConfig",
                code="out-of-bounds",
            )
        return self._add(HostCall(op, self._value(op["args"]), device))

    def _copy(self, op: Op) -> Sequence[Any]:
        target, source, offset = self._value((op["target"], op["source"], op["offset"]))
        spare = [axis for axis, n in enumerate(source.shape) if n == 1][: max(0, len(source.shape) - len(offset))]
        kept = [axis for axis in range(len(source.shape)) if axis not in spare]
        source = source.with_axes([*[None] * (len(offset) - len(kept)), *kept])
        place = target.subview(offset, source.shape)
        if place.shape != source.shape:
            last = tuple(start + n - 1 for start, n in zip(offset, source.shape, strict=True))
            raise outside(op["target"].name, target.shape, offset if 0 in place.shape else last, op.span)
        is_there = place.owner is source.owner and (place.offset, place.reach) == (source.offset, source.reach)
        return () if is_there else self._add(HostCall(op, (place, source)))

    def _add(self, call: HostCall) -> Sequence[Any]:
        if len(self.calls) >= MAX_CALLS:
            cause = f"one call of a host function may make {MAX_CALLS} dispatches"
            raise RunError(cause, fix="move the loop into the chip's function", code="limit")
        self.calls.append(call)
        return ()

    def _window_buffer(self, op: Op, size: int) -> View:
        if not 0 < size <= MAX_WINDOW_BYTES:
            fix = f"give it 1 to {MAX_WINDOW_BYTES} bytes"
            raise RunError(f"a window buffer cannot have {size} bytes", fix=fix, code="window")
        self.buffers.append(WindowBuffer(op.result.name, size, op.span))
        return View.whole(self.buffers[-1], (size,), DataType.UINT8.numpy)


def _window_view(op: Op, buffer: View, shape: Numbers, dtype: DataType) -> View:
    owner = buffer.owner
    if not isinstance(owner, WindowBuffer) or buffer.offset:
        fix = "give pld.window what pld.alloc_window_buffer has returned"
        raise RunError(f"`{op['buffer'].name}` is no window buffer", fix=fix, code="window")
    size = math.prod(shape) * dtype.numpy.itemsize
    if min(shape) <= 0 or size > owner.size:
        raise RunError(
            f"a {list(shape)} window of {dtype} takes {size} bytes, and `{owner.name}` has {owner.size}",
            related=[(owner.span, "this is its buffer")],
            fix="a bare size counts bytes: give the buffer the window's shape and dtype=, with positive extents",
            code="window",
        )
    return View.whole(owner, shape, dtype.numpy)


def _allocate(op: Op, shape: Numbers, dtype: DataType, manual_dep: bool, init: float | None) -> View:
    try:
        tensor = np.zeros(shape, dtype.numpy)
    except (MemoryError, ValueError):
        raise RunError(f"the host cannot make a tensor of shape {list(shape)}", fix="check its extents") from None
    if init is not None:
        tensor[...] = element(init, dtype)
    return View.whole(tensor, shape, dtype.numpy)


def _subview(op: Op, view: View, offsets: Numbers, shape: Numbers, extent: Numbers | None) -> View:
    """A chip may take an empty view and never use it. The host only passes views on, so there it is a mistake."""
    part = view.subview(offsets, extent or shape)
    if 0 in part.shape and min(extent or shape) > 0 and 0 not in view.shape:
        raise outside(op["tensor"].name, view.shape, offsets, op.span)
    return part
