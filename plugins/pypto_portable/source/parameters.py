"""A function's parameters, and how it returns."""

from __future__ import annotations

import ast

from pypto_core import FunctionType

from ..problems import LATER, Problem, miscomputed, refused
from .body import annotation_name
from .positions import Visit
from .rules import rule


@rule(ast.arg)
def _annotation(node: ast.arg, visit: Visit) -> Problem | None:
    source, kind = visit.body.source, annotation_name(node.annotation)
    if kind == "constexpr":
        return refused(f"pl.constexpr{LATER}", "use a global constant, or a pl.Scalar")
    if node.annotation is None and not _is_spliced_by_the_parser(visit):
        fix = "annotate it as a pl.Tensor or a pl.Scalar[...], and pass the items of a list one by one"
        return refused("a parameter without an annotation", fix)
    for part in ast.walk(node):
        slots = part.slice.elts if isinstance(part, ast.Subscript) and isinstance(part.slice, ast.Tuple) else []
        if kind == "Tensor" and len(slots) == 3 and annotation_name(slots[2]) in ("DN", "NZ"):
            later = LATER if annotation_name(slots[2]) == "NZ" else ""
            return refused(f"this layout on a parameter{later}", "declare the shape as it is stored, and transpose it")
    if source.is_jit and kind == "Tile":
        return refused("a tile as a parameter of a jit function", "pass a pl.Tensor, and load it in the helper")
    if source.is_jit and kind == "Scalar" and not isinstance(node.annotation, ast.Subscript):
        return refused("a pl.Scalar without a dtype", "write pl.Scalar[pl.FP32], or another dtype")
    return None


def _is_spliced_by_the_parser(visit: Visit) -> bool:
    """Whether it is a `@pl.inline` helper, whose parameters are only other names for its arguments."""
    decorators = visit.body.source.tree.decorator_list
    is_inline = visit.body.function.func_type is FunctionType.Inline and not visit.body.source.is_jit
    return is_inline and not any(isinstance(decorator, ast.Call) for decorator in decorators)


@rule(ast.FunctionDef)
def _inline_without_result(node: ast.FunctionDef, visit: Visit) -> Problem | None:
    returns = (part for part in ast.walk(node) if isinstance(part, ast.Return) and part.value)
    if _is_spliced_by_the_parser(visit) and not any(returns):
        return refused("a @pl.inline helper that returns nothing", "return the tensor that it writes")
    return None


@rule(ast.Return)
def _ignored_return(node: ast.Return, visit: Visit) -> Problem | None:
    """Upstream generates no code for a `return`."""
    if visit.body.function.func_type is FunctionType.Inline or _is_last(node, visit.body.source.tree.body):
        return None
    return miscomputed("it goes on past this `return`", "put the rest of the function under an `else`")


def _is_last(node: ast.stmt, block: list[ast.stmt]) -> bool:
    """Whether nothing of a block can run after this statement of it."""
    last = block[-1] if block else None
    if last is not node and isinstance(last, ast.Return) and isinstance(last.value, ast.Name):  # it does nothing
        return _is_last(node, block[:-1])
    if isinstance(last, ast.If):
        return _is_last(node, last.body) or _is_last(node, last.orelse)
    return _is_last(node, last.body) if isinstance(last, ast.With) else last is node


@rule(ast.Return)
def _early_return(node: ast.Return, visit: Visit) -> Problem | None:
    if visit.body.function.func_type is not FunctionType.Inline or not visit.around:
        return None
    fix = "assign the result in each arm, and return it once, at the end"
    if not _is_spliced_by_the_parser(visit):
        return refused("a `return` inside a block of an inline helper", fix)
    if all(isinstance(statement, ast.With) for statement in visit.around):
        return None
    return Problem("upstream does not leave a @pl.inline helper here: it takes the last `return` in the text", fix)
