"""What the checker knows of one whole call of a program with several ranks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pypto.findings import Finding
from pypto_core import Dispatch, Placement, Windows

from ..limits import KIND
from ..log import Log
from ..memory import Origins
from .collectives import Collectives
from .host_tensors import DispatchRun, races_between
from .outputs import Outputs
from .signals import Signals
from .timeline import Clock, Timeline
from .windows import window_memory

MOST_RANKS = 64
"""Of one domain, on the chip."""


class WatchedCall:
    """The state that its dispatches share. `parameters` has the names of each chip's, by its place in the list."""

    def __init__(
        self, log: Log, dispatches: Sequence[Dispatch], parameters: Mapping[int, Sequence[str]], windows: Windows
    ) -> None:
        self.log, self.origins, self.timeline = log, Origins(), Timeline()
        self.signals, self.collectives, self.outputs = Signals(log, self.timeline), Collectives(log), Outputs()
        self._dispatches, self._parameters = dispatches, parameters
        given = [
            (dispatches[number], name, arg)
            for number, names in parameters.items()
            for name, arg in zip(names, dispatches[number].args, strict=True)
            if isinstance(arg, Placement) and arg.memory.is_domain
        ]
        self.windows = window_memory(windows, [(name, window) for _, name, window in given])
        self._first_moments: dict[int, int] = {}
        self._last_clocks: dict[int, Clock] = {}
        self._runs: dict[int, DispatchRun] = {}
        crowded = ((dispatch, name, w) for dispatch, name, w in given if len(w.memory.devices) > MOST_RANKS)
        if first := next(crowded, None):
            log.add(_too_many_ranks(*first))

    def start(self, number: int) -> Clock:
        """The first clock of a dispatch."""
        clock = self.timeline.after(self._clocks_before(number))
        self._first_moments[number] = self.timeline.now(clock)
        return clock

    def _clocks_before(self, number: int) -> list[Clock]:
        """A function on the host has no clock, and hands on those of the dispatches that it waits for."""
        seen, pending = set[int](), [number]
        while pending:
            unseen = set(self._dispatches[pending.pop()].waits_for) - seen
            seen |= unseen
            pending += unseen - self._last_clocks.keys()
        return [self._last_clocks[earlier] for earlier in seen if earlier in self._last_clocks]

    def end(self, number: int, clock: Clock) -> None:
        self._last_clocks[number] = clock
        moments = self._first_moments[number], self.timeline.now(clock)
        self._runs[number] = DispatchRun(self._dispatches[number], self._parameters[number], *moments, clock)

    def finish(self) -> None:
        """Add the findings that need all of the run, or as much as there has been."""
        self.timeline.settle()
        self.signals.finish()
        self.outputs.finish()
        for run in self._runs.values():
            for earlier in (self._runs[number] for number in run.dispatch.follows if number in self._runs):
                for finding in races_between(earlier, run):
                    self.log.add(finding)


def _too_many_ranks(dispatch: Dispatch, name: str, window: Placement) -> Finding:
    message = (
        f"the domain of `{name}` has {len(window.memory.devices)} ranks, and the chip's runtime allows {MOST_RANKS}"
    )
    fix = "split the ranks into groups, each with window buffers of its own"
    return Finding(KIND, message, ((dispatch.span, "here"),), fix, name, severity="warning")
