"""Finds the blocks of a task, the tasks of a loop, or the turns of a kernel's loop, that differ only in one number."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto_core import Block, DataType, Function, Liveness, Op, Operand, Program, Value

from .numbers import numbers_in


class Neighbours(NamedTuple):
    """They come in rows, along which the kernel's scalar `number` goes up through `row`."""

    number: Value
    row: range
    alike: range
    """The start of the row that may be merged: all of it, or all but a last tile, which is often short."""
    total: int
    """In all rows together, at least."""
    source: Value
    """The parameter or the index that `number` is, or is the remainder or the quotient of."""
    apart: int = 1
    """The divisor, if it is the quotient: so many blocks lie from one neighbour to the next."""
    steady: Mapping[Operand, int] = MappingProxyType({})
    """Parameters that change only after those that are alike."""


def indices_of(loop: Op) -> range | None:
    """None unless it is a `for` with literal bounds."""
    if loop.definition is not control.for_:
        return None
    bounds = loop["start"], loop["stop"], loop["step"]
    return (
        range(*bounds) if all(type(bound) is int and abs(bound) < 1 << 31 for bound in bounds) and bounds[2] else None
    )


def _launches(block: Block, around: Sequence[Op]) -> Iterator[tuple[Op, Sequence[Op]]]:
    """Each call, with the loops and branches around it."""
    for op in block.ops:
        if op.definition is control.call:
            yield op, around
        for region in op.regions:
            yield from _launches(region, around if op.definition is control.scope else [*around, op])


def _starts_of(row: range) -> list[range]:
    return [start for start in (row, row[:-1]) if len(start) > 1]


def _taken_apart(index: Value, indices: range, block: Block) -> tuple[Value, Value, int] | None:
    """Its quotient, its remainder and their divisor, if that is all that it is used for: it stands for two loops."""
    users = Liveness(block).users(index)
    by_function = {op["fn"]: op for op in users if op and op.definition is prim.scalar and op["args"][0] is index}
    if len(users) != 2 or by_function.keys() != {"floordiv", "mod"} or indices != range(len(indices)):
        return None
    divisor, other = (op["args"][1] for op in by_function.values())
    if type(divisor) is int and divisor == other and divisor > 0 and len(indices) % divisor == 0:
        return by_function["floordiv"].result, by_function["mod"].result, divisor
    return None


def _of_blocks(kernel: Function, blocks: int) -> Iterator[Neighbours]:
    indices = [op.result for op in kernel.body.ops if op.definition is prim.block_idx]
    if len(indices) != 1 or sum(op.definition is prim.block_idx for op in kernel.body.walk()) != 1:
        return
    (block,) = indices
    rows = [(block, range(blocks), 1)]
    if parts := _taken_apart(block, range(blocks), kernel.body):
        quotient, remainder, divisor = parts
        rows = [(remainder, range(divisor), 1), (quotient, range(blocks // divisor), divisor)]
    for number, row, apart in rows:
        yield from (Neighbours(number, row, alike, blocks, block, apart) for alike in _starts_of(row))


def _counters(loop: Op, launch: Op) -> list[tuple[Value, range]]:
    """Of a loop that does nothing but launch. That is needed, since the work of later tasks is done earlier."""
    indices, inside = indices_of(loop), list(loop.regions[0].walk())
    is_bare = all(op is launch or op.definition in (prim.scalar, control.scope) or indices_of(op) for op in inside)
    if not indices or not is_bare or any(op.results for op in (loop, *inside) if op.definition is not prim.scalar):
        return []
    (index,) = loop.index_params
    if parts := _taken_apart(index, indices, loop.regions[0]):
        quotient, remainder, divisor = parts
        return [(remainder, range(divisor)), (quotient, range(len(indices) // divisor))]
    return [(index, indices)]


def _of_tasks(kernel: Function, launch: Op, loop: Op, total: int) -> Iterator[Neighbours]:
    for counter, indices in _counters(loop, launch):
        dependent: set[Operand] = {counter}
        for op in loop.regions[0].walk():
            if not dependent.isdisjoint(op.operands):
                dependent.update(op.results)
        args = {param: arg for param, arg in zip(kernel.params, launch["args"], strict=True) if arg in dependent}
        if sum(operand in dependent for operand in launch.operands) != len(args):
            continue
        if any(param.dtype is not DataType.INDEX for param in args):
            continue
        for alike in _starts_of(indices):
            numbers = numbers_in(loop.regions[0], counter, alike, given={})
            steady: dict[Operand, int] = {p: numbers.steady[arg] for p, arg in args.items() if arg in numbers.steady}
            varying = [param for param in args if param not in steady]
            line = numbers.lines.get(args[varying[0]]) if len(varying) == 1 else None
            if line and line.slope * indices.step > 0:
                first, step = line.at(indices.start), line.slope * indices.step
                row = range(first, first + len(indices) * step, step)
                yield Neighbours(varying[0], row, row[: len(alike)], total, varying[0], steady=steady)


def turns_of(loop: Op) -> list[Neighbours]:
    """For a loop within a kernel."""
    indices = indices_of(loop)
    if not indices or indices.step < 0 or loop.results:
        return []
    (index,) = loop.index_params
    return [Neighbours(index, indices, alike, len(indices), index) for alike in _starts_of(indices)]


def neighbours_by_kernel(program: Program) -> dict[str, list[Neighbours]]:
    """For the kernels that one line launches."""
    launches = collections.defaultdict(list)
    for function in program.functions.values():
        for launch, around in _launches(function.body, ()):
            launches[launch["callee"]].append((launch, around))
    found = {}
    for name, ((launch, around), *others) in launches.items():
        kernel, blocks = program.functions[name], 1 if launch["core_num"] is None else launch["core_num"]
        if others or not kernel.func_type.is_kernel or type(blocks) is not int:
            continue
        parallel = [loop for loop in around[:-1] if loop.args.get("kind") == "parallel"]
        tasks = math.prod(len(indices_of(loop) or [0]) for loop in [*parallel, *around[-1:]])
        found[name] = list(_of_blocks(kernel, blocks))
        for loop in reversed(around):
            found[name] += _of_tasks(kernel, launch, loop, blocks * tasks)
    return found
