"""Operators, subscripts, and the kinds of expression that upstream's parser lacks."""

from __future__ import annotations

import ast

from pypto_core import DataType, values_in

from ..problems import Problem, miscomputed, refused
from .facts import Fact
from .positions import Visit
from .rules import rule
from .signatures import Level

_MISSING_SYNTAX: dict[type[ast.AST], Problem] = {
    ast.IfExp: refused("a conditional expression", "assign the name in both arms of an `if`, or use a global"),
    ast.ListComp: refused("a comprehension", "write the items out, or loop with pl.unroll"),
    ast.GeneratorExp: refused("a generator expression", "write the items out, or loop with pl.unroll"),
    ast.Dict: refused("a dict", "give each item a name of its own"),
    ast.JoinedStr: refused("an f-string", "write a plain string"),
    ast.Starred: refused("`*` before a list", "write the items out"),
    ast.NamedExpr: refused("`:=`", "assign the name in a statement of its own"),
}

_OPS_FOR_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "pl.add(a, b)",
    ast.Sub: "pl.sub(a, b)",
    ast.Mult: "pl.mul(a, b)",
    ast.Div: "pl.div(a, b)",
    ast.Mod: "pl.fmod(a, b)",
    ast.BitAnd: "pl.and_(a, b)",
    ast.BitOr: "pl.or_(a, b)",
    ast.BitXor: "pl.xor(a, b)",
    ast.LShift: "pl.shl(a, b)",
    ast.RShift: "pl.shr(a, b)",
    ast.MatMult: "pl.matmul(a, b)",
    ast.USub: "pl.neg(a)",
    ast.Invert: "pl.not_(a)",
    ast.Eq: "pl.cmp(a, b, cmp_type=0)",
    ast.NotEq: "pl.cmp(a, b, cmp_type=1)",
    ast.Lt: "pl.cmp(a, b, cmp_type=2)",
    ast.LtE: "pl.cmp(a, b, cmp_type=3)",
    ast.Gt: "pl.cmp(a, b, cmp_type=4)",
    ast.GtE: "pl.cmp(a, b, cmp_type=5)",
}

_MISSING_OPERATORS: dict[type[ast.AST], Problem] = {
    ast.Pow: refused("`**`, unless all its operands are literals or globals", "multiply, or compute it as a global"),
    ast.BitAnd: refused("`&` on scalars", "use `and` for conditions, and `%` for low bits"),
    ast.BitOr: refused("`|` on scalars", "use `or` for conditions, and `+` for bits that do not overlap"),
    ast.BitXor: refused("`^` on scalars", "use `+`, `-` and `%`, or pl.xor on a tile"),
    ast.UAdd: refused("a `+` sign before a variable", "leave it out"),
    ast.Is: refused("`is`", "keep a flag beside the name, and test that"),
    ast.IsNot: refused("`is not`", "keep a flag beside the name, and test that"),
    ast.In: refused("`in`", "compare with each item, and join the comparisons with `or`"),
    ast.NotIn: refused("`not in`", "compare with each item, and join the comparisons with `and`"),
}

Operation = ast.BinOp | ast.UnaryOp | ast.Compare


def _operator(node: Operation) -> type[ast.AST]:
    return type(node.ops[0] if isinstance(node, ast.Compare) else node.op)


def _operands(node: Operation, visit: Visit) -> list[Fact]:
    return [visit.body[child] for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


@rule(*_MISSING_SYNTAX)
def _missing_syntax(node: ast.expr, visit: Visit) -> Problem:
    return _MISSING_SYNTAX[type(node)]


@rule(ast.Constant)
def _string(node: ast.Constant, visit: Visit) -> Problem | None:
    if node.value is None or isinstance(node.value, int | float):
        return None
    if node.value is Ellipsis:
        return refused("`...` in a subscript", "write `:` for each axis")
    return refused("a string here", "give it to the op by keyword; to choose between cases, use a global number")


@rule(ast.Compare)
def _chain(node: ast.Compare, visit: Visit) -> Problem | None:
    return refused("a chain of comparisons", "write `a < b and b < c`") if len(node.ops) > 1 else None


@rule(ast.BinOp, ast.UnaryOp, ast.Compare)
def _on_arrays(node: Operation, visit: Visit) -> Problem | None:
    """Upstream's manual lists these operators, but its parser builds them for scalars alone."""
    if any(operand.level for operand in _operands(node, visit)) and _operator(node) in _OPS_FOR_OPERATORS:
        return refused("an operator on a tensor or a tile", f"write {_OPS_FOR_OPERATORS[_operator(node)]}")
    return None


@rule(ast.BinOp, ast.UnaryOp, ast.Compare)
def _missing_operator(node: Operation, visit: Visit) -> Problem | None:
    return _MISSING_OPERATORS.get(_operator(node))


@rule(ast.BinOp, ast.Compare)
def _on_unlike_scalars(node: Operation, visit: Visit) -> Problem | None:
    operands = _operands(node, visit)
    dtypes = [operand.dtype for operand in operands if operand.dtype]
    if any(operand.parts is not None for operand in operands):
        return refused("an operator on a list or a tuple", "apply it to the items, one by one")
    if DataType.BOOL in dtypes:
        return refused("arithmetic or a comparison on a truth value", "use `and`, `or` and `not`, or an `if`")
    if len({dtype.is_float for dtype in dtypes}) > 1:
        fix = "write a float literal with its point, and convert a variable with pl.cast"
        return refused("an operator on an integer and a float", fix)
    if _operator(node) is ast.Div and len(dtypes) == 2 and not dtypes[0].is_float:
        return miscomputed("`/` on two integers truncates", "write `//`, or convert both to floats with pl.cast")
    return None


@rule(ast.Subscript)
def _of_a_list(node: ast.Subscript, visit: Visit) -> Problem | None:
    key = visit.body[node.slice]
    is_unknown_name = isinstance(node.slice, ast.Name) and key == Fact()
    if visit.body[node.value].parts is None or key.is_literal or is_unknown_name:
        return None
    fix = "index it with a literal from 0 up; keep a table in a tensor or a pl.array"
    return refused("a subscript of a list that is no plain integer literal", fix)


@rule(ast.Subscript)
def _of_a_tile(node: ast.Subscript, visit: Visit) -> Problem | None:
    keys = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    starts = [key.lower for key in keys if isinstance(key, ast.Slice) and key.lower]
    if visit.body[node.value].level is Level.TILE and any(visit.body[start].is_variable for start in starts):
        return refused("a subscript of a tile that starts at a variable", "write pl.slice(tile, shape, offset)")
    return None


@rule(ast.Subscript)
def _of_a_tensor(node: ast.Subscript, visit: Visit) -> Problem | None:
    """Upstream makes a tile of just this extent, where ours has a fixed shape and a valid box."""
    slices = (op for op in visit.body.ops_at(node) if op.name == "slice" and op["input"].is_tensor)
    if any(values_in(op["valid_shape"] or ()) for op in slices):
        fix = "write pl.slice(x, shape, offset, valid_shape=...), with a constant shape"
        return refused("in a kernel a subscript whose extent is known only at run time", fix)
    return None
