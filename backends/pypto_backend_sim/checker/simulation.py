"""A simulation whose ops and tasks are watched."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

import attrs

from pypto.findings import CHECK_WARNINGS, CheckError, Finding
from pypto.ops import primitives as prim
from pypto.run_page.record import Journal, RanTask
from pypto_core import (
    Aliases,
    Array,
    Function,
    Program,
    Report,
    RunError,
    RunOptions,
    Session,
    Site,
    Target,
    Task,
)
from pypto_core.forking import Lock

from ..machine import (
    Kernel,
    OrchestrationSemantics,
    Simulation,
)
from ..observing import Observing
from ..options import CHECK_IGNORE
from ..strands import Strand
from ..translate import WAITS
from . import compiled
from .cache_lines import uncached_writes
from .casts import default_casts
from .limits import LaunchLimits
from .log import Log
from .memory import Memory, Origins
from .mixed import Parts
from .orchestration import WatchedHost
from .order import TaskOrder, WatchedStrand
from .races import RaceFinder
from .semantics import InKernel, InOrchestration, from_memory
from .watch import Watch


class WatchedKernel(Kernel):
    """A kernel whose tasks take their place in the order that races are judged by."""

    def __init__(self, simulation: CheckedSimulation, function: Function) -> None:
        super().__init__(function, simulation.observed(InKernel(simulation, function)))
        self._checked, self.limits = simulation, simulation.limits[function.name]
        self._newest_strands: dict[int, WatchedStrand] = {}
        """Of each task that is running, by its identity."""
        ops = list(function.body.walk())
        uses_cache = any(op.definition in (prim.get, prim.put) and op.tensors for op in ops)
        self.may_go_stale = uses_cache and any(op.definition in WAITS for op in ops)
        self.uses_signals = any(op.definition in (prim.signal_add, prim.signal_set, prim.signal_wait) for op in ops)

    def strand(self, task: Task, block: int, member: int) -> Strand:
        launch = self._checked.launch_ops[id(task.launch)]
        strand = self._newest_strands[id(task)] = self._checked.watch.strand(task, launch, block, member)
        return strand

    def run(self, task: Task, observing: Observing | None = None, site: Site | None = None) -> None:
        watch, launch = self._checked.watch, self._checked.launch_ops[id(task.launch)]
        watch.start_task(task, self)
        watch.races.newest_tasks[launch] = task.id
        if watch.run:
            watch.run.tasks.append(RanTask.of(task))
        try:
            super().run(task, observing, site)
            watch.end_task(task)
        finally:
            strand = self._newest_strands.pop(id(task), None)
            # Only a barrier tells a strand of another block.
            blocks_met = strand is not None and any(other.block != strand.block for other in strand.known)
            for finding in self.limits.findings(launch, task, blocks_met=blocks_met):
                watch.log.add(finding)


def fatal_finding(error: RunError) -> Finding | None:
    """An error that stops any run, as a finding."""
    if error.code not in ("out-of-bounds", "deadlock"):
        return None
    tensor, region = getattr(error, "tensor", ""), getattr(error, "region", "")
    return Finding(error.code, error.cause, ((error.span, "here"), *error.related), error.fix, tensor, region)


class CheckedSimulation(Simulation):
    """The executable of `sim` under `check`. A run with errors raises a `CheckError`; its report lists warnings."""

    watch: Watch

    def __init__(self, program: Program, target: Target) -> None:
        self.from_memory = from_memory(program)
        self.default_casts = default_casts(program)
        self.parts = {name: Parts(f) for name, f in program.functions.items() if f.func_type.is_kernel}
        self.limits = {name: LaunchLimits(program.functions[name], parts, target) for name, parts in self.parts.items()}
        self.uncached_writes = uncached_writes(program)
        self.written = Aliases(program.entry.body).accesses(program.entry.body.walk())[1]
        self._one_run_at_a_time = Lock()
        super().__init__(program, target)

    def translate_kernel(self, function: Function) -> Kernel:
        return WatchedKernel(self, function)

    def semantics_for(self, function: Function) -> OrchestrationSemantics:
        return InOrchestration(self, function)

    @contextlib.contextmanager
    def watched_by(self, watch: Watch) -> Iterator[None]:
        """The translated functions tell this watch of all that they do meanwhile."""
        with self._one_run_at_a_time:
            self.watch = watch
            try:
                yield
            finally:
                del self.watch  # it holds the user's arrays, and shadows as large

    def __call__(self, args: Sequence[Array | int | float], options: RunOptions) -> Report:
        journal = Journal.of(options)
        log = Log(options[CHECK_IGNORE], journal)
        watch = Watch(log, self, args, Memory(), Origins(), RaceFinder(log, TaskOrder()))
        if journal:
            watch.record(self.program)
        with self.watched_by(watch):
            report = self._checked_run(args, options)
        if log.has_errors or report is None:
            raise CheckError(log.findings, report)
        return report.with_section(CHECK_WARNINGS, tuple(log.findings))

    def _added_tensors(self, task: Task) -> int:
        return self.limits[self.launch_ops[id(task.launch)]["callee"]].added_tensors

    def run_watched(
        self,
        args: Sequence[Array | int | float],
        options: RunOptions,
        wrapped: Callable[[Session], Session] = lambda session: session,
    ) -> Report:
        """One run under the present watch. Orchestration uses the runtime's session as it is `wrapped`."""
        watch, runtime = self.watch, self.target.runtime
        session = runtime.start(attrs.evolve(options, report=True))
        host = WatchedHost(
            session, runtime, watch.log, watch.races.order, watch.memory, self._added_tensors, watch.is_own
        )
        host.session = wrapped(session)
        try:
            report = self.run(host, args, options)
        finally:
            for finding in () if host.observing is None else host.observing.findings():
                watch.log.add(finding)
        watch.finish()
        return report

    def _checked_run(self, args: Sequence[Array | int | float], options: RunOptions) -> Report | None:
        log, report = self.watch.log, None
        try:
            report = self.run_watched(args, options)
        except RunError as error:
            # The run has stopped, so this cannot be silenced. Earlier findings may be its cause.
            if fatal := fatal_finding(error):
                log.findings.append(fatal)
            elif log.has_errors:
                log.journal.stopped_by = error
                raise CheckError(log.findings) from error
            else:
                raise
        for finding in compiled.findings_of(self.program, self.target):
            log.add(finding)
        return report
