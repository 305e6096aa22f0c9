"""The error of ranks that can never go on."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Iterable, Sequence

from pypto_core import Dispatch, RunError, Span, Waiter

_WAITERS_NAMED = 8
"""At each line."""


def ranks_text(devices: Iterable[int]) -> str:
    """Such as "rank 2", or "ranks 0 to 5 and 7"."""
    ordered = sorted(set(devices))
    parts: list[str] = []
    for _, numbered in itertools.groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        run = [device for _, device in numbered]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run)
    if len(ordered) == 1:
        return f"rank {parts[0]}"
    return f"ranks {', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else f"ranks {parts[0]}"


def _condition(waiter: Waiter) -> str:
    wanted = "be" if waiter.comparison == "eq" else "reach"
    cell = f"the signal `{waiter.signal}`{list(waiter.place)}"
    return f"    rank {waiter.device}: {cell} is {waiter.value}, and must {wanted} {waiter.expected}"


def _at_one_line(waiters: Sequence[Waiter]) -> str:
    devices = {waiter.device for waiter in waiters}
    conditions = list(dict.fromkeys(map(_condition, waiters)))
    more = [f"    and {len(conditions) - _WAITERS_NAMED} more"] if len(conditions) > _WAITERS_NAMED else []
    heading = f"{ranks_text(devices)} {'waits' if len(devices) == 1 else 'wait'} here"
    return "\n".join([heading, *conditions[:_WAITERS_NAMED], *more])


def _held_back(dispatches: Sequence[Dispatch], ended: Collection[int], busy: set[int]) -> list[tuple[Span | None, str]]:
    """The next dispatch of each device that runs nothing, and what it waits for."""
    first: dict[int, Dispatch] = {}
    for number, dispatch in enumerate(dispatches):
        if number not in ended and dispatch.device is not None and dispatch.device not in busy:
            first.setdefault(dispatch.device, dispatch)
    by_line: dict[tuple[Span | None, str, str], list[int]] = collections.defaultdict(list)
    for device, dispatch in first.items():
        earlier = next(dispatches[n] for n in dispatch.waits_for if n not in ended)
        by_line[dispatch.span, dispatch.name, earlier.name].append(device)
    return [
        (span, f"{ranks_text(devices)} cannot start `{name}`, which shares a tensor with an unfinished `{earlier}`")
        for (span, name, earlier), devices in by_line.items()
    ]


def deadlock(waiters: Sequence[Waiter], dispatches: Sequence[Dispatch], ended: Collection[int]) -> RunError:
    """Groups the waiting ranks by line. `ended` holds the places of the dispatches that are over."""
    by_line: dict[Span | None, list[Waiter]] = collections.defaultdict(list)
    for waiter in sorted(waiters, key=lambda waiter: waiter.device):
        by_line[waiter.span].append(waiter)
    (span, first), *notes = [(span, _at_one_line(group)) for span, group in by_line.items()]
    heading, _, conditions = first.partition("\n")
    held_back = _held_back(dispatches, ended, {waiter.device for waiter in waiters})
    unfinished = {dispatch.device for number, dispatch in enumerate(dispatches) if number not in ended}
    if done := {dispatch.device for dispatch in dispatches if dispatch.device is not None} - unfinished:
        notes.append((None, f"{ranks_text(done)} {'has' if len(done) == 1 else 'have'} ended"))
    fix = "let every rank send before it waits, and make every collective call on all ranks"
    return RunError(
        f"deadlock: {heading}",
        span,
        related=[(None, conditions), *notes, *held_back],
        fix=f"{fix}; give each rank its own slice of a tensor that it writes" if held_back else fix,
        code="deadlock",
    )
