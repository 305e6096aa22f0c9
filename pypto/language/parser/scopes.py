"""`with` blocks, and the loops that are really scopes: `pl.at`, `pl.spmd`, `pl.scope` and their kin."""

from __future__ import annotations

import ast
from typing import Any

from pypto_core import (
    Builder,
    Construct,
    Function,
    FunctionType,
    OpDef,
    ParamDirection,
    ProgramError,
    Rewriter,
    UnsupportedError,
    Value,
    current_builder,
    identifier,
    warn,
)

from ...ops import control
from ...ops.enums import Level, Role, ScopeMode
from ...ops.function_attributes import ON_HOST
from .. import syntax
from ..unsupported import ABOVE_HOST
from .arguments import checked_arguments
from .binding import bind
from .branches import leave
from .calls import binds_dynamic
from .desugar import RESULT, Loop
from .items import RunTime
from .kernels import kernel_block, task_options
from .loops import iteration, loop
from .state import Parser, PendingLaunch, reads

_HAVE_THEIR_OWN_SYNTAX = (control.for_, control.while_, control.if_, control.call, control.at, control.spmd)


def _keyword(parser: Parser, header: ast.expr | None) -> Any:
    return parser.evaluate(header.func) if isinstance(header, ast.Call) else None


@reads(Loop)
def _for(parser: Parser, node: Loop) -> None:
    keyword = _keyword(parser, node.header)
    if keyword is not syntax.spmd and keyword is not syntax.split_aiv:
        loop(parser, node, keyword)
        return
    assert isinstance(node.header, ast.Call)
    if node.stop_flag or node.pinned:
        raise ProgramError(f"all of {keyword!r} runs at once, so it can neither stop early nor carry values")
    args, index = checked_arguments(parser, keyword, node.header), Value(control.INDEX)

    def body() -> None:
        iteration(parser, node, RunTime(index))

    def on_both_lanes() -> None:
        with parser.setting(implied=parser.implied | {"split": args["mode"].value}):
            region = parser.region(body, [index])
        control.split_aiv.emit({"mode": args["mode"]}, *leave(parser, [region], parser.liveness.after[node]))

    if keyword is syntax.spmd:
        kernel_block(parser, node, control.spmd, args, body, index=index)
    elif parser.in_kernel:
        on_both_lanes()
    else:
        kernel_block(parser, node, control.at, {}, on_both_lanes)


@reads(ast.With)
def _with(parser: Parser, node: ast.With) -> None:
    header, target = node.items[0].context_expr, node.items[0].optional_vars
    keyword = _keyword(parser, header)
    if not isinstance(header, ast.Call) or not isinstance(keyword, Construct):
        raise ProgramError("this opens no scope", fix="use pl.at, pl.spmd, pl.scope, pl.manual_scope or pl.cluster")
    with parser.at(header):
        args = checked_arguments(parser, keyword, header)
        if keyword is syntax.at:
            _at(parser, node, args, target)
        elif keyword is syntax.spmd:
            _spmd(parser, node, args, target)
        elif not isinstance(keyword, syntax.Keyword):
            _generic(parser, node, keyword, args, target)
        elif target or keyword not in (syntax.cluster, syntax.graph, syntax.scope, syntax.manual_scope):
            raise ProgramError(f"{keyword!r} cannot be used like this", fix=str(keyword.__doc__))
        elif keyword is syntax.cluster:
            _generic(parser, node, control.cluster, args, None)
        elif keyword is syntax.graph:
            _graph(parser, node, args["name"])
        else:
            _runtime_scope(parser, node, args.get("mode", ScopeMode.MANUAL))


def _at(parser: Parser, node: ast.With, args: dict[str, Any], target: ast.expr | None) -> None:
    if args["level"].value > Level.CORE_GROUP.value:
        _dispatch(parser, node, args, target)
        return
    if args["windowize"]:
        warn("windowize= has no effect here: a task's arguments stay whole tensors", current_builder().span)
    if args["role"] is not None:
        warn("role= has no effect here: a block at this level is always a kernel", current_builder().span)
    kernel_block(parser, node, control.at, args, lambda: parser.run(node.body), target=target)


def _dispatch(parser: Parser, node: ast.With, args: dict[str, Any], target: ast.expr | None) -> None:
    """A chip's orchestration, written in place on the host."""
    level = args["level"]
    if level.value > Level.HOST.value:
        raise UnsupportedError(f"pl.at(level={level}): {ABOVE_HOST[0]}", fix=ABOVE_HOST[1])
    if (
        level is not Level.CHIP
        or args["role"] is Role.SubWorker
        or ON_HOST not in parser.attributes
        or parser.in_kernel
    ):
        raise ProgramError(
            f"pl.at(level={level}) cannot stand here",
            fix="write a kernel at CORE_GROUP, and in a host function, a chip's orchestration at CHIP",
        )
    unused = [name for name, arg in args.items() if arg and name not in ("level", "role", "name_hint")]
    if unused or target:
        raise ProgramError(
            "a dispatch has no TaskId, and takes only role= and name_hint=", fix="put that on its kernels"
        )
    name = args["name_hint"] or f"{parser.source.name}_on_chip"
    with parser.setting(attributes={}):
        _as_function(parser, node, name, FunctionType.Orchestration)


def _generic(
    parser: Parser, node: ast.With, construct: OpDef[..., Any], args: dict[str, Any], target: ast.expr | None
) -> None:
    """Any op with one region. After `as` stands the region's index, if it takes one."""
    if construct in _HAVE_THEIR_OWN_SYNTAX:
        raise ProgramError(f"{construct!r} has a syntax of its own")
    params = [Value(control.INDEX)] if target else []

    def body() -> None:
        if target:
            bind(parser, target, RunTime(params[0]))
        parser.run(node.body)

    construct.emit(args, *leave(parser, [parser.region(body, params)], parser.liveness.after[node]))


def _runtime_scope(parser: Parser, node: ast.With, mode: ScopeMode) -> None:
    if parser.in_kernel:
        raise control.scope_in_kernel()
    if mode is ScopeMode.AUTO and parser.attributes.get("auto_scope", True):
        raise ProgramError(
            f"the compiler places the AUTO scopes of `{parser.source.name}`",
            fix="put auto_scope=False on its decorator to place them yourself, or use pl.manual_scope()",
            code="scope",
        )
    _generic(parser, node, control.scope, {"mode": mode}, None)


def _spmd(parser: Parser, node: ast.With, args: dict[str, Any], target: ast.expr | None) -> None:
    if parser.in_kernel or not _only_launches_a_kernel(parser, node.body):
        kernel_block(parser, node, control.spmd, args, lambda: parser.run(node.body), target=target)
        return
    options = {name: arg for name, arg in task_options(control.spmd, args).items() if name in control.call.defaults}
    launch = PendingLaunch({**options, "named": target is not None})
    with parser.setting(launch=launch):
        parser.run(node.body)
    if target and launch.task:
        bind(parser, target, RunTime(launch.task))


def _only_launches_a_kernel(parser: Parser, body: list[ast.stmt]) -> bool:
    statements = [part for part in body if not isinstance(getattr(part, "value", None), ast.Constant)]
    first = statements[0] if statements else None
    call = getattr(first, "value", None)
    if isinstance(first, ast.Assign) and ast.unparse(first.targets[0]) == f"({RESULT},)":  # a `return`, and its flags
        call, statements = first.value.elts[0], statements[:1]  # type: ignore[attr-defined]
    if len(statements) != 1 or not isinstance(call, ast.Call) or binds_dynamic(call):
        return False
    callee = parser.assembly.source_for(parser.evaluate(call.func))
    return callee is not None and callee.func_type.is_kernel


def _graph(parser: Parser, node: ast.With, name: str) -> None:
    if parser.in_kernel or not name:
        cause = "pl.graph needs a name, and stands only in orchestration"
        raise ProgramError(cause, fix='write `with pl.graph("layer"):` around the launches', code="graph")
    _as_function(parser, node, name, FunctionType.Graph)


def _as_function(parser: Parser, node: ast.With, name: str, func_type: FunctionType) -> None:
    """The body becomes a function of what it uses, and a call of that."""
    results, (block,) = leave(parser, [parser.region(lambda: parser.run(node.body))], parser.liveness.after[node])
    captured = block.captures()
    params = [value.fresh() for value in captured]
    copier = Rewriter()
    copier.replacements.update(zip(captured, params, strict=True))
    with Builder(isolated=True) as body:
        returned = copier.splice(block)
    name = parser.assembly.name_for(identifier(name), (parser, parser.iterations, node))
    directions = (ParamDirection.In,) * len(params)
    attributes = {} if parser.attributes.get("auto_scope", True) else {"auto_scope": False}
    span = current_builder().span
    function = Function(name, func_type, body.block(params, returned), directions, attributes, span)
    parser.assembly.functions[name] = function
    control.emit_call(function, captured, results)
