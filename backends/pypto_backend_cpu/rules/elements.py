"""Reading and writing single elements, and lists of them."""

from __future__ import annotations

from pypto.ops import primitives
from pypto_core import Op, Value

from ..kernels.builder import KernelBuilder
from ..kernels.footprint import Footprint
from ..kernels.tiles import Stored, Uniform
from ..orchestration import OrchestrationBuilder
from ..rule import OpRule
from ..spelling import numbers, read_element, width


def _announced_address(op: Op, function: OrchestrationBuilder, tensor: Value, *, writes: bool) -> str:
    """The address of an element that orchestration accesses. The runtime first waits for the tasks that use it."""
    code = function.code
    address = code.element_address(op, tensor, op["indices"])
    function.call_runtime("access", code.site_of(op), f"&{code.names[tensor]}", address, int(writes))
    return address


class Get(OpRule):
    """A checked read from a tensor, a tile or an array."""

    subject = "source"
    accesses_one_element = True

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code, source = kernel.code, op["source"]
        if source.is_tensor:
            address = code.element_address(op, source, op["indices"])
        else:
            tile, place = kernel.stored(source), code.operands(op["indices"])
            code.check_place(op, source.shape, place)
            kernel.make_ready(tile)
            address = tile.moved([f"(pt_int){index}" for index in place]).address
        kernel.define(op.result, read_element(address, source.dtype))

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        code, source = function.code, op["source"]
        if source.is_tensor:
            element = read_element(_announced_address(op, function, source, writes=False), source.dtype)
        else:
            place = code.operands(op["indices"])
            code.check_place(op, source.shape, place)
            element = f"{code.names[source]}.at[{place[0]}]"
        function.define(op.result, element)

    def footprint(self, op: Op, footprint: Footprint) -> None:
        if op["source"].is_tensor:
            footprint.touch(op["source"], [footprint.interval_of(index) for index in op["indices"]])


class Put(OpRule):
    """A checked write to a tensor."""

    subject = "tensor"
    accesses_one_element = True

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code, tensor = kernel.code, op["tensor"]
        address = code.fresh_name("a")
        code.line(f"char *{address} = {code.element_address(op, tensor, op['indices'])};")
        kernel.before_tensors_change(op, f"{address}, {address} + {width(tensor.dtype)}")
        code.write_element(address, op["value"], tensor.dtype)

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        address = _announced_address(op, function, op["tensor"], writes=True)
        function.code.write_element(address, op["value"], op["tensor"].dtype)

    def footprint(self, op: Op, footprint: Footprint) -> None:
        footprint.touch(op["tensor"], [footprint.interval_of(index) for index in op["indices"]])


def _indexed_call(op: Op, kernel: KernelBuilder, function: str, whole: str, indices: Stored, elements: Stored) -> str:
    """A call of `pt_take` or `pt_scatter`, which moves `elements` out of or into the `pt_tensor` at `whole`."""
    shape = op["indices"].shape
    access, extent = kernel.access(op, shape, elements.dtype), numbers(kernel.counts(op["extent"], shape))
    places = f"{indices.address}, {width(indices.dtype)}, {extent}"
    return f"{function}(strand, {access}, {whole}, {places}, {elements.address})"


class Take(OpRule):
    """A gather by the support library."""

    subject = "source"

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        source, shape = op["source"], op.result.shape
        indices = kernel.dense(op["indices"])
        if source.is_tensor:
            inputs, whole = [indices], f"&{kernel.code.names[source]}"
        else:
            tile = kernel.dense(source)
            inputs, whole = [indices, tile], tile.as_tensor(source.shape)
        result = kernel.placement.place_for_result(op, *inputs)
        if not kernel.plan.covers(op["extent"], op.result):
            kernel.write(Uniform.zero(result.dtype), shape, shape, result)
        kernel.attempt(_indexed_call(op, kernel, "pt_take", whole, indices, result), result, *inputs)
        kernel.bind(op, result)


class Scatter(OpRule):
    """A scatter by the support library. A tile is changed in place, unless it is needed again."""

    subject = "target"

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        target = op["target"]
        if target.is_tensor:
            kernel.before_tensors_change(op)
        indices, source = kernel.dense(op["indices"]), kernel.dense(op["source"])
        if target.is_tensor:
            whole = f"&{kernel.code.names[target]}"
            kernel.attempt(_indexed_call(op, kernel, "pt_scatter", whole, indices, source), indices, source)
        else:
            result = kernel.to_update(op, target, [indices, source])
            whole = result.as_tensor(target.shape)
            kernel.attempt(_indexed_call(op, kernel, "pt_scatter", whole, indices, source), indices, source, result)
            kernel.bind(op, result)

    def updated_tile(self, op: Op) -> Value | None:
        return op["target"] if op["target"].is_tile else None


RULES = [
    Get(primitives.get),
    Put(primitives.put),
    Take(primitives.take),
    Scatter(primitives.scatter),
]
