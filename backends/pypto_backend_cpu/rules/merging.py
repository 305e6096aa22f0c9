"""The test by which a kernel chooses between its wide form and the one that was written."""

from __future__ import annotations

from pypto_core import Op

from ..kernels.builder import KernelBuilder
from ..merging.widening import may_merge
from ..rule import OpRule
from ..spelling import braced, numbers


class MayMerge(OpRule):
    """A call of the support library."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        tensors = f"(const pt_tensor *[]){braced(f'&{kernel.code.names[tensor]}' for tensor in op['tensors'])}"
        arguments = f"{tensors}, {numbers(op['columns'])}, {len(op['tensors'])}, {op['written']}"
        kernel.define(op.result, f"pt_may_merge({arguments})")


RULES = [MayMerge(may_merge)]
