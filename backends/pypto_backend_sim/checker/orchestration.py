"""Watches orchestration: what it submits, and its own reads and writes against those of tasks.

Before it reads an element, the chip's orchestration waits for the writers that the runtime knows for the view. Before
it writes one, it also waits for the tasks that wait for those, and for the users of a tensor that it has created. The
runtime knows nothing of a task in a manual scope.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pypto.findings import Finding
from pypto_core import ArgDirection, Array, Op, Runtime, Session, Span, Task
from pypto_tasks.session import BaseSession

from ..machine import Host
from . import limits
from .log import Log, region_text
from .memory import Memory, View
from .order import TaskOrder
from .races import CONFLICTS, READ, Access

_ON_THE_HOST = "host_build_graph"
"""The chip's runtime whose orchestration runs on the host, and not beside the cores."""


class WatchedHost(Host):
    """The context of checked orchestration. It can judge edges only under a runtime that is built on `BaseSession`."""

    def __init__(
        self,
        session: Session,
        runtime: Runtime,
        log: Log,
        order: TaskOrder,
        memory: Memory,
        added_tensors: Callable[[Task], int],
        is_own: Callable[[Access], bool],
    ) -> None:
        super().__init__(session)
        self._base = session if isinstance(session, BaseSession) else None
        self._runtime, self._log, self._order, self._memory = runtime, log, order, memory
        self._added_tensors, self._is_own = added_tensors, is_own
        self._most_edges = runtime.limits.get("task_edges")
        self._depth = 1
        self._manual_tasks: set[int] = set()
        self._graph_call_of: dict[int, int] = {}
        """For each task of a Graph call, the call's first task. To the rest of the graph a call is one task."""
        self._in_graph = False

    @property
    def next_task(self) -> int:
        """The id of the next task that it submits."""
        return self._base.task_count if self._base else self._order.current + 1

    def open_scope(self, span: Span | None, *, manual: bool) -> None:
        self._depth += 1
        if self._depth == limits.MOST_SCOPES + 1:
            self._log.add(limits.too_many_scopes(span))
        super().open_scope(span, manual=manual)

    def close_scope(self) -> None:
        self._depth -= 1
        super().close_scope()

    def submit(self, task: Task) -> int:
        number = super().submit(task)
        if self._base and self._base.in_manual_scope:
            self._manual_tasks.add(number)
        if self._base and self._most_edges and not self._in_graph:  # a recorded Graph has no such limit within
            added = self._added_tensors(task) if task.run else 0
            self._count_edges(task.launch.name, task.launch.span, self._base.newest_edges, task.tensors, added)
        return number

    def _count_edges(
        self, name: str, span: Span | None, edges: frozenset[int], tensors: Sequence[Array], added_tensors: int = 0
    ) -> None:
        """On the chip, a task outside a manual scope also has an edge to the allocation of each created tensor."""
        assert self._base and self._most_edges
        if len(edges) + len(tensors) + added_tensors <= self._most_edges:
            return
        tasks = len({self._graph_call_of.get(other, other) for other in edges})
        buffers = {self._memory.view(tensor).buffer for tensor in tensors if tensor.size}
        allocations = 0 if self._base.in_manual_scope else added_tensors + sum(b.is_created for b in buffers)
        if tasks + allocations > self._most_edges:
            self._log.add(limits.too_many_edges(name, span, tasks, allocations, self._runtime))

    def call_graph(
        self,
        key: str,
        tensors: Sequence[Array],
        writes: Sequence[bool],
        scalars: Sequence[int | float],
        body: Callable[[], None],
        span: Span | None,
    ) -> None:
        if self._base and self._most_edges:
            boundary = self._base.tracked(tensors, [ArgDirection.Input] * len(tensors))
            self._count_edges(key, span, self._base.writers.look_up(boundary), tensors)
        first, self._in_graph = self._base.task_count if self._base else 0, True
        super().call_graph(key, tensors, writes, scalars, body, span)
        self._in_graph = False
        if self._base:
            self._graph_call_of.update(dict.fromkeys(range(first, self._base.task_count), first))

    def access(self, op: Op, mode: str, view: View, box: tuple[slice, ...]) -> None:
        """Orchestration reads or writes one element. Later tasks come after that, so only earlier ones can race."""
        if view.buffer.is_created and self._runtime.wire_name == _ON_THE_HOST:
            self._log.add(limits.out_of_the_hosts_reach(view.buffer.name, op.span, self._runtime))
        indexes = view.buffer.history.indexes
        if self._base is None or not any(other in indexes for other in CONFLICTS[mode]):
            return
        writers = self._base.writers.look_up([(view.region, ArgDirection.Input)])
        self._order.await_all(writers, self.next_task)
        element = view.region_at(box)
        conflicting = [indexes[other] for other in CONFLICTS[mode] if other in indexes]
        earlier = (old for index in conflicting for region in index.overlapping(element) for old in index[region])
        for old in filter(self._is_own, earlier):
            task = old.strand.task
            if self._order.has_ended(task) or self._log.has("race", view.buffer.name, old.op.span, op.span):
                continue
            if mode is not READ:
                is_retained = view.buffer.is_created and task not in self._manual_tasks
                self._order.await_all([task] if is_retained else self._order.waiters_of(writers), self.next_task)
            if not self._order.has_ended(task):
                self._report(view.buffer.name, old, op, mode, region_text(box))

    def _report(self, name: str, old: Access, op: Op, mode: str, region: str) -> None:
        assert old.strand.launch is not None
        message = f"a race on `{name}`{region}: on the chip, orchestration does not wait for this task"
        notes = (
            (old.op.span, f"task `{old.strand.launch['callee']}` {old.mode} it here"),
            (op.span, f"orchestration {mode} it here"),
        )
        if old.mode is READ:
            fix = "pass the number to the task as a scalar, or write it to an element that no earlier task reads"
        else:
            fix = "launch that task outside pl.manual_scope, with no manual_dep or no_dep on this tensor"
        self._log.add(Finding("race", message, notes, fix, name, region))
