"""Pipes and events between the cube kernel and the vector kernels of a Group. A pass connects their ends."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Literal

from pypto_core import DataType, OperandError, Value, composite, describe

from .. import control, scalars
from .. import primitives as prim
from ..boxes import boxed, within
from ..enums import KernelType, PipeType
from ..kinds import Index, Indices, StaticShape, Tensor, Tile
from .catalog import family, standard

AUTO = -1
"""As the `base` of a buffer: the compiler chooses."""
EVENTS = 14
"""How many event ids a program may use. Each takes one queue per pair of ends."""
_EVENT_DEPTH = 15  # the chip counts an event in four bits

SplitCode = Literal[0, 1, 2, 3, 4]
"""Whole, by rows or by columns; 3 and 4 are those two over an odd extent."""
Core = Literal["aic", "aiv"]
_CORE_WORDS = {KernelType.AIC: "aic", KernelType.AIV: "aiv"}


@standard()
def tpush_to_aiv(tile: Tile, *, split: SplitCode, lane_stride: int | None = None, id: int | None = None) -> None:
    """Send a tile from the cube to the vector lanes, waiting while the pipe `id` is full."""


@standard()
def tpush_to_aic(tile: Tile, *, split: SplitCode, id: int | None = None) -> None:
    """Send a tile, or with `split` this lane's half of one, to the cube, waiting while the pipe `id` is full."""


def _popped(shape: StaticShape | None, dtype: DataType | None, valid_shape: Indices | None) -> Value:
    if shape is None or dtype is None:
        raise OperandError("the type of this tile is not known", fix="write t: pl.Tile[[16, 16], pl.FP32] = pl.tpop...")
    if len(valid_shape or shape) != len(shape):
        raise OperandError(f"the valid shape {describe(valid_shape)} does not match the shape {list(shape)}")
    return boxed(prim.pipe_pop(0, shape, dtype), within(valid_shape or shape, shape))


@standard(implied=("shape", "dtype", "valid_shape"))
def tpop_from_aic(
    *,
    shape: StaticShape | None = None,
    dtype: DataType | None = None,
    valid_shape: Indices | None = None,
    split: SplitCode = 0,
    lane_stride: int | None = None,
    id: int | None = None,
) -> Value:
    """Wait for the cube's next tile, or with `split` this lane's part of it. The annotation may give its type."""
    return _popped(shape, dtype, valid_shape)


@standard(implied=("shape", "dtype", "valid_shape"))
def tpop_from_aiv(
    *,
    shape: StaticShape | None = None,
    dtype: DataType | None = None,
    valid_shape: Indices | None = None,
    split: SplitCode = 0,
    id: int | None = None,
) -> Value:
    """Wait for the lanes' next tile, joined along `split`. The annotation may give its type."""
    return _popped(shape, dtype, valid_shape)


@standard()
def tfree_to_aic(tile: Tile, *, split: SplitCode | None = None, id: int | None = None) -> None:
    """Give the slot of a popped tile back to the cube."""


@standard()
def tfree_to_aiv(tile: Tile, *, split: SplitCode | None = None, id: int | None = None) -> None:
    """Give the slot of a popped tile back to the vector lanes."""


def _initializer() -> Callable[..., None]:
    def op(
        c2v_consumer_buf: Index = 0,
        v2c_consumer_buf: Index = 0,
        *,
        dir_mask: Literal[1, 2, 3],
        slot_size: int,
        slot_num: int | None = None,
        local_slot_num: int | None = None,
        id: int | None = None,
    ) -> None:
        if slot_num is not None and slot_num < 1:
            raise OperandError(f"a pipe cannot have {slot_num} slots", fix="give slot_num= 1 or more")

    return op


_SET_UP = "end of the pipe `id`: to the lanes (`dir_mask` 1), to the cube (2), or both (3).\n\n"
_SET_UP += "It has `slot_num` slots: by default 8, or 4 each way. The buffers and sizes have no effect on a CPU."
aic_initialize_pipe = family("aic_initialize_pipe", f"Set up the cube's {_SET_UP}", _initializer())
aiv_initialize_pipe = family("aiv_initialize_pipe", f"Set up the lanes' {_SET_UP}", _initializer())


@standard()
def reserve_buffer(*, name: str, size: int, base: int = AUTO) -> Value:
    """A handle to on-chip room for a pipe's slots. No effect on a CPU."""
    return prim.scalar_cast(0, DataType.INT32)


@standard()
def import_peer_buffer(*, name: str, peer_func: str) -> Value:
    """A handle to the buffer that another kernel of the Group reserves. No effect on a CPU."""
    return prim.scalar_cast(0, DataType.INT32)


def _on_queue(event_id: Index, first_queue: int, act: Callable[[int], None]) -> None:
    cause, fix = f"an event id is from 0 to {EVENTS - 1}", "the chip keeps the others for itself"
    if isinstance(event_id, int) and not 0 <= event_id < EVENTS:
        raise OperandError(cause, fix=fix)
    scalars.ensure(scalars.apply("eq", scalars.clamp(event_id, EVENTS - 1), event_id), cause, fix)

    def arm(queue: int) -> tuple[()]:
        act(queue)
        return ()

    for event in range(EVENTS):
        control.branch(scalars.apply("eq", event_id, event), functools.partial(arm, first_queue + event))


@composite
def raise_event(event_id: Index, first_queue: int) -> None:
    """Count an event up, as a token on its queue."""
    _on_queue(event_id, first_queue, lambda n: prim.pipe_push(prim.fill(0, (1,), DataType.INT32), n, _EVENT_DEPTH))


@composite
def await_event(event_id: Index, first_queue: int) -> None:
    """Wait for an event, and count it down."""

    def take_token(queue: int) -> None:
        prim.pipe_pop(queue, (1,), DataType.INT32)
        prim.pipe_free(queue)

    _on_queue(event_id, first_queue, take_token)


@standard("system.sync_set", enum_words=_CORE_WORDS)
def sync_set(
    event_id: Index, *, pipe: PipeType, ffts_mode: Literal[0, 1, 2] | None = None, core_type: Core | None = None
) -> None:
    """Raise an event: for all blocks (`ffts_mode` 0), between the lanes (1), or between cube and lanes (2)."""
    if ffts_mode == 0:
        prim.barrier()
    raise_event(event_id, 0)


@standard("system.sync_wait", enum_words=_CORE_WORDS)
def sync_wait(event_id: Index, *, pipe: PipeType, core_type: Core | None = None) -> None:
    """Wait for an event. Within one kernel, its `sync_set` must come first in program order."""
    await_event(event_id, 0)


@standard("system.set_ffts")
def set_ffts(workspace: Tensor) -> None:
    """Name the memory through which the chip passes events. No effect on a CPU."""
