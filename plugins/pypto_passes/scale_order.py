"""Follows the tiles of MX scales that a kernel makes, to the ops that see their bytes. It is part of ExpandComposites.

On the chip such a tile is packed, and tiles have no layouts here. So it stays a plain matrix for the ops that know its
layout, is packed for a `reshape`, and is refused wherever the order could show in any other way.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from pypto.ops.standard import matmul, memory, quantization, shapes
from pypto_core import Function, Op, Operand, Rewriter, UnsupportedError, Value, describe, values_in

_MAKERS = (quantization.quant_mx, quantization.tmov_x2zz)
_PRODUCTS = (matmul.matmul_mx, matmul.matmul_mx_acc, matmul.matmul_mx_bias)


class _Packer(Rewriter):
    """Packs scales before a `reshape`."""

    def __init__(self) -> None:
        super().__init__()
        self._group_axes: dict[Value, Literal[0, 1]] = {}
        """For each tile of scales in the old function."""

    def rewrite(self, op: Op) -> Sequence[Operand]:
        old = self.original(op)
        if op.definition in _MAKERS:
            self._group_axes[old.results[-1]] = op["group_axis"]
        scales = next(filter(self._group_axes.__contains__, old.operands), None)
        if scales is not None and op.definition not in _PRODUCTS:
            if (
                op.definition in (memory.move, shapes.reshape, shapes.reinterpret_view)
                and op.result.shape == scales.shape
            ):
                self._group_axes[old.result] = self._group_axes[scales]
            elif op.definition is shapes.reshape:
                return self.keep(op.with_args(input=quantization.packed_scales(op["input"], self._group_axes[scales])))
            else:
                raise _refusal(scales, op)
        results = self.keep(op)
        for region in old.regions:
            for yielded in filter(self._group_axes.__contains__, values_in(region.results)):
                raise _refusal(yielded, op)
        return results


def _refusal(scales: Value, op: Op) -> UnsupportedError:
    return UnsupportedError(
        f"{describe(scales)} holds packed MX scales, which only pl.move, pl.reshape and the MX matmuls take",
        op.span,
        fix="to store or keep its bytes, write pl.reshape(scales, [1, count]) first",
    )


def with_packed_scales(function: Function) -> Function:
    """The function, with the bytes of its scales in the chip's order wherever they are seen."""
    has_scales = any(op.definition in _MAKERS for op in function.body.walk())
    return _Packer().function(function) if has_scales else function
