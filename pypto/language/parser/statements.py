"""Assignments and other simple statements."""

from __future__ import annotations

import ast
from typing import Any

import attrs

from pypto_core import (
    DYNAMIC,
    OperandError,
    ProgramError,
    ScalarType,
    TensorType,
    Type,
    Value,
    current_builder,
    describe,
    is_operand,
)

from ...ops import primitives as prim
from ...ops import scalars
from ...ops.primitives.arithmetic import cast_number
from ..annotations import annotation_of
from .binding import bind
from .branches import condition
from .calls import call
from .expressions import annotation
from .items import Description, FrozenList, RunTime, Tile, Unusable, described, is_constant, wrapped
from .literals import fitted
from .op_calls import Use
from .operators import binary
from .state import Parser, reads
from .subscripts import Place


@reads(ast.Pass)
def _pass(parser: Parser, node: ast.Pass) -> None:
    pass


@reads(ast.Assert)
def _assert(parser: Parser, node: ast.Assert) -> None:
    test = condition(parser, node.test)
    if test is True:
        return
    message = parser.evaluate(node.msg) if node.msg else ast.unparse(node.test)
    if isinstance(message, Description):
        message = message.text
    cause = f"assertion failed: {message if is_constant(message) else described(message)}"
    if not isinstance(test, RunTime):
        raise ProgramError(cause)
    prim.require(test.value, cause)


def _evaluate_for(parser: Parser, node: ast.expr, use: Use) -> Any:
    if not isinstance(node, ast.Call):
        return parser.evaluate(node)
    with parser.at(node):
        return call(parser, node, use)


def _use_by(parser: Parser, target: ast.expr) -> Use:
    held = parser.variables.get(target.id) if isinstance(target, ast.Name) else None
    return held if isinstance(held, Tile) else "value"


@reads(ast.Expr)
def _expression(parser: Parser, node: ast.Expr) -> None:
    _evaluate_for(parser, node.value, "statement")


@reads(ast.Assign)
def _assign(parser: Parser, node: ast.Assign) -> None:
    item = _evaluate_for(parser, node.value, _use_by(parser, node.targets[0]))
    for target in node.targets:
        bind(parser, target, item)


@reads(ast.AugAssign)
def _augmented(parser: Parser, node: ast.AugAssign) -> None:
    kind = type(node.op)
    if isinstance(node.target, ast.Subscript):
        with parser.at(node.target):
            place = Place(parser, node.target)
            old = place.read()
        place.write(binary(parser, kind, old, parser.evaluate(node.value), node))
        return
    old = parser.present(parser.evaluate(node.target))
    name = ast.unparse(node.target)
    in_place = ast.unparse(node).replace(name, f"{name}[:]", 1)
    if type(old) is RunTime and old.value.is_tensor:
        cause = f"`{name}` is a tensor, and this would rebind its name and not write to it"
        raise ProgramError(cause, fix=f"write `{in_place}`")
    bind(parser, node.target, binary(parser, kind, old, parser.evaluate(node.value), node))
    if not isinstance(old, Tile | FrozenList):
        return
    # Python changes the object, under all its names. Here, and upstream, only this name gets the new value.
    rebinding = ast.unparse(ast.BinOp(node.target, node.op, node.value))
    cause = f"this is also `{name}`, and `{ast.unparse(node)}` may or may not be meant to change both"
    fix = f"write `{name} = {rebinding}` to change `{name}` alone"
    if isinstance(old, Tile):
        parser.variables.spoil(old, ProgramError(cause, current_builder().span, fix=f"{fix}, or `{in_place}` for both"))
        return
    for other in [other for other, item in parser.variables.names.items() if item is old]:
        parser.variables.names[other] = Unusable(ProgramError(cause, current_builder().span, fix=fix))


@reads(ast.AnnAssign)
def _annotated_assign(parser: Parser, node: ast.AnnAssign) -> None:
    if node.value is None:
        return
    declared = annotation_of(annotation(parser, node.annotation))
    implied = {name: getattr(declared, name) for name in ("shape", "dtype", "valid_shape")} if declared else {}
    ops = current_builder().ops
    before = len(ops)
    with parser.setting(implied=parser.implied | implied):
        item = _evaluate_for(parser, node.value, _use_by(parser, node.target))
    is_typed = isinstance(item, RunTime | int | float)
    if declared and declared.type and is_typed and not isinstance(node.annotation, ast.Name):
        operand = parser.lowered(item)
        is_new = len(ops) > before and ops[-1].results == (operand,)
        typed = _as_declared(parser, operand, declared.type, is_new) if is_operand(operand) else operand
        item = item if typed is operand and isinstance(item, RunTime) else wrapped(typed)
    bind(parser, node.target, item)


def _as_declared(parser: Parser, operand: Any, wanted: Type, is_new: bool) -> Any:
    if isinstance(wanted, ScalarType):
        if not isinstance(operand, Value):
            return cast_number(fitted(operand, as_float=wanted.dtype.is_float), wanted.dtype)
        if operand.is_scalar:
            return scalars.cast(operand, wanted.dtype)
    if not isinstance(operand, Value) or operand.is_scalar or isinstance(wanted, ScalarType):
        raise OperandError(f"{describe(operand)} is not the {wanted} that the annotation says")
    # Printed IR may know less of a view's shape than its operands tell by now.
    is_printed_view = is_new and not parser.source.trusted and operand.is_tensor and isinstance(wanted, TensorType)
    is_alike = (len(wanted.shape), wanted.dtype) == (len(operand.shape), operand.dtype)
    if is_printed_view and is_alike and DYNAMIC in wanted.shape:
        builder = current_builder()
        return builder.emit(attrs.evolve(builder.ops.pop(), results=(Value(wanted),))).result
    return operand
