"""Which ops of a function stand in a kernel."""

from __future__ import annotations

from pypto.ops import control
from pypto_core import Function, Op


def ops_in_kernels(function: Function) -> set[Op]:
    """Those of a helper are left out, unless it opens the kernel itself: it may be called from either side."""
    if function.func_type.is_kernel:
        return set(function.body.walk())
    blocks = (op.regions[0] for op in function.body.walk() if op.definition in (control.at, control.spmd))
    return {op for block in blocks for op in block.walk()}
