"""From the host's calls to dispatches: each gets its device, its arguments as a fabric takes them, and its edges."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pypto_core import (
    DYNAMIC,
    ArgDirection,
    Array,
    Dispatch,
    Error,
    Memory,
    ParamDirection,
    Placement,
    RunError,
    Value,
)
from pypto_tasks.edges import Writers
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import region_of

from ..host.signature import check_tensor
from ..ops import control
from .chips import Chip
from .domains import Place, buffers_of, laid_out, with_collectives_spread
from .host_level import HostLevel
from .planning import HostCall, Planner
from .residents import ResidentTensor, StackedDeviceTensor
from .views import View, WindowBuffer

Callback = Callable[[list[Any]], object]

_EDGES = {
    ParamDirection.In: ArgDirection.Input,
    ParamDirection.Out: ArgDirection.OutputExisting,
    ParamDirection.InOut: ArgDirection.InOut,
}


@attrs.frozen
class Lister:
    """Lists the dispatches of calls of one program. `domain_for(devices, size)` provides the memory of windows."""

    level: HostLevel
    chips: Mapping[str, Chip]
    callbacks: Mapping[str, Callback]
    world_size: int
    domain_for: Callable[[tuple[int, ...], int], Memory]

    def dispatches(self, args: Sequence[View | int | float]) -> list[Dispatch]:
        planner = Planner(self.world_size)
        planner.run(self.level.host, args)
        turns = itertools.cycle(range(self.world_size))
        calls = [self._with_device(call, turns.__next__) for call in planner.calls]
        calls = list(with_collectives_spread(calls, self.level.collectives, self.world_size))
        places, edges = laid_out(planner.buffers, self.domain_for), _Edges()
        listed = []
        for call in calls:
            try:
                dispatch = self._on_host(call) if call.device is None else self._on_chip(call, call.device, places)
            except Error as error:
                raise error.at(call.op.span) from None
            listed.append(edges.ordered(dispatch))
        return listed

    def _with_device(self, call: HostCall, next_turn: Callable[[], int]) -> HostCall:
        name = call.op.args.get("callee")
        if call.device is not None or name not in self.chips or name in self.level.collectives:
            return call
        if buffers_of(call):
            cause = f"`{name}` is given a window, so it needs a device"
            raise RunError(cause, call.op.span, fix="add device=, the rank whose copy it is to get", code="window")
        residents = [_shard_of(arg)[0] for arg in call.args if isinstance(arg, View) and _is_resident(arg)]
        return call._replace(device=residents[0].worker_id if residents else next_turn())

    def _on_chip(self, call: HostCall, device: int, places: Mapping[WindowBuffer, Place]) -> Dispatch:
        chip, extents = self.chips[call.op["callee"]], dict[str, tuple[int, str]]()
        args = [
            _placed(_fitted(arg, param, extents), param.name, device, places) if isinstance(arg, View) else arg
            for arg, param in zip(call.args, chip.params, strict=True)
        ]
        return Dispatch(call.op["callee"], call.op.span, device, chip, args, chip.directions)

    def _on_host(self, call: HostCall) -> Dispatch:
        if not all(isinstance(arg.owner, np.ndarray) for arg in call.args if isinstance(arg, View)):
            raise RunError(
                "this runs on the host, and cannot reach a window or a resident tensor",
                fix="let a dispatch copy it to an ordinary tensor first",
            )
        args = [arg.as_array() if isinstance(arg, View) else arg for arg in call.args]
        if call.op.definition is not control.call:
            return Dispatch("assemble", call.op.span, None, _copy, args, (ParamDirection.InOut, ParamDirection.In))
        name = call.op["callee"]
        return Dispatch(name, call.op.span, None, self.callbacks[name], args, self.level.sub_workers[name].directions)


def _copy(args: list[Any]) -> None:
    target, source = args
    target[...] = source


def _is_resident(view: View) -> bool:
    return isinstance(view.owner, ResidentTensor | StackedDeviceTensor)


def _shard_of(view: View) -> tuple[ResidentTensor, int]:
    """The resident tensor that a view lies in, and its offset there."""
    if isinstance(view.owner, ResidentTensor):
        return view.owner, view.offset
    assert isinstance(view.owner, StackedDeviceTensor)
    size = view.owner.shards[0].nbytes
    number, offset = divmod(view.offset, size or 1)
    if offset + view.reach > size:
        raise RunError("a dispatch can take only one shard of a stacked tensor", fix="pass x[r] to device r")
    return view.owner.shards[number], offset


def _fitted(view: View, param: Value, extents: dict[str, tuple[int, str]]) -> View:
    """A view in the shape that the chip's function declares, if that has the same elements."""
    known = math.prod(n for n in param.shape if n != DYNAMIC)
    if len(view.shape) != len(param.shape) or isinstance(view.owner, WindowBuffer):
        shape = tuple(math.prod(view.shape) // (known or 1) if n == DYNAMIC else n for n in param.shape)
        if view.is_dense and param.shape.count(DYNAMIC) <= 1 and math.prod(shape) == math.prod(view.shape):
            view = view.with_shape(shape, param.name)
    if view.shape != param.shape:
        check_tensor(param.name, param.type, np.broadcast_to(np.zeros((), view.dtype), view.shape), extents)
    return view


def _placed(view: View, name: str, device: int, places: Mapping[WindowBuffer, Place]) -> Array | Placement:
    if isinstance(view.owner, WindowBuffer):
        if not view.is_dense:
            raise RunError(f"`{name}` is given a strided part of a window", fix="pass whole rows of it", code="window")
        memory, start = places[view.owner]
        return Placement(memory, start + view.offset, view.shape, view.strides, view.dtype)
    if not _is_resident(view):
        return view.as_array()
    shard, offset = _shard_of(view)
    if shard.worker_id != device:
        raise RunError(
            f"`{name}` is resident on rank {shard.worker_id}, and this dispatch runs on rank {device}",
            fix="allocate it with that worker_id, or stack it with worker_ids= that match the dispatches",
        )
    return Placement(shard.memory, offset, view.shape, view.strides, view.dtype)


class _Edges:
    """Orders dispatches by the user's memory that they share. All else belongs to one device, which keeps its order."""

    def __init__(self) -> None:
        self._count = 0
        self._last_on: dict[int, int] = {}
        self._chips_rule = Writers()
        self._read: RegionIndex[int] = RegionIndex()
        self._written: RegionIndex[int] = RegionIndex()

    def ordered(self, dispatch: Dispatch) -> Dispatch:
        """The next dispatch, with its edges."""
        number, self._count = self._count, self._count + 1
        pairs = zip(dispatch.args, dispatch.directions, strict=True)
        shared = [(region_of(arg), _EDGES[direction]) for arg, direction in pairs if isinstance(arg, np.ndarray)]
        waits_for, follows = set(self._chips_rule.look_up(shared)), set[int]()
        self._chips_rule.register(shared, (number,))
        if dispatch.device is not None:
            waits_for.update([self._last_on[dispatch.device]] if dispatch.device in self._last_on else [])
            self._last_on[dispatch.device] = number
        for region in (region for region, direction in shared if direction is not ArgDirection.Input):
            for index in (self._read, self._written):
                for other in index.overlapping(region):
                    follows.update(index[other])
                    if region.covers(other):
                        index.remove(other)
        for region, direction in shared:
            (self._read if direction is ArgDirection.Input else self._written).add(region, (number,))
        return attrs.evolve(dispatch, waits_for=sorted(waits_for), follows=sorted(follows - waits_for))
