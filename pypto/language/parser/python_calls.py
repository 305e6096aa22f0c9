"""Calls of ordinary Python: builtins, which may take run-time values, and the user's functions, which may not."""

from __future__ import annotations

import ast
import builtins
import functools
import math
import types
from collections.abc import Callable, Iterator
from typing import Any

from pypto_core import ProgramError, type_of

from ...ops.standard import elementwise, memory
from .. import syntax
from ..annotations import MemRef, TensorView, TileView, dynamic
from .arguments import flattened
from .branches import truth
from .captures import is_ours
from .constants import python
from .items import FrozenList, KnownFloat, RunTime, is_constant
from .op_calls import call_op
from .operators import all_hold, any_holds, binary
from .sizes import check_size, listed
from .state import Parser

_PURE = "abs all any bool divmod enumerate float int len list max min range reversed sum tuple zip"
TEXT_BUILTINS = {name: getattr(builtins, name) for name in _PURE.split()}
"""The builtins that depend on their arguments alone. Text may call no others."""

_LANGUAGE_FUNCTIONS = (
    dynamic,
    TensorView,
    TileView,
    MemRef,
    syntax.split,
    syntax.cross_core_slot,
    *syntax.CONSTANT_METHODS,
)
_REARRANGING = (enumerate, list, reversed, tuple, zip)


def call_python(parser: Parser, function: Any, args: tuple[Any, ...], keywords: dict[str, Any], node: ast.Call) -> Any:
    if any(getattr(function, "__func__", function) is known for known in _LANGUAGE_FUNCTIONS):
        given, named = parser.lowered(args), {name: parser.lowered(item) for name, item in keywords.items()}
        return python(lambda: function(*given, **named))
    if any(function is builtin for builtin in TEXT_BUILTINS.values()):
        if any(function is builtin for builtin in _REARRANGING):
            return _rearranged(parser, function, tuple(map(parser.present, args)), keywords)
        if not keywords:
            return _builtin(parser, function, args)
    if not is_constant((args, *keywords.values())) or function is print or not parser.source.trusted:
        raise ProgramError(
            f"`{ast.unparse(node.func)}` is ordinary Python, and a kernel's body is parsed, not run",
            fix="use pl.print or pl.static_print" if function is print else "use an op, or a @pl.jit.inline helper",
        )
    if getattr(function, "__module__", "") == math.__name__ and not keywords:
        return parser.constants.pure(function, *args)
    if parser.loop_depth and any(isinstance(arg, Iterator) for arg in (*args, getattr(function, "__self__", None))):
        raise ProgramError(
            "this would advance the iterator once, while compiling, and not once in each iteration",
            fix="loop with pl.unroll, or pass the values as a tensor",
        )
    return parser.constants.call((*parser.iterations, node), function, args, keywords)


def _rearranged(parser: Parser, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """A builtin that only moves items about, as a list: an iterator would be spent by a second parse of its line."""
    if any(isinstance(arg, RunTime) for arg in args):
        raise ProgramError(f"`{function.__name__}` needs a list", fix="for a loop, use pl.range")
    items = parser.constants.pure(_listed_call, function, args, tuple(keywords.items()))
    return items if function is tuple else FrozenList(items)


def _listed_call(function: Any, args: Any, keywords: Any) -> tuple[Any, ...]:
    if function in (list, tuple) and len(args) == 1:
        return listed(args[0])
    return listed(function(*args, **dict(keywords)))


def _builtin(parser: Parser, function: Any, args: tuple[Any, ...]) -> Any:
    if function is bool and len(args) == 1 and not is_constant(args):
        test = truth(parser, args[0])
        return call_op(parser, elementwise.cast, (test, type_of(True).dtype), {})
    args = tuple(map(parser.present, args))
    if function is len and len(args) == 1 and isinstance(args[0], RunTime):
        return call_op(parser, memory.dim, (args[0], 0), {})
    if function is len:
        return parser.constants.pure(len, *args)
    if function in (all, any) and len(args) == 1 and isinstance(args[0], tuple):
        return test_each(parser, function, [lambda item=item: item for item in args[0]])
    if function is sum and len(args) in (1, 2) and isinstance(args[0], tuple):
        start = args[1] if len(args) == 2 else 0
        return functools.reduce(lambda total, item: binary(parser, ast.Add, total, item), args[0], start)
    if is_constant(args):
        for arg in args:
            if isinstance(arg, range):
                listed(arg)  # which refuses one that is too long to go through
        result = check_size(parser.constants.pure(function, *args))
        is_float_scalar = type(result) is float and any(isinstance(arg, KnownFloat) for arg in flattened(args))
        return KnownFloat(result) if is_float_scalar else result
    return _on_run_time_values(parser, function, args)


def test_each(parser: Parser, function: Any, elements: list[Callable[..., Any]]) -> Any:
    """`all` or `any` of some elements, each of which is evaluated only if it is needed."""

    def holds(element: Callable[[], Any]) -> Any:
        test = truth(parser, element())
        return binary(parser, ast.NotEq, test, 0) if isinstance(test, RunTime) else test

    combine = all_hold if function is all else any_holds
    return combine(parser, [functools.partial(holds, element) for element in elements])


def _on_run_time_values(parser: Parser, function: Any, args: tuple[Any, ...]) -> Any:
    items = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
    if function in (min, max) and (items is not args or len(items) > 1):
        op = elementwise.min_ if function is min else elementwise.max_
        return functools.reduce(lambda a, b: call_op(parser, op, (a, b), {}), items)
    if function is abs:
        return call_op(parser, elementwise.abs_, args, {})
    if function in (int, float) and len(args) == 1 and isinstance(args[0], RunTime) and args[0].value.is_scalar:
        return call_op(parser, elementwise.cast, (args[0], type_of(function()).dtype), {})
    if function is divmod and len(args) == 2:
        return binary(parser, ast.FloorDiv, *args), binary(parser, ast.Mod, *args)
    fix = "for a loop, use pl.range" if function is range else "give it scalars, or use an op"
    raise ProgramError(f"`{function.__name__}` cannot take these run-time values", fix=fix)


def watch_constants_of(parser: Parser, definition: Callable[..., Any]) -> None:
    """An op that a user defines is ordinary Python, and bakes in the names around it too."""
    if is_ours(definition) or not isinstance(definition, types.FunctionType):
        return
    for name in filter(definition.__globals__.__contains__, definition.__code__.co_names):
        parser.constants.capture((definition, name), functools.partial(definition.__globals__.get, name))
    for cell in definition.__closure__ or ():
        parser.constants.capture(id(cell), functools.partial(getattr, cell, "cell_contents", None))
