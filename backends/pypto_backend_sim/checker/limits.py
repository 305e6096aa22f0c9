"""The limits at which the chip's runtime stops a run, or never ends it."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding, Severity
from pypto.ops import primitives as prim
from pypto.ops.chips import CHIPS
from pypto_core import Function, FunctionType, Op, Span, Target, Task

KIND = "runtime-limit"
MOST_TENSORS, MOST_SCALARS = 32, 16
"""Of one task."""
MOST_SCOPES = 64
"""That are open at once, the entry's own among them."""


def _finding(message: str, span: Span | None, fix: str, name: str = "") -> Finding:
    """The runtime stops with a message of its own, so no wrong number comes of it: a warning."""
    return Finding(KIND, message, ((span, "here"),), fix, name, severity="warning")


class LaunchLimits:
    """What one kernel's launches must keep to."""

    def __init__(self, kernel: Function, target: Target) -> None:
        ops = list(kernel.body.walk())
        self._chip = CHIPS[target.chip]
        self._barrier = next((op for op in ops if op.definition is prim.barrier), None)
        uses_cube = kernel.func_type is FunctionType.AIC or kernel.attributes.get("members", 1) > 1
        self._core = "cube" if uses_cube or any(op.definition is prim.contract for op in ops) else "vector"
        self._cores: int = getattr(self._chip.cores, self._core)

    def findings(self, launch: Op, task: Task) -> Iterator[Finding]:
        if task.blocks > self._cores and (self._barrier or launch["sync_start"]):
            yield self._too_many_blocks(launch, task)
        for what, given, most in (("tensors", task.tensors, MOST_TENSORS), ("scalars", task.scalars, MOST_SCALARS)):
            if len(given) > most:
                message = f"task `{task.launch.name}` takes {len(given)} {what}, and the chip's runtime allows {most}"
                yield _finding(message, launch.span, "pack some of them into one tensor, or split the kernel")

    def _too_many_blocks(self, launch: Op, task: Task) -> Finding:
        message = (
            f"the {task.blocks} blocks of `{task.launch.name}` must all run at once, "
            f"and {self._chip.name} has {self._cores} {self._core} cores"
        )
        notes = [(launch.span, "it is launched here" if self._barrier else "sync_start=True asks for that here")]
        if self._barrier:
            notes.append((self._barrier.span, "each block waits for all the others here"))
        severity: Severity = "error" if self._barrier else "warning"
        fix = f"launch at most {self._cores} blocks and loop in each, or split the kernel into two launches"
        return Finding(KIND, message, tuple(notes), fix, severity=severity)


def too_many_edges(task: Task, count: int, most: int, runtime: str) -> Finding:
    message = f"task `{task.launch.name}` waits for {count} others, and on the chip {runtime} stops past {most}"
    fix = "let fewer tasks write what it reads (one pl.spmd launch is one task), or join deps with pl.system.task_dummy"
    return _finding(message, task.launch.span, fix)


def too_many_scopes(span: Span | None) -> Finding:
    return _finding(f"the chip's runtime stops past {MOST_SCOPES} nested scopes", span, "nest fewer scopes")
