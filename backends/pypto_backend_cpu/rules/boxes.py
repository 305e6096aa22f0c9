"""Reading and writing a box of a tensor or a tile."""

from __future__ import annotations

from pypto.ops import primitives
from pypto_core import Box, DataType, Op, Shape, Value

from ..abi import addition_of
from ..kernels import lanes
from ..kernels.builder import KernelBuilder
from ..kernels.footprint import Footprint, Interval
from ..kernels.steps import AccessFlag
from ..kernels.tiles import Stored, byte_size, with_axes
from ..kernels.views import call_on_view, deliver, deliver_product, open_view
from ..orchestration import OrchestrationBuilder
from ..rule import Needed, OpRule
from ..spelling import bits_of, literal, numbers, width
from .tensors import has_any_last_stride

_LEAST_BYPASS_BYTES = 8 << 10
"""For a smaller tile, waiting for stores that go past the cache costs more than they save."""
_LEAST_BYPASS_ROW_BYTES = 256


def _touch_box(op: Op, tensor: Value, shape: Shape, footprint: Footprint) -> None:
    in_tile = [Interval(0, size - 1) for size in shape]
    footprint.touch(tensor, footprint.shifted(in_tile, op["offsets"], op["extent"]))


class Load(OpRule):
    """A view of the tensor. It is copied only if it needs padding, or before a store overwrites it."""

    subject = "tensor"

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        tensor, flags = op[self.subject], []
        if has_any_last_stride(tensor):
            flags.append(AccessFlag.ANY_LAST_STRIDE)
        if kernel.plan.covers(op["extent"], op.result):
            flags.append(AccessFlag.UNPADDED)
        view = open_view(kernel, op, "load", op.result, tensor, op["extent"], flags)
        kernel.loaded_shapes[view] = op.result.shape
        kernel.bind(op, view)

    def footprint(self, op: Op, footprint: Footprint) -> None:
        _touch_box(op, op[self.subject], op["shape"], footprint)


class Store(OpRule):
    """A loop that computes the tile straight into the tensor, or a copy."""

    subject = "tensor"

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        product = kernel.last_use_of_product(op, op["tile"])
        view = self.open_target(op, kernel, product)
        if product:
            deliver_product(kernel, product, view)
        else:
            deliver(kernel, op["tile"], op["extent"], view)

    @staticmethod
    def open_target(op: Op, kernel: KernelBuilder, product: Stored | None = None) -> Stored:
        tile, tensor = op["tile"], op["tensor"]
        size = width(tile.dtype)
        is_large = tile.shape[-1] * size >= _LEAST_BYPASS_ROW_BYTES and byte_size(tile) >= _LEAST_BYPASS_BYTES
        may_bypass = is_large and size in (2, 4) and not kernel.ever_reads(tensor)
        view = open_view(kernel, op, "store", tile, tensor, op["extent"], [AccessFlag.MAY_BYPASS] if may_bypass else [])
        kernel.before_tensors_change(op, f"{view.buffer.view}->low, {view.buffer.view}->high", may_wait=product)
        return view

    def boxes_read(self, op: Op, tile: Value, needed: Needed) -> list[Box]:
        return [op["extent"]]

    def loop_operand(self, op: Op) -> Value:
        tile: Value = op["tile"]
        return tile

    def footprint(self, op: Op, footprint: Footprint) -> None:
        _touch_box(op, op[self.subject], op["tile"].shape, footprint)


class Accumulate(Store):
    """A store whose loop adds what the tensor holds, under the run's lock. Other ranks add to a window too, so
    that takes atomics.
    """

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        view = self.open_target(op, kernel)
        addend = kernel.for_loops(op["tile"])
        has_signed_zero = view.dtype.is_float and view.dtype is not DataType.FP8E8M0
        neutral = bits_of(-0.0, view.dtype) if has_signed_zero else 0
        call_on_view(kernel, "pt_begin_adding", view, "strand", literal(neutral))
        total = lanes.mapping("or" if view.dtype is DataType.BOOL else "add", (view, addend))
        kernel.loop(total, op["tile"].shape, op["extent"], view)
        tensor = f"&{kernel.code.names[op['tensor']]}"
        call_on_view(kernel, "pt_end_adding", view, "strand", tensor, addition_of(view.dtype))


class Window(OpRule):
    """The same memory at an offset, where it cannot overhang; else a view."""

    subject = "x"

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        whole, shape, offsets = kernel.stored(op["x"]), op["shape"], op["offsets"]
        axes = list(zip(offsets, shape, op["x"].shape, strict=True))
        if all(count == 1 or (isinstance(start, int) and start + count <= size) for start, count, size in axes):
            if not all(isinstance(start, int) and 0 <= start < size for start, _, size in axes):
                kernel.code.check_place(op, op["x"].shape, kernel.code.operands(offsets))
            part = whole.moved([start if isinstance(start, int) else kernel.code.operand(start) for start in offsets])
            kernel.bind(op, with_axes(part, [axis if count > 1 else None for axis, count in enumerate(shape)]))
        else:
            flags = [AccessFlag.OVERHANGS]
            if whole.strides[-1] != width(whole.dtype):
                flags.append(AccessFlag.ANY_LAST_STRIDE)
            kernel.bind(op, open_view(kernel, op, "load", op.result, op["x"], shape, flags, inside=whole))

    def boxes_read(self, op: Op, tile: Value, needed: Needed) -> list[Box]:
        axes = zip(op["offsets"], op["shape"], tile.shape, strict=True)
        return [tuple(start + count if isinstance(start, int) else size for start, count, size in axes)]

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        code = function.code
        (size,), (start,) = op["x"].shape, code.operands(op["offsets"])
        code.check_place(op, [size], [start])
        element = f"{start} + n < {size} ? {code.names[op['x']]}.at[{start} + n] : 0"
        function.for_each(op["shape"][0], f"{function.define(op.result)}.at[n] = {element};")


class Insert(OpRule):
    """A write into the target's own memory, unless the target is needed again."""

    subject = "target"

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        source, extent = op["source"], op["extent"]
        target = kernel.to_update(op, op["target"], [kernel.tiles[source]])
        if self._surely_fits(op):
            kernel.write(kernel.tiles[source], source.shape, extent, target.moved(op["offsets"]))
        else:
            deliver(kernel, source, extent, open_view(kernel, op, "store", source, op["target"], extent, inside=target))
        kernel.bind(op, target)

    @staticmethod
    def _surely_fits(op: Op) -> bool:
        axes = zip(op["offsets"], op["extent"], op["source"].shape, op.result.shape, strict=True)
        for start, count, source_size, target_size in axes:
            most = count if isinstance(count, int) else source_size
            if not (isinstance(start, int) and 0 <= start <= target_size - max(most, 1)):
                return False
        return True

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        code, target = function.code, op["target"]
        (size,) = target.shape
        start, count = code.operands(op["offsets"] + op["extent"])
        if target is op["source"] or target in function.liveness.tiles_after(op):
            function.define(op.result, code.names[target])
        else:
            code.names[op.result] = code.names[target]
        with code.nest(f"if ({count} > 0)"):
            code.check_place(op, [size], [start])
            warning = f"pt_fault(strand, {code.site_of(op)}, PT_CLIPPED, {numbers([size])}, 1);"
            code.line(f"if ({count} > {size} - {start}) {warning}")
            copy = f"{code.names[op.result]}.at[{start} + n] = {code.names[op['source']]}.at[n];"
            function.for_each(f"pt_int_min({count}, {size} - {start})", copy)

    def boxes_read(self, op: Op, tile: Value, needed: Needed) -> list[Box]:
        return [tile.shape if tile is op["target"] else op["extent"]]

    def loop_operand(self, op: Op) -> Value | None:
        return None if op["source"] is op["target"] else op["source"]

    def updated_tile(self, op: Op) -> Value:
        target: Value = op["target"]
        return target


RULES = [
    Load(primitives.load),
    Store(primitives.store),
    Accumulate(primitives.accumulate),
    Window(primitives.window),
    Insert(primitives.insert),
]
