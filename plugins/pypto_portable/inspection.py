"""Puts every rule to a program."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding
from pypto.ops import control
from pypto.ops.chips import CHIPS
from pypto_core import Function, Program, Target

from . import ops, source
from .ops.kernels import kernels_of
from .ops.uses import uses_in
from .source.body import Bodies


def findings_of(program: Program, target: Target) -> list[Finding]:
    """In the order of their lines. Unrolled loops and a helper's versions repeat a fault, which is given once."""
    distinct: dict[object, Finding] = {}
    for finding in _findings(program, target):
        distinct.setdefault((finding.locations[:1], finding.fix), finding)
    return sorted(distinct.values(), key=lambda finding: finding.locations[:1])


def _findings(program: Program, target: Target) -> Iterator[Finding]:
    chip = CHIPS[target.chip]
    bodies = Bodies(program)
    for function in _reached(program):
        body = bodies.of(function)
        if body:
            yield from source.findings_in(body)
        for use in uses_in(function, body, chip):
            yield from ops.findings_of_use(use)
        yield from ops.orchestration.lost_copies(function, is_entry=function is program.entry)
        yield from ops.orchestration.graph_calls(function, program)
        yield from ops.ranks.collectives_in_loops(function)
        for kernel in kernels_of(function, program, chip):
            yield from ops.findings_of_kernel(kernel)


def _reached(program: Program) -> list[Function]:
    """The entry and all that it calls. The program may also hold versions of a helper that the parser gave up."""
    reached = {program.entry_name: program.entry}
    pending = [program.entry]
    while pending:
        for op in pending.pop().body.walk():
            if op.definition is control.call and op["callee"] not in reached:
                reached[op["callee"]] = program.functions[op["callee"]]
                pending.append(reached[op["callee"]])
    return list(reached.values())
