"""A kernel that is written in place, and what orchestration sees of its variables afterwards."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Any

from pypto_core import ArrayType, DataType, Op, OpDef, ProgramError, Value, current_builder, describe

from ...ops import control
from ...ops import primitives as prim
from ...ops.standard import memory, system
from .binding import bind
from .branches import changed_names
from .captures import same_constant
from .desugar import Loop, is_hidden, label
from .items import UNBOUND, Guarded, RunTime, Tile, Unusable, Window, is_constant, run_time_parts
from .probes import tag_for_dump
from .state import Parser, Region


def task_options(construct: OpDef[..., Any], written: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `control.at` or `control.spmd`, from those of its keyword."""
    options = {name: arg for name, arg in written.items() if name in construct.defaults and arg is not None}
    for optimization in written.get("optimizations") or ():
        options.update({name: arg for name in ("split", "slot_num") if (arg := getattr(optimization, name))})
    return construct.check((), options)


def kernel_block(
    parser: Parser,
    node: ast.With | Loop,
    construct: OpDef[..., Any],
    written: dict[str, Any],
    body: Callable[[], None],
    *,
    target: ast.expr | None = None,
    index: Value | None = None,
) -> None:
    """Emit an `at` or a `spmd`. `target` takes its TaskId, and `index` is the number of the block."""
    options = task_options(construct, written)
    tag_for_dump(parser, written.get("dumps") or (), once=True)
    if parser.in_kernel:
        if construct is control.spmd or target or options["deps"] or options["predicate"]:
            raise ProgramError("a kernel cannot start another task", fix="move this block out to orchestration")
        body()
        return
    with parser.setting(in_kernel=True):
        region = parser.region(body, [index] if index else [])
    if construct is control.spmd and index is None and not _tells_blocks_apart(parser, region.block().walk()):
        raise ProgramError(
            "every block of this pl.spmd would do the same work",
            fix="read the block's index with pl.get_block_idx(), or call a kernel as the whole body",
            code="spmd",
        )
    has_blocks = construct is control.spmd and options["core_num"] != 1
    if has_blocks and isinstance(node, Loop):
        _check_blocks_are_independent(parser, node, region)
    _leave(parser, node, region, has_blocks)
    task = [Value(control.TASK_ID)] if target else []
    construct.emit(options, task, [region.block()])
    if target:
        bind(parser, target, RunTime(task[0]))


def _tells_blocks_apart(parser: Parser, ops: Iterable[Op]) -> bool:
    def tells(op: Op) -> bool:
        if op.definition is not control.call:
            return op.definition in (system.get_block_idx, prim.block_idx)
        callee = parser.assembly.functions[op["callee"]]
        return callee.func_type.is_kernel or _tells_blocks_apart(parser, callee.body.walk())

    return any(map(tells, ops))


def _check_blocks_are_independent(parser: Parser, node: Loop, region: Region) -> None:
    """To Python this is a loop, in which each iteration would see what the one before has assigned."""
    for name, after in region.variables.names.items():
        before = parser.variables.get(name)
        if before is UNBOUND or is_hidden(name) or not parser.liveness.body_reads_first(node, name):
            continue
        if not _is_unchanged(parser, before, region, after):
            raise ProgramError(
                f"each block has its own `{name}`, so what one assigns to it cannot reach the next",
                fix=f"compute it from the block's index, under another name than `{name}`",
                code="spmd",
            )


def _is_unchanged(parser: Parser, before: Any, region: Region, after: Any) -> bool:
    if isinstance(before, RunTime) and isinstance(after, RunTime):
        return parser.variables.peek(before) is region.variables.peek(after)
    if isinstance(before, tuple) and isinstance(after, tuple) and len(before) == len(after):
        return all(_is_unchanged(parser, old, region, new) for old, new in zip(before, after, strict=True))
    return same_constant(before, after)


def _leave(parser: Parser, node: ast.stmt, region: Region, has_blocks: bool) -> None:
    live, outside, inside = parser.liveness.after[node], parser.variables, region.variables
    for name in changed_names(parser, live, [region]):
        outside.names[name] = _seen_outside(name, inside.names[name], region)
    for tile in inside.tiles(live, parser.held).values():
        content = inside.peek(tile)
        tile.fallback = None
        if tile.window and any(map(region.defines, tile.window.offsets or ())):
            tile.window = Window(tile.window.whole, None)
        if tile.window and tile.window.whole.serial not in inside.tiles(live, parser.held):
            tile.window = None
        if isinstance(content, Value) and region.defines(content):
            content = _one_per_block(content.name) if has_blocks else _through_a_tensor(content, region)
        outside.contents[tile.serial] = content


def _seen_outside(name: str, item: Any, region: Region) -> Any:
    """A variable, unless it holds a scalar or a view that the kernel has computed."""
    if is_constant(item):
        return item
    for part in run_time_parts(item):
        if isinstance(part, Tile) or not region.defines(part.value):
            continue
        if isinstance(item, Guarded) and item.complaint and part is item.is_missing:
            return _checked_inside(name, item, region)
        if is_hidden(name) and part.value.dtype is DataType.BOOL:
            raise ProgramError(
                "a kernel cannot decide whether orchestration breaks, continues or returns",
                fix="test that condition before the kernel's block",
            )
        return _computed_inside(part.value)
    return item


def _checked_inside(name: str, item: Guarded, region: Region) -> Any:
    with region.builder:
        prim.require(prim.scalar("eq", (item.is_missing.value, 0)), item.complaint)
    return _seen_outside(name, item.item, region)


def _computed_inside(value: Value) -> Unusable:
    cause = f"{describe(value)} is computed in a kernel, and cannot be used after it"
    fix = "compute it before the kernel, or write it to a tensor and read that"
    return Unusable(ProgramError(cause, value.producer.span if value.producer else current_builder().span, fix=fix))


def _one_per_block(name: str) -> Unusable:
    cause = f"each block has its own {f'`{name}`' if name else 'value'}, so it cannot be used after the pl.spmd"
    fix = "let each block write its part of a tensor that is created before, or add to one with atomic="
    return Unusable(ProgramError(cause, current_builder().span, fix=fix, code="spmd"))


def _through_a_tensor(tile: Value, region: Region) -> Value | Unusable:
    if not tile.is_tile or isinstance(tile.type, ArrayType):
        return _computed_inside(tile)
    tensor = memory.new_tensor(tile.shape, tile.dtype)
    tensor.name = label(tile.name)
    with region.builder:
        memory.store(tile, (0,) * len(tile.shape), tensor)
    return tensor
