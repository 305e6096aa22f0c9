"""Calls of the program's own functions."""

from __future__ import annotations

import ast

from pypto.ops.function_attributes import ON_HOST
from pypto_core import FunctionType

from ..problems import Problem, miscomputed, refused
from .body import Body, annotation_name, dotted, word_of
from .positions import Visit
from .rules import rule


@rule(ast.Call)
def _submission(node: ast.Call, visit: Visit) -> Problem | None:
    word = word_of(node)
    if word in ("submit", "spmd_submit") and node.args and not dotted(node.args[0]).startswith("self."):
        fix = "write the kernel in place, under `with pl.at(..., deps=[...]) as tid:` or `with pl.spmd(...) as tid:`"
        return refused(f"pl.{word} of anything but a method of its @pl.program", fix)
    return None


@rule(ast.Call)
def _arguments(node: ast.Call, visit: Visit) -> Problem | None:
    callee = visit.body.callee(node)
    if callee is None:
        return None
    is_dispatch = ON_HOST in visit.body.function.attributes
    if callee.source.is_jit and callee.function.func_type is FunctionType.Orchestration and not is_dispatch:
        return refused("a call of one @pl.jit entry from another", "make it a @pl.jit.inline helper")
    given = callee.matched(node)
    if len(given) > len(node.args) and not visit.body.source.is_jit:
        return refused("keyword arguments to a helper, outside a jit function", "give them by position")
    is_spread = any(isinstance(arg, ast.Starred) for arg in node.args) or not all(k.arg for k in node.keywords)
    if len(given) < len(callee.parameters) and not is_spread:
        return refused("a call that leaves a helper's parameter to its default", "give every argument")
    return None


@rule(ast.Call)
def _untraced_tensor(node: ast.Call, visit: Visit) -> Problem | None:
    body, callee = visit.body, visit.body.callee(node)
    if not (callee and callee.source.is_jit and body.source.is_jit and body.first_calls[dotted(node.func)] is node):
        return None
    for parameter, arg in callee.matched(node):
        if annotation_name(parameter.annotation) == "Tensor" and not _is_traced(body, arg):
            fix = "pass the name of a parameter, of a slice of one, or of a pl.create_tensor([...], dtype=...)"
            return refused(f"`{ast.unparse(arg)}` for a jit helper: the decorator cannot tell its shape", fix)
    return None


def _is_traced(body: Body, arg: ast.expr) -> bool:
    if isinstance(arg, ast.Subscript):
        keys = arg.slice.elts if isinstance(arg.slice, ast.Tuple) else [arg.slice]
        return not all(isinstance(key, ast.Slice) for key in keys)
    return isinstance(arg, ast.Name) and not body[arg].is_untraced


@rule(ast.Call)
def _second_shape(node: ast.Call, visit: Visit) -> Problem | None:
    body, callee = visit.body, visit.body.callee(node)
    first = body.callee(body.first_calls[dotted(node.func)]) if callee and callee.source.is_jit else None
    if callee is None or first is None or first is callee:
        return None
    shapes = {param.name: param.shape for param in first.function.params}
    read = {dotted(part) for part in ast.walk(callee.source.tree)}
    for param in callee.function.params:
        if f"{param.name}.shape" in read and shapes.get(param.name, param.shape) != param.shape:
            what = f"in every call, `{param.name}.shape` is that of the first, {list(shapes[param.name])}"
            return miscomputed(what, "write one helper for each shape")
    return None


@rule(ast.Name)
def _stale_output(node: ast.Name, visit: Visit) -> Problem | None:
    is_wrapper = visit.body.function.func_type in (FunctionType.Group, FunctionType.Spmd)
    if node in visit.body.stale_names and not is_wrapper:
        what = f"a use of `{node.id}` after a call that takes it as an Out or an InOut"
        return refused(what, f"let the callee return it, and write `{node.id} = callee(...)`")
    return None
