"""Opens and closes the `pt_view`s through which a kernel reads and writes boxes, under the bounds rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from pypto_core import Box, Op, Value

from ..spelling import listed, numbers, width
from .builder import KernelBuilder
from .steps import AccessFlag, TileStatement
from .tiles import Number, Stored


def open_view(
    kernel: KernelBuilder,
    op: Op,
    purpose: Literal["load", "store"],
    like: Value,
    whole: Value,
    extent: Box,
    flags: Sequence[AccessFlag] = (),
    inside: Stored | None = None,
) -> Stored:
    """A view with the type of `like`, of the box at the op's offsets in `whole`: a tensor, or a tile at `inside`.

    If the op has a `peer`, it is that rank's copy of the tensor.
    """
    shape = like.shape
    buffer = kernel.placement.new_view(like, may_bypass=AccessFlag.MAY_BYPASS in flags)
    strides: list[Number] = [f"{buffer.view}->stride[{axis}]" if size > 1 else 0 for axis, size in enumerate(shape)]
    if shape[-1] > 1 and AccessFlag.ANY_LAST_STRIDE not in flags:
        strides[-1] = width(like.dtype)
    view = Stored(like.dtype, buffer, tuple(strides), borrowed=inside.buffers if inside else frozenset())
    tensor = inside.as_tensor(whole.shape) if inside else f"&{kernel.code.names[whole]}"
    box = numbers([*kernel.code.operands(op["offsets"]), *kernel.counts(extent, shape)])
    access = kernel.access(op, shape, like.dtype, flags)
    arguments = f"{buffer.view}, strand, {access}, {tensor}, {box}"
    if "peer" in op.args:
        kernel.attempt(f"pt_open_peer_{purpose}({arguments}, {kernel.code.operand(op['peer'])})", view)
    else:
        kernel.attempt(f"pt_open_{purpose}({arguments})", view)
    return view


def call_on_view(kernel: KernelBuilder, function: str, view: Stored, *arguments: object) -> None:
    """Call a function of the support library whose first parameter is an open view."""
    kernel.code.add(TileStatement(f"{function}({listed([view.buffer.view, *arguments])});", uses=view.buffers))


def deliver(kernel: KernelBuilder, source: Value, extent: Box, view: Stored) -> None:
    """Write the first `extent` of a tile through a view that is open for a store, and close it."""
    tile = kernel.tiles[source]
    if isinstance(tile, Stored) and not tile.repeats_along_rows(source.shape):
        kernel.call(f"pt_deliver({view.buffer.view}, {tile.address}, {numbers(tile.strides)});", tile, view)
    else:
        kernel.loop(tile, source.shape, extent, view)
        call_on_view(kernel, "pt_close_store", view)


def deliver_product(kernel: KernelBuilder, product: Stored, view: Stored) -> None:
    """As `deliver`, for an accumulator whose matmul may still be waiting, and can then write straight to the view."""
    waiting = f"&{product.buffer.name}_product"
    arguments = listed([view.buffer.view, product.address, numbers(product.strides), waiting, "scratch + work"])
    kernel.code.add(TileStatement(f"pt_deliver_product({arguments});", uses=view.buffers | product.buffers))
