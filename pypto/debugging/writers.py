"""Which store has last written each element of a run's tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_core import Array, Observation, Op, Program, Site, Span, Watcher

from ..ops import primitives as prim
from ..ops.meanings import places
from .shadows import TensorShadows, accessed_box


def written_by(op: Op, args: Sequence[Any]) -> list[tuple[Array, Any]]:
    """Each tensor that an op has written, and a NumPy index of the elements. Of a plugin's op, that is all of them."""
    found: list[tuple[Array, Any]]
    if op.definition in (prim.store, prim.accumulate):
        _, tensor, offsets, extent = args
        found = [(tensor, accessed_box(tensor.shape, offsets, extent))]
    elif op.definition is prim.put:
        found = [(args[0], tuple(slice(n, n + 1) for n in args[1]))]
    elif op.definition is prim.scatter:
        found = [(args[0], places(op, "target", args[0], args[1], args[3]))]
    else:
        declared, given = (flattened(items) for items in (tuple(op.args.values()), args))
        written = [op.tensors[n] for n in op.effects.writes]
        found = [(item, ...) for value, item in zip(declared, given, strict=True) if any(value is w for w in written)]
    return [(tensor, index) for tensor, index in found if tensor.size]


def flattened(args: Sequence[Any]) -> list[Any]:
    """Arguments, with the items of each tuple in its place."""
    return [item for arg in args for item in (flattened(arg) if type(arg) is tuple else (arg,))]


class Write(NamedTuple):
    """One run of one store."""

    span: Span | None
    site: Site


class Writers(Observation):
    """`numbers.get(tensor)` gives, for each element, the place in `writes` of its last write. 0 stands for none."""

    def __init__(self, program: Program, args: Sequence[Any]) -> None:
        self.numbers = TensorShadows(program, args, np.int32)
        self.writes = [Write(None, Site(0, ""))]

    def watcher(self, op: Op) -> Watcher | None:
        if op.definition is prim.allocate:
            return lambda site, args, tensor: self.numbers.add(op.result.name, tensor)
        return functools.partial(self._note, op) if op.effects.writes else None

    def _note(self, op: Op, site: Site, args: Sequence[Any], result: Any) -> None:
        for tensor, index in written_by(op, args):
            self.numbers.make(tensor)[index] = len(self.writes)
        self.writes.append(Write(op.span, site))
