"""Assignments, loops, branches and `with` blocks."""

from __future__ import annotations

import ast

from pypto_core import DYNAMIC, DataType

from ..problems import LATER, Problem, refused
from .body import dotted, word_of
from .facts import Fact
from .positions import Visit
from .rules import rule
from .signatures import Level

MAX_UNROLLED = 1024

_LOOPS = ("range", "parallel", "unroll", "pipeline", "while_", "spmd", "split_aiv")
_LOOPS_WITHOUT_EXITS = ("parallel", "unroll", "split_aiv")
_ENUM_KEYWORDS = {"level": "Level", "role": "Role", "mode": "SplitMode"}


def _keywords(call: ast.expr) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in getattr(call, "keywords", ())}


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
    kind, keywords = word_of(node.iter), _keywords(node.iter)
    if kind == "pipeline" and "stage" not in keywords:
        return refused("a pl.pipeline without stage=", "add stage=2, or write pl.range")
    if kind != "pipeline" and "stage" in keywords:
        return refused(f"stage= on pl.{kind}", "write pl.pipeline")
    if keywords.keys() & {"start", "stop", "step"}:
        return refused("a loop's bounds as keywords", "give them by position")
    return _scope_options(node.iter)


@rule(ast.For)
def _unrolled(node: ast.For, visit: Visit) -> Problem | None:
    if word_of(node.iter) != "unroll" or not isinstance(node.iter, ast.Call):
        return None
    if "init_values" in _keywords(node.iter):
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


@rule(ast.With)
def _block(node: ast.With, visit: Visit) -> Problem | None:
    call = node.items[0].context_expr
    if len(node.items) > 1:
        return refused("a `with` of several items", "nest one `with` in the other")
    if word_of(call) == "graph":
        return refused(f"`with pl.graph`{LATER}", "move the block to a @pl.jit.graph function")
    if word_of(call) == "at" and "predicate" in _keywords(call):
        return refused(f"predicate= on pl.at{LATER}", "launch it with pl.spmd(1, predicate=...)")
    if _is_kernel(node) and any(map(_is_kernel, visit.around)):
        return refused("a pl.at kernel inside another", "leave the inner `with` out")
    return _scope_options(call)


def _is_kernel(node: ast.stmt) -> bool:
    call = node.items[0].context_expr if isinstance(node, ast.With) else None
    return call is not None and word_of(call) == "at" and "CORE_GROUP" in ast.unparse(call)


def _scope_options(call: ast.expr) -> Problem | None:
    """The parser reads these from the text, and evaluates nothing."""
    word, keywords = word_of(call), _keywords(call)
    if word not in ("at", "spmd", "cluster", "split_aiv") or not isinstance(call, ast.Call):
        return None
    if word == "at" and call.args:
        keywords["level"] = call.args[0]
    for name, enumeration in _ENUM_KEYWORDS.items():
        if name in keywords and not dotted(keywords[name]).removeprefix("pl.").startswith(f"{enumeration}."):
            return refused(f"`{ast.unparse(keywords[name])}` as {name}=", f"write pl.{enumeration}.NAME out here")
    hint = keywords.get("name_hint")
    if hint and not (isinstance(hint, ast.Constant) and (not hint.value or str(hint.value).isidentifier())):
        return refused("this name_hint=", "write a string literal that is an identifier")
    if "optimizations" in keywords and not isinstance(keywords["optimizations"], ast.List):
        return refused("optimizations= that are not written out as a list", "write optimizations=[pl.split(...)]")
    return None
