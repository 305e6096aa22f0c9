"""Calls of ops and of Python: what may be called, under which name, and with which arguments."""

from __future__ import annotations

import ast

import pypto.language as pl
from pypto_core import Composite, DataType, Function, Primitive

from ..problems import LATER, Problem, refused
from .body import MISSING, dotted, word_of
from .facts import Fact
from .positions import Visit
from .rules import rule
from .signatures import ANY, LATER_KEYWORDS, LATER_NAMES, LATER_OPS, SPELLINGS, UNCHANGED_NAMESPACES, Level, Spelling
from .statements import not_a_truth

_FOR_BUILTINS = {
    "min": "write pl.min(a, b)",
    "max": "write pl.max(a, b)",
    "abs": "write pl.max(a, -a), and for a tile pl.abs(a)",
    "int": "write pl.cast(a, pl.INT32)",
    "float": "write pl.cast(a, pl.FP32); give infinity a global name",
    "bool": "compare it, as in `a != 0`",
    "len": "write pl.tensor.dim(x, 0), or use a global",
}
_FOR_TILE_OPS = {
    "relu": "write pl.maximum(x, 0.0)",
    "store": "write `y[rows, columns] = x`, or pl.assemble(y, x, offsets)",
    "maximums": "write pl.maximum",
    "minimums": "write pl.minimum",
    "cmps": "write pl.cmp",
}

_TENSOR_PARAMETERS = {
    "load": ("tensor",),
    "store": ("output_tensor",),
    "mscatter": ("output_tensor",),
    "mgather": ("mem", "idx", "scratch"),
    "gather_row": ("src",),
}
"""The operands that are in global memory even when the op works on tiles."""

_BINARY = "add sub mul div maximum minimum fmod rem and_ or_ xor shl shr cmp"
_WITH_SCALAR = "adds subs muls divs maximums minimums fmods rems ands ors xors shls shrs cmps"
_OF_ARRAYS = frozenset(f"{_BINARY} {_WITH_SCALAR} neg abs not_".split())
_ALSO_OF_SCALARS = ("add", "sub", "mul", "div")
_OF_TWO_TILES = ("maximum", "minimum", "cmp", "and_", "or_", "xor", "shl", "shr", "rem")
"""Under `pl.tile`, these leave a scalar to the op whose name ends in s."""

_SAME_WIDTH = {DataType.INDEX, DataType.INT64}


def _arguments(node: ast.Call, spelling: Spelling, visit: Visit) -> dict[str, Fact]:
    given = dict(zip(spelling.positional, node.args, strict=False))
    given.update({keyword.arg: keyword.value for keyword in node.keywords if keyword.arg})
    return {name: visit.body[arg] for name, arg in given.items()}


@rule(ast.Call)
def _callee(node: ast.Call, visit: Visit) -> Problem | None:
    name, called = dotted(node.func), visit.body.outside(node.func)
    if called is MISSING or word_of(node) or name.startswith("pld."):
        return None
    if isinstance(called, Function | pl.InlineFunction) or getattr(type(called), "is_pypto_function", False):
        is_plain = "." not in name
        return None if is_plain else refused("a helper that is reached through a module", "import it by its name")
    if any(called is getattr(owner, name.rpartition(".")[2], None) for owner in (pl, pl.tile, pl.tensor)):
        return refused(f"`{name}`: it knows the language only as `pl`", "write `import pypto.language as pl`")
    fix = _FOR_BUILTINS.get(name, "compute it outside the function, as a global")
    return refused(f"a call of `{name}`, which is ordinary Python", fix)


@rule(ast.Call)
def _spelling(node: ast.Call, visit: Visit) -> Problem | None:
    word = word_of(node)
    if word == "cond" and node.args:
        return not_a_truth(visit.body[node.args[0]])
    is_op = word and isinstance(visit.body.outside(node.func), Composite | Primitive)
    if not is_op or word in SPELLINGS or word.startswith(UNCHANGED_NAMESPACES):
        return None
    name = word.rpartition(".")[2]
    if name in LATER_OPS:
        return refused(f"pl.{word}{LATER}", "write it with the ops of the pinned commit")
    known = (name, name.removesuffix("s"), f"tile.{name}", f"tensor.{name}")
    if others := [f"pl.{other}" for other in dict.fromkeys(known) if other in SPELLINGS]:
        return refused(f"the name pl.{word}", f"write {' or '.join(others)}")
    return refused(f"pl.{word}, which it does not have", "leave it out, or write it with upstream's ops")


@rule(ast.Call)
def _signature(node: ast.Call, visit: Visit) -> Problem | None:
    word = word_of(node)
    spelling = SPELLINGS.get(word)
    if spelling is None or spelling.signature == ANY or any(isinstance(arg, ast.Starred) for arg in node.args):
        return None
    fix = f"write pl.{word}({', '.join(spelling.signature.replace('=', '=...').split())})"
    for keyword in node.keywords:
        if keyword.arg is None:
            return refused("`**` in a call", fix)
        if keyword.arg not in (*spelling.parameters, "attrs"):
            later = LATER if keyword.arg in LATER_KEYWORDS.get(spelling.name, ()) else ""
            return refused(f"{keyword.arg}= on pl.{word}{later}", fix)
    if len(node.args) > len(spelling.positional):
        return refused(f"{len(node.args)} positional arguments to pl.{word}", fix)
    given = _arguments(node, spelling, visit)
    if missing := [name for name in spelling.required if name not in given]:
        return refused(f"pl.{word} without `{missing[0]}`", fix)
    return None


@rule(ast.Call)
def _levels(node: ast.Call, visit: Visit) -> Problem | None:
    word = word_of(node)
    if word not in SPELLINGS:
        return None
    spelling = SPELLINGS[word]
    arguments = _arguments(node, spelling, visit)
    in_memory = _TENSOR_PARAMETERS.get(spelling.name, ())
    levels = {fact.level for name, fact in arguments.items() if fact.level and name not in in_memory}
    if spelling.name == "load" and arguments.get("tensor", Fact()).level is Level.TILE:
        return refused("pl.load of a tile", "write pl.slice(tile, shape, offset)")
    if spelling.level is Level.TILE and Level.TENSOR in levels:
        general = f"write pl.{spelling.name}" if "." in word and spelling.name in SPELLINGS else ""
        fix = _FOR_TILE_OPS.get(spelling.name) or general or "make its operands with pl.load"
        return refused(f"pl.{word} of a tensor-level value: it takes only tiles, such as pl.load gives", fix)
    if spelling.level is Level.TENSOR and Level.TILE in levels:
        fix = f"use pl.tile.{spelling.name}" if f"tile.{spelling.name}" in SPELLINGS else "use a slice of a tensor"
        return refused(f"pl.{word} of a tile: it takes only tensor-level values", fix)
    if len(levels) > 1:
        fix = "make all with pl.load and pl.tile.*, and write with pl.store; or make all by slicing tensors"
        return refused(f"pl.{word} of a tile and a tensor-level value", fix)
    return None


@rule(ast.Call)
def _scalar_operands(node: ast.Call, visit: Visit) -> Problem | None:
    word = word_of(node)
    spelling = SPELLINGS.get(word)
    if spelling is None or spelling.name not in _OF_ARRAYS:
        return None
    first, second, *_ = (*_arguments(node, spelling, visit).values(), Fact(), Fact())
    if _is_scalar(first) and second.level:
        fix = "put the scalar second: s - x is pl.add(pl.neg(x), s), and s / x is pl.mul(pl.recip(x), s)"
        return refused(f"a scalar as the first operand of pl.{word}", fix)
    if _is_scalar(first) and word not in _ALSO_OF_SCALARS:
        return refused(f"pl.{word} of scalars", "use an operator, pl.min or pl.max")
    if spelling.name in _WITH_SCALAR.split() and second.level:
        return refused(f"pl.{word} of two arrays", f"write pl.{spelling.name.removesuffix('s')}")
    if spelling.level is Level.TILE and spelling.name in _OF_TWO_TILES and _is_scalar(second):
        return refused(f"pl.{word} of a tile and a scalar", f"write pl.tile.{spelling.name.rstrip('_')}s")
    if first.level and second.dtype is DataType.INDEX and second.is_variable:
        return refused(f"an INDEX variable as an operand of pl.{word}", "convert it first: pl.cast(i, pl.INT32)")
    return None


def _is_scalar(fact: Fact) -> bool:
    return fact.dtype is not None or fact.is_literal


@rule(ast.Call)
def _written_value(node: ast.Call, visit: Visit) -> Problem | None:
    spelling = SPELLINGS.get(word_of(node))
    writes = [op for op in visit.body.ops_at(node) if op.name == "write"]
    if spelling is None or not writes:
        return None
    value, wanted = _arguments(node, spelling, visit).get("value", Fact()), writes[0]["dst"].dtype
    if value.is_variable and value.dtype not in (None, wanted) and {value.dtype, wanted} != _SAME_WIDTH:
        return refused(f"to write {value.dtype} into {wanted}", f"write pl.cast(value, pl.{wanted.name})")
    return None


@rule(ast.Call)
def _index_and_float(node: ast.Call, visit: Visit) -> Problem | None:
    casts = [op for op in visit.body.ops_at(node) if op.name == "cast" and op in visit.body.in_kernels]
    if word_of(node) != "cast" or not casts or not node.args:
        return None
    value = visit.body[node.args[0]]
    ends = (value.dtype, casts[0]["target_type"])
    if value.is_variable and DataType.INDEX in ends and any(dtype and dtype.is_float for dtype in ends):
        return refused("a cast between INDEX and a float in a kernel", "go by way of INT32, with two casts")
    return None


@rule(ast.Call)
def _later_names(node: ast.Call, visit: Visit) -> Problem | None:
    for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
        root, name, *_ = *dotted(argument).split("."), ""
        if root == "pl" and name in LATER_NAMES:
            return refused(f"pl.{name}{LATER}", "write the string or the dtype that the pinned commit takes")
    return None
