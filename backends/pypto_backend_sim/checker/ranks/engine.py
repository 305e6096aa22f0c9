"""`sim`'s engine for several ranks, under the checker. It runs them in the same order as without."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from pypto.findings import CHECK_WARNINGS, CheckError, Finding
from pypto.run_page.record import Journal
from pypto_core import Array, Dispatch, Error, Report, RunError, RunOptions, Stall, Target, Windows
from pypto_tasks.windows import RankWindows, Wait

from ...options import CHECK_IGNORE
from ...ranks import Fiber, Rank, SimEngine
from .. import compiled
from ..log import Log
from ..simulation import CheckedSimulation, fatal_finding
from .call import WatchedCall
from .watch import RankWatch


class _WatchedRank(Rank):
    """A dispatch that has its simulation to itself for as long as it runs. Ranks with one program share that."""

    def __init__(
        self, device: int, simulation: CheckedSimulation, watch: RankWatch, orchestrate: Callable[[Rank], Report]
    ) -> None:
        super().__init__(device, watch.windows, orchestrate)
        self._simulation, self.watch = simulation, watch

    def resume(self, fiber: Fiber) -> None:
        with self._simulation.watched_by(self.watch):
            super().resume(fiber)

    def wait(self, waits: Sequence[Wait]) -> None:
        task, stale_lines = self.watch.order.current, self.watch.stale_lines
        super().wait(waits)
        self.watch.order.turn_to(task)
        self.watch.stale_lines = stale_lines


def _simulation_of(dispatch: Dispatch) -> CheckedSimulation:
    assert not callable(dispatch.work)
    simulation = dispatch.work.load()
    assert isinstance(simulation, CheckedSimulation)
    return simulation


class CheckedEngine(SimEngine):
    """A call with errors raises a `CheckError`, and the report of any other lists its warnings."""

    def __init__(self, target: Target, dispatches: Sequence[Dispatch], windows: Windows, options: RunOptions) -> None:
        super().__init__(target, dispatches, windows, options)
        self._simulations = {n: _simulation_of(one) for n, one in enumerate(dispatches) if one.device is not None}
        names = {one: [param.name for param in one.program.entry.params] for one in set(self._simulations.values())}
        parameters = {number: names[simulation] for number, simulation in self._simulations.items()}
        self._log = Log(options[CHECK_IGNORE], Journal.of(options))
        self._call = WatchedCall(self._log, dispatches, parameters, windows)
        self._watches: dict[int, RankWatch] = {}
        self._recorded: set[tuple[CheckedSimulation, int]] = set()
        """The first dispatch of each program on each rank gets a page."""

    def start(self, number: int, args: Sequence[Array | int | float]) -> None:
        simulation, device = self._simulations[number], self._dispatches[number].device
        assert device is not None
        windows = RankWindows(self._windows, device)
        watch = RankWatch(self._call, number, device, windows, simulation, args, self._call.start(number))
        if Journal.of(self._options) and (simulation, device) not in self._recorded:
            self._recorded.add((simulation, device))
            watch.record(simulation.program, device)
        self._watches[number] = watch

        def orchestrate(rank: Rank) -> Report:
            return simulation.run_watched(args, self._options, rank.session)

        self._ranks[number] = _WatchedRank(device, simulation, watch, orchestrate)

    def advance(self) -> Mapping[int, Report]:
        try:
            ended = super().advance()
        except RunError as error:
            raise self._stopped_by(error) from None
        for number in ended:
            watch = self._watches.pop(number)
            self._call.end(number, watch.order.last_clock())
            for finding in watch.core_use.findings():
                watch.log.add(finding)
        return ended

    def stall(self) -> Stall:
        return super().stall()._replace(explain=self._stopped_by)

    def overtake(self) -> None:
        try:
            super().overtake()
        except RunError as error:
            raise self._stopped_by(error) from None

    def _stopped_by(self, error: RunError) -> Error:
        """What to raise in its place. Earlier findings may be its cause."""
        fatal = fatal_finding(error)
        self._conclude(*[fatal] if fatal else [])
        self._log.journal.stopped_by = None if fatal else error
        if fatal is None and not self._log.has_errors:
            return error
        stopped = CheckError(self._log.findings)
        stopped.__context__ = error
        return stopped

    def finish(self, report: Report) -> Report:
        self._conclude()
        if self._log.has_errors:
            raise CheckError(self._log.findings, report)
        return report.with_section(CHECK_WARNINGS, tuple(self._log.findings))

    def _conclude(self, *fatal: Finding) -> None:
        self._call.finish()
        self._log.findings.extend(fatal)  # the run has stopped, so this cannot be silenced
        for simulation in dict.fromkeys(self._simulations.values()):
            for finding in compiled.findings_of(simulation.program, self._target):
                self._log.add(finding)
