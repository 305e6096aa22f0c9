"""Reads `breakpoint()`, `pl.dump_tag` and `dumps=`."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any

from pypto_core import ArrayType, DataType, ProgramError, Value, current_builder, is_operand, warn

from ...ops import probes
from ...ops.function_attributes import HAS_PROBES, ON_HOST
from .desugar import Loop, is_hidden
from .items import KnownFloat, RunTime
from .liveness import Liveness
from .state import Parser


def _stale_at(call: ast.Call, body: Sequence[ast.stmt], liveness: Liveness, stale: set[str]) -> set[str] | None:
    """The names that may hold an old value at a call, or None if it is not in this body.

    Where paths meet, the parser merges only the names that the program goes on to read.
    """
    for statement in body:
        bound, subscripted = liveness.assigned(statement)
        if statement not in liveness.after:
            if any(node is call for node in ast.walk(statement)):
                return stale
            stale = stale - bound
            continue
        unmerged = (bound | subscripted) - liveness.after[statement]
        inside = stale
        if isinstance(statement, Loop):
            index = ast.walk(statement.target) if statement.target else ()
            inside = (stale | unmerged) - {node.id for node in index if isinstance(node, ast.Name)}
        for arm in ("body", "orelse"):
            if (found := _stale_at(call, getattr(statement, arm, ()), liveness, inside)) is not None:
                return found
        stale = (stale - liveness.after[statement]) | unmerged
    return None


def _shown(parser: Parser, item: Any) -> Any:
    """What the debugger can be given for a variable, or None."""
    if not isinstance(item, RunTime):
        number = float(item) if isinstance(item, KnownFloat) else item
        return number if is_operand(number) else None
    value = parser.variables.peek(item)
    if not isinstance(value, Value) or value.dtype is DataType.TASK_ID:
        return None
    return None if isinstance(value.type, ArrayType) else value


def pause(parser: Parser, node: ast.Call) -> None:
    stale = _stale_at(node, parser.liveness.body, parser.liveness, set())
    if node.args or node.keywords or stale is None:
        raise ProgramError("a breakpoint is a statement, and takes no arguments", fix="write `breakpoint()`")
    if ON_HOST in parser.attributes:
        raise ProgramError("a host function is parsed, not run", fix="put the breakpoint in a kernel or a sub-worker")
    names = [name for name in parser.variables.names if name not in stale and not is_hidden(name)]
    shown = {name: value for name in names if (value := _shown(parser, parser.variables.names[name])) is not None}
    parser.attributes[HAS_PROBES] = True
    probes.pause(tuple(shown), tuple(shown.values()))


def tag_for_dump(parser: Parser, values: Iterable[Value], *, once: bool = False) -> None:
    for value in values:
        fits = value.is_tile if parser.in_kernel else value.is_tensor
        if not fits or ON_HOST in parser.attributes:
            cause = "this dumps nothing: tag a tensor in a chip's orchestration, or a tile in a kernel"
            warn(cause, current_builder().span)
            continue
        parser.attributes[HAS_PROBES] = True
        probes.dump_tag(value, once)
