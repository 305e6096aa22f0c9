"""Tries the ways to lower a kernel, from the fastest, until one fits the chip."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from pypto.ops import primitives as prim
from pypto.ops.chips import Chip
from pypto.ops.function_attributes import MEMBERS
from pypto_core import Function, ProgramError, UnsupportedError
from pypto_machine.code import Code, Kernel

from . import addresses, bands, expansions, members, products, skewing, staging, streaming
from .cube import NeedsSquares
from .lowering import Lowered, Lowering, Strategy
from .parameters import Knowledge
from .sharing import NoCopy, Sharing, Usage

_STRATEGIES = (
    Strategy(),
    Strategy(rematerializes=True),
    Strategy(rematerializes=True, spaces=frozenset({"Mat"})),
    Strategy(rematerializes=True, spaces=frozenset()),
)
_LISTED_TILES = 12


class CapacityError(ProgramError):
    """A kernel's tiles do not fit an on-chip buffer."""

    code = "capacity"


class Attempt(NamedTuple):
    """One way to lower a kernel, with its buffers merged, and what it needs of each memory space."""

    lowered: Lowered
    usage: list[Usage]
    fits: bool


def _fullness(usage: Usage) -> float:
    return usage.peak / usage.capacity


def fullness(attempt: Attempt) -> float:
    """The share that it needs of its fullest memory space."""
    return max(map(_fullness, attempt.usage), default=0)


def _lowered(function: Function, known: Sequence[Knowledge], chip: Chip, strategy: Strategy) -> Lowered:
    try:
        return Lowering(function, known, chip, strategy).run()
    except NeedsSquares:
        return Lowering(function, known, chip, strategy._replace(pads_to_squares=True)).run()


def _variants(kernel: Kernel, chip: Chip, strategy: Strategy, shares_lines: bool) -> Iterator[Code]:
    """Its body with loops skewed and single writes collected, which take room, and then without."""
    if strategy.substitutes:
        collecting = attrs.evolve(kernel, body=staging.staged(kernel, chip, shares_lines=shares_lines, collects=True))
        if skewed := skewing.skewed(collecting):
            yield skewed.body
        if collecting.body is not kernel.body:
            yield collecting.body
    yield staging.staged(kernel, chip, shares_lines=shares_lines, collects=False)


def _attempts(function: Function, known: Sequence[Knowledge], chip: Chip, substitutes: bool) -> Iterator[Attempt]:
    """At least one."""
    failure = None
    shares_lines = substitutes and any(op.definition is prim.block_idx for op in function.body.walk())
    strategies = [strategy._replace(substitutes=substitutes) for strategy in _STRATEGIES]
    for strategy in strategies:
        try:
            kernel, workspace_bytes = _lowered(function, known, chip, strategy)
        except UnsupportedError as error:
            failure = failure or error
            if strategy is strategies[-1]:
                raise failure from None
            continue
        for variant in _variants(kernel, chip, strategy, shares_lines):
            try:
                sharing = Sharing(variant)
                code, usage = sharing.code(), sharing.usage(chip)
            except NoCopy:
                continue
            fits = all(space.peak <= space.capacity for space in usage) and addresses.has_room(code, chip)
            yield Attempt(Lowered(attrs.evolve(kernel, body=code), workspace_bytes), usage, fits)


def _forms(function: Function, known: Sequence[Knowledge], chip: Chip, substitutes: bool) -> Iterator[Function]:
    """The kernel in ops that have rules, and then with its large products in ever smaller bands."""
    function = expansions.expanded(function)
    if substitutes:
        function = products.in_dtypes_of(chip, members.merged(function))
    elif function.attributes.get(MEMBERS, 1) > 1:
        raise UnsupportedError("merging the members of a Group puts the tiles of both lanes on one", function.span)
    yield function
    for height in streaming.HEIGHTS:
        if in_bands := streaming.streamed(function, known, height, any_op=substitutes):
            yield in_bands


def best_attempt(function: Function, known: Sequence[Knowledge], chip: Chip, *, substitutes: bool = True) -> Attempt:
    """The first that fits, or else the one that comes nearest. See `Writer.substitutes`."""
    failed = []
    for form in _forms(function, known, chip, substitutes):
        for attempt in _attempts(form, known, chip, substitutes):
            if attempt.fits:
                return attempt
            failed.append(attempt)
    return min(failed, key=fullness)


def fit(function: Function, known: Sequence[Knowledge], chip: Chip) -> Lowered:
    """Machine code whose buffers fit the chip."""
    best = best_attempt(function, known, chip)
    if not best.fits:
        raise _overflow(function, max(best.usage, key=_fullness), chip)
    kernel = best.lowered.kernel
    return best.lowered._replace(kernel=attrs.evolve(kernel, body=bands.in_bands(kernel.body, chip)))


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
    if function.attributes.get("split"):
        notes.append((None, "pl.split does not halve them here: each vector lane has room for whole tiles"))
    return CapacityError(
        cause, usage.span or function.span, related=notes, fix="loop over smaller tiles, or keep fewer at once"
    )
