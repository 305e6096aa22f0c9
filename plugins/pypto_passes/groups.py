"""MergeGroups: the kernels of a Group become the members of one kernel, and their pipes its queues.

Member 0 is the cube, and members 1 and 2 are the vector lanes. Each lane has a queue of its own for each pipe.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence

import attrs

from pypto.findings import CHECK
from pypto.ops import control, marks, scalars
from pypto.ops import primitives as prim
from pypto.ops.chips import CHIPS
from pypto.ops.function_attributes import MEMBERS
from pypto.ops.standard import lanes, pipes, shapes, system
from pypto_core import (
    Block,
    Function,
    FunctionType,
    Op,
    Operand,
    Program,
    ProgramError,
    Rewriter,
    Target,
    Type,
    UnsupportedError,
    Value,
    current_builder,
)

from .queries import calls, deep, forbid, reachable

_CUBE = 0
_ON_CUBE = (pipes.tpush_to_aiv, pipes.tpop_from_aiv, pipes.tfree_to_aiv)
_ON_LANES = (pipes.tpush_to_aic, pipes.tpop_from_aic, pipes.tfree_to_aic)
_PUSHES, _POPS, _FREES = zip(_ON_CUBE, _ON_LANES, strict=True)
_EVENTS = (pipes.sync_set, pipes.sync_wait)
_SET_UPS = (pipes.aic_initialize_pipe, pipes.aiv_initialize_pipe)


def _uses(function: Function, *definitions: object) -> list[Op]:
    return [op for op in function.body.walk() if op.definition in definitions]


def needs_a_peer(kernel: Function) -> bool:
    """Whether a kernel exchanges tiles or events with another."""
    is_one_core = kernel.func_type in (FunctionType.AIC, FunctionType.AIV)
    return bool(_uses(kernel, *_ON_CUBE, *_ON_LANES, *(_EVENTS if is_one_core else ())))


def runs_on_both_lanes(kernel: Function, target: Target) -> bool:
    """Where the chip only replays a kernel on lane 1, without its stores, one lane says all."""
    splits = [op for op in _uses(kernel, pipes.tpush_to_aic, pipes.tpop_from_aic) if op["split"]]
    if kernel.attributes.get("split_aiv") or any(op.definition is pipes.tpush_to_aic for op in splits):
        return True
    is_dual = kernel.attributes.get("dual_aiv_dispatch") and CHIPS[target.chip].has_dual_dispatch
    return bool((splits or is_dual) and _uses(kernel, system.get_subblock_idx))


def _members(group: Function, kernels: list[Function], target: Target) -> dict[str, tuple[int, ...]]:
    cubes = [k for k in kernels if k.func_type is FunctionType.AIC or _uses(k, *_ON_CUBE)]
    vectors = [kernel for kernel in kernels if kernel not in cubes]
    for kernel in cubes:
        if kernel.func_type is FunctionType.AIV or _uses(kernel, *_ON_LANES):
            raise ProgramError(
                f"`{kernel.name}` would have to run on the cube and on a vector lane",
                _uses(kernel, *(_ON_CUBE if kernel.func_type is FunctionType.AIV else _ON_LANES))[0].span,
                fix="the cube uses the ops that end in _aiv, and the lanes those that end in _aic",
            )
    if len(cubes) > 1 or len(vectors) > 2:
        raise ProgramError(
            f"`{group.name}` has {len(cubes)} cube and {len(vectors)} vector kernels",
            group.span,
            fix="a cluster has one cube and two vector lanes: launch the others apart",
        )
    members: dict[str, tuple[int, ...]] = {kernel.name: (_CUBE,) for kernel in cubes}
    members |= {kernel.name: (1 + lane,) for lane, kernel in enumerate(vectors)}
    if len(vectors) == 1 and runs_on_both_lanes(vectors[0], target):
        members[vectors[0].name] = (1, 2)
    return members


def _mode(op: Op) -> lanes.Split:
    """The axis of a split code, whatever its parity."""
    modes: dict[int, lanes.Split] = {0: 0, 1: 1, 2: 2, 3: 1, 4: 2}
    return modes[op["split"]]


class _Wiring:
    """What the members of one Group share."""

    def __init__(self, group: Function, kernels: list[Function], target: Target) -> None:
        self.meets = any(needs_a_peer(kernel) or _uses(kernel, system.syncall) for kernel in kernels)
        if self.meets:
            self.members = _members(group, kernels, target)
        else:
            self.members = {k.name: (1, 2) if runs_on_both_lanes(k, target) else (1,) for k in kernels}
        self.is_checked = target[CHECK]
        self._ops = [op for kernel in kernels for op in kernel.body.walk()]
        self._queues: dict[Hashable, int] = {}
        self.everyone = tuple(sorted(member for some in self.members.values() for member in some))

    def peers(self, member: int) -> list[int]:
        """The members at the other end. One that is missing is still waited for, which is a deadlock."""
        return [_CUBE] if member != _CUBE else [other for other in self.everyone if other != _CUBE] or [1]

    def queue(self, sender: int, receiver: int, pipe: int | None) -> int:
        """The number of a pipe's queue, or for None the first of those for events."""
        return self._queues.setdefault((sender, receiver, pipe), pipes.EVENTS * len(self._queues))

    def on_pipe(self, definitions: Sequence[object], pipe: int) -> list[Op]:
        return [op for op in self._ops if op.definition in definitions and (op["id"] or 0) == pipe]

    def depth(self, pipe: int) -> int:
        return min(
            (op["slot_num"] or (4 if op["dir_mask"] == 3 else 8) for op in self.on_pipe(_SET_UPS, pipe)), default=8
        )

    def pushed_type(self, pop: Op) -> Type:
        """The type of the pushes that a pop can take. With a split, the lanes' tile is half the cube's."""
        from_cube = pop.definition is pipes.tpop_from_aic
        pushes = self.on_pipe([pipes.tpush_to_aiv if from_cube else pipes.tpush_to_aic], pop["id"] or 0)
        mode, types = _mode(pop), [push["tile"].type for push in pushes if _mode(push) == _mode(pop)]

        def is_half(pushed: Type) -> bool:
            whole, part = (pushed, pop.result.type) if from_cube else (pop.result.type, pushed)
            if not mode or len(whole.shape) < 2 or whole.dtype is not part.dtype:
                return False
            return part.shape == lanes.along(mode, whole.shape, -(-whole.shape[mode - 3] // 2))

        fitting: list[Type] = [
            *filter(is_half, types),
            *(t for t in types if t == pop.result.type and (from_cube or not mode)),
        ]
        if not fitting:
            raise ProgramError(
                f"no kernel of this Group pushes a tile that fits this {pop.result.type}",
                related=[(push.span, f"this pushes a {push['tile'].type}, split={push['split']}") for push in pushes],
                fix="give both ends the same id=, split= and dtype, and shapes that match",
            )
        return fitting[0]


class _Member(Rewriter):
    """Copies a kernel as one member of its Group runs it, with its pipes and events on numbered queues."""

    def __init__(self, wiring: _Wiring, member: int, kernel: Function) -> None:
        super().__init__()
        self._wiring, self._member, self._kernel = wiring, member, kernel
        self._pipe_of: dict[Value, int] = {}

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is system.get_subblock_idx:
            return [max(0, self._member - 1)]
        if not self._wiring.meets:
            return self.keep(op)
        if op.definition is control.split_aiv and any(i.definition in (*_ON_LANES, *_EVENTS) for i in deep(op)):
            raise UnsupportedError(
                "a pipe or an event of a Group cannot stand in pl.split_aiv",
                fix='give the kernel attrs={"split_aiv": True}, and read pl.get_subblock_idx()',
            )
        if op.definition in _POPS:
            tile = self._pop(op)
            self._pipe_of[tile] = op["id"] or 0
            return [tile]
        if op.definition is system.syncall:
            self._barrier(op["core_type"])
        elif op.definition in (*_PUSHES, *_FREES, *_EVENTS):
            for peer in self._wiring.peers(self._member):
                self._tell(op, peer)
        else:
            return self.keep(op)
        return []

    def _barrier(self, core_type: str) -> None:
        absent = {"mix": (), "aiv_only": (_CUBE,), "aic_only": (1, 2)}[core_type]
        if self._member not in absent:
            prim.barrier(tuple(member for member in self._wiring.everyone if member not in absent))

    def _tell(self, op: Op, peer: int) -> None:
        queue, me = self._wiring.queue, self._member
        if op.definition in _PUSHES:
            prim.pipe_push(op["tile"], queue(me, peer, op["id"] or 0), self._wiring.depth(op["id"] or 0))
        elif op.definition in _FREES:
            prim.pipe_free(queue(peer, me, self._freed_pipe(op)))
        elif op.definition is pipes.sync_wait:
            pipes.await_event(op["event_id"], queue(peer, me, None))
        elif op["ffts_mode"] in (None, 2):
            pipes.raise_event(op["event_id"], queue(me, peer, None))
        else:
            raise UnsupportedError("in a Group, only events between cube and lanes are offered", fix="use syncall")

    def _freed_pipe(self, free: Op) -> int:
        popped = {op["id"] or 0 for op in _uses(self._kernel, *_POPS)}
        possible = {self._pipe_of[free["tile"]]} if free["tile"] in self._pipe_of else popped
        possible = possible if free["id"] is None else possible & {free["id"]}
        if len(possible) != 1:
            raise ProgramError("this does not name one pop's slot", fix="pass the popped tile, and the id= of its pop")
        return possible.pop()

    def _mark_shared_slot(self, pop: Op, first: Value, second: Value) -> None:
        """The mark gets the place of the push, where the user would mend a fault."""
        pushes = [push for push in self._wiring.on_pipe([pipes.tpush_to_aic], pop["id"] or 0) if not push["split"]]
        current_builder().span = pushes[0].span if len(pushes) == 1 else pop.span
        marks.mark_shared_slot(first, second)
        current_builder().span = pop.span

    def _pop(self, op: Op) -> Value:
        pushed, mode, me = self._wiring.pushed_type(op), _mode(op), self._member
        queues = [self._wiring.queue(peer, me, op["id"] or 0) for peer in self._wiring.peers(me)]
        parts = [prim.pipe_pop(queue, pushed.shape, pushed.dtype) for queue in queues]
        shape, box = op.result.shape, op["valid_shape"]
        corner: tuple[Value | int, ...] = (0,) * len(shape)
        tile = parts[0]
        if mode and me == _CUBE:
            tile = lanes.joined_lanes(parts[0], parts[-1], mode)
        elif len(parts) == 2 and self._wiring.is_checked:
            self._mark_shared_slot(op, *parts)
        elif mode and me == 2:
            # As on the chip, lane 1 finds its band from its own valid extent.
            start = scalars.apply("add", box[mode - 3], int(op["split"] > 2)) if box else shape[mode - 3]
            last = pushed.shape[mode - 3] - 1
            corner = lanes.along(mode, corner, scalars.clamp(op["lane_stride"] or start, last))
        return shapes.slice_(prim.window(tile, corner, shape), shape, (0,) * len(shape), box)


class _Merger(Rewriter):
    """Replaces each call in a Group by the kernel's body, under a test of the member's number."""

    def __init__(self, program: Program, group: Function, target: Target) -> None:
        super().__init__()
        self._kernels = {op["callee"]: program.functions[op["callee"]] for op in calls(group.body)}
        self.wiring = _Wiring(group, list(self._kernels.values()), target)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is not control.call:
            if self.wiring.meets and (op.effects.writes or op.definition in (system.syncall, *_EVENTS)):
                raise ProgramError("this belongs to no kernel of its Group", fix="move it into one of them")
            return self.keep(op)
        kernel = self._kernels[op["callee"]]
        if any(calls(kernel.body)):
            raise ProgramError(f"the Group `{kernel.name}` cannot be part of another", fix="call its kernels here")
        for member in self.wiring.members[kernel.name]:
            run_it = functools.partial(
                _Member(self.wiring, member, kernel).splice, Block(kernel.params, kernel.body.ops), op["args"]
            )
            # Kernels that never wait for each other run in program order, on one strand.
            control.branch(scalars.apply("eq", prim.member_idx(), member) if self.wiring.meets else True, run_it)
        return []


def _is_group(function: Function) -> bool:
    return function.func_type is FunctionType.Group and any(calls(function.body))


def run(program: Program, target: Target) -> Program:
    def merged(group: Function) -> Function:
        merger = _Merger(program, group, target)
        members = {MEMBERS: 1 + merger.wiring.everyone[-1]} if merger.wiring.meets else {}
        return attrs.evolve(merger.function(group), attributes={**group.attributes, **members})

    if any(map(_is_group, program.functions.values())):
        program = reachable(
            program.with_functions([merged(f) if _is_group(f) else f for f in program.functions.values()])
        )
    for function in program.functions.values():
        for op in _uses(function, *_ON_CUBE, *_ON_LANES):
            raise ProgramError(
                f"`{function.name}` runs alone, so nothing is at the other end of this pipe",
                op.span,
                fix="call both kernels from one Group function, or within `with pl.cluster():`",
            )
    return program


def verify(program: Program, target: Target) -> None:
    kernels = program.with_functions([f for f in program.functions.values() if f.func_type.is_kernel])
    forbid(kernels, lambda op: op.definition in (control.call, *_ON_CUBE, *_ON_LANES), "is not merged")
