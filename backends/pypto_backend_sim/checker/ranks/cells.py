"""The history of one cell of a signal: its changes and its waits, and which of them nothing orders."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs

from pypto.ops import primitives as prim
from pypto_tasks.windows import low_word

from ..races import Access
from .needs import Condition, needed_moments
from .timeline import Clock, Past, Timeline


@attrs.define(eq=False, kw_only=True)
class Event:
    """Something that has happened to a cell."""

    access: Access
    place: int
    """In the cell's history."""
    value: int
    """Of the cell, afterwards."""
    settled: int = 0
    """So many of the cell's first events come before this one in every schedule."""


@attrs.define(eq=False, kw_only=True)
class Change(Event):
    """A notify, or an ordinary write that covers the cell."""

    is_set: bool
    amount: int
    past: Past | None = None

    @property
    def is_notify(self) -> bool:
        return self.access.op.definition in (prim.signal_add, prim.signal_set)

    @property
    def told(self) -> int:
        return self.past.bits if self.past and self.is_notify else 0

    def follows(self, other: Event) -> bool:
        return self.past is not None and self.past.has(other.access.moment)


@attrs.define(eq=False, kw_only=True)
class Passage(Event):
    """A wait that has passed."""

    condition: Condition
    is_idle: bool = False
    """Whether it passes on what the waiter knew already."""
    teachers: Sequence[Change] = ()
    """The notifies from which it may have learnt something."""
    unheard: Sequence[Change] = ()
    """The earlier changes of this run that need not come before it."""
    later: dict[Change, bool] = attrs.field(factory=dict)
    """The later ones that need not come after it, and whether each could pass it with less to tell."""


def applied(value: int, changes: Iterable[Change]) -> int:
    for change in changes:
        value = change.amount if change.is_set else low_word(value + change.amount)
    return value


class Cell:
    """One INT32 of one rank's copy of a window. `change` and `wait` are steps of the timeline."""

    def __init__(self, timeline: Timeline, window: str, title: str, rank: int, initial: int) -> None:
        self.window, self.title, self.rank, self.initial = window, title, rank, initial
        self.events: list[Event] = []
        self.clashes: dict[tuple[object, object], tuple[Change, Change]] = {}
        """By their ops: changes that nothing orders, and whose order decides the value."""
        self._timeline = timeline

    def value_before(self, place: int) -> int:
        return self.events[place - 1].value if place else self.initial

    def _unknown(self, past: Past, event: Event) -> list[Event]:
        """The earlier events that are not in a past, oldest first. It also sets `event.settled`."""
        found, floor, place = [], 0, event.place
        while place > floor:
            place -= 1
            if past.has((other := self.events[place]).access.moment):
                floor = max(floor, other.settled)
            else:
                found.append(other)
        event.settled = found[-1].place if found else event.place
        return found[::-1]

    def change(self, change: Change, clock: Clock) -> None:
        has_forgotten = change.past is not None and change.past.bits & ~clock.past.bits != 0
        if change.past is None or has_forgotten:
            change.past = Past(change.past.bits & clock.past.bits) if change.past else clock.past
        for other in self._unknown(change.past, change):
            if isinstance(other, Passage):
                self._note_later(other, change, has_forgotten)
            elif isinstance(other, Change) and _clash(other, change):
                self.clashes.setdefault((other.access.op, change.access.op), (other, change))

    def _note_later(self, wait: Passage, change: Change, has_forgotten: bool) -> None:
        was_rival = wait.later.get(change, False)
        tells_all = change.is_notify and all(map(change.follows, wait.teachers))
        is_rival = wait.later[change] = was_rival or bool(wait.teachers and not tells_all)
        if is_rival and (has_forgotten or not was_rival):
            self._timeline.is_settled = False

    def wait(self, wait: Passage, clock: Clock) -> None:
        """What it learns may tell it of an add that counts against it, so the rule is applied until nothing is new."""
        rivals = sorted((change for change, is_rival in wait.later.items() if is_rival), key=lambda one: one.place)
        unknown = [event for event in self._unknown(clock.past, wait) if isinstance(event, Change)]
        value = self._known_value(wait, unknown)
        wait.is_idle = wait.condition.holds(value)
        wait.teachers = () if wait.is_idle else [change for change in unknown if change.is_notify]
        while not wait.condition.holds(value):
            clock.past = Past(clock.past.bits | needed_moments(wait.condition, value, [*unknown, *rivals]))
            count = len(unknown)
            unknown = [event for event in self._unknown(clock.past, wait) if isinstance(event, Change)]
            if len(unknown) == count:
                break
            value = self._known_value(wait, unknown)
        wait.unheard = unknown or ()

    def _known_value(self, wait: Passage, unknown: Sequence[Change]) -> int:
        if not unknown:
            return wait.value
        first, left_out = unknown[0].place, set(unknown)
        rest = self.events[first : wait.place]
        return applied(self.value_before(first), (e for e in rest if isinstance(e, Change) and e not in left_out))


def _clash(first: Change, second: Change) -> bool:
    """An ordinary store is left to the finder of races."""
    if first.is_set and second.is_set:
        return first.is_notify and second.is_notify and first.amount != second.amount
    return any(change.is_set and change.is_notify for change in (first, second))
