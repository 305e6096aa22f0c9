"""Happens-before across ranks.

A *moment* is a number for a stretch of work that others can only learn of as a whole: a task without signals, or what
one strand does up to its next notify. A clock holds the moments that come before it in every schedule.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import attrs


class Past(NamedTuple):
    """A set of moments, as bits. Those from `first` on are also in `recent`, so a row of notifies shares one `bulk`."""

    bulk: int = 0
    first: int = 0
    recent: int = 0

    @property
    def bits(self) -> int:
        return self.bulk | self.recent << self.first if self.recent else self.bulk

    def has(self, moment: int) -> bool:
        return bool((moment >= self.first and self.recent >> moment - self.first & 1) or self.bulk >> moment & 1)

    def plus(self, newest: int) -> Past:
        first = self.first if self.recent else newest
        return Past(self.bulk, first, self.recent | 1 << newest - first)


@attrs.define(eq=False)
class Clock:
    """What one strand, lane or task knows."""

    past: Past = attrs.field(factory=Past)
    moment: int | None = None
    """Its own stretch of work that nobody has been told of yet."""


def _union(clocks: Iterable[Clock]) -> Past:
    return Past(functools.reduce(operator.or_, (clock.past.bits for clock in clocks), 0))


def _start_from(clock: Clock, sources: Sequence[Clock]) -> None:
    clock.past = sources[0].past if len(sources) == 1 else _union(sources)


def _add(clock: Clock, moment: int) -> None:
    clock.past = clock.past.plus(moment)


class Timeline:
    """Makes every change to the clocks of one call, and keeps it as a step.

    A wait is judged when it passes, by the notifies so far. If a later one could have let it pass too, it has learnt
    too much. Then `settle` goes through the steps again, which runs nothing of the program.
    """

    def __init__(self) -> None:
        self.moments = 0
        self.is_settled = True
        self._steps: list[tuple[Callable[..., None], tuple[Any, ...]]] = []

    def do(self, step: Callable[..., None], *args: Any) -> None:
        self._steps.append((step, args))
        step(*args)

    def settle(self) -> None:
        """Clocks only lose moments from one round to the next, so this ends."""
        while not self.is_settled:
            self.is_settled = True
            for step, args in self._steps:
                step(*args)

    def new_moment(self) -> int:
        self.moments += 1
        return self.moments - 1

    def now(self, clock: Clock) -> int:
        """The moment of what a clock's owner does next."""
        if clock.moment is None:
            clock.moment = self.new_moment()
            self.do(_add, clock, clock.moment)
        return clock.moment

    def after(self, sources: Iterable[Clock]) -> Clock:
        """A new clock, which knows what these know now."""
        clock, told = Clock(), tuple(sources)
        for source in told:
            source.moment = None
        self.do(_start_from, clock, told)
        return clock
