"""Remembers the dispatches of a worker's calls. A model's steps differ only in data, which the host cannot read."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from pypto_core import Array, Dispatch, Memory, Placement
from pypto_tasks.regions import address_of, view_at

_MAX_LISTINGS = 64
_MAX_DISPATCHES = 4096

DomainFor = Callable[[tuple[int, ...], int], Memory]


class _Part(NamedTuple):
    """A view of one of the call's arrays, which may lie elsewhere in the next call."""

    argument: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]


class _Listing(NamedTuple):
    dispatches: list[tuple[Dispatch, list[_Part | Placement | int | float]]]
    """Each without its arguments, and those. It keeps none of the user's arrays alive."""
    domains: set[Memory]


class _Arrays:
    """Where the arrays among a call's dense arguments lie."""

    def __init__(self, bound: Sequence[Any]) -> None:
        self._bound = bound
        self._starts = {n: address_of(arg) for n, arg in enumerate(bound) if isinstance(arg, np.ndarray)}

    def overlap(self) -> bool:
        ranges = sorted((start, start + self._bound[n].nbytes) for n, start in self._starts.items())
        return any(start < end for (_, end), (start, _) in itertools.pairwise(ranges))

    def part_for(self, view: Array) -> _Part | None:
        """None for a tensor that the host function has created, which each call must get anew."""
        address = address_of(view)
        for n, start in self._starts.items():
            if start <= address < start + self._bound[n].nbytes:
                return _Part(n, address - start, view.shape, view.strides, view.dtype)
        return None

    def view_of(self, part: _Part) -> Array:
        address, owner = self._starts[part.argument] + part.offset, self._bound[part.argument]
        return view_at(address, part.shape, part.strides, part.dtype, owner=owner)


def _outline(arg: object) -> Hashable:
    """All of an argument that its dispatches depend on. A resident tensor counts as itself."""
    if isinstance(arg, np.ndarray):
        return tuple(arg.shape)
    return repr(arg) if isinstance(arg, int | float) else arg


def _listing(dispatches: Sequence[Dispatch], arrays: _Arrays) -> _Listing | None:
    listing = _Listing([], set())
    for dispatch in dispatches:
        args: list[Any] = [arrays.part_for(arg) if isinstance(arg, np.ndarray) else arg for arg in dispatch.args]
        if any(arg is None for arg in args):
            return None
        listing.dispatches.append((attrs.evolve(dispatch, args=()), args))
        listing.domains.update(arg.memory for arg in args if isinstance(arg, Placement) and arg.memory.is_domain)
    return listing


class Listings:
    """Those of the latest calls. Arguments that share memory give other edges, so such a call is always listed anew."""

    def __init__(self) -> None:
        self._known: dict[Hashable, _Listing] = {}

    def dispatches(
        self, kind: Hashable, bound: Sequence[Any], domain_for: DomainFor, list_anew: Callable[[], list[Dispatch]]
    ) -> list[Dispatch]:
        """`kind` stands for all that `list_anew` depends on, beside the arguments."""
        arrays, key = _Arrays(bound), (kind, *map(_outline, bound))
        if arrays.overlap():
            return list_anew()
        known = self._known.get(key)
        if known and all(domain_for(memory.devices, memory.size) == memory for memory in known.domains):
            return [
                attrs.evolve(dispatch, args=[arrays.view_of(arg) if isinstance(arg, _Part) else arg for arg in args])
                for dispatch, args in known.dispatches
            ]
        dispatches = list_anew()
        if len(dispatches) <= _MAX_DISPATCHES and (listing := _listing(dispatches, arrays)):
            self._known[key] = listing
            if len(self._known) > _MAX_LISTINGS:
                del self._known[next(iter(self._known))]
        return dispatches
