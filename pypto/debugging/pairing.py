"""Pairs the ops of two versions of a program, as a text diff pairs lines."""

from __future__ import annotations

import difflib
import linecache
from collections.abc import Callable, Hashable, Iterator, Sequence

from pypto_core import Op, Program

from ..ops import primitives as prim


def is_followed(op: Op) -> bool:
    """Whether it is a store, or makes one tile."""
    makes_a_tile = len(op.results) == 1 and op.result.is_tile and not op.regions
    return makes_a_tile or op.definition in (prim.store, prim.accumulate)


def _shape(op: Op) -> Hashable:
    return op.result.shape if op.results else (op["tile"].shape, "stored")


def _kind(op: Op) -> Hashable:
    return op.name, op.args.get("fn"), _shape(op)


def _name(op: Op) -> str:
    return op.result.name if op.results else str(op["tensor"].name)


def _text(op: Op) -> str:
    return linecache.getline(op.span.file, op.span.line).strip() if op.span else ""


_KEYS: tuple[Callable[[Op], Hashable], ...] = (
    lambda op: (_kind(op), _name(op), _text(op)),
    lambda op: (_kind(op), _name(op)) if _name(op) else op,
    lambda op: (_shape(op), _name(op)) if _name(op) else op,
    _kind,
)
"""From the surest sign that two ops are one to the weakest. An op as its own key pairs with none."""


def _pairs(old: Sequence[Op], new: Sequence[Op], keys: Sequence[Callable[[Op], Hashable]]) -> Iterator[tuple[Op, Op]]:
    if not (old and new and keys):
        return
    matcher = difflib.SequenceMatcher(None, list(map(keys[0], old)), list(map(keys[0], new)), autojunk=False)
    for tag, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        parts = old[old_start:old_stop], new[new_start:new_stop]
        yield from zip(*parts, strict=True) if tag == "equal" else _pairs(*parts, keys[1:])


def counterparts(old: Program, new: Program) -> dict[Op, Op]:
    """For each op of the new version that has one, its counterpart in the old. Their tiles have one shape."""
    old_ops, new_ops = (
        [op for function in program.functions.values() for op in function.body.walk() if is_followed(op)]
        for program in (old, new)
    )
    return {after: before for before, after in _pairs(old_ops, new_ops, _KEYS)}
