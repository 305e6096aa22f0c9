"""The members of a Group, merged into one run of ops. That is then split between the cores, as any mixed kernel is.

The members take turns while compiling, and each stops where it would wait. So a pop becomes the very tile that was
pushed, and no pipe is left. Loops that the members reach together become one loop; any other with a pipe is unrolled.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import attrs

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.function_attributes import MEMBERS
from pypto.ops.kinds import Index
from pypto_core import (
    Block,
    Builder,
    Function,
    Op,
    Operand,
    ProgramError,
    Rewriter,
    UnsupportedError,
    Value,
    current_builder,
)

_MAX_UNROLLED = 256
_MEETINGS = (prim.pipe_push, prim.pipe_pop, prim.pipe_free, prim.barrier)
_FIX = "write one kernel: it is split into cube and vector parts"


class _Wait(NamedTuple):
    """A member stands at an op. At a loop or a barrier it has no test, and goes on only together with others."""

    op: Op
    is_over: Callable[[], bool] | None = None


class _OutOfStepError(Exception):
    """These loops cannot be one, since an iteration does not take what the same iteration gives."""

    def __init__(self, loops: Sequence[Op]) -> None:
        self.loops = loops


@attrs.define
class _Queue:
    """The tiles that are pushed and not yet popped, and how many slots are not yet freed."""

    tiles: collections.deque[Value] = attrs.Factory(collections.deque)
    taken_slots: int = 0


def _meets(op: Op) -> bool:
    return any(inner.definition in _MEETINGS for inner in Block(ops=(op,)).walk())


def _trip_count(start: Index, stop: Index, step: Index) -> Index:
    direction = scalars.apply("max", scalars.apply("min", step, 1), -1)
    reach = scalars.apply("sub", scalars.apply("add", stop, step), scalars.apply("add", start, direction))
    count: Index = scalars.apply("max", scalars.apply("floordiv", reach, step), 0)
    return count


class _Member(Rewriter):
    """Copies the ops of one member, and folds what its number decides."""

    def __init__(self, number: int, schedule: _Schedule) -> None:
        super().__init__()
        self.number, self._schedule = number, schedule

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is prim.member_idx:
            return [self.number]
        if op.definition is prim.scalar and not op.operands:
            return [scalars.apply(op["fn"], *op["args"])]
        if op.definition is control.if_ and not op.operands:
            return self.splice(op.regions[0 if op["condition"] else 1])
        return self.keep(op)

    def bind(self, old: Sequence[Value], new: Sequence[Operand]) -> None:
        self.replacements.update(zip(old, new, strict=True))

    def bounds(self, loop: Op) -> tuple[Index, Index, Index]:
        return self.substitute(loop["start"]), self.substitute(loop["stop"]), self.substitute(loop["step"])

    def run(self, block: Block) -> Iterator[_Wait]:
        for op in block.ops:
            if not _meets(op):
                self.splice(Block(ops=(op,)))
            elif op.regions:
                yield from self._construct(op)
            elif op.definition is prim.barrier:
                yield _Wait(op)
            else:
                yield from self._on_pipe(op, self._schedule.queues[op["pipe"]])

    def _on_pipe(self, op: Op, queue: _Queue) -> Iterator[_Wait]:
        if op.definition is prim.pipe_push:
            yield _Wait(op, lambda: queue.taken_slots < op["depth"])
            queue.tiles.append(self.substitute(op["tile"]))
            queue.taken_slots += 1
            yield _Wait(op, lambda: True)  # the sooner the tile is taken, the fewer are live
        elif op.definition is prim.pipe_pop:
            yield _Wait(op, lambda: bool(queue.tiles))
            self.bind(op.results, [queue.tiles.popleft()])
        else:
            queue.taken_slots -= 1

    def _construct(self, op: Op) -> Iterator[_Wait]:
        is_known = not any(isinstance(self.substitute(arg), Value) for arg in op.steering.values())
        if op.definition is control.if_ and is_known:
            arm = op.regions[0 if self.substitute(op["condition"]) else 1]
            yield from self.run(arm)
            self.bind(op.results, self.substitute(arm.results))
        elif op.definition in (control.for_, control.if_) and op not in self._schedule.out_of_step:
            yield _Wait(op)
        elif op.definition is control.for_ and is_known:
            (body,), carried = op.regions, self.substitute(op.initial_values)
            for index in range(*(int(n) for n in self.bounds(op) if isinstance(n, int))):
                self._schedule.count_unrolled(op)
                self.bind(body.params, [index, *carried])
                yield from self.run(body)
                carried = self.substitute(body.results)
            self.bind(op.results, carried)
        else:
            cause = "on the chip, the kernels of a Group must go through this loop or branch in step, and they do not"
            raise UnsupportedError(cause, op.span, fix=_FIX)


class _Schedule:
    """One attempt to merge the members. The loops that are `out_of_step` are unrolled."""

    def __init__(self, out_of_step: set[Op]) -> None:
        self.out_of_step = out_of_step
        self.queues: collections.defaultdict[int, _Queue] = collections.defaultdict(_Queue)
        self._unrolled = 0

    def count_unrolled(self, loop: Op) -> None:
        self._unrolled += 1
        if self._unrolled > _MAX_UNROLLED:
            cause = f"this loop is out of step with its Group, and only {_MAX_UNROLLED} iterations can be unrolled"
            raise UnsupportedError(cause, loop.span, fix=_FIX)

    def run(self, blocks: dict[_Member, Block]) -> list[Op]:
        """Emit a block of each member. Returns the ops at which members are stuck, if any are."""
        strands = {member: member.run(block) for member, block in blocks.items()}
        waits = {member: wait for member, strand in strands.items() if (wait := next(strand, None))}
        while waits:
            ready = next(([member] for member, wait in waits.items() if wait.is_over and wait.is_over()), None)
            ready = ready or self._meet({member: wait.op for member, wait in waits.items()})
            if not ready:
                break
            for member in ready:
                del waits[member]
                if wait := next(strands[member], None):
                    waits[member] = wait
        return [wait.op for wait in waits.values()]

    def _meet(self, stops: dict[_Member, Op]) -> list[_Member]:
        """Emit a barrier, a loop or a branch that members wait at, and return those members."""
        for op in (op for op in stops.values() if op.definition is prim.barrier):
            arrived = [m for m, other in stops.items() if other.definition is prim.barrier and other.args == op.args]
            if len(arrived) == len(op["members"]):
                current_builder().span = op.span
                prim.barrier()
                return arrived
        constructs = {member: op for member, op in stops.items() if op.regions}
        if constructs:
            self._in_step(constructs)
        return list(constructs)

    def _in_step(self, constructs: dict[_Member, Op]) -> None:
        first, *_ = ops = list(constructs.values())
        if any(op.definition is not first.definition for op in ops):
            raise _OutOfStepError([op for op in ops if op.is_loop])
        current_builder().span = first.span
        if first.is_loop:
            counts = [_trip_count(*member.bounds(op)) for member, op in constructs.items()]
        else:
            counts = [scalars.apply("ne", member.substitute(op["condition"]), 0) for member, op in constructs.items()]
        for count in counts[1:]:
            if not (is_same := scalars.apply("eq", count, counts[0])):
                raise _OutOfStepError(ops)
            scalars.ensure(is_same, "the kernels of this Group part ways here, between their pushes and pops", _FIX)
        regions = [self._region(constructs, n) for n in range(len(first.regions))]
        results = {member: [result.fresh() for result in op.results] for member, op in constructs.items()}
        args: dict[str, object] = {"condition": counts[0]}
        if first.is_loop:
            initial = [value for member, op in constructs.items() for value in member.substitute(op.initial_values)]
            args = {**first.args, "start": 0, "stop": counts[0], "step": 1, "init_values": tuple(initial)}
        current_builder().span = first.span
        first.definition.emit(args, [result for own in results.values() for result in own], regions)
        for member, op in constructs.items():
            member.bind(op.results, results[member])

    def _region(self, constructs: dict[_Member, Op], n: int) -> Block:
        """The nth regions of these loops or branches as one, which must leave the queues as it finds them."""
        before = self._contents()
        trip = Value(control.INDEX, "trip")
        params = [trip] if next(iter(constructs.values())).is_loop else []
        with Builder() as body:
            for member, op in constructs.items():
                if op.is_loop:
                    (start, _, step), carries = member.bounds(op), [carry.param.fresh() for carry in op.carries]
                    index = scalars.apply("add", start, scalars.apply("mul", trip, step))
                    member.bind(op.regions[n].params, [index, *carries])
                    params += carries
            is_stuck = self.run({member: op.regions[n] for member, op in constructs.items()})
        if is_stuck or self._contents() != before:
            raise _OutOfStepError(list(constructs.values()))
        yields = [item for member, op in constructs.items() for item in member.substitute(op.regions[n].results)]
        return body.block(params, yields)

    def _contents(self) -> dict[int, tuple[object, ...]]:
        return {pipe: (queue.taken_slots, *queue.tiles) for pipe, queue in self.queues.items() if queue.taken_slots}


def merged(kernel: Function) -> Function:
    """A kernel of one member that does the same."""
    count, out_of_step = kernel.attributes.get(MEMBERS, 1), set[Op]()
    if count == 1:
        return kernel
    while True:  # until no more loops turn out to be out of step
        schedule, params = _Schedule(out_of_step), [param.fresh() for param in kernel.params]
        members = [_Member(number, schedule) for number in range(count)]
        for member in members:
            member.bind(kernel.params, params)
        try:
            with Builder(kernel.span, isolated=True) as body:
                stuck = schedule.run(dict.fromkeys(members, kernel.body))
        except _OutOfStepError as failure:
            out_of_step.update(failure.loops)
            continue
        if stuck:
            waits = [(op.span, "this waits too") for op in stuck[1:]]
            fix = "match each push with a pop and a free, and each wait with its signal"
            raise ProgramError(f"deadlock in `{kernel.name}`", stuck[0].span, related=waits, fix=fix, code="deadlock")
        return attrs.evolve(kernel, body=body.block(params), attributes={**kernel.attributes, MEMBERS: 1})
