"""What upstream's orchestration cannot do: copy, call a Graph function, change a view's dtype, or wait for many."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from pypto.findings import Finding
from pypto.ops import control
from pypto_core import DYNAMIC, Aliases, Function, FunctionType, Op, Program, Report, Target, Value

from ..problems import LATER, Problem, miscomputed, refused
from .uses import Use, rule

_COPY_FIX = "copy in a kernel: put this line under `with pl.at(level=pl.Level.CORE_GROUP):`"


def lost_copies(function: Function, *, is_entry: bool) -> Iterator[Finding]:
    """Upstream only turns a new tensor that is assembled once into a view of its target."""
    aliases = Aliases(function.body)
    first_copies: dict[Value, Op] = {}
    for op in function.body.walk():
        if op.name != "op.copy_into" or op.span == function.span:  # the latter hands over a returned tensor
            continue
        source = op["source"]
        maker = source.producer.name if source.producer else ""
        is_existing = maker == "op.slice_view" or (is_entry and source in function.params)
        if is_existing and not aliases.roots(source) & aliases.roots(op["target"]):
            yield miscomputed("its orchestration copies nothing", _COPY_FIX).at(op.span)
        elif maker == "op.new_tensor" and first_copies.setdefault(source, op).span != op.span:
            problem = miscomputed("its orchestration cannot put one tensor in two places", _COPY_FIX)
            yield problem.at(op.span, (first_copies[source].span, "it is assembled here too"))


def graph_calls(function: Function, program: Program) -> Iterator[Finding]:
    """A warning, since no other spelling is replayed, and a user who wants that has a later compiler."""
    problem = refused(f"a call of a Graph function{LATER}", "for the pinned commit, make it an inline helper")
    for op in function.body.walk():
        if op.definition is control.call and program.functions[op["callee"]].func_type is FunctionType.Graph:
            yield attrs.evolve(problem.at(op.span), severity="warning")


@rule("reinterpret_view")
def _other_dtype(use: Use) -> Problem | None:
    if not use.in_kernel and use.function_type in (FunctionType.Orchestration, FunctionType.Graph):
        return refused("pl.reinterpret_view in orchestration", "reinterpret it in the kernel")
    return None


@rule("op.transposed_view")
def _dynamic_transpose(use: Use) -> Problem | None:
    if DYNAMIC in use["input"].shape[-2:]:
        what = "a kernel reads a transposed view of a dynamic shape in its old order"
        return miscomputed(what, "transpose the tile in the kernel")
    return None


def crowded_tasks(program: Program, target: Target, report: Report) -> Iterator[Finding]:
    limit, functions = target.runtime.limits.get("task_edges"), program.functions.values()
    # The report looks through dummy tasks and Graph calls, so it would count too many. The checker's warning does not.
    has_dummy = any(op.name in (control.join.name, "system.task_dummy") for f in functions for op in f.body.walk())
    if limit is None or has_dummy or any(function.func_type is FunctionType.Graph for function in functions):
        return
    crowded = {task.span: task for task in report.tasks if len(task.deps) > limit}
    for task in crowded.values():
        message = f"upstream's {target.runtime.name} runtime stops at a task that waits for more than {limit} others"
        fix = "let fewer tasks write what it reads: one pl.spmd launch is one task, whatever its blocks"
        yield Problem(f"{message}, and `{task.name}` waits for {len(task.deps)}", fix).at(task.span)
