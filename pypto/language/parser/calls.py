"""Tells the kinds of call apart, and reads those that are statements of the language."""

from __future__ import annotations

import ast
from typing import Any

from pypto_core import OpDef, ProgramError, Value

from ...ops.function_attributes import seen_by_passes
from ...ops.standard import memory
from .. import syntax
from ..annotations import DynVar
from .arguments import checked_arguments, keywords_of
from .branches import truth
from .captures import as_python
from .expressions import annotation, elements_of, sequence, usable
from .function_calls import NoDep, call_function, submit
from .items import Description, RunTime, described, is_constant, run_time_parts, wrapped
from .op_calls import Use, call_op, with_fallbacks
from .probes import pause, tag_for_dump
from .python_calls import call_python, test_each, watch_constants_of
from .state import Parser, reads


def binds_dynamic(node: ast.AST | None) -> bool:
    """Whether an expression is `x.bind_dynamic(...)`, the one method that a tensor has."""
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "bind_dynamic"


@reads(ast.Call)
def call(parser: Parser, node: ast.Call, use: Use = "value") -> Any:
    if binds_dynamic(node):
        return _bind_dynamic(parser, node)
    function = parser.evaluate(node.func)
    if callee := parser.assembly.source_for(function):
        return call_function(parser, callee, node)
    if isinstance(function, syntax.Keyword):
        return _keyword(parser, function, node)
    if function is breakpoint and parser.source.trusted:
        return pause(parser, node)
    if (function is all or function is any) and [type(arg) for arg in node.args] == [ast.GeneratorExp]:
        return test_each(parser, function, elements_of(parser, node.args[0]))  # type: ignore[arg-type]
    args = tuple(sequence(parser, node.args))
    if isinstance(function, OpDef):
        watch_constants_of(parser, function.function)
        return call_op(parser, function, args, keywords_of(parser, node), use)
    keywords = keywords_of(parser, node, own=tuple(keyword.arg or "" for keyword in node.keywords))
    return usable(parser, with_fallbacks(lambda given: call_python(parser, function, given, keywords, node), args))


def _bind_dynamic(parser: Parser, node: Any) -> None:
    tensor = parser.lowered(parser.evaluate(node.func.value))
    axis, symbol = [annotation(parser, arg) for arg in node.args] if len(node.args) == 2 else (None, None)
    if not (isinstance(tensor, Value) and type(axis) is int and isinstance(symbol, DynVar)):
        raise ProgramError("this binds nothing", fix='write x.bind_dynamic(axis, M), with M = pl.dynamic("M")')
    call_op(parser, memory.dim, (tensor, axis), {})
    parser.dimensions.setdefault(symbol.name, (tensor, axis))


def _keyword(parser: Parser, keyword: syntax.Keyword[...], node: ast.Call) -> Any:
    if keyword in (syntax.submit, syntax.spmd_submit):
        return submit(parser, keyword, node)
    if keyword is syntax.static_print:
        return _static_print(parser, node)
    args = checked_arguments(parser, keyword, node)
    if keyword is syntax.no_dep:
        return NoDep(RunTime(args["tensor"]))
    if keyword is syntax.dump_tag:
        tag_for_dump(parser, [args["tensor"]])
        return wrapped(args["tensor"])
    if keyword is syntax.func_attr:
        written = {name: item.name if isinstance(item, Value) else item for name, item in args["attrs"].items()}
        parser.attributes.update(seen_by_passes(written))
        parser.user_attributes.update(written)
        return None
    if keyword is syntax.static_assert:
        holds = truth(parser, wrapped(args["condition"]))
        if isinstance(holds, RunTime):
            raise ProgramError("this condition is known only at run time", fix="assert it in host code")
        if not holds:
            written_test = ast.unparse(node.args[0]) if node.args else "it is false"
            raise ProgramError(f"static assertion failed: {args['msg'] or written_test}")
        return None
    return keyword.apply(args)


def _static_print(parser: Parser, node: ast.Call) -> None:
    items = tuple(sequence(parser, node.args))
    is_vague = any(isinstance(item, Description) for item in items)
    if parser.assembly.is_trial and (is_vague or any(part.value.is_scalar for part in run_time_parts(items))):
        raise ProgramError("this would show a scalar argument's value, if it were known")
    texts = [
        item.text if isinstance(item, Description) else str(as_python(item)) if is_constant(item) else described(item)
        for item in items
    ]
    parser.assembly.print_once((parser.constants.path, parser.iterations, node), " ".join(texts))
