"""How far one array is from another, and the lines that a distance comes from."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from pypto_core import Array, Span

_HUGE = 1e100
"""Stands for an infinite distance, so that distances can still be squared, added and divided."""

_MASK = 1e18
"""A magnitude from here on is taken for a mask, beside which no error would show."""


def as_fp64(array: Array) -> Array:
    return array.astype(np.float64, copy=False)


def rounding_step(dtype: np.dtype[Any]) -> float:
    """The distance from 1 to the next number of a float type."""
    return float(ml_dtypes.finfo(dtype).eps)  # type: ignore[no-untyped-call, unused-ignore]


def number_text(number: Any) -> str:
    return str(number) if isinstance(number, np.integer) else f"{float(number):.7g}"


def placed(span: Span | None, text: str) -> str:
    return f"{span}: {text}\n{span.excerpt()}".rstrip() if span else text


def distances(actual: Array, reference: Array) -> Array:
    """Equal infinities, and two NaNs, are at no distance."""
    a, b = as_fp64(actual), as_fp64(reference)
    with np.errstate(all="ignore"):
        found: Array = np.abs(a - b)
    if not found.max(initial=0) < _HUGE:
        found = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.fmin(found, _HUGE))
    return found


def squared_distance(actual: Array, reference: Array) -> float:
    flat = distances(actual, reference).ravel()
    return float(flat @ flat)


class Gap(NamedTuple):
    """Between two arrays of one shape."""

    error: float
    """The greatest distance, as a share of the reference's greatest magnitude, masks aside."""
    squares: float
    """The sum of the squared distances."""
    worst: str
    """The element at that distance, and both its values."""

    @classmethod
    def of(cls, actual: Array, reference: Array, tolerance: float = 0.0) -> Gap:
        """`worst` is filled in only past the tolerance."""
        found = distances(actual, reference)
        if not (greatest := float(found.max(initial=0))):
            return cls(0.0, 0.0, "")
        magnitudes = np.abs(as_fp64(reference))
        counts = (magnitudes < _MASK) | ((found > 0) & (magnitudes < np.inf))
        error = greatest / (float(magnitudes.max(initial=0, where=counts)) or greatest)
        error, worst = np.inf if greatest == _HUGE else error, ""
        if error > tolerance:
            place = np.unravel_index(found.argmax(), found.shape)
            worst = f"{list(map(int, place))} is {number_text(actual[place])}, not {number_text(reference[place])}"
        return cls(error, float(found.ravel() @ found.ravel()), worst)


class Parting(NamedTuple):
    """An op whose result is past the tolerance, though its operands are within it. The least is the first."""

    number: int
    span: Span | None
    text: str
    hint: str = ""
    """Another line that may be the cause."""


_numbers = itertools.count()


def new_parting(span: Span | None, text: str) -> Parting:
    return Parting(next(_numbers), span, text)


class Lineage(NamedTuple):
    """Where the error of a tile or a tensor comes from."""

    shares: Mapping[Span | None, float]
    """Of the squared error, by line. They add up to 1."""
    parting: Parting | None = None
    """From where on it has been past the tolerance without a break. An error that has healed has none."""
    onset: Parting | None = None
    """Where it has begun, however small. It is left out against FP64, where that is the first op that rounds."""

    def judged(self, error: float, tolerance: float, span: Span | None, text: str, *, may_heal: bool = True) -> Lineage:
        """The same for a result with this error. Data that is only moved, perhaps beside greater data, cannot heal."""
        if error <= tolerance:
            return self._replace(parting=None) if may_heal else self
        return self if self.parting else self._replace(parting=new_parting(span, text))

    def begun(self, span: Span | None, text: str) -> Lineage:
        """The same for a result that differs."""
        return self if self.onset else self._replace(onset=new_parting(span, text))


def blended(parts: Iterable[tuple[float, Lineage]]) -> Lineage:
    """The lineage of an error that has these parts, each with its weight."""
    weights: dict[Span | None, float] = collections.defaultdict(float)
    partings, onsets = [], []
    for weight, lineage in parts:
        partings += [lineage.parting] if lineage.parting else []
        onsets += [lineage.onset] if lineage.onset else []
        for span, share in lineage.shares.items():
            weights[span] += weight * share
    total = sum(weights.values())
    shares = {span: weight / total for span, weight in weights.items() if weight > total * 1e-9}
    return Lineage(shares, min(partings, default=None), min(onsets, default=None))


class StoredLineages:
    """The lineage of each tensor as a whole: that of all which was stored in it."""

    def __init__(self) -> None:
        self._stored: dict[object, tuple[float, Lineage]] = {}

    def add(self, tensor: object, weight: float, lineage: Lineage) -> None:
        before = self._stored.get(tensor, (0.0, Lineage({})))
        self._stored[tensor] = before[0] + weight, blended([before, (weight, lineage)])

    def get(self, tensor: object) -> Lineage | None:
        return self._stored[tensor][1] if tensor in self._stored else None


class Outcome(NamedTuple):
    """How one output differs between two ways to run."""

    name: str
    gap: Gap
    lineage: Lineage | None
