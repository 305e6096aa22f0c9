"""The findings that need no run: passes have left them in the attributes of each kernel."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding, Severity
from pypto.ops import primitives as prim
from pypto.ops.function_attributes import LANE_DEPENDENT_GATHERS, OWN_INSTRUCTIONS, REFUSALS
from pypto_core import Function, Program, Span, Target

from .mixed import lanes_disagree

_ESTIMATED = (prim.argsort, prim.pipe_push, prim.pipe_pop)
"""A CPU runs these for sorts, pipes and events, whose buffers on the chip we only estimate."""


def findings_of(program: Program, target: Target) -> Iterator[Finding]:
    for kernel in program.functions.values():
        yield from _overflows(kernel, target)
        yield from _missing_instructions(kernel)
        yield from _disagreeing_lanes(kernel)


def _overflows(kernel: Function, target: Target) -> Iterator[Finding]:
    severity: Severity = "warning" if any(op.definition in _ESTIMATED for op in kernel.body.walk()) else "error"
    for space, capacity, peak, _, live in kernel.attributes.get("memory", ()):
        if peak > capacity:
            message = f"`{kernel.name}` needs {peak:,} bytes of {space} memory, and {target.chip} has {capacity:,}"
            notes = tuple(
                (Span(file, line), f"{f'`{name}`' if name else 'a tile'} is live at the peak: {size:,} bytes")
                for name, size, file, line in live
            )
            fix = "work on smaller tiles in a loop, or keep fewer of them alive at once"
            yield Finding("capacity", message, notes, fix, live[0][0] if live else "", space, severity=severity)


def _missing_instructions(kernel: Function) -> Iterator[Finding]:
    for cause, fix, span in kernel.attributes.get(REFUSALS, ()):
        if span in kernel.attributes.get(OWN_INSTRUCTIONS, ()):
            continue
        notes = ((Span(*span) if span else kernel.span, "`ascend` computes this in a slower way, or refuses it"),)
        yield Finding("no-instruction", cause, notes, fix, severity="warning")


def _disagreeing_lanes(kernel: Function) -> Iterator[Finding]:
    for span in kernel.attributes.get(LANE_DEPENDENT_GATHERS, ()):
        yield lanes_disagree(Span(*span), "this tile depends on the lane's number, in a region of mode NONE")
