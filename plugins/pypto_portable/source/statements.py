"""Assignments, loops and branches."""

from __future__ import annotations

import ast

from pypto_core import DYNAMIC, DataType

from ..problems import Problem, refused
from .body import dotted, keywords_of, word_of
from .facts import Fact
from .positions import Visit
from .rules import rule
from .signatures import Level

MAX_UNROLLED = 1024

_LOOPS = ("range", "parallel", "unroll", "pipeline", "while_", "spmd", "split_aiv")
_LOOPS_WITHOUT_EXITS = ("parallel", "unroll", "split_aiv")


@rule(ast.AugAssign)
def _augmented(node: ast.AugAssign, visit: Visit) -> Problem:
    return refused("an augmented assignment", "write `a = a + b`, and for tensors and tiles `a = pl.add(a, b)`")


@rule(ast.Assert)
def _assertion(node: ast.Assert, visit: Visit) -> Problem:
    return refused("`assert`", "use pl.static_assert on constants, and test anything else in host code")


@rule(ast.Assign)
def _targets(node: ast.Assign, visit: Visit) -> Problem | None:
    target = node.targets[0]
    if len(node.targets) > 1:
        return refused("an assignment with several targets", "write one assignment for each")
    is_unpacking = isinstance(target, ast.Tuple) and word_of(node.value) not in ("submit", "spmd_submit")
    is_flat = all(isinstance(element, ast.Name) for element in getattr(target, "elts", ()))
    if isinstance(target, ast.List) or (is_unpacking and not is_flat):
        return refused("unpacking into anything but plain names", "write `a, b = ...`, one level at a time")
    if isinstance(target, ast.Subscript) and not isinstance(target.value, ast.Name):
        return refused("an assignment to a subscript of anything but a name", "use one subscript: x[i, a:b] = ...")
    return None


@rule(ast.Assign)
def _to_a_subscript(node: ast.Assign, visit: Visit) -> Problem | None:
    target, source = node.targets[0], visit.body[node.value]
    level = visit.body[target.value].level if isinstance(target, ast.Subscript) else None
    if level is None:
        return None
    if source.dtype or any(op.name == "write" for op in visit.body.ops_at(node)):
        return refused("an assignment to one element", "write pl.write(x, [i, j], value)")
    if source.level is Level.TILE and level is Level.TENSOR:
        return refused("a tile that is assigned to a subscript of a tensor", "write pl.store(tile, offsets, tensor)")
    if source.level is Level.TENSOR and level is Level.TILE:
        return refused("a tensor-level value that is assigned to a subscript of a tile", "make it with pl.load")
    return None


@rule(ast.Assign)
def _change_of_type(node: ast.Assign, visit: Visit) -> Problem | None:
    rebinding = visit.body.rebindings.get(node)
    if rebinding is None or (visit.body.source.is_jit and rebinding.is_same_block):  # the decorator renames it
        return None
    if difference := _difference(rebinding.old, rebinding.new):
        return refused(f"to give `{rebinding.name}` a value of another type: {difference}", "use a new name")
    return None


def _difference(old: Fact, new: Fact) -> str:
    if old.level and new.level and old.level is not new.level:
        return f"it is a {old.level.value}, and this is a {new.level.value}"
    if old.dtype and new.dtype and old.dtype is not new.dtype and not old.folds:
        is_alike = {old.dtype, new.dtype} == {DataType.INDEX, DataType.INT64}
        return "" if is_alike else f"it is {old.dtype.name}, and this is {new.dtype.name}"
    if old.type and new.type and old.type.shape != new.type.shape:
        shapes = (old.type.shape, new.type.shape)
        is_comparable = all(len(shape) > 1 and DYNAMIC not in shape for shape in shapes)
        return f"it has the shape {list(shapes[0])}, and this has {list(shapes[1])}" if is_comparable else ""
    return ""


def not_a_truth(test: Fact) -> Problem | None:
    if test.dtype not in (None, DataType.BOOL) or test.parts is not None:
        return refused("a condition that is no truth value", "compare it, as in `n != 0`")
    return None


@rule(ast.If, ast.While)
def _condition(node: ast.If | ast.While, visit: Visit) -> Problem | None:
    return not_a_truth(visit.body[node.test])


@rule(ast.For)
def _iterator(node: ast.For, visit: Visit) -> Problem | None:
    called = node.iter.func if isinstance(node.iter, ast.Call) else None
    if isinstance(called, ast.Attribute) and called.attr in _LOOPS:
        return None
    if called and dotted(called) == "range":
        return refused("a loop over Python's `range`", "write pl.range, or pl.unroll")
    return refused("a loop over a list", "loop over pl.range or pl.unroll, or write the iterations out")


@rule(ast.For)
def _loop_options(node: ast.For, visit: Visit) -> Problem | None:
    kind, keywords = word_of(node.iter), keywords_of(node.iter)
    if kind == "pipeline" and "stage" not in keywords:
        return refused("a pl.pipeline without stage=", "add stage=2, or write pl.range")
    if kind != "pipeline" and "stage" in keywords:
        return refused(f"stage= on pl.{kind}", "write pl.pipeline")
    if keywords.keys() & {"start", "stop", "step"}:
        return refused("a loop's bounds as keywords", "give them by position")
    if kind == "while_" and "init_values" not in keywords:
        return refused("pl.while_ without init_values=", "write a plain `while`")
    if kind == "while_" and word_of(getattr(node.body[0], "value", None)) != "cond":
        return refused("a pl.while_ loop that does not start with its test", "put pl.cond first")
    return None


@rule(ast.For)
def _unrolled(node: ast.For, visit: Visit) -> Problem | None:
    if word_of(node.iter) != "unroll" or not isinstance(node.iter, ast.Call):
        return None
    if "init_values" in keywords_of(node.iter):
        return refused("init_values= on pl.unroll", "assign the names in the body, or write pl.range")
    if any(visit.body[bound].is_variable for bound in node.iter.args):
        return refused("a variable as a bound of pl.unroll", "use literals or globals, or write pl.range")
    for op in visit.body.ops_at(node):
        bounds = [op.args.get(name) for name in ("start", "stop", "step")]
        if all(type(bound) is int for bound in bounds) and range(*bounds)[MAX_UNROLLED:]:  # type: ignore[arg-type]
            return refused(f"to unroll more than {MAX_UNROLLED} iterations", "write pl.range")
    return None


@rule(ast.Break, ast.Continue)
def _exit(node: ast.Break | ast.Continue, visit: Visit) -> Problem | None:
    loops = [statement for statement in visit.around if isinstance(statement, ast.For | ast.While)]
    kind = word_of(getattr(loops[-1], "iter", None)) if loops else ""
    if kind in _LOOPS_WITHOUT_EXITS:
        return refused(f"`{ast.unparse(node)}` in a pl.{kind} loop", "put the rest of the body under an `if`")
    return None
