"""The limits at which the chip's runtime stops a run, or never ends it."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding, Severity
from pypto.ops import primitives as prim
from pypto.ops.chips import CHIPS
from pypto_core import Function, FunctionType, Op, Runtime, Span, Target, Task

from .mixed import Parts

KIND = "runtime-limit"
MOST_TENSORS, MOST_SCALARS = 32, 16
"""Of one task."""
MOST_SUBTASKS = 32_767
"""Of one task: its blocks, times the cores of each."""
MOST_SCOPES = 64
"""That are open at once, the entry's own among them."""

_FEWER_ARGUMENTS = "pack some of them into one tensor, or split the kernel"


def _finding(message: str, span: Span | None, fix: str, name: str = "") -> Finding:
    """The runtime stops with a message of its own, so no wrong number comes of it: a warning."""
    return Finding(KIND, message, ((span, "here"),), fix, name, severity="warning")


class LaunchLimits:
    """What one kernel's launches must keep to."""

    def __init__(self, kernel: Function, parts: Parts, target: Target) -> None:
        ops = list(kernel.body.walk())
        self._chip = CHIPS[target.chip]
        self._barrier = next((op for op in ops if op.definition is prim.barrier), None)
        uses_cube = kernel.func_type is FunctionType.AIC or kernel.attributes.get("members", 1) > 1
        self.core = "cube" if uses_cube or any(op.definition is prim.contract for op in ops) else "vector"
        self.cores: int = getattr(self._chip.cores, self.core)
        is_mixed = bool(parts.senders) or kernel.attributes.get("members", 1) > 1
        self._most_blocks = MOST_SUBTASKS // 3 if is_mixed else MOST_SUBTASKS
        self.added_tensors = int(is_mixed) + int(self._barrier is not None)
        """Those that only the chip's code has: a workspace for the tiles that cross, and a barrier's counter."""

    def findings(self, launch: Op, task: Task, *, blocks_met: bool) -> Iterator[Finding]:
        """For a task that has run. `blocks_met` tells whether it came to a barrier."""
        if task.blocks > self.cores and (self._barrier or launch["sync_start"]):
            yield self._too_many_blocks(launch, task, "error" if blocks_met else "warning")
        counts = (
            ("blocks", task.blocks, self._most_blocks, "launch fewer, and loop in each"),
            ("tensors", len(task.tensors) + self.added_tensors, MOST_TENSORS, _FEWER_ARGUMENTS),
            ("scalars", len(task.scalars), MOST_SCALARS, _FEWER_ARGUMENTS),
        )
        for what, count, most, fix in counts:
            if count > most:
                added = ", counting the compiler's own" if what == "tensors" and self.added_tensors else ""
                message = f"task `{task.launch.name}` has {count} {what}{added}, and the chip's runtime allows {most}"
                yield _finding(message, launch.span, fix)

    def _too_many_blocks(self, launch: Op, task: Task, severity: Severity) -> Finding:
        message = (
            f"the {task.blocks} blocks of `{task.launch.name}` must all run at once, "
            f"and {self._chip.name} has {self.cores} {self.core} cores"
        )
        notes = [(launch.span, "it is launched here" if self._barrier else "sync_start=True asks for that here")]
        if self._barrier:
            notes.append((self._barrier.span, "each block waits for all the others here"))
        fix = f"launch at most {self.cores} blocks and loop in each, or split the kernel into two launches"
        return Finding(KIND, message, tuple(notes), fix, severity=severity)


def too_many_edges(name: str, span: Span | None, tasks: int, allocations: int, runtime: Runtime) -> Finding:
    others = f"{tasks} others" + (f" and {allocations} of its tensors' allocations" if allocations else "")
    most = runtime.limits["task_edges"]
    message = f"task `{name}` waits for {others}, and on the chip {runtime.name} stops past {most}"
    fix = "let fewer tasks write what it reads (one pl.spmd launch is one task), or join deps with pl.system.task_dummy"
    return _finding(message, span, fix)


def out_of_the_hosts_reach(name: str, span: Span | None, runtime: Runtime) -> Finding:
    message = f"on the chip, {runtime.name} stops here: its orchestration cannot reach `{name}`, a created tensor"
    return _finding(message, span, "use a scalar or an argument of the entry, or move this into a kernel", name)


def too_many_scopes(span: Span | None) -> Finding:
    return _finding(f"the chip's runtime stops past {MOST_SCOPES} nested scopes", span, "nest fewer scopes")
