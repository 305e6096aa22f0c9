"""Watches a primitive that touches tensors, and of which only its declared effects are known: a plugin's.

It may touch any element of a tensor that it reads or writes, and any garbage that it is given spoils all that it makes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pypto.ops.externals import external
from pypto_core import Array, Op, Value

from ..machine import Meaning
from . import taint
from .memory import bits
from .races import READ, WRITE
from .watch import Box, Watch


def _tensors(declared: Any, given: Any) -> Iterator[Array]:
    """The arrays among an op's arguments, in the order of `op.tensors`."""
    if isinstance(declared, tuple):
        for inner, item in zip(declared, given, strict=True):
            yield from _tensors(inner, item)
    elif isinstance(declared, Value) and declared.is_tensor:
        yield given


def _with_tensors(declared: Any, given: Any, arrays: Iterator[Array]) -> Any:
    """The same arguments, with other arrays for the tensors."""
    if isinstance(declared, tuple):
        return tuple(_with_tensors(inner, item, arrays) for inner, item in zip(declared, given, strict=True))
    return next(arrays) if isinstance(declared, Value) and declared.is_tensor else given


def _whole(tensor: Array) -> Box:
    return tuple(slice(0, extent) for extent in tensor.shape)


def _trial(context: Any, op: Op, meaning: Meaning, args: Sequence[Any], tensors: list[Array]) -> dict[int, Array]:
    """Runs the op on copies, in which each tensor that it only writes is inverted, and gives the elements that change.

    A value that it writes differs from the real element or from the inverted one, so it shows in one of the two runs.
    """
    only_written = op.effects.writes - op.effects.reads
    if op.effects.ordered or not only_written:  # an ordered op must not run twice
        return {}
    copies = [tensor.copy() if n in op.effects.writes else tensor for n, tensor in enumerate(tensors)]
    for n in only_written:
        bits(copies[n])[...] = ~bits(tensors[n])
    meaning(context, *_with_tensors(tuple(op.args.values()), args, iter(copies)))
    return {n: bits(copies[n]) != ~bits(tensors[n]) for n in only_written}


def run_by_effects(watch: Watch, context: Any, op: Op, meaning: Meaning, args: tuple[Any, ...]) -> Any:
    """Run the op's meaning, and tell the watch what it may have done."""
    tensors = list(_tensors(tuple(op.args.values()), args))
    views = {n: watch.memory.view(tensor) for n, tensor in enumerate(tensors) if tensor.size}
    origin = taint.any_origin(args)
    for n, view in views.items():
        if n in op.effects.reads:
            watch.touch(context, op, READ, view, _whole(view.array))
            if (garbage := view.garbage(_whole(view.array))) is not None:
                origin = max(origin, int(garbage.max()))
        if n in op.effects.writes:
            watch.touch(context, op, WRITE, view, _whole(view.array))

    if op.definition is external:  # such kernels take workspaces and padded inputs, and read only what was written
        origin = 0
    args = taint.plain(args)
    changed_in_trial = _trial(context, op, meaning, args, tensors)
    before = {n: bits(tensors[n]).copy() for n in changed_in_trial}
    outcome = meaning(context, *args)

    for n in op.effects.writes & views.keys():
        written = np.ones(tensors[n].shape, bool)
        if n in changed_in_trial:
            written = changed_in_trial[n] | (bits(tensors[n]) != before[n])
        origins = np.full(np.count_nonzero(written), origin, np.uint8)
        watch.written(op, views[n], written, _whole(tensors[n]), origins)
    return taint.results(op, outcome, np.asarray(origin, np.uint8))
