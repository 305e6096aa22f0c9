"""The test by which a kernel chooses between its wide form and the one that was written."""

from __future__ import annotations

from collections.abc import Mapping

from pypto_core import Op, Value

from ..kernels.builder import KernelBuilder
from ..merging.widening import may_merge
from ..rule import OpRule
from ..spelling import braced, literal, numbers


def _call(op: Op, names: Mapping[Value, str]) -> str:
    tensors = f"(const pt_tensor *[]){braced(f'&{names[tensor]}' for tensor in op['tensors'])}"
    return f"pt_may_merge({tensors}, {numbers(op['columns'])}, {len(op['tensors'])}, {op['written']})"


class MayMerge(OpRule):
    """A call of the support library."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.define(op.result, _call(op, kernel.code.names))

    def idle_if(self, op: Op, parameters: Mapping[Value, str]) -> str:
        if op["number"] is None:
            return ""
        number, (start, stop, step) = parameters[op["number"]], map(literal, op["leaders"])
        return f"{number} < {stop} && ({number} - {start}) % {step} && {_call(op, parameters)}"


RULES = [MayMerge(may_merge)]
