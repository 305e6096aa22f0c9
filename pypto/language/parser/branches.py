"""`if`, and the expressions that choose: `a if c else b`, `and` and `or`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Sequence
from typing import Any

from pypto_core import Block, OperandError, Value

from ...ops import control
from ...ops import primitives as prim
from .desugar import is_pinned, printed_literal
from .items import Guarded, RunTime, Tile, Unusable, described, run_time_parts
from .merging import Junction, Path
from .state import Parser, Region, reads

_CHOICE = "$choice"


def changed_names(parser: Parser, live: Collection[str], regions: Sequence[Region]) -> list[str]:
    """The variables that these regions rebind and that are still needed: the pinned ones first, in order."""
    outer = parser.variables
    names = dict.fromkeys(
        name
        for region in regions
        for name in filter(live.__contains__, region.variables.names)
        if outer.get(name) is not region.variables.names[name]
    )
    return sorted(names, key=lambda name: name if is_pinned(name) else "~")


def leave(
    parser: Parser, regions: Sequence[Region], live: Collection[str], in_reach: Collection[str] | None = None
) -> tuple[list[Value], list[Block]]:
    """Go on after regions of which exactly one runs, once. Returns the results and the blocks of their op."""
    paths = [Path(region.variables, region) for region in regions]
    junction = Junction(paths, parser.variables, in_kernel=parser.in_kernel)
    tiles: dict[int, Tile] = {}
    for region in regions:
        tiles |= region.variables.tiles(live if in_reach is None else in_reach, parser.held)
    older = [tile for tile in tiles.values() if tile.serial < regions[0].opened]
    for name in changed_names(parser, live, regions):
        junction.merge_name(name)
    junction.merge_contents(older)
    junction.relate(older)
    blocks = []
    for path, region in enumerate(regions):
        with region.builder:
            results = junction.operands(path)
        blocks.append(region.block(results))
    return junction.values, blocks


def branch(
    parser: Parser, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any], live: Collection[str]
) -> None:
    """Parse the arm that a constant test picks, or both."""
    if not isinstance(test, RunTime):
        (then if test else otherwise)()
        return
    results, blocks = leave(parser, [parser.region(then), parser.region(otherwise)], live)
    control.if_.emit({"condition": test.value}, results, blocks)


def choose(parser: Parser, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """The value of one of two expressions. Only the chosen one runs, as in Python: the other may read out of bounds."""
    if not isinstance(test, RunTime):
        return then() if test else otherwise()

    def arm(compute: Callable[[], Any]) -> None:
        item = compute()
        parser.variables.names[_CHOICE] = item
        for part in run_time_parts(item):
            parser.variables.content(part)  # which refuses a tile that cannot be read

    arms = [parser.region(lambda: arm(then)), parser.region(lambda: arm(otherwise))]
    results, blocks = leave(parser, arms, [_CHOICE], in_reach=arms[0].variables.names)
    chosen = parser.variables.names.pop(_CHOICE)
    if isinstance(chosen, Unusable):
        a, b = (described(region.variables.names[_CHOICE]) for region in arms)
        raise OperandError(f"the two sides, {a} and {b}, have no common type", fix="give them one shape and dtype")
    if results or any(block.ops for block in blocks):
        control.if_.emit({"condition": test.value}, results, blocks)
    return chosen


def truth(parser: Parser, item: Any) -> Any:
    """True, False, or a run-time scalar that is non-zero where Python would find the item true."""
    if isinstance(item, Guarded):
        return choose(parser, item.is_missing, lambda: False, lambda: truth(parser, item.item))
    if not isinstance(item, RunTime):
        return bool(item) if isinstance(item, tuple) else parser.constants.pure(bool, item)
    if not item.value.is_scalar:
        raise OperandError(f"{described(item)} is no condition", fix="test a scalar, such as pl.read(x, [0, 0]) > 0")
    return negated(is_no_task(item)) if item.value.type == control.TASK_ID else item


def negated(test: Any) -> Any:
    """The opposite of what `truth` gave."""
    return RunTime(prim.scalar("eq", (test.value, 0))) if isinstance(test, RunTime) else not test


def is_no_task(task: RunTime) -> Any:
    """Whether a TaskId stands for None."""
    made_by = task.value.producer
    if made_by is not None and made_by.definition in (control.at, control.spmd, control.join):
        return False
    return RunTime(prim.scalar("lt", (prim.scalar_cast(task.value, control.INDEX.dtype), 0)))


def condition(parser: Parser, node: ast.expr) -> Any:
    """The truth of an expression. The operands of its `and` and `or` need no common type."""
    if not isinstance(node, ast.BoolOp):
        return truth(parser, parser.evaluate(node))
    with parser.at(node):
        return _short_circuit(parser, node.op, node.values, lambda part: condition(parser, part))


def _short_circuit(parser: Parser, op: ast.boolop, nodes: list[ast.expr], read: Callable[[ast.expr], Any]) -> Any:
    first = read(nodes[0])
    if len(nodes) == 1:
        return first

    def rest() -> Any:
        return _short_circuit(parser, op, nodes[1:], read)

    test = truth(parser, first)
    if isinstance(op, ast.And):
        return choose(parser, test, rest, lambda: first)
    return choose(parser, test, lambda: first, rest)


@reads(ast.BoolOp)
def _and_or(parser: Parser, node: ast.BoolOp) -> Any:
    return _short_circuit(parser, node.op, node.values, parser.evaluate)


@reads(ast.IfExp)
def _conditional(parser: Parser, node: ast.IfExp) -> Any:
    test = condition(parser, node.test)
    return choose(parser, test, lambda: parser.evaluate(node.body), lambda: parser.evaluate(node.orelse))


@reads(ast.If)
def _if(parser: Parser, node: ast.If) -> None:
    arms = (lambda: parser.run(node.body), lambda: parser.run(node.orelse))
    live = parser.liveness.after[node]
    literal = printed_literal(parser.source, node.test)
    if literal is None:
        branch(parser, condition(parser, node.test), *arms, live)
        return
    args = control.if_.check((parser.lowered(parser.evaluate(literal)),), {})
    control.if_.emit(args, *leave(parser, [parser.region(arm) for arm in arms], live))
