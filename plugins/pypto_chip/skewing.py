"""Skewing: where tiles go from one core to the other and back, two iterations run interleaved.

Each core then works on one iteration while it waits for the other core in the other. For attention the cube does
QK0 QK1 PV0 PV1, where it did QK0 PV0 QK1 PV1. Statements move only as far as their dependences allow.
This comes before buffers are shared, while each tile has its own.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

import attrs

from pypto_machine.code import (
    SLOTS,
    Assign,
    Begin,
    Code,
    Core,
    GlobalRef,
    If,
    Instruction,
    Kernel,
    Loop,
    Signal,
    Statement,
    TileRef,
    inputs,
    instructions,
    walk,
    with_bodies,
)
from pypto_machine.scalars import Var, calc

from .liveness import BufferLiveness
from .renaming import renamed, with_variables
from .staging import is_silent
from .unrolling import Unrolling, assigned, rises


@attrs.define(eq=False)
class _Node:
    """Statements that move as one: a statement, or all that sends a tile, or all that receives one."""

    code: Code
    iteration: int
    phase: int
    """It runs after those of a lower phase, of either iteration, where it can."""
    sends: Core | None = None
    receives: _Node | None = None
    """The node that sends its tile."""
    earlier: set[_Node] = attrs.Factory(set)
    later: set[_Node] = attrs.Factory(set)
    """Those that it depends on, and those that depend on it."""


def _nodes(body: Code, iteration: int) -> list[_Node]:
    """Each tile that is received starts a phase. `transfers.Channel` lays out the signals."""
    nodes: list[_Node] = []
    statements, phase = iter(body), 0
    for first in statements:
        code = [first]
        if not isinstance(first, Signal):
            nodes.append(_Node((first,), iteration, phase))
            continue
        for statement in statements:
            code.append(statement)
            if isinstance(statement, Signal):
                break
        if first.about == "free":
            nodes.append(_Node(tuple(code), iteration, phase, sends=first.sender))
        else:
            phase += 1
            nodes.append(_Node(tuple(code), iteration, phase, receives=nodes[-1]))
    return nodes


def _accesses(kernel: Kernel, node: _Node) -> tuple[set[object], set[object]]:
    """The variables, buffers and memories that a node reads, and those that it writes."""
    reads: set[object] = set()
    writes: set[object] = {variable for statement in node.code for variable in assigned(statement)}

    def note(item: object, into: set[object]) -> None:
        if isinstance(item, TileRef):
            into.add(item.buffer)
        elif isinstance(item, GlobalRef):
            into.add(kernel.tensors[item.tensor].memory)

    for statement in walk(node.code):
        reads.update(inputs(statement))
        if isinstance(statement, Begin):
            reads.add(statement.source)
            writes.add(statement.buffer)
        elif isinstance(statement, Instruction):
            for source in statement.sources:
                note(source, reads)
            note(statement.target, writes)
            note(statement.scratch, writes)
    # Slots are used in turn, in whatever order the tiles are sent.
    turn = set(assigned(node.code[-2])) if node.sends else set()
    return reads - {None, *turn}, writes - {None, *turn}


def _link(kernel: Kernel, nodes: Sequence[_Node]) -> None:
    writer: dict[object, _Node] = {}
    readers: defaultdict[object, list[_Node]] = defaultdict(list)
    last_check: dict[int, _Node] = {}
    for node in nodes:
        reads, writes = _accesses(kernel, node)
        names = {instruction.name for instruction in instructions(node.code)}
        if names and node.iteration in last_check:  # no access passes the check of its position
            node.earlier.add(last_check[node.iteration])
        if "require" in names:
            last_check[node.iteration] = node
        node.earlier.update(writer[item] for item in reads | writes if item in writer)
        node.earlier.update(reader for item in writes for reader in readers.pop(item, ()))
        node.earlier.update(filter(None, [node.receives]))
        for earlier in node.earlier:
            earlier.later.add(node)
        for item in reads - writes:
            readers[item].append(node)
        writer.update(dict.fromkeys(writes, node))


def _hasten_carries(first: Sequence[_Node]) -> None:
    """What the second iteration waits for goes into the earliest phase that has its operands."""
    earliest: dict[_Node, int] = {}
    for node in first:
        earliest[node] = node.phase if node.receives else max((earliest[other] for other in node.earlier), default=0)
    for node in reversed(first):
        if not node.receives:
            needed_by = (earliest[node] if other.iteration else other.phase for other in node.later)
            node.phase = min([node.phase, *needed_by])


def _ordered(nodes: Sequence[_Node]) -> list[_Node] | None:
    """By phase, as far as dependences allow. Tiles are received in the order of sending, with `SLOTS` under way."""
    place = {node: n for n, node in enumerate(nodes)}
    waiting_for = Counter({node: len(node.earlier) for node in nodes})
    ready = sorted((node.phase, place[node]) for node in nodes if not node.earlier)
    under_way: defaultdict[Core | None, deque[_Node]] = defaultdict(deque)
    order: list[_Node] = []
    held: list[tuple[int, int]] = []
    while ready:
        entry = heapq.heappop(ready)
        node = nodes[entry[1]]
        queue = under_way[(node.receives or node).sends]
        if (node.sends and len(queue) == SLOTS) or (node.receives and queue[0] is not node.receives):
            held.append(entry)
            continue
        order.append(node)
        if node.sends:
            queue.append(node)
        elif node.receives:
            queue.popleft()
            while held:
                heapq.heappush(ready, held.pop())
        for other in node.later:
            waiting_for[other] -= 1
            if not waiting_for[other]:
                heapq.heappush(ready, (other.phase, place[other]))
    return order if len(order) == len(nodes) else None


def _overlaps(order: Sequence[_Node]) -> bool:
    """Whether the second iteration sends a tile before the first has received its last."""
    signalling = [node for node in order if node.sends or node.receives]
    return [node.iteration for node in signalling] != sorted(node.iteration for node in signalling)


def _is_shared_by_the_cores(kernel: Kernel, body: Code) -> bool:
    """Whether one core touches memory that the other writes. Signals for that would come between those of tiles."""
    cores: defaultdict[int | None, set[Core | None]] = defaultdict(set)
    written = set()
    for instruction in instructions(body):
        for item in (instruction.target, *instruction.sources):
            if isinstance(item, GlobalRef):
                memory = kernel.tensors[item.tensor].memory
                cores[memory] |= {instruction.core} if instruction.core else {"aic", "aiv"}
                written |= {memory} if item is instruction.target else set()
    return any(len(cores[memory]) > 1 for memory in written - {None})


def _may_skew(kernel: Kernel, loop: Loop) -> bool:
    signals = [statement for statement in loop.body if isinstance(statement, Signal)]
    if {signal.sender for signal in signals} != {"aic", "aiv"} or not rises(loop) or Unrolling(loop).trips in (0, 1):
        return False
    others = (statement for statement in loop.body if not isinstance(statement, Signal))
    return all(map(is_silent, walk(others))) and not _is_shared_by_the_cores(kernel, loop.body)


def _with_own_variables(iteration: Code) -> Code:
    """With new variables for those that it assigns before it reads them, as the next iteration does again."""
    seen: set[Var] = set()
    own: dict[Var, Var] = {}
    for statement in iteration:
        seen.update(variable for inner in walk([statement]) for variable in inputs(inner))
        if isinstance(statement, Assign | Instruction):
            own |= {variable: attrs.evolve(variable) for variable in assigned(statement) if variable not in seen}
        seen.update(assigned(statement))
    return with_variables(iteration, own)


class _Skewing:
    """Skews the loops of one kernel."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._live = kernel, BufferLiveness(kernel.body)
        self.has_skewed = False

    def block(self, code: Code) -> Iterator[Statement]:
        for statement in code:
            skewed = self._loop(statement) if isinstance(statement, Loop) and _may_skew(self._kernel, statement) else ()
            self.has_skewed |= bool(skewed)
            yield from skewed or [with_bodies(statement, self.block)]

    def _with_own_buffers(self, loop: Loop) -> Code:
        begun = (statement.buffer for statement in walk(loop.body) if isinstance(statement, Begin))
        own = [buffer for buffer in begun if not self._live.before[loop] & self._live.bits([buffer])]
        return renamed(loop.body, {buffer: attrs.evolve(buffer) for buffer in own})

    def _loop(self, loop: Loop) -> Code:
        """Nothing, if it cannot be skewed."""
        unrolling = Unrolling(loop)
        first = _nodes(_with_own_variables(unrolling.in_group(0, self._with_own_buffers(loop))), 0)
        nodes = [*first, *_nodes(unrolling.in_group(1, self._with_own_buffers(loop)), 1)]
        _link(self._kernel, nodes)
        _hasten_carries(first)
        order = _ordered(nodes)
        if order is None or not _overlaps(order):
            return ()
        pair = tuple(statement for node in order for statement in node.code)
        stop, stages = calc("sub", loop.stop, loop.step), -(-loop.stages // 2)
        if unrolling.trips is not None and unrolling.trips % 2 == 0:
            return (unrolling.over_groups(2, pair, stop, stages),)
        last = Var(f"last_{loop.index.name}")
        return (
            Assign(last, loop.start),
            unrolling.over_groups(2, (*pair, Assign(last, unrolling.index(2))), stop, stages),
            If(calc("lt", last, loop.stop), (Assign(loop.index, last), *loop.body)),
        )


def skewed(kernel: Kernel) -> Kernel | None:
    """None if it has no loop to skew."""
    if len({statement.sender for statement in walk(kernel.body) if isinstance(statement, Signal)}) < 2:
        return None
    skewing = _Skewing(kernel)
    body = tuple(skewing.block(kernel.body))
    return attrs.evolve(kernel, body=body) if skewing.has_skewed else None
