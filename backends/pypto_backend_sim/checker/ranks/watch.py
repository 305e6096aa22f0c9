"""The watch of one dispatch, and the watched meanings of the ops that reach other ranks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from pypto.findings import Finding
from pypto.ops import primitives as prim
from pypto.ops.meanings import check_place
from pypto_core import Array, Op, Task
from pypto_tasks.regions import Region
from pypto_tasks.windows import RankWindows, Wait, low_word, notify

from ...rank_ops import cell_of
from .. import taint
from ..memory import View
from ..orchestration import WatchedHost
from ..races import ATOMIC, READ, WRITE, Access
from ..watch import Box, Numbers, Watch
from .cores import CoreUse
from .needs import Condition
from .order import QuietStrand, RankOrder, RankStrand, SignallingStrand
from .races import RankRaces, clock_of
from .timeline import Clock
from .windows import RankMemory, WindowCopy

if TYPE_CHECKING:
    from ..simulation import CheckedSimulation, WatchedKernel
    from .call import WatchedCall


def _box_at(place: Numbers) -> Box:
    return tuple([slice(n, n + 1) for n in place])


class RankWatch(Watch):
    """Windows, signals and the origins of garbage belong to the whole call, and all else to this dispatch."""

    races: RankRaces

    def __init__(
        self,
        call: WatchedCall,
        dispatch: int,
        rank: int,
        windows: RankWindows,
        simulation: CheckedSimulation,
        args: Sequence[Any],
        first_clock: Clock,
    ) -> None:
        log = call.log.on_rank(rank)
        self.order = RankOrder(call.timeline, first_clock)
        races = RankRaces(log, self.order, call.timeline)
        super().__init__(log, simulation, args, RankMemory(call.windows), call.origins, races)
        self.core_use = CoreUse()
        self._call, self._dispatch, self._rank, self.windows = call, dispatch, rank, windows
        self._strands: dict[int, list[SignallingStrand]] = {}
        self._peers_copies: dict[tuple[int, int], tuple[Array, Array]] = {}
        self._unannounced: list[tuple[Region, Access]] = []
        """Writes to windows that have been logged, and perhaps not yet made."""

    # Tasks

    def start_task(self, task: Task, kernel: WatchedKernel) -> None:
        super().start_task(task, kernel)
        if kernel.uses_signals:
            node = self.order.node(task.id)
            self._strands[task.id] = []
            self.core_use.start(task, kernel.limits, node, self.order.all_before(node))

    def strand(self, task: Task, launch: Op, block: int, member: int) -> RankStrand:
        node, timeline = self.order.node(task.id), self._call.timeline
        who: Any = {"task": task.id, "launch": launch, "dispatch": self._dispatch, "rank": self._rank}
        if task.id not in self._strands:
            clock = self.order.learnt_before(node)
            return QuietStrand(block, task.blocks, member, **who, shared_clock=clock, shared_moment=node.moment)
        clock = timeline.after([self.order.all_before(node)])
        strand = SignallingStrand(
            block, task.blocks, member, **who, timeline=timeline, own_clock=clock, on_wait=self._wait_has_passed
        )
        self._strands[task.id].append(strand)
        return strand

    def end_task(self, task: Task) -> None:
        super().end_task(task)
        self.order.end(self.order.node(task.id), [strand.joined() for strand in self._strands.pop(task.id, ())])

    def finish(self) -> None:
        self._call.outputs.expect(self._entry, [param.name for param, _ in self._blank])
        super().finish()

    def _never_written(self, finding: Finding) -> None:
        self._call.outputs.left_out(self._entry, self.log, finding)

    # Accesses

    def touch(self, context: Any, op: Op, mode: str, view: View, box: Box, changes_nothing: bool = False) -> None:
        self.races.aim_at(view.buffer)
        if not isinstance(view.buffer, WindowCopy):
            super().touch(context, op, mode, view, box, changes_nothing)
            return
        if type(context) is WatchedHost:
            context = self._orchestration(context, op, mode, view, box)
        access, region = self._access(context, op, mode, view, box, changes_nothing), view.region_at(box)
        self.races.access(view.buffer.history, view.buffer.name, region, access)
        if mode is not READ:
            self.lines.write(view.buffer, region, access)
            self._unannounced.append((region, access))
        # Every compiler keeps a window's lines fresh, so `stale_lines` need not know of it.
        if op in self.hand_offs.core_of:
            self.hand_offs.access(view.buffer.name, region, access)

    def _orchestration(self, host: WatchedHost, op: Op, mode: str, view: View, box: Box) -> QuietStrand:
        """Judges orchestration's access against its own tasks, and gives the strand that other ranks see."""
        host.access(op, mode, view, box)
        node = self.order.pause(host.next_task)
        clock = self.order.learnt_before(node)
        return QuietStrand(
            0, 1, task=-1, dispatch=self._dispatch, rank=self._rank, shared_clock=clock, shared_moment=node.moment
        )

    def is_own(self, access: Access) -> bool:
        return access.strand.dispatch == self._dispatch and access.strand.launch is not None

    def written(self, op: Op, view: View, place: Any, box: Box, origins: Array | None) -> None:
        super().written(op, view, place, box, origins)
        for region, access in self._unannounced:
            self._call.signals.written(region, access, clock_of(access))
        self._unannounced.clear()

    def at_peer(self, op: Op, window: Array, peer: Any) -> Array:
        self.garbage_in(op, peer, "a peer")
        key = id(window), int(peer)
        if key not in self._peers_copies:
            if len(self._peers_copies) > 256:
                self._peers_copies.clear()
            theirs = self.windows.at_peer(window, int(peer), op.tensors[0].name) if window.size else window
            self._peers_copies[key] = window, cast(Array, theirs)  # the window is kept, so that its id stays its own
        return self._peers_copies[key][1]

    # Signals

    def notify(self, strand: SignallingStrand, op: Op, signal: Array, peer: Any, place: Any, value: Any) -> None:
        self.garbage_in(op, place, "an address")
        self.garbage_in(op, value, "the value of a notify")
        place, is_set = taint.plain(place), op.definition is prim.signal_set
        check_place(op["signal"].name, signal.shape, place, op.span)
        theirs = self.at_peer(op, signal, peer)
        view, element, box = self.memory.view(theirs), cell_of(op, theirs, place), _box_at(place)
        assert isinstance(view.buffer, WindowCopy)
        cell = self._call.signals.cell(view.buffer, element, place)
        self.touch(strand, op, ATOMIC, view, box)  # the cell itself judges one notify against another
        ((_, access),), self._unannounced = self._unannounced, []
        notify(element, int(value), add=not is_set)
        if is_set:
            view.mark(box, None)
        self._call.signals.notified(cell, element, access, strand.clock(), is_set=is_set)
        self.core_use.notifies(access)

    def _wait_has_passed(self, strand: SignallingStrand, op: Op, wait: Wait) -> None:
        self.garbage_in(op, wait.place, "an address")
        self.garbage_in(op, wait.expected, "a condition")
        self.windows.rank_in(wait.cell, wait.signal)  # which refuses a tensor that is no window
        view = self.memory.view(wait.cell)
        assert isinstance(view.buffer, WindowCopy)
        if (garbage := view.garbage(...)) is not None:
            self.garbage_in(op, taint.Tainted(wait.cell, garbage), "a signal")
        cell = self._call.signals.cell(view.buffer, wait.cell, taint.plain(wait.place))
        access = self._access(strand, op, READ, view, (), False)
        condition = Condition(wait.comparison, low_word(int(wait.expected)))
        passage = self._call.signals.passed(cell, access, strand.clock(), condition)
        if not (wait.deferred or passage.is_idle):
            self.core_use.waits(access)
        if self.stale_lines:  # every compiler drops the cache after a wait
            self.stale_lines.flush(strand, None)

    def enter_collective(self, strand: SignallingStrand, op: Op, signal: Array, call: str, elements: Any) -> None:
        name = op["signal"].name
        domain = self.windows.devices_of(signal, name)
        offset = self.memory.view(signal).address - self.windows.start_of(signal, name)
        self._call.collectives.enter((domain, offset), self._rank, op, call, int(elements))

    def peer_load(self, context: Any, op: Op, window: Array, peer: Any, offsets: Any, shape: Any, extent: Any) -> Any:
        return self.load(context, op, self.at_peer(op, window, peer), offsets, shape, extent, None)

    def peer_store(self, context: Any, op: Op, tile: Any, window: Array, peer: Any, offsets: Any, extent: Any) -> None:
        mode = ATOMIC if op.definition is prim.peer_accumulate else WRITE
        self.store(context, op, tile, self.at_peer(op, window, peer), offsets, extent, mode)
