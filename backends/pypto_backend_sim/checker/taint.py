"""How garbage moves through tiles and scalars, element by element. Sound values carry nothing, and cost nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pypto.ops import primitives as prim
from pypto.ops.meanings import corner, padded
from pypto_core import Array, Op, Value


class Tainted:
    """A tile with garbage in it. `origins` has its shape, and is 0 where an element is sound."""

    __slots__ = ("data", "origins")

    def __init__(self, data: Array, origins: Array) -> None:
        self.data, self.origins = data, origins

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def __getattr__(self, name: str) -> Any:  # pipes and arrays of task ids look at the data only
        return getattr(self.data, name)


class TaintedInt(int):
    """An integer that is garbage."""

    origin: int


class TaintedFloat(float):
    """A float that is garbage."""

    origin: int


TAINTED = (Tainted, TaintedInt, TaintedFloat)


def is_any(origins: Array) -> bool:
    """Garbage tends to lie at the end, in the padding."""
    return bool(origins.size and (origins.flat[-1] or np.count_nonzero(origins)))


def tile(data: Array, origins: Array | None) -> Array | Tainted:
    if origins is None or not is_any(origins):
        return data
    return Tainted(data, origins if origins.shape == data.shape else np.broadcast_to(origins, data.shape))


def scalar(number: int | float, origin: int) -> int | float:
    if not origin:
        return number
    tainted = TaintedFloat(number) if isinstance(number, float) else TaintedInt(number)
    tainted.origin = origin
    return tainted


def plain(arg: Any) -> Any:
    kind = type(arg)
    if kind is tuple:
        return tuple(map(plain, arg))
    if kind is Tainted:
        return arg.data
    if kind is TaintedInt:
        return int(arg)
    return float(arg) if kind is TaintedFloat else arg


def results(op: Op, outcome: Any, origins: Array) -> Any:
    """What a meaning returned, with this garbage in each of the op's tiles and scalars."""
    if len(op.results) == 1:
        return _spoiled(op.result, outcome, origins)
    return tuple(_spoiled(value, item, origins) for value, item in zip(op.results, outcome or (), strict=True))


def _spoiled(value: Value, item: Any, origins: Array) -> Any:
    if value.is_tensor:
        return item
    return scalar(item, int(origins)) if value.is_scalar else tile(item, origins)


def origins_of(arg: Any) -> Array:
    """For a tile, an array of its shape; for a scalar, a 0-d one."""
    if type(arg) is Tainted:
        return arg.origins
    return np.full(getattr(arg, "shape", ()), getattr(arg, "origin", 0), np.uint8)


def _any_of(args: Any) -> Array:
    return functools.reduce(
        np.maximum, [origins_of(arg) for arg in args if type(arg) in TAINTED], np.zeros((), np.uint8)
    )


def _moved(op: Op, x: Any, *rest: Any) -> Array:
    """The origins go where the elements go."""
    return op.definition.meaning(op, origins_of(x), *plain(rest))  # type: ignore[attr-defined, no-any-return]


def _selected(op: Op, mask: Any, a: Any, b: Any) -> Array:
    return np.maximum(origins_of(mask), np.where(plain(mask), origins_of(a), origins_of(b)))


def _reduced(op: Op, fn: str, x: Any, axis: int, count: int) -> Array:
    counted = origins_of(x)[(slice(None),) * axis + (slice(count),)]
    return counted.max(axis=axis, keepdims=True, initial=0)  # type: ignore[no-any-return]


def _contracted(op: Op, a: Any, b: Any, acc: Any, extent: tuple[int, ...]) -> Array:
    m, n, k = extent
    origins = np.zeros(op.result.shape, np.uint8) if acc is None else origins_of(acc).copy()
    computed = origins[:m, :n]
    if type(a) is Tainted:
        np.maximum(computed, a.origins[:m, :k].max(axis=1, keepdims=True, initial=0), out=computed)
    if type(b) is Tainted:
        np.maximum(computed, b.origins[:k, :n].max(axis=0, keepdims=True, initial=0), out=computed)
    return origins


def _recast(op: Op, x: Any, dtype: Any) -> Array:
    per_byte = np.repeat(origins_of(x), x.itemsize, axis=-1)
    return per_byte.reshape(*op.result.shape, -1).max(axis=-1)  # type: ignore[no-any-return]


def _taken(op: Op, source: Any, indices: Any, extent: Any) -> Array:
    used = padded(origins_of(indices)[corner(extent)], indices.shape)
    return np.maximum(_moved(op, source, indices, extent), used)


def _scattered(op: Op, target: Any, indices: Any, source: Any, extent: Any) -> Array:
    """An index that is garbage could name any element."""
    misplaced = origins_of(indices)[corner(extent)].max(initial=0)
    return np.maximum(_moved(op, target, indices, origins_of(source), extent), misplaced)  # type: ignore[no-any-return]


def any_origin(arg: Any) -> int:
    """The origin of some garbage in an argument, or in a tuple of them, or 0 if there is none."""
    if type(arg) is tuple:
        return max(map(any_origin, arg), default=0)
    return int(origins_of(arg).max(initial=0)) if type(arg) in TAINTED else 0


def _anywhere(op: Op, *args: Any) -> Array:
    return np.asarray(any_origin(args), np.uint8)


class Propagation(NamedTuple):
    """How one op hands garbage from its operands to its result."""

    origins: Callable[..., Array]
    addresses: tuple[str, ...] = ()
    """The parameters in which garbage is a finding."""
    use: str = "an address"


_EVERYWHERE = Propagation(_anywhere)
_ELEMENTWISE = Propagation(lambda op, x, *_: origins_of(x))

_RULES: dict[Any, Propagation] = {
    prim.map_: Propagation(lambda op, fn, args: _any_of(args)),
    prim.convert: _ELEMENTWISE,
    prim.fill: _ELEMENTWISE,
    prim.select: Propagation(_selected),
    prim.reduce: Propagation(_reduced, ("count",)),
    prim.contract: Propagation(_contracted, ("extent",)),
    prim.argsort: Propagation(lambda op, x: origins_of(x).max(axis=-1, keepdims=True)),
    prim.bitcast: Propagation(_recast),
    prim.window: Propagation(_moved, ("offsets",)),
    prim.take: Propagation(_taken, ("extent",)),
    prim.scatter: Propagation(_scattered, ("extent",)),
    prim.get: Propagation(lambda op, source, place: origins_of(source)[plain(place)], ("indices",)),
    prim.require: Propagation(_anywhere, ("condition",), "a condition"),
    prim.subview: Propagation(_EVERYWHERE.origins, ("offsets", "shape", "extent")),
    prim.view_shape: Propagation(_EVERYWHERE.origins, ("shape",)),
    **dict.fromkeys((prim.move, prim.broadcast, prim.reshape, prim.permute), Propagation(_moved)),
}


def rule_for(op: Op) -> Propagation:
    """Of a scalar op, or a plugin's primitive, nothing is known: any garbage spoils all of its result."""
    return _RULES.get(op.definition, _EVERYWHERE)
