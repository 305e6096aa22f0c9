"""Tries the ways to lower a kernel, from the fastest, until one fits the chip."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pypto.ops.chips import Chip
from pypto_core import Function, ProgramError, UnsupportedError
from pypto_machine.code import Code, Kernel

from . import cores, planner
from .lowering import Lowered, Lowering, Strategy
from .parameters import Knowledge
from .pipelining import Staging, most_stages
from .planner import Usage

_STRATEGIES = (
    Strategy(),
    Strategy(frugal=True),
    Strategy(frugal=True, spaces=frozenset({"Mat"})),
    Strategy(frugal=True, spaces=frozenset()),
)
_LISTED_TILES = 12


class CapacityError(ProgramError):
    """A kernel's tiles do not fit an on-chip buffer."""

    code = "capacity"


class Attempt(NamedTuple):
    lowered: Lowered
    code: Code
    usage: list[Usage]

    @property
    def excess(self) -> float:
        return max((usage.peak / usage.capacity for usage in self.usage), default=0)


def attempts(function: Function, known: Sequence[Knowledge], chip: Chip) -> Iterator[Attempt]:
    """At least one."""
    failure = None
    for strategy in _STRATEGIES:
        try:
            lowered = Lowering(function, known, chip, strategy).run()
            sharing = planner.Sharing(lowered.body)
            yield Attempt(lowered, sharing.code(), sharing.usage(chip))
        except planner.NoCopy:
            continue
        except UnsupportedError as error:
            failure = failure or error
            if strategy is _STRATEGIES[-1]:
                raise failure from None


def fit(function: Function, known: Sequence[Knowledge], chip: Chip) -> tuple[Kernel, int]:
    """The planned kernel, and the bytes of workspace that each of its blocks needs."""
    failed = []
    for attempt in attempts(function, known, chip):
        if attempt.excess <= 1 and (code := _placed(attempt.code, chip)) is not None:
            return cores.split(attempt.lowered.kernel, code), attempt.lowered.workspace_bytes
        failed.append(attempt)
    best = min(failed, key=lambda attempt: attempt.excess)
    raise _overflow(function, max(best.usage, key=lambda usage: usage.peak / usage.capacity), chip)


def _placed(code: Code, chip: Chip) -> Code | None:
    """With as many stages in each space as it has room for."""
    stages = most_stages(code)
    depths = {space: stages if space in ("Vec", "Mat") else min(stages, 2) for space in chip.capacity}
    while True:
        staging = Staging(code, depths)
        taken = planner.place(staging.code, chip, staging.apart)
        full = [space for space, size in taken.items() if size > chip.capacity[space]]
        if not full:
            return staging.code
        if any(depths[space] == 1 for space in full):
            return None
        depths.update({space: (depths[space] + 1) // 2 for space in full})


def _overflow(function: Function, usage: Usage, chip: Chip) -> CapacityError:
    cause = (
        f"`{function.name}` needs {usage.peak:,} bytes of {usage.space} here, and {chip.name} has {usage.capacity:,}"
    )
    if usage.peak <= usage.capacity:
        cause += ", but the gaps between its tiles take the rest"
    listed, rest = usage.at_peak[:_LISTED_TILES], usage.at_peak[_LISTED_TILES:]
    notes = [
        (tile.span, f"{f'`{tile.name}`' if tile.name else 'this tile'} holds {tile.size:,} bytes") for tile in listed
    ]
    if rest:
        notes.append((None, f"{len(rest)} smaller tiles hold {sum(tile.size for tile in rest):,} bytes"))
    return CapacityError(
        cause, usage.span or function.span, related=notes, fix="loop over smaller tiles, or keep fewer at once"
    )
