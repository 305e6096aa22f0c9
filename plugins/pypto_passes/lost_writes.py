"""In a kernel a slice of a tensor is a copy, so writing to it as to a NumPy view would silently change nothing."""

from __future__ import annotations

from pypto.ops.standard import memory, shapes
from pypto_core import Function, Liveness, Op, Operand, ProgramError, Value, values_in

_TARGETS = {memory.store: "output_tensor", memory.assemble: "target", memory.assign: "target", memory.write: "dst"}


def _target(op: Op) -> Value | None:
    return next((op[name] for definition, name in _TARGETS.items() if op.definition is definition), None)


def check_writes_are_seen(kernel: Function) -> None:
    slices: dict[Operand, Op] = {}
    writes: list[tuple[Op, Op]] = []
    results: dict[Value, Op] = {}
    taken_up: set[Op] = set()  # writes whose result the user computes with, even if that is dead code
    for op in kernel.body.walk():
        if not op.regions:
            taken_up.update(results[v] for v in op.operands if v in results and v is not _target(op))
        if op.definition is shapes.slice_ and op["input"].is_tensor:
            slices[op.result] = op
        elif op.is_loop:
            slices.update({carry.param: slices[carry.initial] for carry in op.carries if carry.initial in slices})
        elif (target := _target(op)) and target in slices:
            writes.append((op, slices[target]))
            slices.update(dict.fromkeys(values_in(op.results), slices[target]))
            results.update(dict.fromkeys(values_in(op.results), op))
    liveness = Liveness(kernel.body)
    for write, origin in writes:
        if not liveness.is_needed(write) and write not in taken_up:
            raise ProgramError(
                "this write is lost: it changes a copy that nothing reads",
                write.span,
                related=[(origin.span, "in a kernel, this slice is a copy and not a view")],
                fix="write to the tensor itself, as in y[a:b, :] = ..., or take the slice before the kernel",
                code="lost-write",
            )
