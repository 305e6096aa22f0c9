"""The rules for loops, branches, and the ops about cores."""

from __future__ import annotations

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto_core import Block, Op
from pypto_machine import code
from pypto_machine.scalars import Var, add, calc, is_not, mul

from ..carries import Carries
from ..lowering import Lowering
from ..selection import Direct, Selection
from ..writer import Fragment, finished, index_facts, no_instruction


def _carries(kernel: Lowering, op: Op) -> Carries:
    return Carries(kernel.tiles, op.results, kernel.liveness, kernel.choices)


def _entered(kernel: Lowering, loop: Op) -> tuple[Carries, Fragment]:
    """Give a loop's carries their initial values, and open its body."""
    carries, body = _carries(kernel, loop), Fragment()
    carries.take(loop.initial_values)
    carries.stand_for([carry.param for carry in loop.carries], body)
    return carries, body


def _region(kernel: Lowering, region: Block, carries: Carries, fragment: Fragment) -> code.Code:
    with kernel.out.into(fragment):
        kernel.lower(region.ops)
        carries.take(region.results)
    return finished(fragment)


def _for(kernel: Lowering, op: Op) -> None:
    out, (region,), (param,) = kernel.out, op.regions, op.index_params
    start, stop, step = kernel.scalar((op["start"], op["stop"], op["step"]))
    out.require(is_not(calc("eq", step, 0)), control.zero_step().cause)
    carries, fragment = _entered(kernel, op)
    kernel.tiles.scalars[param] = index = Var(param.name, facts=index_facts(start, stop, step))
    body = _region(kernel, region, carries, fragment)
    stages = (op["stage"] or 2) if op["kind"] == "pipeline" else 1
    if stages > 1 and not isinstance(start, int) and (trips := kernel.symbols.trips(op)) is not None:
        # Counted from 0, it can be unrolled without a test before each iteration.
        trip = Var("trip", facts=index_facts(0, trips, 1))
        body = (code.Assign(index, add(start, mul(trip, step))), *body)
        index, start, stop, step = trip, 0, trips, 1
    over_lanes = op["kind"] == "lanes" and not any(map(kernel.liveness.is_needed, op.results))
    out.fragment.append(code.Loop(index, start, stop, step, body, stages, over_lanes))
    carries.stand_for(op.results, out.fragment)


def _while(kernel: Lowering, op: Op) -> None:
    out, (region,) = kernel.out, op.regions
    carries, fragment = _entered(kernel, op)
    at = next(n for n, inner in enumerate(region.ops) if inner.definition.ends_loop)
    with out.into(fragment):
        kernel.lower(region.ops[:at])
        test_length = len(fragment)
        kernel.lower(region.ops[at + 1 :])
        carries.take(region.results)
    condition = kernel.scalar(region.ops[at]["condition"])
    out.fragment.append(code.While(finished(fragment[:test_length]), condition, finished(fragment[test_length:])))
    carries.stand_for(op.results, out.fragment)


def _if(kernel: Lowering, op: Op) -> None:
    carries = _carries(kernel, op)
    then, otherwise = (list(_region(kernel, region, carries, [])) for region in op.regions)
    kernel.out.choose(kernel.scalar(op["condition"]), then, otherwise)
    carries.merge_facts()
    carries.stand_for(op.results, kernel.out.fragment)


def _barrier(kernel: Lowering, op: Op) -> None:
    kernel.out.fragment.append(code.BlockBarrier(len(kernel.header.tensors) - 1))
    kernel.tiles.stores += 1


def _count_event(kernel: Lowering, op: Op, change: int) -> Var:
    """`members` leaves only the events within one kernel. Its cores already keep program order, so these only count."""
    count = kernel.events.setdefault(op["pipe"], Var("events"))
    kernel.out.fragment.append(code.Assign(count, calc("add", count, change)))
    return count


def _raise_event(kernel: Lowering, op: Op) -> None:
    count = _count_event(kernel, op, 1)
    kernel.out.require(calc("le", count, op["depth"]), "deadlock: this event is raised more often than it can count")


def _await_event(kernel: Lowering, op: Op) -> None:
    if kernel.liveness.is_needed(op.result):
        refuse(kernel, op)
    kernel.out.require(calc("ge", _count_event(kernel, op, -1), 0), "deadlock: nothing before this raises its event")


def refuse(kernel: Lowering, op: Op) -> None:
    """The rule of a standard primitive that the chip cannot run."""
    raise no_instruction(f"pl.{op.name.removeprefix('op.')}", "write it with the standard ops")


RULES = [
    Direct(control.for_, _for),
    Direct(control.while_, _while),
    Selection(control.cond),  # its loop lowers it
    Direct(control.if_, _if),
    Direct(prim.block_idx, lambda kernel, op: kernel.header.block),
    Direct(prim.block_num, lambda kernel, op: kernel.header.blocks),
    Direct(prim.barrier, _barrier),
    Direct(prim.pipe_push, _raise_event),
    Direct(prim.pipe_pop, _await_event),
    Selection(prim.pipe_free),
    Direct(prim.member_idx, refuse),  # `members` leaves none
]
