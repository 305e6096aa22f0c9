"""Finds the blocks of a task, the tasks of a loop, or the turns of a kernel's loop, that differ only in one number."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto_core import Block, DataType, Function, Op, Operand, Program, Value


class Neighbours(NamedTuple):
    """They come in rows, along which the kernel's scalar `number` goes up from `first` by `step`."""

    number: Value
    first: int
    step: int
    in_a_row: int
    total: int
    """In all rows together, at least."""
    source: Value
    """The parameter or the index that `number` is, or is the remainder or the quotient of."""
    apart: int = 1
    """The divisor, if it is the quotient: so many blocks lie from one neighbour to the next."""


class Line(NamedTuple):
    """`slope * x + offset`."""

    slope: int
    offset: int


def lines_in(block: Block, x: Value) -> dict[Operand, Line]:
    """The scalars that are made of `x` and literals alone, by sums and constant multiples."""
    lines: dict[Operand, Line] = {x: Line(1, 0)}
    for op in block.walk():
        if op.definition is not prim.scalar or op["fn"] not in ("add", "sub", "mul"):
            continue
        a, b = (Line(0, arg) if type(arg) is int else lines.get(arg) for arg in op["args"])
        if a and b and op["fn"] != "mul":
            sign = 1 if op["fn"] == "add" else -1
            lines[op.result] = Line(a.slope + sign * b.slope, a.offset + sign * b.offset)
        elif a and b and not (a.slope and b.slope):
            lines[op.result] = Line(a.slope * b.offset + b.slope * a.offset, a.offset * b.offset)
    return lines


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


def _of_blocks(kernel: Function, blocks: int, total: int) -> Iterator[Neighbours]:
    indices = [op.result for op in kernel.body.ops if op.definition is prim.block_idx]
    if len(indices) != 1 or sum(op.definition is prim.block_idx for op in kernel.body.walk()) != 1:
        return
    (block,) = indices
    yield Neighbours(block, 0, 1, blocks, total, block)
    users = [op for op in kernel.body.walk() if block in op.operands]
    by_function = {op["fn"]: op for op in users if op.definition is prim.scalar and op["args"][0] is block}
    if len(users) == 2 and by_function.keys() == {"floordiv", "mod"}:
        row, other = (op["args"][1] for op in users)
        if type(row) is int and row == other and row > 0 and blocks % row == 0:
            yield Neighbours(by_function["mod"].result, 0, 1, row, total, block)
            yield Neighbours(by_function["floordiv"].result, 0, 1, blocks // row, total, block, apart=row)


def _of_tasks(kernel: Function, launch: Op, loop: Op, total: int) -> Iterator[Neighbours]:
    """The loop must do nothing but launch them, since the work of later ones is done earlier."""
    indices, inside = indices_of(loop), list(loop.regions[0].walk())
    is_bare = all(op is launch or op.definition in (prim.scalar, control.scope) or indices_of(op) for op in inside)
    if not indices or not is_bare or any(op.results for op in (loop, *inside) if op.definition is not prim.scalar):
        return
    (index,) = loop.index_params
    varying = {index}
    for op in inside:
        if not varying.isdisjoint(op.operands):
            varying.update(op.results)
    places = [place for place, arg in enumerate(launch["args"]) if isinstance(arg, Value) and arg in varying]
    if len(places) != 1 or sum(operand in varying for operand in launch.operands) != 1:
        return
    param, line = kernel.params[places[0]], lines_in(loop.regions[0], index).get(launch["args"][places[0]])
    if line and line.slope * indices.step > 0 and param.dtype is DataType.INDEX:
        first = line.slope * indices.start + line.offset
        yield Neighbours(param, first, line.slope * indices.step, len(indices), total, param)


def turns_of(loop: Op) -> Neighbours | None:
    """For a loop within a kernel."""
    indices = indices_of(loop)
    if not indices or indices.step < 0 or loop.results:
        return None
    (index,) = loop.index_params
    return Neighbours(index, indices.start, indices.step, len(indices), len(indices), index)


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
        found[name] = list(_of_blocks(kernel, blocks, blocks))
        for loop in reversed(around):
            found[name] += _of_tasks(kernel, launch, loop, blocks * tasks)
    return found
