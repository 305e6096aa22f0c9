"""PlanMemory: pipelined loops get as many sets of buffers as there is room for, and each buffer an address."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable

import attrs

from pypto.ops.chips import BLOCK_BYTES, Chip
from pypto_machine.code import Buffer, Code, Kernel, Loop, MachineCodeError, While, instructions, walk
from pypto_machine.units import round_up

from .liveness import BufferLiveness, buffers_of, members
from .pipelining import MOVING_PIPES, Staging, most_stages
from .renaming import renamed
from .sharing import interference_of

_ALIGNMENT = {"Vec": BLOCK_BYTES, "Mat": 512, "Left": 512, "Right": 512, "Acc": 1024}
_DISTANCES = (32, 16, 8, 4, 2, 1)
"""In instructions: how long a transfer's buffer should not share its bytes, from the most that is tried."""

Addresses = dict[Buffer, int]


def run(kernel: Kernel, chip: Chip) -> Kernel:
    stages = most_stages(kernel.body)
    depths = {space: stages if space in ("Vec", "Mat") else min(stages, 2) for space in chip.capacity}
    while True:  # until every space has room
        staging = Staging(kernel.body, depths)
        placement = _Placement(staging.code, chip, staging.apart)
        full = placement.full_spaces()
        if not full:
            placed = {b: Buffer(b.name, b.space, b.size, b.span, address) for b, address in placement.spread().items()}
            return attrs.evolve(kernel, body=renamed(staging.code, placed))
        if max(depths.values()) == 1:
            raise MachineCodeError(f"the buffers of `{kernel.name}` do not fit {full[0]}", kernel.span)
        # Where a space overflows with one set, the unrolling for the other spaces is to blame.
        shrinking = full if all(depths[space] > 1 for space in full) else list(depths)
        depths.update({space: (depths[space] + 1) // 2 for space in shrinking})


def has_room(code: Code, chip: Chip) -> bool:
    """Whether `run` will find addresses for this code."""
    buffers = {buffer for statement in walk(code) for buffer in buffers_of(statement)}
    if all(_side_by_side([b for b in buffers if b.space == space], size) for space, size in chip.capacity.items()):
        return True
    return not _Placement(code, chip).full_spaces()


def _side_by_side(buffers: Iterable[Buffer], capacity: int) -> bool:
    return sum(round_up(buffer.size, _ALIGNMENT[buffer.space]) for buffer in buffers) <= capacity


class _Placement:
    """The addresses of one piece of code. `apart` holds more buffers that must not overlap."""

    def __init__(self, code: Code, chip: Chip, apart: Iterable[tuple[Buffer, Iterable[Buffer]]] = ()) -> None:
        self._code, self._chip = code, chip
        self._live = live = BufferLiveness(code)
        self._interference = interference_of(code, live, in_place=False)
        for buffer, others in apart:
            # Unrolling an outer loop may have dropped the arm that held them.
            for other in filter(live.number.__contains__, others if buffer in live.number else ()):
                self._interference[live.number[buffer]] |= 1 << live.number[other]
                self._interference[live.number[other]] |= 1 << live.number[buffer]
        self._tightest = {space: self._within(space, self._interference) for space in chip.capacity}

    def full_spaces(self) -> list[str]:
        return [space for space, addresses in self._tightest.items() if addresses is None]

    def spread(self) -> Addresses:
        """A buffer that takes another's bytes waits for all that used them, so those stay as far apart as fits."""
        neighbours = functools.cache(lambda distance: _neighbours(self._code, self._live, distance))
        addresses = Addresses()
        for space, tightest in self._tightest.items():
            assert tightest is not None
            if _side_by_side(tightest, self._chip.capacity[space]):
                ends = list(itertools.accumulate(round_up(buffer.size, _ALIGNMENT[space]) for buffer in tightest))
                addresses.update(zip(tightest, [0, *ends], strict=False))
                continue
            wider = (list(map(operator.or_, self._interference, neighbours(distance))) for distance in _DISTANCES)
            addresses |= next(filter(None, (self._within(space, interference) for interference in wider)), tightest)
        return addresses

    def _within(self, space: str, interference: list[int]) -> Addresses | None:
        live = self._live
        orders: list[Callable[[Buffer], int]] = [
            lambda buffer: -buffer.size,
            lambda buffer: -sum(live.buffers[n].size for n in members(interference[live.number[buffer]])),
            lambda buffer: live.number[buffer],
            lambda buffer: -interference[live.number[buffer]].bit_count() * buffer.size,
        ]
        buffers = [buffer for buffer in live.buffers if buffer.space == space]
        for order in orders:
            found = _first_fit(sorted(buffers, key=order), interference, live)
            if all(address + buffer.size <= self._chip.capacity[space] for buffer, address in found.items()):
                return found
        return None


def _neighbours(code: Code, live: BufferLiveness, distance: int) -> list[int]:
    """For each buffer, those that are used within so many instructions of it, where a transfer uses either."""
    moved = live.bits(each.tiles[0].buffer for each in instructions(code) if each.tiles and each.pipe in MOVING_PIPES)
    runs = [instructions(code)]
    for loop in (statement for statement in walk(code) if isinstance(statement, Loop | While)):
        body = instructions([loop])
        runs.append(body[-distance:] + body[:distance])
    near = [0] * len(live.buffers)
    for run in runs:
        used = [live.bits(buffers_of(instruction)) for instruction in run if instruction.tiles]
        for n, own in enumerate(used):
            around = functools.reduce(operator.or_, used[max(n - distance, 0) : n + distance + 1])
            for number in members(own):
                near[number] |= around if moved >> number & 1 else around & moved
    return near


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
