"""The signals of one call. Any INT32 of a window becomes a cell when it is first notified or waited for."""

from __future__ import annotations

from pypto_core import Array
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import Region, address_of
from pypto_tasks.windows import low_word

from ..cache_lines import LINE_BYTES
from ..log import Log
from ..races import ATOMIC, WRITE, Access
from . import signal_faults
from .cells import Cell, Change, Passage
from .needs import Condition
from .timeline import Clock, Timeline
from .windows import WindowCopy


class Signals:
    """Tells each cell what happens to it."""

    def __init__(self, log: Log, timeline: Timeline) -> None:
        self._log, self._timeline = log, timeline
        self._cells: dict[int, Cell] = {}
        self._elements: RegionIndex[tuple[Cell, Array]] = RegionIndex()
        self._last_notifies: dict[int, dict[bool, dict[Cell, Change]]] = {}
        """By cache line: the latest set and the latest add of each cell."""

    def cell(self, window: WindowCopy, element: Array, place: tuple[int, ...]) -> Cell:
        """`element` is a view of the one INT32. Ask before it changes."""
        address = address_of(element)
        if address not in self._cells:
            region, value = Region(address, element.itemsize), element.item()
            written = window.history.indexes.get(WRITE)
            stores = [old for other in written.overlapping(region) for old in written[other]] if written else []
            cell = Cell(self._timeline, window.name, str(list(place)), window.rank, 0 if stores else value)
            self._cells[address] = cell
            self._elements.add(region, [(cell, element)])
            if stores:
                self._change(cell, max(stores, key=lambda store: store.moment), Clock(), value, is_set=True)
        return self._cells[address]

    def notified(self, cell: Cell, element: Array, access: Access, clock: Clock, *, is_set: bool) -> None:
        change = self._change(cell, access, clock, element.item(), is_set=is_set)
        clock.moment = None
        in_line = self._last_notifies.setdefault(address_of(element) // LINE_BYTES, {True: {}, False: {}})
        for neighbour, other in (*in_line[True].items(), *(in_line[False].items() if is_set else ())):
            if neighbour is not cell and other.access.strand.rank != access.strand.rank and not change.follows(other):
                self._log.add(signal_faults.shared_line(cell, change, neighbour, other))
        in_line[is_set][cell] = change

    def written(self, region: Region, access: Access, clock: Clock) -> None:
        """An ordinary write to a window has been made, which counts as a set or an add for the cells that it covers."""
        for covered in self._elements.overlapping(region):
            ((cell, element),) = self._elements[covered]
            self._change(cell, access, clock, element.item(), is_set=access.mode is not ATOMIC)

    def _change(self, cell: Cell, access: Access, clock: Clock, value: int, *, is_set: bool) -> Change:
        place = len(cell.events)
        amount = value if is_set else low_word(value - cell.value_before(place))
        change = Change(access=access, place=place, value=value, is_set=is_set, amount=amount)
        cell.events.append(change)
        self._timeline.do(cell.change, change, clock)
        return change

    def passed(self, cell: Cell, access: Access, clock: Clock, condition: Condition) -> Passage:
        place = len(cell.events)
        wait = Passage(access=access, place=place, value=cell.value_before(place), condition=condition)
        cell.events.append(wait)
        self._timeline.do(cell.wait, wait, clock)
        return wait

    def finish(self) -> None:
        """Call it once the timeline has settled."""
        for cell in self._cells.values():
            for finding in signal_faults.findings_of(cell):
                self._log.add(finding)
