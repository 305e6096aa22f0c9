"""Calls of ops. What an op does to a tile in place is declared with the op, in `updates` and `update_kind`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from pypto_core import Composite, OpDef, ProgramError, UnsupportedError, Value, current_builder, warn

from ...ops.standard import memory
from .items import RunTime, Tile, Window, described, fallen_back, wrapped
from .literals import fitted_arguments
from .state import Parser

T = TypeVar("T")

Use = Literal["value", "statement"] | Tile
"""What becomes of a call's result. A tile is the one whose name it is assigned to."""


def with_fallbacks(action: Callable[[Any], T], items: Any) -> T:
    """Act on some items, or on their fallbacks if that is refused."""
    try:
        return action(items)
    except ProgramError:
        others = fallen_back(items)
        if others is None:
            raise
    return action(others)


def checked(parser: Parser, op: OpDef[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a user's call, as the op takes them."""
    lowered = fitted_arguments(parser.lowered((*args, *keywords.values())))
    return op.check(lowered[: len(args)], dict(zip(keywords, lowered[len(args) :], strict=True)))


def call_op(
    parser: Parser, op: OpDef[..., Any], args: tuple[Any, ...], keywords: dict[str, Any], use: Use = "value"
) -> Any:
    """Check and emit one op, in the form that it has where we are."""
    if isinstance(op, Composite) and op.implied:
        keywords = {name: parser.implied[name] for name in op.implied if name in parser.implied} | keywords

    def emit(items: tuple[Any, ...]) -> Any:
        given, named = items[: len(args)], dict(zip(keywords, items[len(args) :], strict=True))
        bound = checked(parser, op, given, named)
        outside = None if parser.in_kernel else getattr(op, "in_orchestration", None)
        result = (outside or op).apply(bound)
        if not (isinstance(op, Composite) and isinstance(result, Value)) or parser.source.is_printed:
            return wrapped(result)
        written = op.bind(given, {op.synonyms.get(name, name): item for name, item in named.items()})
        if op.updates and isinstance(target := _unguarded(written[op.updates]), RunTime):
            return _updated(parser, op, target, result, use)
        if op.slices and isinstance(whole := written[op.slices[0]], Tile) and result.is_tile:
            return Tile(result, window=Window(whole, bound[op.slices[1]]))
        return wrapped(result)

    return with_fallbacks(emit, (*args, *keywords.values()))


def _unguarded(item: Any) -> Any:
    return getattr(item, "item", item) if not isinstance(item, RunTime) else item


def _updated(parser: Parser, op: Composite[..., Any], target: RunTime, result: Value, use: Use) -> Any:
    is_statement = use == "statement" if isinstance(use, str) else False
    if result is parser.variables.content(target):  # a tensor, which the op has written
        return change(parser, target, result) if isinstance(target, Tile) else target
    if not isinstance(target, Tile):
        if is_statement:
            _update_tensor(op, target, result)
        return wrapped(result)
    is_sum = op.update_kind == "sum"
    is_named = is_sum and target.window is not None and _is_in_reach(parser, target)
    if is_sum and (is_statement or is_named):
        write_through(parser, target, result)
    is_callers = op.update_kind == "part" and use is target and target.serial in parser.parameter_tiles
    if is_statement or is_callers or op.update_kind == "always":
        return change(parser, target, result)
    return Tile(result, window=target.window if is_named else None) if result.is_tile else wrapped(result)


def _update_tensor(op: Composite[..., Any], tensor: RunTime, result: Value) -> None:
    if op.update_kind == "sum":
        memory.store(result, (0,) * len(tensor.value.shape), tensor.value)
    else:
        cause = f"this has no effect: {op!r} changes only a tile in place, and {described(tensor)} is a tensor"
        warn(f"{cause}; use its result", current_builder().span)


def change(parser: Parser, tile: Tile, content: Value) -> Tile:
    """Change a tile in place."""
    if tile.may_be_tensor:
        raise ProgramError(
            f"{described(tile)} is a tensor on some paths and a tile on others, so this write could be lost",
            fix="load the tensor into a tile before the loop or the branch, as in `t = x[:]`",
        )
    parser.variables.change(tile, content)
    return tile


def _is_in_reach(parser: Parser, tile: Tile) -> bool:
    return tile.serial in parser.variables.tiles(parser.variables.names, parser.held)


def write_through(parser: Parser, part: Tile, total: Value) -> None:
    """A sum into a slice of a tile is a sum into that tile."""
    window = part.window
    if window is None or not _is_in_reach(parser, window.whole):
        return
    if window.offsets is None:
        raise UnsupportedError(
            f"{described(part)} was sliced from {described(window.whole)} in a block that has ended, "
            "so this sum cannot reach it",
            fix="compute the offset there, and take the slice here",
        )
    whole = memory.assemble(parser.variables.content(window.whole), total, window.offsets)
    change(parser, window.whole, whole)
    write_through(parser, window.whole, whole)
