"""Kernels of a `pl.cluster()` that wait for each other must start together, so their launches become one Group's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto.ops import control
from pypto.ops.launch_options import options_of
from pypto_core import (
    Builder,
    Function,
    FunctionType,
    Op,
    ParamDirection,
    ProgramError,
    Value,
    current_builder,
    values_in,
)

from .groups import needs_a_peer
from .queries import deep


def must_start_together(ops: Sequence[Op], functions: dict[str, Function]) -> bool:
    launches = (inner for op in ops for inner in deep(op) if inner.definition is control.call)
    return any(needs_a_peer(functions[op["callee"]]) for op in launches)


def joint_options(launches: Sequence[Op]) -> dict[str, Any]:
    """The launch options of one task that stands for all of these: it waits for all, and has what any asks for."""
    joint = options_of(launches[0])
    for launch in launches[1:]:
        for name, arg in options_of(launch).items():
            joint[name] = joint[name] + arg if name == "deps" else joint[name] or arg
    return joint


def as_group(launches: Sequence[Op], functions: dict[str, Function], name: str) -> tuple[Function, list[Value]]:
    """A Group that calls these kernels, and the values that it takes."""
    for op in launches:
        if op.definition is not control.call or op["predicate"] or op["core_num"] != launches[0]["core_num"]:
            raise ProgramError(
                "the kernels of this cluster wait for each other, so all of them must always start, on as many blocks",
                op.span,
                fix="put loops, conditions and predicates around the cluster, and give each pl.spmd the same count",
            )
        if op.results:
            raise ProgramError(
                "the kernels of this cluster are one task, so none has a TaskId of its own",
                op.span,
                fix="call them from a Group function, and pl.submit that",
            )
    taken = list(dict.fromkeys(value for op in launches for value in values_in(op["args"])))
    params = {value: value.fresh() for value in taken}
    with Builder(isolated=True) as body:
        for op in launches:
            body.span = op.span
            control.emit_call(functions[op["callee"]], [params.get(arg, arg) for arg in op["args"]])
    directions = (ParamDirection.In,) * len(taken)
    group = Function(name, FunctionType.Group, body.block(params.values()), directions, {}, current_builder().span)
    return group, taken
