"""Run a body under CPython, after rewriting the few places where the language departs from Python."""

import ast
import builtins
import contextvars
import itertools
import operator
import re

import numpy as np

from ..generator.vocabulary import FLOAT, GLOBALS, INT, KIND_OF, TILE_SHAPE, TILES
from . import language, scalars
from .arrays import Array

MOST_ITERATIONS = 2000
OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.LShift: "lshift",
}


def _binary(name, left, right):
    if isinstance(left, int | float) and isinstance(right, int | float):
        return scalars.combine(getattr(operator, name), left, right)
    return getattr(operator, name)(left, right)


class _Updating:
    """`a += b` becomes `a |= _Updating("add", b)`, so that CPython still evaluates the target, once and first."""

    def __init__(self, name, amount):
        self.name, self.amount = name, amount

    def __ror__(self, old):
        if isinstance(old, Array):
            return getattr(operator, f"i{self.name}")(old, self.amount)
        return _binary(self.name, old, self.amount)


def _either_way(name, left, right):
    """For an expression of which it is open whether it counts as a constant."""
    result = _binary(name, left, right)
    if isinstance(result, int | float) and result != getattr(operator, name)(left, right):
        raise scalars.Undecided("a constant floors, and a run-time value truncates")
    return result


def _zero(name):
    kind = KIND_OF[name]
    return language.create_tensor(TILE_SHAPE, getattr(language, kind)) if kind in TILES else 0


PLACE = {"lineno": 1, "col_offset": 0}
CONSTANT_NAMES = {*re.findall(r"\b[A-Z]+\b", GLOBALS), *dir(builtins)}


def _call(function, text, *arguments):
    return ast.Call(ast.Name(function, ast.Load(), **PLACE), [ast.Constant(text, **PLACE), *arguments], [], **PLACE)


class _Departures(ast.NodeTransformer):
    """Rewrites one module. With `zeros`, a function starts by binding its scalars and tiles to zero."""

    def __init__(self, zeros):
        self.zeros = zeros
        self.names_read, self.names_bound = [], set()

    def visit_Constant(self, node):
        return node

    def visit_Name(self, node):
        if isinstance(node.ctx, ast.Store):
            self.names_bound.add(node.id)
        else:
            self.names_read.append(node.id)
        return node

    def visit_FunctionDef(self, node):
        self.names_bound = set()
        self.generic_visit(node)
        for name in self.names_bound - {parameter.arg for parameter in node.args.args}:
            if self.zeros and KIND_OF.get(name) in (INT, FLOAT, *TILES):
                node.body.insert(0, ast.Assign([ast.Name(name, ast.Store(), **PLACE)], _call("_zero", name), **PLACE))
        return node

    def visit_BinOp(self, node):
        first_name = len(self.names_read)
        self.generic_visit(node)
        names = set(self.names_read[first_name:]) - CONSTANT_NAMES
        if not names or type(node.op) not in OPERATORS:
            return node
        # `pl` and the helpers are globals, though what they give may not be constant. `item` is a comprehension's.
        has_variable = any(name not in ("pl", "item") and not name.startswith("helper") for name in names)
        return _call("_binary" if has_variable else "_either_way", OPERATORS[type(node.op)], node.left, node.right)

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        amount = _call("_Updating", OPERATORS[type(node.op)], node.value)
        return ast.AugAssign(node.target, ast.BitOr(), amount, **PLACE)

    def visit_List(self, node):
        self.generic_visit(node)
        return ast.Tuple(node.elts, node.ctx, **PLACE)

    def visit_While(self, node):
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(_call("_count_iteration", "while"), **PLACE))
        return node

    def visit_With(self, node):
        self.generic_visit(node)
        opened = node.items[0].context_expr
        if opened.func.attr == "spmd":
            return ast.For(ast.Name("_", ast.Store(), **PLACE), opened, node.body, [], **PLACE)
        return node


def run(text, arguments, *, zeros=False):
    """Call the `main` of `text`, which changes the arrays among `arguments` in place.

    With `zeros`, a scalar or a tile that the path taken never bound is zero. Without, reading one raises.
    """
    iterations = itertools.count()

    def count_iteration(loop):
        if next(iterations) > MOST_ITERATIONS:
            raise scalars.Undecided(f"a {loop} loop does not end")

    names = {helper.__name__: helper for helper in (_binary, _either_way, _Updating, _zero)}
    names |= {"pl": language, "_count_iteration": count_iteration}
    exec(compile(_Departures(zeros).visit(ast.parse(text)), "<oracle>", "exec"), names)
    wrapped = [Array(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments]
    with np.errstate(all="ignore"):
        contextvars.copy_context().run(names["main"], *wrapped)
