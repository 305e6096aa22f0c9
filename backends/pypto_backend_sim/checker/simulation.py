"""A simulation whose ops and tasks are watched."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

import attrs

from pypto.findings import CHECK_WARNINGS, CheckError, Finding
from pypto.ops import primitives as prim
from pypto_core import (
    Aliases,
    Array,
    Function,
    Program,
    Report,
    RunError,
    RunOptions,
    Target,
    Task,
)
from pypto_core.forking import Lock

from ..machine import (
    Kernel,
    OrchestrationSemantics,
    Simulation,
)
from ..options import CHECK_IGNORE, TRACE_DIR
from ..strands import Strand
from ..translate import WAITS
from . import compiled
from .cache_lines import uncached_writes
from .casts import default_casts
from .limits import LaunchLimits
from .log import Log
from .mixed import HandOffs, Parts
from .orchestration import WatchedHost
from .order import WatchedStrand
from .page import TaskRun, write_trace
from .semantics import InKernel, InOrchestration, from_memory
from .stale_lines import StaleLines
from .watch import Watch


class _WatchedKernel(Kernel):
    """A kernel whose tasks take their place in the order that races are judged by."""

    def __init__(self, simulation: CheckedSimulation, function: Function) -> None:
        super().__init__(function, InKernel(simulation, function))
        self._checked, self._limits = simulation, simulation.limits[function.name]
        self._newest_strand: WatchedStrand | None = None
        ops = list(function.body.walk())
        uses_cache = any(op.definition in (prim.get, prim.put) and op.tensors for op in ops)
        self._may_go_stale = uses_cache and any(op.definition in WAITS for op in ops)

    def strand(self, task: Task, block: int, member: int) -> Strand:
        launch = self._checked.launch_ops[id(task.launch)]
        self._newest_strand = WatchedStrand(block, task.blocks, member, task.id, launch)
        return self._newest_strand

    def _have_blocks_met(self) -> bool:
        """Only a barrier tells a strand of another block."""
        strand = self._newest_strand
        return strand is not None and any(other.block != strand.block for other in strand.known)

    def run(self, task: Task) -> None:
        checked, launch = self._checked, self._checked.launch_ops[id(task.launch)]
        checked.watch.races.order.add(task.id, task.waits_for)
        checked.watch.hand_offs.start_task()
        checked.watch.stale_lines = StaleLines(checked.watch.log) if self._may_go_stale else None
        self._newest_strand = None
        started = time.perf_counter()
        try:
            super().run(task)
        finally:
            for finding in self._limits.findings(launch, task, blocks_met=self._have_blocks_met()):
                checked.watch.log.add(finding)
            if checked.runs is not None:
                checked.runs.append(
                    TaskRun(task.id, launch, task.blocks, task.waits_for, task.deps, time.perf_counter() - started)
                )


def _fatal(error: RunError) -> Finding | None:
    """An error that stops any run, as a finding."""
    if error.code not in ("out-of-bounds", "deadlock"):
        return None
    tensor, region = getattr(error, "tensor", ""), getattr(error, "region", "")
    return Finding(error.code, error.cause, ((error.span, "here"), *error.related), error.fix, tensor, region)


class CheckedSimulation(Simulation):
    """The executable of `sim` under `check`. A run with errors raises a `CheckError`; its report lists warnings."""

    watch: Watch
    runs: list[TaskRun] | None

    def __init__(self, program: Program, target: Target) -> None:
        self.from_memory = from_memory(program)
        self.default_casts = default_casts(program)
        self.parts = {name: Parts(f) for name, f in program.functions.items() if f.func_type.is_kernel}
        self.limits = {name: LaunchLimits(program.functions[name], parts, target) for name, parts in self.parts.items()}
        self._uncached_writes = uncached_writes(program)
        self._written = Aliases(program.entry.body).accesses(program.entry.body.walk())[1]
        self._one_run_at_a_time = Lock()
        super().__init__(program, target)

    def translate_kernel(self, function: Function) -> Kernel:
        return _WatchedKernel(self, function)

    def semantics_for(self, function: Function) -> OrchestrationSemantics:
        return InOrchestration(self, function)

    def __call__(self, args: Sequence[Array | int | float], options: RunOptions) -> Report:
        with self._one_run_at_a_time:
            log, trace_dir = Log(options[CHECK_IGNORE]), options[TRACE_DIR]
            hand_offs = HandOffs(log, list(self.parts.values()))
            self.watch = Watch(log, self.program.entry, args, self._written, self._uncached_writes, hand_offs)
            self.runs = [] if trace_dir else None
            try:
                report = self._checked_run(args, options)
                if self.runs is not None:
                    write_trace(Path(trace_dir), self.program, self.runs, log.findings, self.watch.races.racing)
            finally:
                del self.watch  # it holds the user's arrays, and shadows as large
        if log.has_errors or report is None:
            raise CheckError(log.findings, report)
        return report.with_section(CHECK_WARNINGS, tuple(log.findings))

    def _added_tensors(self, task: Task) -> int:
        return self.limits[self.launch_ops[id(task.launch)]["callee"]].added_tensors

    def _checked_run(self, args: Sequence[Array | int | float], options: RunOptions) -> Report | None:
        log, report = self.watch.log, None
        try:
            session = self.target.runtime.start(attrs.evolve(options, report=True))
            order, memory = self.watch.races.order, self.watch.memory
            report = self.run(WatchedHost(session, self.target.runtime, log, order, memory, self._added_tensors), args)
            self.watch.finish()
        except RunError as error:
            # The run has stopped, so this cannot be silenced. Earlier findings may be its cause.
            if fatal := _fatal(error):
                log.findings.append(fatal)
            elif log.has_errors:
                raise CheckError(log.findings) from error
            else:
                raise
        for finding in compiled.findings_of(self.program, self.target):
            log.add(finding)
        return report
