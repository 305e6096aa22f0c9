"""Turns what a native run tells us into the errors, warnings, output and report that `sim` would give."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pypto.ops import meanings
from pypto.ops.control import zero_step
from pypto.ops.externals import run_stand_in
from pypto.ops.meanings import not_a_view
from pypto.ops.primitives import show
from pypto.ops.scalar_functions import division_by_zero
from pypto_core import Array, DataType, Error, Launch, Op, Report, RunError, TileType, Value
from pypto_tasks import messages
from pypto_tasks.edges import TaskLog
from pypto_tasks.profile import profiled
from pypto_tasks.regions import view_at
from pypto_tasks.rings import DEFAULT_LIMITS
from pypto_tasks.windows import RankWindows, no_peer, no_window

from . import abi
from .abi import Event
from .manifest import Manifest, Site

Numbers = Sequence[int]


class Outcome:
    """Collects what C hands over during one call. Nothing may raise while C is on the stack."""

    words: Numbers = ()
    exception: BaseException | None = None
    link_failure: BaseException | None = None
    """The `exception`, if the link has raised it."""
    windows: RankWindows
    """Only on a rank with a link."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def seconds(self) -> dict[int, float]:
        """Under `profile`, the time of each task that has run a block, by its id."""
        found: dict[int, float] = {}
        for event, _, numbers in _split(self.words):
            if event is Event.TIMED:
                found[numbers[0]] = found.get(numbers[0], 0) + numbers[1] / 1e9
        return found


def _deliver(outcome: Outcome, words: Any, count: int) -> None:
    try:
        outcome.words = words[:count]
    except MemoryError:
        outcome.words = Event.OUT_OF_MEMORY, -1, 0


def _view(tensor: abi.Tensor, dtype: DataType) -> Array:
    shape, strides = tuple(tensor.shape[: tensor.rank]), tuple(tensor.stride[: tensor.rank])
    return np.zeros(shape, dtype.numpy) if 0 in shape else view_at(tensor.data, shape, strides, dtype.numpy, owner=None)


def _call_stand_in(site: Site, tensor_address: int, scalar_pointer: Any) -> None:
    tensors = iter((abi.Tensor * len(site.shape)).from_address(tensor_address))
    scalars = iter((abi.Scalar * len(site.shape)).from_address(ctypes.addressof(scalar_pointer.contents)))
    args = [
        _view(next(tensors), DataType[dtype]) if rank else scalar_value(next(scalars), DataType[dtype])
        for rank, dtype in zip(site.shape, site.dtypes, strict=True)
    ]
    try:
        run_stand_in(site.name, args, site.directions)
    except Error as error:
        error.at(site.span)
        raise


def _show(outcome: Outcome, number: int, address: int, extent: Any) -> int:
    try:
        site = outcome.manifest.site(number)
        if site.directions:
            _call_stand_in(site, address, extent)
            return 0
        dtype = DataType[site.dtypes[0]]
        if site.shape:
            data = ctypes.string_at(address, math.prod(site.shape) * dtype.numpy.itemsize)
            value: Any = np.frombuffer(data, dtype.numpy).reshape(site.shape)
        else:
            value = scalar_value(abi.Scalar.from_address(address), dtype)
        assert show.meaning
        op = Op(show, {"value": Value(TileType(site.shape, dtype))})
        show.meaning(op, site.name, value, tuple(extent[: len(site.shape)]) if extent else ())
    except BaseException as exception:
        outcome.exception = exception
        return 1
    return 0


def _transfer(outcome: Outcome, address: int) -> int:
    try:
        request = abi.Transfer.from_address(address)
        site, kind = outcome.manifest.site(request.site), abi.TransferKind(request.kind)
        own, data = (_view(tensor, DataType[site.dtypes[0]]) for tensor in (request.own, request.data))
        if kind is abi.TransferKind.GET:
            data[...] = outcome.windows.read(own, request.peer, site.name)
        elif kind in (abi.TransferKind.PUT, abi.TransferKind.PUT_ADDING):
            outcome.windows.write(own, request.peer, site.name, data, add=kind is abi.TransferKind.PUT_ADDING)
        else:
            adds = kind is abi.TransferKind.NOTIFY_ADDING
            outcome.windows.notify(own, request.peer, site.name, data.item(), add=adds)
    except BaseException as exception:
        outcome.exception = outcome.link_failure = exception
        return 1
    return 0


HOST = abi.Host(abi.Deliver(_deliver), abi.Show(_show), abi.CallLink(_transfer))


def scalar_value(scalar: abi.Scalar, dtype: DataType) -> int | float:
    return float(scalar.f) if dtype.is_float else bool(scalar.i) if dtype is DataType.BOOL else int(scalar.i)


def _split(words: Numbers) -> Iterator[tuple[Event, int, Numbers]]:
    start = 0
    while start < len(words):
        kind, site, count = words[start : start + 3]
        yield Event(kind), site, words[start + 3 : start + 3 + count]
        start += 3 + count


def conclude(outcome: Outcome, *, reclaims: bool) -> Report:
    """Warn, then raise or report."""
    log, totals = TaskLog(), (0, 0, 0)
    sites: dict[int, Site] = {}
    is_timed = False
    for event, number, numbers in _split(outcome.words):
        site = sites.get(number) or sites.setdefault(number, outcome.manifest.site(number))
        if event is Event.LAUNCHED:
            log.add_launch(numbers[0], Launch(site.name, site.span, (), ()), max(0, numbers[1]), numbers[2:])
        elif event is Event.JOINED:
            log.add_join(numbers[0], numbers[2:])
        elif event is Event.FINISHED:
            totals = numbers[0], numbers[1], numbers[2]
        elif event is Event.TIMED:
            is_timed = True
        elif event is Event.CLIPPED:
            meanings.warn_clipped(site.name, numbers, site.span)
        elif event is Event.RING_FULL:
            resource, needed, limit, holder, chosen = numbers
            option, scope = list(DEFAULT_LIMITS)[resource], outcome.manifest.site(holder).span
            messages.ring_is_full(
                option, site.name, needed, limit, site.span, scope, chosen=bool(chosen), reclaims=reclaims
            )
        else:
            raise _error(event, site, numbers, outcome.manifest).at(site.span)
    if outcome.exception:
        raise outcome.exception
    report = Report(tuple(log.records), *totals)
    if not is_timed:
        return report
    seconds = outcome.seconds()
    return profiled(report, (seconds.get(task, 0.0) for task in log.launch_ids))


def _error(event: Event, site: Site, numbers: Numbers, manifest: Manifest) -> RunError:
    match event:
        case Event.OUTSIDE:
            rank = len(numbers) // 2
            return meanings.outside(site.name, numbers[:rank], numbers[rank:], site.span)
        case Event.DIVISION_BY_ZERO:
            return division_by_zero()
        case Event.ZERO_STEP:
            return zero_step()
        case Event.NOT_A_VIEW:
            return not_a_view(site.name, numbers[: len(site.shape)], numbers[len(site.shape) :])
        case Event.REQUIRE_FAILED:
            return RunError(site.name)
        case Event.NO_WINDOW:
            return no_window(site.name, site.span)
        case Event.NO_PEER:
            return no_peer(site.name, numbers[0], numbers[1], site.span)
        case Event.BAD_ALLOCATION:
            return messages.bad_allocation(site.name, -1 if min(numbers) < 0 else math.prod(numbers), site.span)
        case Event.TOO_EARLY:
            return messages.too_early(site.name, site.span, manifest.site(numbers[1]).span, write=bool(numbers[0]))
        case Event.GRAPH_LIMIT:
            return messages.graph_limit(list(messages.GRAPH_LIMITS)[numbers[0]], numbers[1], site.span)
        case Event.UNRECORDABLE:
            return messages.unrecordable(messages.UNRECORDABLE[numbers[0]], site.span)
        case Event.DEADLOCK:
            return _deadlock(site, numbers, manifest)
        case Event.PIPE_MISUSED if len(numbers) == 1:
            return RunError(f"pipe {numbers[0]} has no popped tile to free", fix="free each tile once, after its pop")
        case Event.PIPE_MISUSED:
            cause = f"a tile of {numbers[1]} bytes was pushed into pipe {numbers[0]}, but one of {numbers[2]} is popped"
            return RunError(cause, fix="give both ends the same shape and dtype")
        case Event.TOO_MANY_STRANDS:
            cause = f"`{site.name}` has {numbers[0]:,} blocks that meet at a barrier, and the limit is {numbers[1]:,}"
            return RunError(cause, fix="use fewer blocks, and loop in each")
    return out_of_memory()


def out_of_memory() -> RunError:
    return RunError(
        "there is no memory left for this run's tasks and tiles",
        fix="check that every loop in orchestration ends, or use smaller tiles",
        code="memory",
    )


def _deadlock(launch: Site, numbers: Numbers, manifest: Manifest) -> RunError:
    waiters = []
    for site, block, member, place, other, other_member, ended in zip(*[iter(numbers)] * 7, strict=True):
        fate = "has ended" if ended else "waits elsewhere"
        awaited = (
            f"at a barrier for block {other}, member {other_member}, which {fate}",
            f"for another member to free a slot of pipe {other}",
            f"for another member to push into pipe {other}",
        )[place - 1]
        waiters.append((manifest.site(site).span, f"block {block}, member {member} waits {awaited}"))
    return RunError(
        f"deadlock in `{launch.name}`: {waiters[0][1]}",
        waiters[0][0],
        fix="let every block reach each barrier, and give each push one pop and one free",
        code="deadlock",
        related=waiters[1:],
    )
