"""Decides which copies in orchestration need no task, since their source can be made as a view of their target."""

from __future__ import annotations

import bisect
import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.boxes import padded_to
from pypto.ops.enums import ScopeMode
from pypto.ops.footprints import Ranges
from pypto.ops.standard import memory, shapes
from pypto_core import (
    DYNAMIC,
    Aliases,
    Block,
    Function,
    Op,
    Program,
    Target,
    TensorLayout,
    TensorType,
    Value,
    values_in,
    warn,
)

from .coverage import is_filled
from .queries import deep, recipe

_KEEP_STRIDES = (shapes.slice_view, shapes.transposed_view, shapes.ragged_view, prim.subview, prim.view_axes)


class Redirect(NamedTuple):
    """A copy that is left out."""

    copy: Op
    steps: list[Op]
    """The ops that compute its target and offset, which must now run before its source is made."""


def is_copy(op: Op) -> bool:
    return op.definition is memory.copy_into and op["target"].is_tensor and op["source"].is_tensor


def is_returned(copy: Op, function: Function) -> bool:
    """Whether it is the SDK's own copy, into an Out that it has added for a result."""
    return copy.span == function.span


def _is_manual(op: Op) -> bool:
    return op.definition is control.scope and op["mode"] is ScopeMode.MANUAL


def _is_plain(tensor: Value) -> bool:
    return isinstance(tensor.type, TensorType) and tensor.type.layout is TensorLayout.ND and not tensor.type.ragged


def _between(places: Sequence[int], first: int, last: int) -> Sequence[int]:
    return places[bisect.bisect_right(places, first) : bisect.bisect_left(places, last)]


def _any_between(places: Sequence[int], first: int, last: int) -> bool:
    return bisect.bisect_right(places, first) < bisect.bisect_left(places, last)


class _Timeline:
    """Where in one block each tensor is named and accessed, so that no question walks the block again."""

    def __init__(self, block: Block, aliases: Aliases, params: set[Value]) -> None:
        self.ops = block.ops
        self.place = {value: n for n, op in enumerate(block.ops) for value in op.results}
        self.named: dict[Value, list[int]] = collections.defaultdict(list)
        self.accessed: dict[Value, list[int]] = collections.defaultdict(list)
        self.parameter_accesses: list[int] = []
        self.exits = [n for n, op in enumerate(block.ops) if op.definition.ends_loop]
        for n, op in enumerate(block.ops):
            self._name(Block(ops=(op,)).captures(), n, aliases)
            read, written = aliases.accesses(deep(op))
            read.update(*(aliases.roots(inner["predicate"][0]) for inner in deep(op) if inner.args.get("predicate")))
            for root in read | written:
                self.accessed[root].append(n)
            if (read | written) & params:
                self.parameter_accesses.append(n)
        self._name(values_in(block.results), len(block.ops), aliases)

    def _name(self, values: list[Value], place: int, aliases: Aliases) -> None:
        for root in {root for value in values if value.is_tensor for root in aliases.roots(value)}:
            self.named[root].append(place)


class Redirects:
    """`planned` holds, by source, the redirects that no program can tell from the copy."""

    def __init__(self, function: Function, program: Program, target: Target) -> None:
        self.planned: dict[Value, Redirect] = {}
        self._function, self._program, self._target = function, program, target
        self._aliases, self._params, self._ranges = Aliases(function.body), set(function.params), Ranges()
        for op in function.body.walk():
            self._ranges.note(op)
        self._has_manual_scope = any(map(_is_manual, function.body.walk()))
        self._visit(function.body, in_manual_scope=False)

    def _visit(self, block: Block, in_manual_scope: bool) -> None:
        """Outer and later copies come first, so that it is known whether a target has itself become a view."""
        if copies := [n for n, op in enumerate(block.ops) if is_copy(op)]:
            timeline = _Timeline(block, self._aliases, self._params)
            for place in reversed(copies):
                self._plan(timeline, place, in_manual_scope)
        for op in block.ops:
            for region in op.regions:
                self._visit(region, in_manual_scope or _is_manual(op))

    def _plan(self, timeline: _Timeline, last: int, in_manual_scope: bool) -> None:
        copy = timeline.ops[last]
        source, target = copy["source"], copy["target"]
        made, first = source.producer, timeline.place.get(source)
        if first is None or made.definition is not memory.new_tensor:
            return
        if made["init_value"] is not None or made["manual_dep"] or not _is_plain(source):
            return
        if source.dtype is not target.dtype or len(source.shape) > len(target.shape):
            return
        if timeline.named[source][-1] > last or _any_between(timeline.exits, first, last):
            return
        if any(_any_between(timeline.accessed[root], first, last) for root in self._aliases.roots(target)):
            return
        steps = recipe([target, *values_in(copy["offset"])], lambda value: timeline.place.get(value, -1) < first)
        users = [timeline.ops[n] for n in _between(timeline.named[source], first, last)]
        if steps is None or (self._is_reshaped(source, users) and not self._is_dense_window(copy)):
            return
        if doubt := self._doubt(copy, users, _any_between(timeline.parameter_accesses, first, last)):
            if not (in_manual_scope or self._is_ordered_by_hand(target, users)):
                return
            warn(
                f"no inferred edge could order this copy, so as upstream, whatever writes `{source.name}` "
                f"writes straight to `{target.name}`; that differs from a copy if {doubt}",
                copy.span,
            )
        self.planned[source] = Redirect(copy, steps)

    def _doubt(self, copy: Op, users: list[Op], parameters_are_accessed: bool) -> str:
        """What could tell the redirect from the copy, or "" if nothing can."""
        is_argument = self._aliases.roots(copy["target"]) & self._params and not is_returned(copy, self._function)
        if is_argument and parameters_are_accessed:
            return "that overlaps another argument"
        if not self._fits(copy["target"], copy["offset"], copy["source"].shape):
            return "it runs over the edge"
        if not is_filled(copy["source"], self._with_their_scalars(users), self._program, self._target):
            return "an element is left unwritten, or is read first"
        return ""

    @staticmethod
    def _with_their_scalars(users: list[Op]) -> list[Op]:
        """The ops, after those that compute the constants among their scalars."""
        scalars = [value for value in Block(ops=tuple(users)).captures() if value.is_scalar]
        steps = {step: None for value in scalars for step in recipe([value], lambda _: False) or ()}
        return [*steps, *users]

    def _is_ordered_by_hand(self, target: Value, users: list[Op]) -> bool:
        """Whether the tasks that read the target may be waiting for the source's writers by name."""
        if any(root.producer and root.producer.args.get("manual_dep") for root in self._aliases.roots(target)):
            return True
        ops = [op for user in users for op in deep(user)]
        has_task_id = any(result.type == control.TASK_ID for op in ops for result in op.results)
        skips_edges = any(_is_manual(op) or op.args.get("no_dep") or op.args.get("no_dep_args") for op in ops)
        return skips_edges or (self._has_manual_scope and has_task_id)

    def _is_whole(self, tensor: Value) -> bool:
        """Whether it is sure to be dense, and as large as its type says."""
        op = tensor.producer
        if not _is_plain(tensor):
            return False
        if op is None:
            return tensor in self._params and self._function.name == self._program.entry_name
        if op.definition is shapes.reshape:
            return self._is_whole(op["input"])
        return op.definition is memory.new_tensor and tensor not in self.planned

    def _fits(self, tensor: Value, offset: Sequence[Value | int], shape: Sequence[int]) -> bool:
        """Whether a box is sure to lie inside a tensor, which is sure not to be trimmed itself."""
        for start, count, size in zip(offset, padded_to(len(offset), shape, 1), tensor.shape, strict=True):
            band = self._ranges.of(start)
            if band is None or not isinstance(count, int) or DYNAMIC in (count, size):
                return False
            if band.start < 0 or band.stop - 1 + count > size:
                return False
        op = tensor.producer
        if op and op.definition is shapes.slice_view and _is_plain(tensor) and not op["drop_dims"]:
            return self._fits(op["input"], op["offset"], tensor.shape)
        return self._is_whole(tensor) or tensor in self.planned

    def _is_dense_window(self, copy: Op) -> bool:
        target = copy["target"]
        window = padded_to(len(target.shape), copy["source"].shape, 1)
        inner = next((axis + 1 for axis, n in enumerate(window) if n != 1), len(window))
        return self._is_whole(target) and DYNAMIC not in window[inner:] and window[inner:] == target.shape[inner:]

    def _is_reshaped(self, source: Value, users: list[Op]) -> bool:
        """Whether a view is taken of it that a part of a larger tensor may not have."""
        views = self._views(Block(ops=tuple(users)), self._aliases, {source})
        return any(view.definition not in _KEEP_STRIDES for view in views)

    def _views(self, block: Block, aliases: Aliases, roots: set[Value]) -> Iterator[Op]:
        for op in block.walk():
            if op.definition is control.call:
                callee = self._program.functions[op["callee"]]
                pairs = zip(callee.params, op["args"], strict=True)
                if given := {param for param, arg in pairs if param.is_tensor and aliases.roots(arg) & roots}:
                    yield from self._views(callee.body, Aliases(callee.body), given)
            elif any(aliases.roots(op.tensors[n]) & roots for n in op.effects.aliases):
                yield op
