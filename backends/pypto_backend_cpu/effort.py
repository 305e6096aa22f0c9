"""Which kernels are not worth the optimiser's time: those that are next to nothing of any run of their program.

However often the program is called, it then loses only a part of that share. The costs here are rough, and err towards
optimising: a kernel's own code counts in full, and the whole run only with what is sure to happen.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator
from typing import NamedTuple

from pypto.ops import control, primitives
from pypto_core import Block, Function, Op, Operand, Program

_NEGLIGIBLE_SHARE = 0.02
# In nanoseconds, on one core:
_OP = 3.0
_ELEMENT = 0.1
_MULTIPLY_ADD = 0.01


class _Range(NamedTuple):
    """How often something happens, or how long it takes."""

    least: float
    most: float

    def times(self, other: _Range) -> _Range:
        return _Range(self.least * other.least, self.most * other.most if self.most and other.most else 0)


_ONCE, _PERHAPS, _UNKNOWN = _Range(1, 1), _Range(0, 1), _Range(0, math.inf)


def negligible_kernels(program: Program) -> set[str]:
    """The names of kernels whose generated code, all together, takes at most a fiftieth of a run."""
    own_time: dict[str, float] = {}
    whole_time = 0.0
    for name, blocks in _blocks_by_kernel(program).items():
        time = _time_of(program.functions[name]).times(blocks)
        own_time[name] = time.most
        whole_time += time.least
    found, allowed = set(), _NEGLIGIBLE_SHARE * whole_time
    for name in sorted(own_time, key=own_time.__getitem__):
        allowed -= own_time[name]
        if allowed >= 0:
            found.add(name)
    return found


def _blocks_by_kernel(program: Program) -> dict[str, _Range]:
    found: dict[str, _Range] = collections.defaultdict(lambda: _Range(0, 0))

    def visit(function: Function, calls: _Range) -> None:
        for op, runs in _runs(function.body, calls):
            if op.definition is not control.call:
                continue
            callee = program.functions[op["callee"]]
            if callee.func_type.is_kernel:
                blocks, before = runs.times(_count(op["core_num"])), found[callee.name]
                found[callee.name] = _Range(before.least + blocks.least, before.most + blocks.most)
            else:
                visit(callee, runs)

    visit(program.entry, _ONCE)
    return found


def _time_of(kernel: Function) -> _Range:
    """Of one block: the least that all of it takes, and the most that its generated code does."""
    least = most = 0.0
    for op, runs in _runs(kernel.body, _ONCE):
        if op.definition is primitives.contract:  # the support library's work, which is always optimised
            least += runs.least * _MULTIPLY_ADD * math.prod(_count(extent).least for extent in op["extent"])
            elements = 0
        elif op.definition is primitives.load or op.regions:
            elements = 0
        else:
            elements = max((math.prod(tile.shape) for tile in (*op.operands, *op.results) if tile.is_tile), default=0)
        most += runs.times(_Range(0, _OP + _ELEMENT * elements)).most
        least += runs.least * _ELEMENT * elements / 4
    return _Range(least, most)


def _count(number: Operand | None) -> _Range:
    if number is None:
        return _ONCE
    return _Range(max(number, 0), max(number, 0)) if isinstance(number, int) else _UNKNOWN


def _runs(block: Block, runs: _Range) -> Iterator[tuple[Op, _Range]]:
    """Each op at any depth, with how often it runs."""
    for op in block.ops:
        yield op, runs
        for region in op.regions:
            yield from _runs(region, runs.times(_runs_of_region(op)))


def _runs_of_region(op: Op) -> _Range:
    if op.definition.runs_once:
        return _ONCE if len(op.regions) == 1 else _PERHAPS
    if op.definition is control.for_:
        start, stop, step = op["start"], op["stop"], op["step"]
        if all(isinstance(bound, int) for bound in (start, stop, step)) and step:
            return _count(-((start - stop) // step))
    return _UNKNOWN
