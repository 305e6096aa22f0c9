"""What fetches a later turn's tile."""

from __future__ import annotations

from pypto_core import Op

from ..kernels.builder import KernelBuilder
from ..kernels.footprint import Footprint
from ..lookahead import fetch, peek
from ..rule import OpRule
from ..spelling import numbers, read_element


class Peek(OpRule):
    """A read that gives 0 where a checked one would stop the run."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code, source = kernel.code, op["source"]
        place = code.operands(op["indices"])
        element = read_element(code.address_in(source, place), source.dtype)
        kernel.define(op.result, f"{code.is_outside(code.extents(source), place)} ? 0 : {element}")

    def footprint(self, op: Op, footprint: Footprint) -> None:
        footprint.touch(op["source"], [footprint.interval_of(index) for index in op["indices"]])


class Fetch(OpRule):
    """A call of the support library."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code = kernel.code
        box = numbers([*code.operands(op["offsets"]), *op["shape"]])
        code.line(f"pt_fetch_box(&{code.names[op['tensor']]}, {box});")


RULES = [Peek(peek), Fetch(fetch)]
