"""PlanMemory: pipelined loops get as many sets of buffers as there is room for, and each buffer an address."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

import attrs

from pypto.ops.chips import BLOCK_BYTES, Chip
from pypto_machine.code import Buffer, Code, Kernel, MachineCodeError, walk
from pypto_machine.units import round_up

from .liveness import BufferLiveness, buffers_of, members
from .pipelining import Staging, most_stages
from .sharing import interference_of, renamed

_ALIGNMENT = {"Vec": BLOCK_BYTES, "Mat": 512, "Left": 512, "Right": 512, "Acc": 1024}

Addresses = dict[Buffer, int]


def run(kernel: Kernel, chip: Chip) -> Kernel:
    stages = most_stages(kernel.body)
    depths = {space: stages if space in ("Vec", "Mat") else min(stages, 2) for space in chip.capacity}
    while True:  # until every space has room
        staging = Staging(kernel.body, depths)
        addresses, full = _place(staging.code, chip, staging.apart)
        if not full:
            placed = {b: Buffer(b.name, b.space, b.size, b.span, address) for b, address in addresses.items()}
            return attrs.evolve(kernel, body=renamed(staging.code, placed))
        if max(depths.values()) == 1:
            raise MachineCodeError(f"the buffers of `{kernel.name}` do not fit {full[0]}", kernel.span)
        # Where a space overflows with one set, the unrolling for the other spaces is to blame.
        shrinking = full if all(depths[space] > 1 for space in full) else list(depths)
        depths.update({space: (depths[space] + 1) // 2 for space in shrinking})


def has_room(code: Code, chip: Chip) -> bool:
    """Whether `run` will find addresses for this code."""
    side_by_side: Counter[str] = Counter()
    for buffer in {buffer for statement in walk(code) for buffer in buffers_of(statement)}:
        side_by_side[buffer.space] += round_up(buffer.size, _ALIGNMENT[buffer.space])
    if all(size <= chip.capacity[space] for space, size in side_by_side.items()):
        return True
    _, full = _place(code, chip)
    return not full


def _place(
    code: Code, chip: Chip, apart: Iterable[tuple[Buffer, Iterable[Buffer]]] = ()
) -> tuple[Addresses, list[str]]:
    """An address for each buffer, and the spaces that those overflow. `apart` holds more buffers that interfere."""
    live = BufferLiveness(code)
    interference = interference_of(code, live, in_place=False)
    for buffer, others in apart:
        for other in others:
            interference[live.number[buffer]] |= 1 << live.number[other]
            interference[live.number[other]] |= 1 << live.number[buffer]
    orders: list[Callable[[Buffer], int]] = [
        lambda buffer: -buffer.size,
        lambda buffer: -sum(live.buffers[n].size for n in members(interference[live.number[buffer]])),
        lambda buffer: live.number[buffer],
        lambda buffer: -interference[live.number[buffer]].bit_count() * buffer.size,
    ]
    addresses, full = Addresses(), []
    for space, capacity in chip.capacity.items():
        buffers = [buffer for buffer in live.buffers if buffer.space == space]
        for order in orders:
            found = _first_fit(sorted(buffers, key=order), interference, live)
            if all(address + buffer.size <= capacity for buffer, address in found.items()):
                addresses |= found
                break
        else:
            full.append(space)
    return addresses, full


def _first_fit(buffers: list[Buffer], interference: list[int], live: BufferLiveness) -> Addresses:
    addresses, placed = Addresses(), 0
    for buffer in buffers:
        address = 0
        neighbours = (live.buffers[n] for n in members(interference[live.number[buffer]] & placed))
        for start, size in sorted((addresses[other], other.size) for other in neighbours):
            if address + buffer.size <= start:
                break
            address = max(address, round_up(start + size, _ALIGNMENT[buffer.space]))
        addresses[buffer] = address
        placed |= 1 << live.number[buffer]
    return addresses
