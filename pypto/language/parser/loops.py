"""`for` and `while`: as loops of the IR where that can be, and unrolled where the body needs to know its item."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any

from pypto_core import Error, ProgramError, Value, current_builder

from ...ops import control, scalars
from ...ops import primitives as prim
from .. import syntax
from .arguments import checked_arguments
from .binding import bind
from .branches import branch, condition
from .carries import LoopBuilder
from .desugar import Loop, keyword_of
from .expressions import items_of
from .items import RunTime, wrapped
from .state import Parser

MAX_UNROLLED = 4096

_KINDS: list[tuple[Any, str]] = [
    (syntax.range_, "range"),
    (syntax.parallel, "parallel"),
    (syntax.unroll, "unroll"),
    (syntax.pipeline, "pipeline"),
    (range, "range"),
    (control.for_, "range"),
]


def loop(parser: Parser, node: Loop, keyword: Any) -> None:
    """Parse a loop. `keyword` is what its header calls."""
    if node.header is None or keyword is syntax.while_:
        _while(parser, node)
        return
    kind = next((kind for known, kind in _KINDS if known is keyword), None)
    if kind is None:
        _unroll(parser, node, items_of(parser, node.header, fix="loop over pl.range, or over a list"))
        return
    assert isinstance(node.header, ast.Call)
    args = {"kind": kind, **checked_arguments(parser, syntax.range_ if keyword is range else keyword, node.header)}
    if args["stop"] is None:
        args["start"], args["stop"] = 0, args["start"]
    if args["step"] == 0 or (args.get("stage") is not None and args["stage"] < 1):
        raise ProgramError("a loop's step cannot be 0, nor its stage less than 1")
    if not isinstance(node.target, ast.Name):
        raise ProgramError("a loop's index is one name", fix="to carry values, add init_values=")
    bounds = (args["start"], args["stop"], args["step"])
    indices = range(*bounds) if all(type(bound) is int for bound in bounds) else None
    may_unroll = (keyword is syntax.unroll or keyword is range) and indices is not None and not indices[MAX_UNROLLED:]
    ops, before = current_builder().ops, parser.variables.copy()
    count = len(ops)
    try:
        _counted(parser, node, args, surely_runs=bool(indices))
    except ProgramError as refusal:
        if not (may_unroll and parser.assembly.may_retry()):
            raise
        del ops[count:]
        parser.variables = before
        _unroll_instead(parser, node, indices or (), refusal)


def _unroll_instead(parser: Parser, node: Loop, indices: Sequence[int], refusal: Error) -> None:
    try:
        _unroll(parser, node, indices)
    except Error as error:
        raise (refusal if error.span == refusal.span else error) from None


def iteration(parser: Parser, node: Loop, item: Any) -> None:
    """Parse the body for one item."""
    assert node.target is not None
    bind(parser, node.target, item)
    parser.run(node.body)


def _unroll(parser: Parser, node: Loop, items: Sequence[Any]) -> None:
    if len(items) > MAX_UNROLLED:
        raise ProgramError(f"a loop over a list is unrolled, for at most {MAX_UNROLLED} items", fix="use pl.range")
    for number, item in enumerate(items):
        parser.assembly.count_unrolled()
        has_stopped = parser.variables.names[node.stop_flag] if node.stop_flag else False
        with parser.setting(iterations=(*parser.iterations, (node, number)), held=(parser.held, items)):
            body = functools.partial(iteration, parser, node, item)
            branch(parser, has_stopped, lambda: None, body, parser.liveness.after[node])
    _name_explicit_carries(parser, node)


def _name_explicit_carries(parser: Parser, node: Loop) -> None:
    for name, pinned in node.private.items():
        parser.variables.names.setdefault(name, parser.variables.names[pinned])


def _emit(parser: Parser, builder: LoopBuilder, construct: Any, args: dict[str, Any], body: Callable[[], None]) -> None:
    with parser.setting(loop_depth=parser.loop_depth + 1):
        builder.emit(construct, args, body)
    _name_explicit_carries(parser, builder.node)


def _counted(parser: Parser, node: Loop, args: dict[str, Any], surely_runs: bool) -> None:
    if node.stop_flag:
        _counted_with_break(parser, node, args["start"], args["stop"], args["step"], surely_runs)
        return
    index = Value(control.INDEX)
    builder = LoopBuilder(parser, node, [index], surely_runs=surely_runs)
    _emit(parser, builder, control.for_, args, lambda: iteration(parser, node, RunTime(index)))


def _counted_with_break(parser: Parser, node: Loop, start: Any, stop: Any, step: Any, surely_runs: bool) -> None:
    counter = f"%counter{node.stop_flag}"
    parser.variables.names[counter] = wrapped(scalars.index(start))
    if isinstance(step, Value):
        prim.require(scalars.apply("ne", step, 0), "the step of this loop is 0")

    def body() -> None:
        names = parser.variables.names
        index, has_stopped = parser.lowered((names[counter], names[node.stop_flag]))
        (unfinished,) = control.branch(
            scalars.apply("gt", step, 0),
            lambda: [scalars.apply("lt", index, stop)],
            lambda: [scalars.apply("gt", index, stop)],
        )
        control.cond(scalars.apply("and", unfinished, scalars.apply("eq", has_stopped, 0)))
        iteration(parser, node, wrapped(index))
        parser.variables.names[counter] = wrapped(scalars.apply("add", index, step))

    _emit(parser, LoopBuilder(parser, node, surely_runs=surely_runs, counter=counter), control.while_, {}, body)


def _while(parser: Parser, node: Loop) -> None:
    before: list[ast.stmt] = []
    test, rest = node.test, node.body
    if test is None:
        calls = [getattr(statement, "value", None) for statement in node.body]
        places = [n for n, call in enumerate(calls) if keyword_of(parser.source, call) is syntax.cond]
        if len(places) != 1:
            raise ProgramError("a pl.while_ loop needs one test", fix="start its body with pl.cond(...)")
        call: Any = calls[places[0]]
        with parser.at(call):
            syntax.cond.check([0] * len(call.args), {})
        before, test, rest = node.body[: places[0]], call.args[0], node.body[places[0] + 1 :]
    assert test is not None
    if node.stop_flag:  # after a `break` the test is not evaluated
        has_stopped = ast.copy_location(ast.Name(node.stop_flag, ast.Load()), test)
        test = ast.copy_location(ast.BoolOp(ast.And(), [ast.UnaryOp(ast.Not(), has_stopped), test]), test)
        ast.fix_missing_locations(test)

    def body() -> None:
        parser.run(before)
        contents = dict(parser.variables.contents)
        with parser.at(test):
            control.cond(parser.lowered(condition(parser, test)))
            in_reach = parser.variables.tiles(parser.variables.names)
            if any(parser.variables.contents.get(serial) is not contents.get(serial) for serial in in_reach):
                raise ProgramError("a loop's test cannot change a tile", fix="use `while True:`, and `break`")
        parser.run(rest)

    _emit(parser, LoopBuilder(parser, node), control.while_, {}, body)
