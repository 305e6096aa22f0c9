"""The state of one checked run, and the watched meanings of the ops that touch memory."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pypto.findings import Finding
from pypto.ops import meanings
from pypto.ops.meanings import number_of, padded, places
from pypto.run_page.record import ChipRun
from pypto_core import Array, Op, ParamDirection, Program, Task
from pypto_tasks.regions import address_of

from . import taint
from .cache_lines import CacheLines, line_of
from .log import Log, region_text
from .memory import UNTOUCHED, Buffer, Memory, Origin, Origins, View, bits
from .mixed import HandOffs, lanes_disagree
from .orchestration import WatchedHost
from .order import WatchedStrand
from .races import ATOMIC, READ, WRITE, Access, RaceFinder
from .stale_lines import StaleLines

if TYPE_CHECKING:
    from .simulation import CheckedSimulation, WatchedKernel

Box = tuple[slice, ...]
Numbers = tuple[int, ...]


def _bounding_box(found: Array) -> Box:
    return tuple(slice(int(axis.min()), int(axis.max()) + 1) for axis in np.nonzero(found))


def _repeats(context: Any, mode: str, old: Array, new: Array) -> bool:
    """Whether a lane stores what is there already."""
    return mode is WRITE and getattr(context, "lane", None) is not None and np.array_equal(old, new)


class Watch:
    """Carries out the accesses of one run, and notes races, garbage and boxes that leave their tensor."""

    def __init__(
        self,
        log: Log,
        simulation: CheckedSimulation,
        args: Sequence[Any],
        memory: Memory,
        origins: Origins,
        races: RaceFinder,
    ) -> None:
        self.log, self.memory, self.origins, self.races = log, memory, origins, races
        self.hand_offs = HandOffs(log, list(simulation.parts.values()))
        self.lines = CacheLines(log, races, simulation.uncached_writes)
        self.stale_lines: StaleLines | None = None
        """Set while a task runs whose cores meet, and read or write single numbers."""
        self.run: ChipRun | None = None
        """What it has done so far, if a page is wanted."""
        entry = self._entry = simulation.program.entry
        tensors = [(param, arg) for param, arg in zip(entry.params, args, strict=True) if param.is_tensor and arg.size]
        tensors = [(param, arg) for param, arg in tensors if not memory.buffer_at(address_of(arg))]  # without windows
        self.memory.add_arguments([(param.name, arg, param in simulation.written) for param, arg in tensors])
        declared = dict(zip(entry.params, entry.directions, strict=True))
        self._outputs = [(param, self.memory.view(arg)) for param, arg in tensors]
        self._blank = []
        for param, view in self._outputs:
            shares = any(other is not view and other.buffer is view.buffer for _, other in self._outputs)
            if (
                declared[param] is ParamDirection.Out
                and not shares
                and sum(arg is view.array for _, arg in tensors) == 1
            ):
                origin = Origin(param.name, entry.span, "it is declared pl.Out here, so it is undefined until written")
                view.buffer.own_origin = self.origins.number(origin)
                view.buffer.shadow = np.full(view.buffer.size, UNTOUCHED, np.uint8)
                self._blank.append((param, view))

    def record(self, program: Program, rank: int | None = None) -> None:
        """Keep this run's tasks and races for its page."""
        self.run = ChipRun(program, rank, races=self.races.found)
        self.log.journal.runs.append(self.run)

    def start_task(self, task: Task, kernel: WatchedKernel) -> None:
        self.races.order.add(task.id, task.waits_for)
        self.stale_lines = StaleLines(self.log) if kernel.may_go_stale else None

    def strand(self, task: Task, launch: Op, block: int, member: int) -> WatchedStrand:
        return WatchedStrand(block, task.blocks, member, task.id, launch)

    def end_task(self, task: Task) -> None:
        self.hand_offs.end_task(task.id)

    def is_own(self, access: Access) -> bool:
        """Whether a task of this run has made it."""
        return True

    def allocated(self, op: Op, tensor: Array) -> None:
        buffer = Buffer(op.result.name or "a tensor", tensor.ctypes.data, tensor.nbytes, is_created=True)
        if op["init"] is None:
            origin = self.origins.number(Origin(buffer.name, op.span, "it is created here"))
            buffer.shadow = np.full(buffer.size, origin, np.uint8)
        self.memory.add(buffer)

    def garbage_in(self, op: Op, arg: Any, use: str) -> None:
        """Report any garbage in an argument that steers the program."""
        for item in arg if type(arg) is tuple else (arg,):
            if type(item) in taint.TAINTED and (number := int(taint.origins_of(item).max(initial=0))):
                self._uninitialized(number, op, f"it is used as {use} here", use, "")

    def _uninitialized(self, number: int, op: Op, note: str, what: str, region: str) -> None:
        origin = self.origins[number]
        message = f"memory of `{origin.name}` that nobody wrote reaches {what}"
        fix = "write all of it first, as with pl.full, or keep that part out with valid_shape= or pl.fillpad"
        notes = ((op.span, note), (origin.span, origin.note))
        self.log.add(Finding("uninitialized", message, notes, fix, origin.name, region, severity=origin.severity))

    def clipped(self, op: Op, name: str, shape: Numbers, offsets: Any, extent: Any) -> Box | None:
        """The box that is really accessed. One that runs over the edge is a finding, and the run goes on."""
        inside = []
        for start, count, size in zip(offsets, extent, shape, strict=True):
            if not (type(start) is type(count) is int and 0 <= start < start + count <= size):
                return self._unusual_box(op, name, shape, offsets, extent)
            inside.append(slice(start, start + count))
        return tuple(inside)

    def _unusual_box(self, op: Op, name: str, shape: Numbers, offsets: Any, extent: Any) -> Box | None:
        self.garbage_in(op, (*offsets, *extent), "an address")
        if min(extent) <= 0:
            return None
        wanted = tuple([slice(start, start + count) for start, count in zip(offsets, extent, strict=True)])
        for part, size in zip(wanted, shape, strict=True):
            if part.start < 0 or part.stop > size:
                meanings.check_place(name, shape, offsets, op.span)
                region = region_text(wanted)
                message = f"`{name}`{region} is out of bounds: it runs over the edge of the shape {list(shape)}"
                fix = "narrow the box with valid_shape= or clamp=True, or make the tensor larger"
                self.log.add(Finding("out-of-bounds", message, ((op.span, "here"),), fix, name, region))
                return tuple(slice(part.start, min(part.stop, size)) for part, size in zip(wanted, shape, strict=True))
        return wanted

    def touch(self, context: Any, op: Op, mode: str, view: View, box: Box, changes_nothing: bool = False) -> None:
        buffer = view.buffer
        if not buffer.can_change:
            return
        if type(context) is WatchedHost:
            context.access(op, mode, view, box)
            return
        access = self._access(context, op, mode, view, box, changes_nothing)
        region = view.region_at(box)
        self.races.access(buffer.history, buffer.name, region, access)
        if mode is not READ:
            self.lines.write(buffer, region, access)
        if op in self.hand_offs.core_of:
            self.hand_offs.access(buffer.name, region, access)
        if self.stale_lines:
            self.stale_lines.access(buffer, region, access)

    def _access(self, strand: WatchedStrand, op: Op, mode: str, view: View, box: Box, changes_nothing: bool) -> Access:
        return Access(strand, strand.time, strand.lane, op, mode, view.region, box, changes_nothing, strand.moment())

    def flush(self, context: Any, op: Op, tensor: Array | None, place: Any) -> None:
        if self.stale_lines is None:
            return
        if tensor is None:
            self.stale_lines.flush(context, None)
        elif tensor.size:
            view = self.memory.view(tensor)
            address = view.address + sum(map(operator.mul, place, tensor.strides))
            self.stale_lines.flush(context, line_of(view.buffer, address))

    def shared_slot(self, context: Any, op: Op, first: Any, second: Any) -> None:
        """Padding does not count."""
        differs = bits(taint.plain(first)) != bits(taint.plain(second))
        if (differs & (np.minimum(taint.origins_of(first), taint.origins_of(second)) == 0)).any():
            self.log.add(lanes_disagree(op.span, "without split=, both lanes' tiles go into one slot, and they differ"))

    def load(self, context: Any, op: Op, tensor: Array, offsets: Any, shape: Numbers, extent: Any, _: Any) -> Any:
        box = self.clipped(op, op.tensors[0].name, tensor.shape, offsets, extent)
        if box is None:
            part, origins = np.zeros((0,) * len(shape), tensor.dtype), None
        else:
            view = self.memory.view(tensor)
            self.touch(context, op, READ, view, box)
            part, origins = tensor[box].copy(), view.garbage(box)
        if part.shape == shape:
            return part if origins is None else taint.Tainted(part, origins)
        # What was clipped is already a finding. What was never asked for is padding, and undefined on the chip.
        padding = Origin(op.result.name or op.tensors[0].name, op.span, "its padding is left unwritten by this load")
        whole = np.full(shape, self.origins.number(padding), np.uint8)
        whole[meanings.corner(taint.plain(extent))] = 0
        if origins is not None:
            whole[meanings.corner(part.shape)] = origins
        return taint.tile(padded(part, shape), whole)

    def store(
        self, context: Any, op: Op, tile: Any, tensor: Array, offsets: Any, extent: Any, mode: str = WRITE
    ) -> None:
        box = self.clipped(op, op.tensors[0].name, tensor.shape, offsets, extent)
        if box is None:
            return
        view, place = self.memory.view(tensor), tensor[box]
        part = meanings.corner(place.shape)
        self.touch(context, op, mode, view, box, _repeats(context, mode, place, taint.plain(tile)[part]))
        origins = tile.origins[part] if type(tile) is taint.Tainted else None
        if mode is ATOMIC:
            place += taint.plain(tile)[part]
            before = view.garbage(box)
            if before is not None:
                origins = before if origins is None else np.maximum(before, origins)
        else:
            place[...] = taint.plain(tile)[part]
        self.written(op, view, box, box, origins)

    def written(self, op: Op, view: View, place: Any, box: Box, origins: Array | None) -> None:
        """Note what the elements at a NumPy index, which lie in `box`, hold now."""
        if origins is not None and not np.count_nonzero(origins):
            origins = None
        view.mark(place, origins)
        if origins is not None and view.buffer.is_output:
            view.buffer.garbage_stores.setdefault(op, {})[view.region_at(box)] = view, box

    def accumulate(self, context: Any, op: Op, *args: Any) -> None:
        self.store(context, op, *args, mode=ATOMIC)  # type: ignore[misc]

    def insert(self, context: Any, op: Op, target: Any, source: Any, offsets: Any, extent: Any) -> Any:
        box = self.clipped(op, op["target"].name, target.shape, offsets, extent)
        if box is None:
            return target
        data = taint.plain(target).copy()
        part = meanings.corner(data[box].shape)
        data[box] = taint.plain(source)[part]
        if type(target) is not taint.Tainted and type(source) is not taint.Tainted:
            return data
        origins = taint.origins_of(target).copy()
        origins[box] = source.origins[part] if type(source) is taint.Tainted else 0
        return taint.tile(data, origins)

    def get(self, context: Any, op: Op, tensor: Array, place: Any) -> Any:
        box = self.clipped(op, op["source"].name, tensor.shape, place, (1,) * len(place))
        view = self.memory.view(tensor)
        assert box is not None
        self.touch(context, op, READ, view, box)
        number, origins = number_of(tensor[place], op.result.dtype), view.garbage(place)
        return number if origins is None else taint.scalar(number, int(origins.max()))

    def put(self, context: Any, op: Op, tensor: Array, place: Any, value: Any) -> None:
        box = self.clipped(op, op.tensors[0].name, tensor.shape, place, (1,) * len(place))
        view = self.memory.view(tensor)
        assert box is not None
        before = tensor[box].copy()
        op.definition.meaning(op, tensor, taint.plain(place), taint.plain(value))  # type: ignore[attr-defined]
        self.touch(context, op, WRITE, view, box, _repeats(context, WRITE, before, tensor[box]))
        self.written(op, view, box, box, taint.origins_of(value) if type(value) in taint.TAINTED else None)

    def _indexed(self, context: Any, op: Op, role: str, mode: str, tensor: Array, indices: Any, extent: Any) -> Any:
        """The elements that a gather or scatter really touches, logged as runs along the last axis."""
        self.garbage_in(op, extent, "an address")
        extent = taint.plain(extent)
        if type(indices) is taint.Tainted:
            self.garbage_in(op, taint.Tainted(indices.data, indices.origins[meanings.corner(extent)]), "an address")
        found = places(op, role, tensor, taint.plain(indices), extent)
        if not found[0].size:
            return None, found
        view = self.memory.view(tensor)
        if view.buffer.can_change:
            flat = np.unique(np.ravel_multi_index(found, tensor.shape))
            starts = np.flatnonzero((np.diff(flat, prepend=-2) != 1) | (flat % tensor.shape[-1] == 0))
            for first, count in zip(flat[starts].tolist(), np.diff(starts, append=flat.size).tolist(), strict=True):
                *row, column = map(int, np.unravel_index(first, tensor.shape))
                self.touch(context, op, mode, view, (*(slice(n, n + 1) for n in row), slice(column, column + count)))
        return view, found

    def take(self, context: Any, op: Op, tensor: Array, indices: Any, extent: Any) -> Any:
        view, found = self._indexed(context, op, "source", READ, tensor, indices, extent)
        origins = view.garbage(found) if view else None
        return taint.tile(
            padded(tensor[found], indices.shape), None if origins is None else padded(origins, indices.shape)
        )

    def scatter(self, context: Any, op: Op, tensor: Array, indices: Any, source: Any, extent: Any) -> None:
        view, found = self._indexed(context, op, "target", WRITE, tensor, indices, extent)
        if view:
            op.definition.meaning(op, tensor, *taint.plain((indices, source, extent)))  # type: ignore[attr-defined]
            box = tuple(slice(int(axis.min()), int(axis.max()) + 1) for axis in found)
            self.written(op, view, found, box, taint.origins_of(source)[meanings.corner(taint.plain(extent))])

    def finish(self) -> None:
        """Garbage counts if it is still in an output at the end."""
        for param, view in self._blank:
            self._report_unwritten(param.name, view)
        for buffer in dict.fromkeys(view.buffer for _, view in self._outputs):
            for op, stores in buffer.garbage_stores.items():
                for view, box in stores.values():
                    self._report_garbage(op, view, box)

    def _report_unwritten(self, name: str, view: View) -> None:
        shadow, notes = view.buffer.shadow, ((self._entry.span, "it is a parameter of this function"),)
        assert shadow is not None
        if shadow.min() == UNTOUCHED:
            fix = f"write it with `{name}[:] = ...` on every path, or do not declare it pl.Out"
            self._never_written(Finding("unwritten-output", f"the output `{name}` was never written", notes, fix, name))
        elif shadow.max() == UNTOUCHED:  # the caller may know, and never look there
            unwritten = np.asarray(view.garbage(..., as_read=False) == UNTOUCHED)
            region, count = region_text(_bounding_box(unwritten)), np.count_nonzero(unwritten)
            message = f"the output `{name}` is only partly written: {count:,} elements in {region} are undefined"
            fix = "write the rest too, or declare it pl.InOut to keep what the caller put there"
            self.log.add(Finding("unwritten-output", message, notes, fix, name, region, severity="warning"))

    def _never_written(self, finding: Finding) -> None:
        self.log.add(finding)

    def _report_garbage(self, op: Op, view: View, box: Box) -> None:
        origins = view.garbage(box, as_read=False)
        for number in np.unique(origins).tolist() if origins is not None else ():
            if number not in (0, UNTOUCHED):
                inner = _bounding_box(origins == number)
                region = region_text(
                    [slice(a.start + b.start, a.start + b.stop) for a, b in zip(box, inner, strict=True)]
                )
                self._uninitialized(
                    number, op, "it is written here", f"the output `{view.buffer.name}`{region}", region
                )
