"""Nobody declares a domain: a buffer's devices are those that are given it, and buffers with the same share one."""

from __future__ import annotations

import collections
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from pypto_core import Memory, RunError

from .planning import HostCall
from .views import View, WindowBuffer

_ALIGNMENT = 32
"""As on the chip, so that the same buffers share a cache line."""


class Place(NamedTuple):
    """Where a window buffer lies."""

    memory: Memory
    offset: int


def buffers_of(call: HostCall) -> list[WindowBuffer]:
    return [arg.owner for arg in call.args if isinstance(arg, View) and isinstance(arg.owner, WindowBuffer)]


def with_collectives_spread(calls: Sequence[HostCall], collectives: Container[str], size: int) -> Iterator[HostCall]:
    """The calls, with each collective once for every rank of its domain. This also gives each buffer its devices."""
    joint = [call for call in calls if call.op.args.get("callee") in collectives]
    for call in calls:
        for buffer in buffers_of(call) if call.device is not None else ():
            buffer.devices.add(call.device)  # type: ignore[arg-type]
    _share_devices(joint)
    for call in joint:
        for buffer in buffers_of(call):
            buffer.devices = buffer.devices or set(range(size))
    for call in calls:
        if call.op.args.get("callee") not in collectives:
            yield call
            continue
        buffers = buffers_of(call)
        if len(buffers) < len(call.args) or any(buffer.devices != buffers[0].devices for buffer in buffers):
            raise RunError(
                "on the host, every operand of a collective must be a window, and all of one domain",
                call.op.span,
                fix="give their buffers to the dispatches of the same devices",
                code="window",
            )
        yield from (call._replace(device=device) for device in sorted(buffers[0].devices))


def _share_devices(collectives: Sequence[HostCall]) -> None:
    """A buffer that only collectives use belongs to the devices of their other operands."""
    has_changed = True
    while has_changed:
        has_changed = False
        for buffers in map(buffers_of, collectives):
            known = next((buffer.devices for buffer in buffers if buffer.devices), None)
            for buffer in buffers:
                if known and not buffer.devices:
                    buffer.devices, has_changed = set(known), True


def laid_out(
    buffers: Sequence[WindowBuffer], domain_for: Callable[[tuple[int, ...], int], Memory]
) -> dict[WindowBuffer, Place]:
    """Each buffer's place. `domain_for(devices, size)` provides the memory. One that no device is given has none."""
    by_devices: dict[tuple[int, ...], list[WindowBuffer]] = collections.defaultdict(list)
    for buffer in buffers:
        if buffer.devices:
            by_devices[tuple(sorted(buffer.devices))].append(buffer)
    places = {}
    for devices, members in by_devices.items():
        offsets = [0]
        for buffer in members:
            offsets.append(offsets[-1] + -(-buffer.size // _ALIGNMENT) * _ALIGNMENT)
        memory = domain_for(devices, offsets[-1])
        places.update({buffer: Place(memory, offset) for buffer, offset in zip(members, offsets, strict=False)})
    return places
