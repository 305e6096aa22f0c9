"""The findings that need no run: passes have left them in the attributes of each kernel."""

from __future__ import annotations

import math
from collections.abc import Iterator

from pypto.findings import Finding, Severity
from pypto.ops import primitives as prim
from pypto.ops.function_attributes import LANE_DEPENDENT_GATHERS, REFUSALS
from pypto_core import Function, Program, Span, Target

from .mixed import lanes_disagree

_OUR_SCRATCH = "scratch"
"""The name of the buffers that our lowering adds."""
_VECTOR_WORK = (prim.map_, prim.reduce, prim.select)


def findings_of(program: Program, target: Target) -> Iterator[Finding]:
    for kernel in program.functions.values():
        yield from _overflows(kernel, target)
        yield from _missing_instructions(kernel)
        yield from _disagreeing_lanes(kernel)


def _overflows(kernel: Function, target: Target) -> Iterator[Finding]:
    for space, capacity, peak, _, live in kernel.attributes.get("memory", ()):
        if peak > capacity:
            message = f"`{kernel.name}` needs {peak:,} bytes of {space} memory, and {target.chip} has {capacity:,}"
            notes = tuple(
                (Span(file, line), f"`{name}` is live at the peak: {size:,} bytes") for name, size, file, line in live
            )
            fix = "work on smaller tiles in a loop, or keep fewer of them alive at once"
            scratch = sum(size for name, size, *_ in live if name == _OUR_SCRATCH)
            severity: Severity = "error"
            if peak - scratch <= capacity or _is_tiled_otherwise_upstream(kernel, space):
                severity, message = "warning", f"{message}, as we lower it; upstream's compiler may need less"
            yield Finding("capacity", message, notes, fix, live[0][0] if live else "", space, severity=severity)


def _is_tiled_otherwise_upstream(kernel: Function, space: str) -> bool:
    """Upstream has instructions for sorts, keeps a kernel of matmuls out of Vec, and loads a batch matrix by matrix."""
    ops = list(kernel.body.walk())
    if any(op.definition is prim.argsort for op in ops):
        return True
    matmuls = {op.span for op in ops if op.definition is prim.contract}
    if not matmuls or any(op.definition in _VECTOR_WORK and op.span not in matmuls for op in ops):
        return False
    return space == "Vec" or any(op.definition is prim.load and math.prod(op.result.shape[:-2]) > 1 for op in ops)


def _missing_instructions(kernel: Function) -> Iterator[Finding]:
    for cause, fix, span in kernel.attributes.get(REFUSALS, ()):
        notes = ((Span(*span) if span else kernel.span, "`ascend` computes this in a slower way, or refuses it"),)
        yield Finding("no-instruction", cause, notes, fix, severity="warning")


def _disagreeing_lanes(kernel: Function) -> Iterator[Finding]:
    for span in kernel.attributes.get(LANE_DEPENDENT_GATHERS, ()):
        yield lanes_disagree(Span(*span), "this tile depends on the lane's number, in a region of mode NONE")
