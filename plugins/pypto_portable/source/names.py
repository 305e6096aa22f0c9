"""Names and attributes from outside the body, and the attributes of tensors."""

from __future__ import annotations

import ast
import enum
from typing import Any

import pypto.language as pl

from ..problems import Problem, refused
from .body import MISSING, Body, dotted
from .positions import Position, Visit
from .rules import rule


def _is_number(item: Any) -> bool:
    return isinstance(item, int | float)


def _can_be_translated(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return all(map(_can_be_translated, item))
    return _is_number(item) or isinstance(item, pl.DynVar)


@rule(ast.Name)
def _outside_a_jit_function(node: ast.Name, visit: Visit) -> Problem | None:
    """The jit decorator writes in the module's numbers, and parses the text where only `pl` is defined."""
    body, item = visit.body, visit.body.outside(node)
    if not body.source.is_jit or item is MISSING or node.id == "pl" or isinstance(item, pl.DynVar):
        return None
    module = body.source.function.__globals__
    if node.id not in module and node.id not in body.source.function.__code__.co_freevars:
        return None  # a builtin
    if not _is_number(item):
        what = f"`{node.id}`, a {type(item).__name__}: a jit function sees only the plain numbers of its module"
        return refused(what, "write its value out here, or give each number a global name of its own")
    if not _is_number(module.get(node.id)):
        what = f"`{node.id}`: a jit function sees the globals of its module, and no variable of a function around it"
        return refused(what, "make it a global, a pl.Scalar parameter or an extent of a tensor")
    return None


@rule(ast.Name)
def _outside_value(node: ast.Name, visit: Visit) -> Problem | None:
    item = visit.body.outside(node)
    if item is MISSING or visit.position is Position.EVALUATED or _can_be_translated(item):
        return None
    if visit.position is Position.ARGUMENT and isinstance(item, enum.Enum):
        return None
    fix = "use a plain int, float or bool, or a list of those; give anything else to an op by keyword"
    return refused(f"`{node.id}`, a {type(item).__name__}, as a value", fix)


@rule(ast.Attribute)
def _of_a_tensor(node: ast.Attribute, visit: Visit) -> Problem | None:
    body, owner = visit.body, visit.body[node.value]
    if not owner.level:
        return None
    if not body.source.is_jit:
        fix = "write the constant or the dtype out; pl.tensor.dim(x, axis) gives an extent"
        return refused(f"`.{node.attr}` outside a jit function", fix)
    is_parameter = dotted(node.value) in [parameter.arg for parameter in body.parameters]
    if node.attr == "ndim" or not dotted(node.value) or (owner.is_computed and not is_parameter):
        fix = "use a global constant, or .shape or .dtype of a parameter"
        return refused(f"`{ast.unparse(node)}`, which the jit decorator does not know", fix)
    return None


@rule(ast.Attribute)
def _of_an_outside_value(node: ast.Attribute, visit: Visit) -> Problem | None:
    body, item = visit.body, visit.body.outside(node)
    if item is MISSING or not _is_refused(body, node, item, visit.position):
        return None
    if isinstance(item, enum.Enum):
        return refused(f"`{dotted(node)}` as a value", f"write pl.{type(item).__name__}.{item.name} in the op's call")
    return refused(f"the attribute `{dotted(node)}` here", f"bind it to a global first, as in `N = {dotted(node)}`")


def _is_refused(body: Body, node: ast.Attribute, item: Any, position: Position) -> bool:
    if body.source.is_jit and not dotted(node).startswith("pl."):
        return True
    return position is Position.TRANSLATED and not isinstance(item, pl.MemorySpace)
