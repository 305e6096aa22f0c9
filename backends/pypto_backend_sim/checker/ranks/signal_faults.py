"""The findings in a cell's history: changes that race, a wait that can miss its value, and one that orders nothing."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding
from pypto_core import Span

from ..cache_lines import LINE_BYTES
from .cells import Cell, Change, Event, Passage, applied
from .races import party


def _note(event: Event) -> tuple[Span | None, str]:
    if isinstance(event, Passage):
        wanted = "be" if event.condition.comparison == "eq" else "reach"
        deed = f"waits for it to {wanted} {event.condition.expected}"
    else:
        assert isinstance(event, Change)
        deed = f"sets it to {event.amount}" if event.is_set else f"adds {event.amount} to it"
    return event.access.op.span, f"{party(event.access)} {deed} here"


def _name(cell: Cell) -> str:
    return f"the signal `{cell.window}`{cell.title} of rank {cell.rank}"


def findings_of(cell: Cell) -> Iterator[Finding]:
    for first, second in cell.clashes.values():
        message = f"a race on {_name(cell)}: nothing orders these two changes, and their order decides its value"
        fix = "use pld.NotifyOp.AtomicAdd for both, or give each sender its own cell"
        yield Finding("race", message, (_note(first), _note(second)), fix, cell.window, cell.title)
    waits = [event for event in cell.events if isinstance(event, Passage)]
    for wait in waits:
        if spoiler := _spoiler(wait):
            yield _missed(cell, wait, spoiler)
    if any(wait.is_idle for wait in waits):
        yield from _stale_waits(cell, waits)


def _spoiler(wait: Passage) -> Change | None:
    """A later change after which the wait would not pass, had it been slower."""
    later = sorted(wait.later, key=lambda change: change.place)
    for count, change in enumerate(later):
        if change.is_set or change.amount < 0 or wait.condition.comparison == "eq":
            at_worst = [other for other in later[:count] if other.is_set or other.amount < 0 or change.follows(other)]
            if not wait.condition.holds(applied(wait.value, [*at_worst, change])):
                return change
    return None


def _missed(cell: Cell, wait: Passage, spoiler: Change) -> Finding:
    message = f"this wait can miss its value and hang: nothing keeps {_name(cell)} from changing again before it looks"
    if wait.condition.comparison == "eq" and spoiler.value > wait.condition.expected:
        fix = "wait with cmp=pld.WaitCmp.Ge, or let the sender wait for an answer before it notifies again"
    else:
        fix = "reset the signal only after the wait: in the same task, or in one with deps= on it"
    return Finding("deadlock", message, (_note(wait), _note(spoiler)), fix, cell.window, cell.title)


def _stale_waits(cell: Cell, waits: list[Passage]) -> Iterator[Finding]:
    """A wait that passes on an old value is suspect if a notify comes meanwhile that no wait ever needs."""
    never_heard: set[Change] = set()
    for event in cell.events:
        if isinstance(event, Passage):
            never_heard.intersection_update(event.unheard)
        elif isinstance(event, Change) and event.is_notify and event.amount > 0:
            never_heard.add(event)
    first_with: dict[object, Passage] = {}
    for wait in waits:
        is_repeated = first_with.setdefault(wait.condition, wait) is not wait
        if not wait.is_idle or wait.condition.holds(0):
            continue
        meant = next((change for change in (*wait.unheard, *wait.later) if change in never_heard), None)
        if meant and wait.condition.holds(cell.initial):
            cause = f"an earlier call has left {_name(cell)} at {cell.initial}"
            fix = "raise the threshold with each call, clear the signal at the end, or let the worker reset its windows"
        elif meant and is_repeated:
            cause = f"{_name(cell)} is used again without a reset"
            fix = "raise the threshold with each use, or take the count back with a negative add after the wait"
        else:
            continue
        message = f"{cause}, so this wait passes at once, and orders nothing"
        notes = (_note(wait), _note(meant))
        yield Finding("stale-signal", message, notes, fix, cell.window, cell.title, severity="warning")


def shared_line(cell: Cell, change: Change, neighbour: Cell, other: Change) -> Finding:
    message = (
        f"{_name(cell)} shares a {LINE_BYTES}-byte cache line with `{neighbour.window}`{neighbour.title}: "
        "a Set writes back its whole line, and can undo the other rank's notify"
    )
    notes = tuple((one.access.op.span, f"{party(one.access)} notifies here") for one in (change, other))
    fix = f"use pld.NotifyOp.AtomicAdd, or keep the cells of different senders {LINE_BYTES} bytes apart"
    return Finding("cache-line", message, notes, fix, cell.window, cell.title, severity="warning")
