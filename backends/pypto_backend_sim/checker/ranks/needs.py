"""The rule for what a wait learns: only the moments that come before every way in which it can pass."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol


class Condition(NamedTuple):
    """What a wait asks of its cell."""

    comparison: str
    expected: int

    def holds(self, value: int) -> bool:
        return value == self.expected if self.comparison == "eq" else value >= self.expected


class Option(Protocol):
    """A change of the cell that may or may not have come when the wait passes."""

    is_set: bool
    amount: int

    @property
    def told(self) -> int:
        """The moments that come before it, as bits."""


def needed_moments(condition: Condition, value: int, options: Sequence[Option]) -> int:
    """`value` is the cell as far as the waiter knows it, and the options are in the order of this run.

    A set is ordered with every other change, or that is a race. So each set begins a way of its own to pass.
    """
    ways = [
        before | moments
        for before, start, adds in _from_each_set(value, options)
        if (moments := _needed_of_adds(condition, start, adds)) is not None
    ]
    return functools.reduce(operator.and_, ways) if ways else 0


def _from_each_set(value: int, options: Sequence[Option]) -> Iterator[tuple[int, int, list[Option]]]:
    before, adds = 0, list[Option]()
    for option in options:
        if option.is_set:
            yield before, value, adds
            before, value, adds = option.told, option.amount, []
        else:
            adds.append(option)
    yield before, value, adds


def _needed_of_adds(condition: Condition, value: int, adds: Sequence[Option]) -> int | None:
    """A moment is needed if the adds that do not follow it fall short. None if all of them together do."""
    if condition.holds(value):
        return 0
    gap = condition.expected - value
    helpful = [add for add in adds if add.amount * gap > 0]
    spare = sum(abs(add.amount) for add in helpful) - abs(gap)
    if spare < 0:
        return None
    if all(abs(add.amount) > spare for add in helpful):
        return functools.reduce(operator.or_, (add.told for add in helpful))
    totals = _Totals()
    for add in helpful:
        totals.add(add.told, abs(add.amount))
    return totals.above(spare)


class _Totals:
    """A number for every moment at once: `_digits[n]` has the moments whose number has bit n set."""

    def __init__(self) -> None:
        self._digits: list[int] = []

    def add(self, moments: int, amount: int) -> None:
        place, carry = 0, 0
        while carry or amount >> place:
            if place == len(self._digits):
                self._digits.append(0)
            digit, term = self._digits[place], moments if amount >> place & 1 else 0
            self._digits[place], carry = digit ^ term ^ carry, digit & term | carry & (digit ^ term)
            place += 1

    def above(self, limit: int) -> int:
        """The moments whose number is greater."""
        if limit.bit_length() > len(self._digits):
            return 0
        greater, equal = 0, -1
        for place, digit in reversed(list(enumerate(self._digits))):
            if limit >> place & 1:
                equal &= digit
            else:
                greater |= equal & digit
                equal &= ~digit
        return greater
