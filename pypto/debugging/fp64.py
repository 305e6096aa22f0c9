"""Computes each tile of a run a second time, with no rounding but that of FP64.

The twin takes the run's own scalars, masks and indices, so the two never go different ways. A cast to an integer rounds
as written, and hands on the error that its operand had.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_core import Array, DataType, Observation, Op, OpDef, Program, Site, Watcher

from ..host.compiled_program import CompiledProgram
from ..ops import primitives as prim
from ..ops.meanings import ON_FLOATS, corner, padded, places
from .gaps import Gap, Lineage, Outcome, StoredLineages, as_fp64, blended, squared_distance
from .replay import Replay, copies_of, parameter_name, written_tensors
from .shadows import TensorShadows, TileShadows, accessed_box
from .writers import flattened, written_by

Values = Callable[[Any], Array]
"""Gives the FP64 numbers that are to stand for an operand."""


def _map(op: Op, of: Values, result: Array, fn: str, args: tuple[Any, ...]) -> Any:
    return ON_FLOATS[fn](*map(of, args))


def _convert(op: Op, of: Values, result: Array, x: Array, dtype: DataType, mode: str) -> Any:
    return of(x) if dtype.is_float else as_fp64(result) + (of(x) - as_fp64(x))


def _reduce(op: Op, of: Values, result: Array, fn: str, x: Array, axis: int, count: int) -> Any:
    part = of(x)[(slice(None),) * axis + (slice(count),)]
    return getattr(part, fn)(axis=axis, keepdims=True) if count > 0 else as_fp64(result)


def _contract(op: Op, of: Values, result: Array, a: Array, b: Array, acc: Any, extent: tuple[int, ...]) -> Any:
    m, n, k = extent
    total = np.zeros(result.shape) if acc is None else of(acc).copy()
    total[:m, :n] += of(a)[:m, :k] @ of(b)[:k, :n]
    return total


def _insert(op: Op, of: Values, result: Array, target: Array, source: Array, offsets: Any, extent: Any) -> Any:
    whole, box = of(target).copy(), accessed_box(target.shape, offsets, extent)
    whole[box] = of(source)[corner(whole[box].shape)]
    return whole


def _scatter(op: Op, of: Values, result: Array, target: Array, indices: Array, source: Array, extent: Any) -> Any:
    whole = of(target).copy()
    whole[places(op, "target", target, indices, extent)] = of(source)[corner(extent)]
    return whole


def _moved(op: Op, of: Values, result: Array, x: Array, *rest: Any) -> Any:
    return op.definition.meaning(op, of(x), *rest)  # type: ignore[attr-defined]


_ROUNDING: dict[OpDef[..., Any], Callable[..., Any]] = {
    prim.map_: _map,
    prim.convert: _convert,
    prim.reduce: _reduce,
    prim.contract: _contract,
}
_MOVING: dict[OpDef[..., Any], Callable[..., Any]] = {
    prim.select: lambda op, of, result, mask, a, b: np.where(mask, of(a), of(b)),
    prim.insert: _insert,
    prim.scatter: _scatter,
    **dict.fromkeys((prim.move, prim.broadcast, prim.reshape, prim.permute, prim.window, prim.take), _moved),
}
_ON_INTEGERS_TOO = (None, "add", "sub", "mul", "neg", "abs", "max", "min", "sum")


class _Twin(NamedTuple):
    """A tile in FP64, where that differs."""

    exact: Array
    lineage: Lineage


def _as_written(operand: Any) -> Array:
    return np.asarray(operand, np.float64)


class _Twins(Observation):
    """The twins of one run's tiles, and of its tensors' elements."""

    def __init__(self, program: Program, args: Sequence[Any], tolerance: float) -> None:
        self._tolerance = tolerance
        self._tiles: TileShadows[_Twin] = TileShadows()
        self._values = TensorShadows(program, args, np.float64)
        self._has_twin = TensorShadows(program, args, bool)
        self._lineages = StoredLineages()

    def watcher(self, op: Op) -> Watcher | None:
        kind = op.definition
        if kind is prim.allocate:
            return functools.partial(self._allocate, op)
        if op.effects.writes:
            return functools.partial(self._write, op)
        if kind in (prim.load, prim.take) and op.tensors:
            return functools.partial(self._read, op)
        rule = _ROUNDING.get(kind) or _MOVING.get(kind)
        if rule is None or not (op.result.dtype.is_float or op.result.dtype.is_integer):
            return None
        if not op.result.dtype.is_float and op.args.get("fn") not in _ON_INTEGERS_TOO:
            return None
        return functools.partial(self._compute, op, rule, kind in _ROUNDING and op.result.dtype.is_float)

    def _exact(self, operand: Any) -> Array:
        twin = self._tiles.get(operand)
        return _as_written(operand) if twin is None else twin.exact

    def _compute(
        self, op: Op, rule: Callable[..., Any], rounds: bool, site: Site, args: Sequence[Any], result: Array
    ) -> None:
        inexact = {id(item): (item, twin) for item in flattened(args) if (twin := self._tiles.get(item))}
        if not (inexact or rounds):
            return

        def with_only(exact_one: Any) -> Array:
            return rule(op, lambda x: self._exact(x) if x is exact_one else _as_written(x), result, *args)  # type: ignore[no-any-return]

        # What the op would give for the operands that it has got tells its own error from theirs.
        unrounded = with_only(None) if rounds else as_fp64(result)
        exact = rule(op, self._exact, result, *args) if inexact else unrounded
        parts = [
            (squared_distance(exact if len(inexact) == 1 else with_only(item), unrounded), twin.lineage)
            for item, twin in inexact.values()
        ]
        own = squared_distance(result, unrounded), Lineage({op.span: 1.0})
        self._keep(op, site, result, exact, blended([*parts, own]))

    def _keep(self, op: Op, site: Site, tile: Array, exact: Array, lineage: Lineage) -> None:
        gap = Gap.of(tile, exact, self._tolerance)
        if gap.error:
            text = f"in {site}, element {gap.worst}, in {op.result.dtype}"
            lineage = lineage.judged(gap.error, self._tolerance, op.span, text, may_heal=op.definition in _ROUNDING)
            self._tiles.set(tile, _Twin(exact, lineage))

    def _allocate(self, op: Op, site: Site, args: Sequence[Any], tensor: Array) -> None:
        self._values.add(op.result.name, tensor)
        self._has_twin.add(op.result.name, tensor)

    def _twin_of(self, tensor: Array, index: Any) -> Array | None:
        """Of the elements at a NumPy index, if any of them has one."""
        if (has_twin := self._has_twin.get(tensor)) is None or not np.count_nonzero(has_twin[index]):
            return None
        return np.where(has_twin[index], self._values.make(tensor)[index], as_fp64(tensor[index]))

    def _read(self, op: Op, site: Site, args: Sequence[Any], result: Array) -> None:
        tensor = args[0]
        if op.definition is prim.take:
            index = places(op, "source", *args)
        else:
            index = accessed_box(tensor.shape, args[1], args[3])
        if (exact := self._twin_of(tensor, index)) is not None:
            lineage = self._lineages.get(self._values.storage_of(tensor)) or Lineage({})
            self._keep(op, site, result, padded(exact, result.shape), lineage)

    def _write(self, op: Op, site: Site, args: Sequence[Any], result: Any) -> None:
        for tensor, index in written_by(op, args):
            tile = args[2] if op.definition is prim.scatter else args[0]
            twin = self._tiles.get(tile) if op.definition in (prim.store, prim.accumulate, prim.scatter) else None
            if twin is None and op.definition is not prim.accumulate:
                if (has_twin := self._has_twin.get(tensor)) is not None:
                    has_twin[index] = False
                continue
            values, has_twin, now = self._values.make(tensor), self._has_twin.make(tensor), as_fp64(tensor[index])
            written, exact = as_fp64(tile[corner(now.shape)]), self._exact(tile)[corner(now.shape)]
            storage = self._values.storage_of(tensor)
            if twin:
                self._lineages.add(storage, squared_distance(written, exact), twin.lineage)
            if op.definition is prim.accumulate:  # the first add onto a plain element is taken as exact
                exact = exact + np.where(has_twin[index], values[index], now - written)
            values[index], has_twin[index] = exact, True

    def outcome(self, name: str, tensor: Array) -> Outcome:
        if (exact := self._twin_of(tensor, ...)) is None:
            return Outcome(name, Gap(0.0, 0.0, ""), None)
        return Outcome(name, Gap.of(tensor, exact), self._lineages.get(self._values.storage_of(tensor)))


def against_fp64(compiled: CompiledProgram, args: Sequence[Any], tolerance: float) -> list[Outcome]:
    """Each output of one run, as written against all in FP64."""
    replay, copies = Replay(compiled), copies_of(args)
    twins = _Twins(replay.program, copies, tolerance)
    replay.observe(copies, twins)
    return [twins.outcome(parameter_name(replay.program, n), copies[n]) for n in written_tensors(compiled)]
