"""Scratch tiles. Upstream's ops on tiles need them, and its ops on tensors make their own."""

from __future__ import annotations

from pypto_core import Value

from ..problems import Problem, refused
from ..source.signatures import Level
from .uses import ROW_REDUCTIONS, Use, rule

_NEED_SCRATCH = f"{ROW_REDUCTIONS} col_argmax col_argmin xor"


def _scratch_for(tile: Value) -> str:
    return f"pass pl.create_tile({list(tile.shape)}, dtype=pl.{tile.dtype.name}) as its scratch tile"


@rule(f"{_NEED_SCRATCH} col_sum row_expand_add mrgsort")
def _presence(use: Use) -> Problem | None:
    has_scratch = bool(use.arrays("tmp", "tmp_tile"))
    if use.level is Level.TENSOR and has_scratch:
        return refused(f"a scratch tile for {use.name} of a tensor-level value", "leave it out")
    operands = use.arrays("input", "lhs")
    if use.level is Level.TILE and operands and not has_scratch and use.op.name in _NEED_SCRATCH.split():
        return refused(f"{use.name} of a tile without a scratch tile", _scratch_for(operands[0]))
    return None


@rule(ROW_REDUCTIONS)
def _size(use: Use) -> Problem | None:
    tile, scratch = use["input"], use["tmp_tile"]
    if scratch is None or use.level is Level.TENSOR:
        return None
    if "arg" in use.op.name:
        fits = scratch.shape == tile.shape
    else:
        is_large = all(mine >= needed for mine, needed in zip(scratch.shape, tile.shape, strict=False))
        fits = is_large and len(scratch.shape) == len(tile.shape)
    if not fits or len(set(use.dtypes("input", "tmp_tile"))) > 1:
        return refused(f"a scratch tile of {list(scratch.shape)} {scratch.dtype.name} here", _scratch_for(tile))
    return None


@rule("rsqrt")
def _precise_root(use: Use) -> Problem | None:
    tile, asked = use["input"], use["high_precision"]
    is_unlike = isinstance(asked, Value) and asked.type != tile.type and tile not in use.retyped
    if use.level is Level.TILE and (asked is True or is_unlike):
        return refused("this way to ask for a precise rsqrt of a tile", f"call pl.tile.rsqrt, and {_scratch_for(tile)}")
    return None
