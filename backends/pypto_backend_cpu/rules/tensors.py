"""Making tensors, and views of them."""

from __future__ import annotations

from pypto.ops import primitives
from pypto_core import DYNAMIC, Op, Program, TensorLayout, TensorType, Value

from ..code import FunctionBuilder
from ..kernels.builder import KernelBuilder
from ..kernels.footprint import ANY, GREATEST, Footprint, IndexBox, Interval
from ..manifest import Site
from ..orchestration import OrchestrationBuilder
from ..rule import OpRule
from ..spelling import bits_of, braced, literal, numbers, width


def has_any_last_stride(tensor: Value) -> bool:
    """Whether the tensor's type lets its rows have gaps."""
    return isinstance(tensor.type, TensorType) and tensor.type.layout is TensorLayout.DN


class Allocate(OpRule):
    """Memory from the runtime, which gives zeros. Any other initial value is written by orchestration."""

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        code, size = function.code, width(op["dtype"])
        bits = 0 if op["init"] is None else bits_of(op["init"], op["dtype"])
        flags = []
        if op["manual_dep"]:
            flags.append("PT_MANUAL_DEP")
        if bits or op.result in function.unit.watched:
            flags.append("PT_WATCHED")
        tensor = function.define(op.result)
        shaped = f"pt_shaped(&{tensor}, {function.row(op['shape'])}, {len(op['shape'])}, {size})"
        function.call_runtime("allocate", shaped, code.site_of(op), " | ".join(flags) or 0)
        if bits:
            ends = f"char *at = {tensor}.data, *end = at + {tensor}.shape[0] * {tensor}.stride[0]"
            code.line(f"for ({ends}; at < end; at += {size}) pt_write(at, {size}, {literal(bits)});")

    def site(self, op: Op, program: Program) -> Site:
        return Site(op.span, op.result.name)


class NoTensor(OpRule):
    """A view of nothing."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        function.define(op.result, f"(pt_tensor){{.rank = {len(op['shape'])}, .itemsize = {width(op['dtype'])}}}")


class ExtentOf(OpRule):
    """A field of the view."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        function.define(op.result, function.code.extents(op["tensor"])[op["axis"]])

    def interval(self, op: Op, footprint: Footprint) -> Interval:
        tensor, axis = op["tensor"], op["axis"]
        if tensor in footprint.tensor_positions:
            extent = f"tensors[{footprint.tensor_positions[tensor]}].shape[{axis}]"
            return footprint.between(extent, extent)
        return Interval(0, GREATEST if tensor.shape[axis] == DYNAMIC else tensor.shape[axis])


class Retype(OpRule):
    """A copy of the view."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        function.define(op.result, function.code.names[op["tensor"]])

    def footprint(self, op: Op, footprint: Footprint) -> None:
        footprint.add_view(op.result, op["tensor"], lambda box: box)


class Subview(OpRule):
    """Trimmed in line in a kernel, and by one call in orchestration, which has many."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code = kernel.code
        view = kernel.define(op.result, code.names[op["tensor"]])
        for axis, (start, count) in enumerate(zip(op["offsets"], op["extent"] or op["shape"], strict=True)):
            code.line(f"pt_trim(&{view}, {axis}, {code.operand(start)}, {code.operand(count)});")

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        axes = zip(op["offsets"], op["extent"] or op["shape"], strict=True)
        box = function.row([item for start_and_count in axes for item in start_and_count])
        view = function.define(op.result)
        function.code.line(f"pt_subview(&{view}, &{function.code.names[op['tensor']]}, {box});")

    def footprint(self, op: Op, footprint: Footprint) -> None:
        extent = op["extent"] or op["shape"]
        footprint.add_view(op.result, op["tensor"], lambda box: footprint.shifted(box, op["offsets"], extent))


class ViewAxes(OpRule):
    """A view with its extents and strides in another order."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        old, axes, size = function.code.names[op["tensor"]], op["axes"], width(op.result.dtype)
        extents = function.code.extents(op["tensor"])
        unless_trimmed_away = "".join(f"!{extent} ? 0 : " for axis, extent in enumerate(extents) if axis not in axes)
        shape = [unless_trimmed_away + ("1" if axis is None else extents[axis]) for axis in axes]
        strides = [size if axis is None else f"{old}.stride[{axis}]" for axis in axes]
        fields = [f"{old}.data", braced(shape), braced(strides), len(axes), size, f"{old}.buffer"]
        function.define(op.result, f"(pt_tensor){braced(fields)}")

    def footprint(self, op: Op, footprint: Footprint) -> None:
        def in_parent(box: IndexBox) -> IndexBox:
            by_axis = dict(zip(op["axes"], box, strict=True))
            return [by_axis.get(axis, Interval(0, 0)) for axis in range(len(op["tensor"].shape))]

        footprint.add_view(op.result, op["tensor"], in_parent)


class ViewShape(OpRule):
    """New strides, found at run time. An access through it counts as one to the whole of the old view."""

    subject = "tensor"

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        code = function.code
        view, shape = function.define(op.result, code.names[op["tensor"]]), code.operands(op["shape"])
        attempt = f"pt_view_shape(&{view}, {numbers(shape)}, {len(shape)}, {int(has_any_last_stride(op.result))})"
        code.fault_if(f"!{attempt}", op, "PT_NOT_A_VIEW", [*code.extents(op["tensor"]), *shape])

    def footprint(self, op: Op, footprint: Footprint) -> None:
        footprint.add_view(op.result, op["tensor"], lambda box: [ANY] * len(op["tensor"].shape))


class ViewDtype(OpRule):
    """A view whose last axis is scaled."""

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        code, last = function.code, len(op.result.shape) - 1
        view = function.define(op.result, code.names[op["tensor"]])
        old, new = width(op["tensor"].dtype), width(op["dtype"])
        if old != new:
            code.line(f"{view}.shape[{last}] = {view}.shape[{last}] * {old} / {new};")
            code.line(f"{view}.stride[{last}] = {view}.itemsize = {new};")

    def footprint(self, op: Op, footprint: Footprint) -> None:
        footprint.add_view(op.result, op["tensor"], lambda box: [*box[:-1], ANY])


RULES = [
    Allocate(primitives.allocate),
    NoTensor(primitives.no_tensor),
    ExtentOf(primitives.extent_of),
    Retype(primitives.retype),
    Subview(primitives.subview),
    ViewAxes(primitives.view_axes),
    ViewShape(primitives.view_shape),
    ViewDtype(primitives.view_dtype),
]
