"""Printing. The C code hands the host a dense value, and Python formats it."""

from __future__ import annotations

from pypto.ops import primitives
from pypto_core import Op, Operand, Program, Value, type_of

from ..code import Code
from ..kernels.builder import KernelBuilder
from ..manifest import Site
from ..orchestration import OrchestrationBuilder
from ..rule import OpRule
from ..spelling import element_bits, numbers, scalar_member, width


def _scalar_initialiser(scalar: Operand, code: Code) -> str:
    return f"{{.{scalar_member(type_of(scalar).dtype)} = {code.operand(scalar)}}}"


def _show(op: Op, code: Code, address: str, extent: object) -> str:
    return f"strand->services->show(strand, {code.site_of(op)}, {address}, {extent});"


class Show(OpRule):
    """A service of the runtime."""

    prints = True

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code, value = kernel.code, op["value"]
        if isinstance(value, Value) and value.is_tile:
            tile = kernel.dense(value)
            extent = numbers(kernel.counts(op["extent"] or value.shape, value.shape))
            kernel.call(_show(op, code, tile.address, extent), tile)
        else:
            code.line(_show(op, code, f"&(pt_scalar){_scalar_initialiser(value, code)}", 0))

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        code, value = function.code, op["value"]
        with code.nest():
            if isinstance(value, Value) and value.is_tile:
                size, bits = width(value.dtype), element_bits(f"{code.names[value]}.at[n]", value.dtype)
                code.line(f"char shown[{size * value.shape[0]}];")
                function.for_each(value.shape[0], f"pt_write(shown + n * {size}, {size}, {bits});")
            else:
                code.line(f"pt_scalar shown[] = {{{_scalar_initialiser(value, code)}}};")
            code.line(_show(op, code, "shown", numbers(code.operands(op["extent"])) if op["extent"] else 0))
        code.poll()

    def site(self, op: Op, program: Program) -> Site:
        shown = type_of(op["value"])
        return Site(op.span, op["label"], shown.shape, (shown.dtype.name,))


RULES = [
    Show(primitives.show),
]
