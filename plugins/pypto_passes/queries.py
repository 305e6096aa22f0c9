"""Small questions that several passes ask."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Container, Iterator, Mapping
from typing import cast

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto_core import Block, Function, Op, Operand, Program, ProgramError, Rewriter, Value


def orchestration(program: Program) -> list[Function]:
    return [function for function in program.functions.values() if not function.func_type.is_kernel]


def calls(block: Block) -> Iterator[Op]:
    return (op for op in block.walk() if op.definition is control.call)


def deep(op: Op) -> Iterator[Op]:
    """An op, and all in its regions."""
    return Block(ops=(op,)).walk()


def reachable(program: Program) -> Program:
    """Without the functions that the entry never calls."""
    names, pending = set(), [program.entry_name]
    while pending:
        if (name := pending.pop()) not in names:
            names.add(name)
            pending += [op["callee"] for op in calls(program.functions[name].body)]
    return program.with_functions([function for name, function in program.functions.items() if name in names])


def map_orchestration(program: Program, change: Callable[[Function], Function]) -> Program:
    return program.with_functions([f if f.func_type.is_kernel else change(f) for f in program.functions.values()])


def forbid(program: Program, is_wrong: Callable[[Op], object], why: str) -> None:
    """The verifier of a property that rules out some ops."""
    for function in program.functions.values():
        for op in filter(is_wrong, function.body.walk()):
            raise ProgramError(f"pl.{op.name} in `{function.name}` {why}", op.span)


def unique(stem: str, taken: Container[str]) -> str:
    name, number = stem, 0
    while name in taken:
        name = f"{stem}_{(number := number + 1)}"
    return name


def is_movable(op: Op) -> bool:
    """Whether an op gives the same scalars or views wherever it stands."""
    if op.regions or op.effects.reads or op.effects.writes or op.effects.ordered:
        return False
    if any(result.is_tensor for result in op.results):
        return bool(op.effects.aliases)
    return bool(op.operands) or op.definition in (prim.scalar, prim.scalar_cast, prim.fill)


def recipe(wanted: list[Value], is_available: Callable[[Value], bool]) -> list[Op] | None:
    """The movable ops, in order, that compute these values from available ones; None if that cannot be done."""
    steps: dict[Op, None] = {}
    pending = list(wanted)
    while pending:
        value = pending[-1]
        op = value.producer
        if is_available(value) or op in steps:
            pending.pop()
        elif op is None or not is_movable(op):
            return None
        elif missing := [v for v in op.operands if not is_available(v) and v.producer not in steps]:
            pending += missing
        else:
            steps[op] = None
    return list(steps)


def replayed(steps: list[Op], known: Mapping[Value, Operand]) -> Rewriter:
    """Emit copies of some ops on other operands. The rewriter then maps their results."""
    copier = Rewriter()
    copier.replacements = cast(dict[Value, Operand], ChainMap({}, known))  # type: ignore[arg-type]
    copier.splice(Block(ops=tuple(steps)))
    return copier


def not_on_its_own(external: Function) -> ProgramError:
    return ProgramError(
        f"`{external.name}` is an external kernel, so it can only be a task of its own",
        fix="call it in orchestration, outside pl.at and pl.cluster, or alone under `with pl.spmd(n):`",
    )
