"""Python's operators. On constants Python computes them; on anything else they emit ops, or are refused."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from pypto_core import DataType, OpDef, OperandError, ProgramError, Value, describe, is_operand, type_of

from ...ops import control
from ...ops import primitives as prim
from ...ops.primitives.arithmetic import evaluate
from ...ops.scalar_functions import COMPARISONS, SCALAR_FUNCTIONS
from ...ops.standard import elementwise, matmul
from ..annotations import DynVar
from .branches import choose, condition, is_no_task, negated, truth
from .captures import same_constant
from .items import (
    FrozenList,
    Guarded,
    KnownFloat,
    RunTime,
    Tile,
    described,
    fallen_back,
    is_constant,
    number_type,
    wrapped,
)
from .literals import fitted
from .sizes import check_operation
from .state import Parser, reads

_MAX_SEARCHED = 1024


class Operator(NamedTuple):
    """What one operator means on each kind of operand."""

    on_constants: Callable[[Any, Any], Any]
    on_scalars: str = ""
    """A name in `SCALAR_FUNCTIONS`."""
    on_tiles: OpDef[..., Any] | None = None


OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: Operator(operator.add, "add", elementwise.add),
    ast.Sub: Operator(operator.sub, "sub", elementwise.sub),
    ast.Mult: Operator(operator.mul, "mul", elementwise.mul),
    ast.Div: Operator(operator.truediv, "div", elementwise.div),
    ast.FloorDiv: Operator(operator.floordiv, "floordiv"),
    ast.Mod: Operator(operator.mod, "mod", elementwise.fmod),
    ast.BitAnd: Operator(operator.and_, "and", elementwise.and_),
    ast.BitOr: Operator(operator.or_, "or", elementwise.or_),
    ast.BitXor: Operator(operator.xor, "xor", elementwise.xor),
    ast.LShift: Operator(operator.lshift, "shl", elementwise.shl),
    ast.RShift: Operator(operator.rshift, "shr", elementwise.shr),
    ast.MatMult: Operator(operator.matmul, "", matmul.matmul),
    ast.Pow: Operator(operator.pow),
    ast.Eq: Operator(operator.eq, "eq", elementwise.cmp),
    ast.NotEq: Operator(operator.ne, "ne", elementwise.cmp),
    ast.Lt: Operator(operator.lt, "lt", elementwise.cmp),
    ast.LtE: Operator(operator.le, "le", elementwise.cmp),
    ast.Gt: Operator(operator.gt, "gt", elementwise.cmp),
    ast.GtE: Operator(operator.ge, "ge", elementwise.cmp),
}
SCALAR_OPERATORS = {row.on_scalars: kind for kind, row in OPERATORS.items() if row.on_scalars}

_SIGNS: dict[type[ast.AST], Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_TRUNCATING = (ast.FloorDiv, ast.Mod)
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Mod)
_ON_BIT_PATTERNS = (ast.Add, ast.Sub, ast.Mult, ast.BitAnd, ast.BitOr, ast.BitXor, ast.LShift, ast.Eq, ast.NotEq)


@reads(ast.BinOp)
def _binary_node(parser: Parser, node: ast.BinOp) -> Any:
    return binary(parser, type(node.op), parser.evaluate(node.left), parser.evaluate(node.right), node)


def binary(parser: Parser, kind: type[ast.AST], a: Any, b: Any, node: ast.AST | None = None) -> Any:
    """One arithmetic or comparing operator. `node` is where it is written."""
    a, b = parser.present(a), parser.present(b)
    if not (isinstance(a, RunTime) or isinstance(b, RunTime)):
        return _on_constants(parser, kind, a, b, node)
    if isinstance(a, DynVar) or isinstance(b, DynVar):
        return DynVar("")
    others = fallen_back((a, b))
    try:
        result = _on_values(kind, parser.lowered(a), parser.lowered(b))
    except OperandError:
        if others is None:
            raise
        return binary(parser, kind, others[0], others[1], node)
    if others is not None and result.fallback is None:
        result.fallback = _fallback(parser, kind, others[0], others[1], is_tile=isinstance(result, Tile))
    return result


def _fallback(parser: Parser, kind: type[ast.AST], a: Any, b: Any, is_tile: bool) -> Any:
    try:
        if not is_tile:
            return _on_constants(parser, kind, a, b, None) if is_constant((a, b)) else None
        operands = parser.lowered((a, b))
        is_integral = all(not x.dtype.is_float for x in operands if isinstance(x, Value))
        return wrapped(_on_tiles(kind, *operands)) if is_integral else None
    except ProgramError:
        return None


def _on_constants(parser: Parser, kind: type[ast.AST], a: Any, b: Any, node: ast.AST | None) -> Any:
    row = OPERATORS[kind]
    check_operation(kind, a, b)
    if number_type(a) and number_type(b) and row.on_scalars:
        # Arithmetic on a variable means the same whether or not its value happens to be known.
        is_float_scalar = isinstance(a, KnownFloat) or isinstance(b, KnownFloat)
        if is_float_scalar and SCALAR_FUNCTIONS[row.on_scalars].on_floats:
            return wrapped(evaluate(row.on_scalars, (fitted(a, as_float=True) * 1.0, fitted(b, as_float=True) * 1.0)))
        if kind in _TRUNCATING and (a < 0) != (b < 0) and _names_a_variable(parser, node):
            magnitude = parser.constants.pure(row.on_constants, abs(a), abs(b))
            return -magnitude if kind is ast.FloorDiv or a < 0 else magnitude
    result = parser.constants.pure(row.on_constants, a, b)
    is_list = isinstance(a, FrozenList) or isinstance(b, FrozenList)
    return FrozenList(result) if is_list and type(result) is tuple else result


def _names_a_variable(parser: Parser, node: ast.AST | None) -> bool:
    names = parser.variables.names
    return node is None or any(isinstance(part, ast.Name) and part.id in names for part in ast.walk(node))


def _on_values(kind: type[ast.AST], a: Any, b: Any) -> RunTime:
    row = OPERATORS[kind]
    are_operands = is_operand(a) and is_operand(b)
    are_scalars = are_operands and not (type_of(a).shape or type_of(b).shape)
    if not (row.on_scalars if are_scalars else are_operands and row.on_tiles):
        cause = f"this operator is not defined on {describe(a)} and {describe(b)}"
        raise OperandError(cause, fix="spell it out with other operators, or with ops")
    dtypes = [x.dtype for x in (a, b) if isinstance(x, Value)]
    as_float = kind is ast.Div or any(dtype.is_float for dtype in dtypes)
    a, b = (fitted(x, as_float=as_float, wraps=kind in _ON_BIT_PATTERNS or DataType.UINT64 in dtypes) for x in (a, b))
    if are_scalars:
        return RunTime(prim.scalar.apply(prim.scalar.check((row.on_scalars, (a, b)), {})))
    is_whole_float = any(type(x) is float and x.is_integer() for x in (a, b))
    if not (kind in _ARITHMETIC and is_whole_float and not dtypes[0].is_float):
        return Tile(_on_tiles(kind, a, b))
    # As in NumPy, the result is a float. The ops themselves keep to integers here, and that still serves a store.
    try:
        fallback = Tile(_on_tiles(kind, a, b))
    except OperandError:
        fallback = None
    a, b = (elementwise.cast(x, DataType.FP32, "rint") if isinstance(x, Value) else x for x in (a, b))
    return Tile(_on_tiles(kind, a, b), fallback)


def _on_tiles(kind: type[ast.AST], a: Any, b: Any) -> Value:
    _, function, op = OPERATORS[kind]
    assert op is not None
    args: tuple[Any, ...] = (a, b)
    if function in COMPARISONS:
        if not type_of(a).shape:
            args, function = (b, a), COMPARISONS[function].mirrored
        args = (*args, list(COMPARISONS).index(function))
    return op.apply(op.check(args, {}))  # type: ignore[no-any-return]


@reads(ast.UnaryOp)
def _unary(parser: Parser, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return negated(condition(parser, node.operand))
    return _signed(parser, type(node.op), parser.present(parser.evaluate(node.operand)))


def _signed(parser: Parser, kind: type[ast.AST], item: Any) -> Any:
    if not isinstance(item, RunTime):
        result = parser.constants.pure(_SIGNS[kind], item)
        return KnownFloat(result) if isinstance(item, KnownFloat) else result
    x = parser.variables.content(item)
    if kind is ast.UAdd:
        result = x
    elif kind is ast.USub:
        result = prim.scalar("neg", (x,)) if x.is_scalar else elementwise.neg(x)
    elif x.is_scalar:
        result = prim.scalar("xor", (x, -1))
    else:
        result = elementwise.cmp(x, 0) if _is_comparison(x) else elementwise.not_(x)
    signed = wrapped(result)
    signed.fallback = None if item.fallback is None else _signed(parser, kind, item.fallback)
    return signed


def _is_comparison(tile: Value) -> bool:
    """Whether NumPy would hold a tile as booleans, on which `~` is a logical not."""
    op = tile.producer
    if op is not None and op.definition in (elementwise.and_, elementwise.or_, elementwise.xor):
        return all(isinstance(op[side], Value) and _is_comparison(op[side]) for side in ("lhs", "rhs"))
    return op is not None and op.definition is elementwise.cmp


@reads(ast.Compare)
def _comparisons(parser: Parser, node: ast.Compare) -> Any:
    def chain(left: Any, place: int) -> Any:
        right = parser.evaluate(node.comparators[place])
        outcome = _compare(parser, type(node.ops[place]), left, right)
        if place + 1 == len(node.ops):
            return outcome
        if isinstance(outcome, Tile):
            return binary(parser, ast.BitAnd, outcome, chain(right, place + 1))
        return choose(parser, truth(parser, outcome), lambda: chain(right, place + 1), lambda: outcome)

    return chain(parser.evaluate(node.left), 0)


def _compare(parser: Parser, kind: type[ast.AST], a: Any, b: Any) -> Any:
    if kind in (ast.Is, ast.IsNot):
        same = _is(parser, a, b)
        return same if kind is ast.Is else negated(same)
    if kind in (ast.In, ast.NotIn):
        found = _contains(parser, parser.present(b), a)
        return found if kind is ast.In else negated(found)
    if kind in (ast.Eq, ast.NotEq) and not (_is_numeric(a) and _is_numeric(b)) and _needs_our_equality((a, b)):
        equal = _equal(parser, a, b)
        return equal if kind is ast.Eq else negated(equal)
    return binary(parser, kind, a, b)


def _is_numeric(item: Any) -> bool:
    return isinstance(item, RunTime) or number_type(item) is not None


def _needs_our_equality(item: Any) -> bool:
    """Whether Python would compare any part of it otherwise than the run does."""
    if isinstance(item, tuple):
        return any(map(_needs_our_equality, item))
    return isinstance(item, KnownFloat) or not is_constant(item)


def _equal(parser: Parser, a: Any, b: Any) -> Any:
    """Whether two items are equal, as one truth."""
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Guarded):
            return choose(
                parser,
                one.is_missing,
                lambda other=other: _is(parser, other, None),  # type: ignore[misc]
                lambda one=one, other=other: _equal(parser, one.item, other),  # type: ignore[misc]
            )
    if a is None or b is None:
        return _is(parser, a, b)
    if isinstance(a, tuple) and isinstance(b, tuple):
        tests = (lambda pair=pair: _equal(parser, *pair) for pair in zip(a, b, strict=True))
        return len(a) == len(b) and all_hold(parser, tests)
    for one, other in ((a, b), (b, a)):
        if isinstance(one, RunTime) and one.value.is_scalar and isinstance(other, tuple | str | DataType):
            return False
    return truth(parser, binary(parser, ast.Eq, a, b))


def all_hold(parser: Parser, tests: Iterable[Callable[[], Any]]) -> Any:
    """The `and` of some truths, each of which is evaluated only if those before it hold."""
    holds: Any = True
    for test in tests:
        holds = choose(parser, holds, test, lambda: False)
    return holds


def any_holds(parser: Parser, tests: Iterable[Callable[[], Any]]) -> Any:
    """The `or` of some truths, each of which is evaluated only if none before it holds."""
    holds: Any = False
    for test in tests:
        holds = choose(parser, holds, lambda: True, test)
    return holds


def _contains(parser: Parser, group: Any, item: Any) -> Any:
    if not _needs_our_equality((item, group)):
        return parser.constants.pure(operator.contains, group, item)
    if isinstance(group, range) and isinstance(item, RunTime) and item.value.dtype.is_integer:
        return _in_range(parser, item, group)
    is_searchable = isinstance(group, tuple | set | frozenset | dict | range)
    if not is_searchable or parser.constants.pure(len, group) > _MAX_SEARCHED:
        raise ProgramError(
            f"`in` cannot look for {described(item)} in {described(group)}",
            fix=f"look in a list of at most {_MAX_SEARCHED} items, or write a loop",
        )
    members = group if isinstance(group, tuple) else parser.constants.pure(tuple, group)
    return any_holds(parser, (lambda member=member: _equal(parser, item, member) for member in members))


def _in_range(parser: Parser, item: RunTime, numbers: range) -> Any:
    if not numbers:
        return False
    low, high = sorted((numbers[0], numbers[-1]))

    def is_on_a_step() -> Any:
        return binary(parser, ast.Eq, binary(parser, ast.Mod, binary(parser, ast.Sub, item, low), numbers.step), 0)

    tests = [lambda: binary(parser, ast.GtE, item, low), lambda: binary(parser, ast.LtE, item, high), is_on_a_step]
    return all_hold(parser, tests)


def _is(parser: Parser, a: Any, b: Any) -> Any:
    if a is None or (b is not None and not isinstance(a, RunTime | Guarded)):
        a, b = b, a
    if not isinstance(a, RunTime | Guarded):
        # Lists and numbers are copied on their way in, so only their values tell.
        return a is b or (isinstance(a, tuple | int | float | str) and same_constant(a, b))
    if b is None:
        if isinstance(a, Guarded):
            return a.is_missing
        return is_no_task(a) if a.value.type == control.TASK_ID else False
    if isinstance(a, RunTime) and type(b) is bool and a.value.is_scalar:
        return a.value.dtype is DataType.BOOL and binary(parser, ast.Eq, a, b)
    if isinstance(a, Tile) and isinstance(b, Tile) and (a is b or not a.resembles(b)):
        return a is b
    if type(a) is RunTime and type(b) is RunTime and a.value is b.value:
        return True
    if isinstance(a, RunTime) and is_constant(b) and not (a.value.is_scalar and _is_numeric(b)):
        return False
    raise ProgramError(
        f"whether {described(a)} is {described(b)} cannot be told", fix="compare numbers with ==, or keep a flag"
    )
