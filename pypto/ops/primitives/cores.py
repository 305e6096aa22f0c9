"""Primitives about the cores that run a task. They have no NumPy form: each backend schedules strands itself.

A task has `blocks` blocks, and each block has as many strands as its kernel's "members" attribute says (default 1).
The strands of a kernel that uses a barrier or a pipe must all be able to wait at once, however few the cores.
"""

from __future__ import annotations

from pypto_core import DataType, ScalarType, Value, primitive

from ..kinds import StaticShape, Tile
from .tiles import tile_type


@primitive(strict=True)
def block_idx() -> Value:
    """Which block of its task this is."""
    return Value(ScalarType(DataType.INDEX))


@primitive(strict=True)
def block_num() -> Value:
    """How many blocks the task has."""
    return Value(ScalarType(DataType.INDEX))


@primitive(strict=True)
def member_idx() -> Value:
    """Which strand of its block this is."""
    return Value(ScalarType(DataType.INDEX))


@primitive(ordered=True, strict=True)
def barrier(members: tuple[int, ...] = (0,)) -> None:
    """Wait until these strands of every block have reached a barrier."""


@primitive(ordered=True, strict=True)
def pipe_push(tile: Tile, pipe: int, depth: int) -> None:
    """Append a tile to a queue of this block, waiting while `depth` tiles are pushed and not yet freed."""


@primitive(ordered=True, strict=True)
def pipe_pop(pipe: int, shape: StaticShape, dtype: DataType) -> Value:
    """Wait for the oldest tile of a queue that is not yet popped. It has this shape and dtype."""
    return Value(tile_type(shape, dtype))


@primitive(ordered=True, strict=True)
def pipe_free(pipe: int) -> None:
    """Give back the slot of the oldest popped tile."""
