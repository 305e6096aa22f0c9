"""Fetches rows early whose places are read from a tensor, as those of an embedding or a page table are.

No prefetcher can guess such a row, and each costs a whole trip to the memory. So a loop, or a block of a task, also
works out where the load will be some turns later. That cannot fail, and changes no result.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence, Set
from typing import NamedTuple

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.kinds import Index, Tensor
from pypto_core import Block, Builder, Function, Op, Operand, Program, Rewriter, ScalarType, Value, primitive, summarize

from .kernels.tiles import byte_size

_BYTES_AHEAD = 4096
"""About what one core can have on its way. A larger tile is long enough for the CPU's own prefetcher."""
_MOST_TURNS_AHEAD = 8
_MOST_OPS = 200
"""A longer body hides the trip behind its own work."""
_CANNOT_FAIL = ("add", "sub", "mul", "min", "max")
_DIVISIONS = ("floordiv", "mod")


@primitive(reads="source")
def peek(source: Tensor, indices: tuple[Index, ...]) -> Value:
    """An element, or 0 if there is none at this place."""
    return Value(ScalarType(source.dtype))


@primitive(ordered=True)
def fetch(tensor: Tensor, offsets: tuple[Index, ...], shape: tuple[int, ...]) -> None:
    """Start to bring a box into the cache. It may lie anywhere."""


def _can_run_early(op: Op) -> bool:
    if op.definition is prim.scalar and op["fn"] in _DIVISIONS:
        return type(op["args"][1]) is int and op["args"][1] > 0
    if op.definition is prim.scalar:
        return op["fn"] in _CANNOT_FAIL
    is_read = op.definition is prim.get and op["source"].is_tensor
    return (is_read or op.definition is prim.scalar_cast) and op.result.dtype.is_integer


class _Lead(NamedTuple):
    """The ops that lead from a counter, through a tensor, to the offsets of a load."""

    counter: Value
    ops: Sequence[Op]
    load: Op


def _lead_to(load: Op, counter: Value, body: Block, written: Set[Value]) -> _Lead | None:
    """None unless all that the offsets need is known at the start of the body."""
    wanted = {load["tensor"], *(offset for offset in load["offsets"] if isinstance(offset, Value))}
    ops: list[Op] = []
    for op in reversed(list(body.walk())):
        if any(not wanted.isdisjoint(region.params) for region in op.regions):
            return None
        if counter not in op.results and not wanted.isdisjoint(op.results):
            if not _can_run_early(op) or not written.isdisjoint(op.tensors):
                return None
            ops.insert(0, op)
            wanted.update(op.operands)
    varying = {counter}
    for op in ops:
        if not varying.isdisjoint(op.operands):
            if op.definition is prim.get:
                return _Lead(counter, ops, load)
            varying.add(op.result)
    return None


def _leads(counter: Value, body: Block, written: Set[Value]) -> list[_Lead]:
    ops = list(itertools.islice(body.walk(), _MOST_OPS + 1))
    if len(ops) > _MOST_OPS or not any(op.definition is prim.get for op in ops):
        return []
    loads = [op for op in ops if op.definition is prim.load and byte_size(op.result) <= _BYTES_AHEAD]
    return [lead for load in loads if (lead := _lead_to(load, counter, body, written))]


class _Lookahead(Rewriter):
    """Rewrites one kernel. A carry of a loop stands for itself: a wrong guess costs only time."""

    def __init__(self, kernel: Function) -> None:
        super().__init__()
        self.leads: dict[Value, tuple[list[_Lead], int]] = {}
        """By counter, each with its step."""
        if not any(op.definition is prim.get for op in kernel.body.walk()):
            return
        tensors = [param for param in kernel.params if param.is_tensor]
        written = {tensors[n] for n in summarize(kernel.body, tensors).writes}
        for op in kernel.body.walk():
            if op.definition is control.for_ and type(op["step"]) is int:
                self._note(_leads(op.index_params[0], op.regions[0], written), op["step"])
            elif op.definition is prim.block_idx:
                self._note(_leads(op.result, kernel.body, written), 1)

    def _note(self, leads: list[_Lead], step: int) -> None:
        if leads:
            self.leads[leads[0].counter] = leads, step

    def block(self, block: Block) -> Block:
        params = [param.fresh() for param in block.params]
        self.replacements.update(zip(block.params, params, strict=True))
        with Builder() as builder:
            for old, new in zip(block.params, params, strict=True):
                self._look_ahead(old, new)
            results = self.splice(block, params)
        return builder.block(params, results)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        results = self.keep(op)
        for old, new in zip(op.results, results, strict=True):
            self._look_ahead(old, new)
        return results

    def _look_ahead(self, counter: Value, now: Value) -> None:
        leads, step = self.leads.get(counter, ((), 0))
        for _, ops, load in leads:
            turns = min(_BYTES_AHEAD // byte_size(load.result), _MOST_TURNS_AHEAD)
            later = Rewriter()
            later.replacements = self.replacements | {counter: scalars.apply("add", now, turns * step)}
            for op in ops:
                args = {name: later.substitute(arg) for name, arg in op.args.items()}
                later.replacements[op.result] = (peek if op.definition is prim.get else op.definition)(**args)
            fetch(later.substitute(load["tensor"]), later.substitute(load["offsets"]), load.result.shape)


def with_lookahead(program: Program) -> Program:
    def rewritten(function: Function) -> Function:
        if not function.func_type.is_kernel:
            return function
        lookahead = _Lookahead(function)
        return lookahead.function(function) if lookahead.leads else function

    return program.with_functions([rewritten(function) for function in program.functions.values()])
