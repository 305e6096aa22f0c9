"""How clocks go through one dispatch: along the edges of its tasks, and within a task at barriers and pipes."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs

from pypto_core import Op
from pypto_tasks.windows import Wait

from ..order import TaskOrder, WatchedStrand
from .timeline import Clock, Past, Timeline


@attrs.define(eq=False)
class Node:
    """A task, or a place where orchestration has waited."""

    moment: int
    edges: Sequence[Sequence[Node]]
    """In lists that many nodes share."""
    teachers: frozenset[Clock]
    """The last clocks of the nearest tasks that use signals, this one among them, and the dispatch's first clock."""
    has_ended: bool = False


class RankOrder(TaskOrder):
    """The order of one dispatch's tasks, which may take turns.

    Most tasks use no signal. They share the clock of what their ancestors have learnt, and their own moments enter a
    clock only when a descendant can pass it on.
    """

    def __init__(self, timeline: Timeline, start: Clock) -> None:
        super().__init__()
        self._timeline, self._start = timeline, start
        self._nodes: dict[int, Node] = {}
        self._pauses = [Node(timeline.new_moment(), (), frozenset([start]), has_ended=True)]
        self._first_task_after = [0]
        self._listed: dict[int, tuple[Sequence[int], list[Node], frozenset[Clock]]] = {}
        self._learnt: dict[frozenset[Clock], Clock] = {}
        self._complete: dict[tuple[int, ...], Clock] = {}

    def add(self, task: int, waits_for: Sequence[int]) -> None:
        super().add(task, waits_for)
        if id(waits_for) not in self._listed:
            nodes = [self._nodes[other] for other in waits_for if other in self._nodes]
            self._listed[id(waits_for)] = waits_for, nodes, _teachers_of(nodes)
        _, nodes, teachers = self._listed[id(waits_for)]
        pause = self._pauses[bisect.bisect_right(self._first_task_after, task) - 1]
        self._nodes[task] = Node(self._timeline.new_moment(), (nodes, (pause,)), teachers | pause.teachers)

    def node(self, task: int) -> Node:
        return self._nodes[task]

    def await_all(self, tasks: Iterable[int], next_task: int) -> None:
        ended = [task for task in tasks if task in self._nodes and self._nodes[task].has_ended]
        if news := [self._nodes[task] for task in ended if not self.has_ended(task)]:
            self.pause(next_task, news)
        super().await_all(ended, next_task)

    def pause(self, next_task: int, awaited: Sequence[Node] = ()) -> Node:
        """A new place in orchestration, which comes before this task and all later ones."""
        nodes = [*awaited, self._pauses[-1]]
        self._pauses.append(Node(self._timeline.new_moment(), (nodes,), _teachers_of(nodes), has_ended=True))
        self._first_task_after.append(next_task)
        return self._pauses[-1]

    def learnt_before(self, node: Node) -> Clock:
        """A clock that may lack the moments of the node's own ancestors. Nobody may change it."""
        if node.teachers not in self._learnt:
            self._learnt[node.teachers] = self._timeline.after(node.teachers)
        return self._learnt[node.teachers]

    def all_before(self, node: Node) -> Clock:
        """As `learnt_before`, with those moments."""
        nodes, (pause,) = node.edges
        if (key := (id(nodes), id(pause))) not in self._complete:
            self._complete[key] = self._with_ancestors(self.learnt_before(node), node.edges)
        return self._complete[key]

    def end(self, node: Node, clocks: Sequence[Clock]) -> None:
        """A task has ended. If it uses signals, these are the last clocks of its strands."""
        node.has_ended = True
        if clocks:
            node.teachers = frozenset([self._with_ancestors(self._timeline.after(clocks), ([node],))])

    def last_clock(self) -> Clock:
        """What is known when the dispatch has ended."""
        nodes = [*self._nodes.values(), self._pauses[-1]]
        return self._with_ancestors(self._timeline.after(_teachers_of(nodes)), (nodes,))

    def _with_ancestors(self, learnt: Clock, edges: Sequence[Sequence[Node]]) -> Clock:
        clock = Clock()
        self._timeline.do(_add_ancestors, clock, learnt, edges, self._timeline.moments)
        return clock


def _teachers_of(nodes: Iterable[Node]) -> frozenset[Clock]:
    return frozenset[Clock]().union(*{node.teachers for node in nodes})


def _add_ancestors(clock: Clock, learnt: Clock, edges: Sequence[Sequence[Node]], moments: int) -> None:
    """The search stops at what is known, since whoever knows a task knows its ancestors."""
    bits = learnt.past.bits
    known = bytearray(bits.to_bytes(max(moments, bits.bit_length()) // 8 + 1, "little"))
    pending, followed = list(edges), set()
    while pending:
        if id(nodes := pending.pop()) in followed:
            continue
        followed.add(id(nodes))
        for node in nodes:
            place, bit = node.moment >> 3, 1 << (node.moment & 7)
            if not known[place] & bit:
                known[place] |= bit
                pending += node.edges
    clock.past = Past(int.from_bytes(known, "little"))


@attrs.define(eq=False, kw_only=True)
class QuietStrand(WatchedStrand):
    """A strand of a task that uses no signal, or orchestration. All that it does is one moment."""

    shared_clock: Clock
    shared_moment: int

    def clock(self) -> Clock:
        return self.shared_clock

    def moment(self) -> int:
        return self.shared_moment


@attrs.define(eq=False, kw_only=True)
class SignallingStrand(WatchedStrand):
    """A strand with a clock of its own. Its lanes have theirs, until they meet or it works outside their regions."""

    timeline: Timeline
    own_clock: Clock
    on_wait: Callable[[SignallingStrand, Op, Wait], None]
    lane_clocks: dict[int, Clock] = attrs.field(factory=dict)

    def clock(self) -> Clock:
        if self.lane is None:
            return self.joined()
        if self.lane.number not in self.lane_clocks:
            self.lane_clocks[self.lane.number] = self.timeline.after([self.own_clock])
        return self.lane_clocks[self.lane.number]

    def moment(self) -> int:
        return self.timeline.now(self.clock())

    def joined(self) -> Clock:
        """The strand's clock, once it knows what both lanes do."""
        if self.lane_clocks:
            self.own_clock, self.lane_clocks = self.timeline.after(self.lane_clocks.values()), {}
        return self.own_clock

    def meet_lanes(self) -> None:
        super().meet_lanes()
        self.joined()

    def signal(self) -> Any:
        return super().signal(), self.timeline.after([self.joined()])

    def resume(self, signals: list[Any]) -> None:
        super().resume([times for times, _ in signals])
        self.own_clock = self.timeline.after([self.joined(), *(clock for _, clock in signals)])

    def pass_wait(self, op: Op, wait: Wait) -> None:
        self.on_wait(self, op, wait)


RankStrand = QuietStrand | SignallingStrand
