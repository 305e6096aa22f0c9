"""LegalizeGraphBoundary: replay patches only boundary addresses and scalars that are passed straight through.

So derived scalars, views of boundary tensors and allocations move to the call site, and what cannot is an error.
The extents of a boundary tensor do not count as varying: the runtime records again when they change.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import attrs

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto_core import (
    Aliases,
    Block,
    Builder,
    Function,
    FunctionType,
    Liveness,
    Op,
    Operand,
    ParamDirection,
    Program,
    ProgramError,
    Rewriter,
    Target,
    Value,
    values_in,
)

from .dead_code import without_dead_code
from .hoisting import Hoister, guards_in
from .outline import with_true_directions
from .queries import calls, is_movable, reachable
from .simplify import Folder, simplified, trip_values

MAX_UNROLLED = 4096
_COUNTED_TRIPS = 1 << 40  # a longer range has no len()

_ROLES = {control.for_: "trip count", control.while_: "trip count", control.cond: "trip count", control.if_: "branch"}


def _frozen(graph: Function, op: Op, what: str, fix: str) -> ProgramError:
    return ProgramError(
        f"replaying the Graph function `{graph.name}` would freeze {what}", op.span, fix=fix, code="graph"
    )


def _named(value: Value) -> str:
    """A value's name, or that of the nearest named value that it comes from."""
    pending = [value]
    while pending and not pending[0].name:
        producer = pending.pop(0).producer
        pending += producer.operands if producer else []
    return f"`{pending[0].name}`" if pending else "this value"


def _not_passed_through(op: Op) -> list[Value]:
    """The operands of an op, but for a launch's arguments."""
    skipped = "args" if op.definition is control.call else ""
    return values_in(tuple(arg for name, arg in op.args.items() if name != skipped))


def _check_nothing_varies(graph: Function) -> None:
    varying = {param for param in graph.params if not param.is_tensor}
    for op in graph.body.walk():
        if op.definition in (prim.get, prim.put) and op.tensors:
            what = f"{_named(op.result)}, which is read from a tensor" if op.results else "this write to a tensor"
            raise _frozen(graph, op, what, "do it in a kernel, or in the caller and pass the scalar in")
        if op.definition is prim.allocate:
            fix = "create it before the loop or in the caller, or give the loop constant bounds and no `break`"
            raise _frozen(graph, op, f"the allocation of {_named(op.result)}, which cannot move to the call site", fix)
        if op.definition is prim.show:
            raise _frozen(graph, op, "this print, which would appear only once", "print in a kernel, or in the caller")
        for value in _not_passed_through(op) + [v for region in op.regions for v in values_in(region.results)]:
            if value in varying:
                role = _ROLES.get(op.definition, "block count" if value is op.args.get("core_num") else "value")
                what = f"this {role}: it depends on {_named(value)}, which can differ between calls"
                raise _frozen(graph, op, what, "make it a constant, move it into a kernel, or keep it in the caller")


def _task_count(block: Block) -> int:
    """A lower bound: a loop of unknown length counts as empty."""
    total = 0
    for op in block.ops:
        if op.definition in (control.call, control.join):
            total += 1
        elif op.is_loop:
            trips = trip_values(op) or range(0)
            total += len(trips[:_COUNTED_TRIPS]) * _task_count(op.regions[0])
        elif op.regions:
            total += min(map(_task_count, op.regions))
    return total


def _check_limits(graph: Function, target: Target) -> None:
    tensors = sum(param.is_tensor for param in graph.params)
    counts = {"tasks": _task_count(graph.body), "tensors": tensors, "scalars": len(graph.params) - tensors}
    for noun, count in counts.items():
        if count > (limit := target.runtime.limits.get(f"graph_{noun}", count)):
            where = "" if noun == "tasks" else " on its boundary, counting those that moved to the call site"
            raise ProgramError(
                f"the Graph function `{graph.name}` has {count} {noun}{where}, and the runtime's limit is {limit}",
                graph.span,
                fix="split it into smaller Graph functions, or index tensors inside its kernels",
                code="graph",
            )


class _Unroller(Folder):
    """Unrolls the constant loops that may hold something to move, since each iteration needs its own parameter."""

    def __init__(self, graph: Function) -> None:
        super().__init__()
        self._graph, self._budget = graph, MAX_UNROLLED

    def unrolls(self, op: Op, trips: range) -> bool:
        (region,) = op.regions
        outer = {value for value in region.captures() if isinstance(self.substitute(value), Value)}
        used = [v for inner in region.walk() for v in _not_passed_through(inner) if v in outer]
        used += values_in(op.initial_values) + [v for v in values_in(region.results) if v in outer]
        allocates = any(inner.definition is prim.allocate for inner in region.walk())
        if not allocates and all(value.dtype is control.TASK_ID.dtype for value in used):
            return False
        self._budget -= len(trips[: MAX_UNROLLED + 1])
        if self._budget < 0:
            raise _frozen(self._graph, op, f"this loop: only {MAX_UNROLLED} iterations can be unrolled", "shorten it")
        return True


def _with_common_literals(graph: Function, sites: list[Op]) -> Function:
    """A scalar that every call gives the same literal does not vary."""
    params = [param.fresh() for param in graph.params]
    columns = zip(*(site["args"] for site in sites), strict=True)
    with Builder(graph.span, isolated=True) as body:
        args = [
            param if values_in(column) or len(set(map(repr, column))) > 1 else scalars.cast(column[0], param.dtype)
            for param, column in zip(params, columns, strict=True)
        ]
        results = Rewriter().splice(graph.body, args)
    return graph.with_body(body.block(params, results))


@attrs.frozen
class _Split:
    """A Graph function in two parts."""

    original: Function
    prologue: list[Op]
    """What its callers compute, from `original`'s parameters."""
    boundary: list[Value]
    """The values, of those, that the recorded part takes."""
    recorded: Function


def _chooses_scalars(op: Op) -> bool:
    """Whether it is a branch that only computes scalars, as `a and b` does. Another branch may depend on it."""
    if op.definition is not control.if_ or not op.results or not all(result.is_scalar for result in op.results):
        return False
    return all(is_movable(inner) or _chooses_scalars(inner) for region in op.regions for inner in region.ops)


def _computable_outside(graph: Function) -> Iterator[Op]:
    outside, top_level = set(graph.params), set(graph.body.ops)
    varying = {param for param in graph.params if not param.is_tensor}
    loops = [op for op in graph.body.walk() if op.is_loop]
    repeated = {op for loop in loops for op in loop.regions[0].walk()}
    for op in graph.body.walk():
        # One tensor from the call site cannot stand for a new one in each iteration.
        allocates_once = op.definition is prim.allocate and op not in repeated
        movable = is_movable(op) or allocates_once or (op.definition is prim.require and op in top_level)
        inputs = op.operands
        if _chooses_scalars(op):
            inputs = Block(ops=(op,)).captures()
            movable = varying.isdisjoint(inputs)
        if movable and all(value in outside for value in inputs):
            outside.update(op.results)
            varying.update(op.results if varying.intersection(inputs) else ())
            yield op


def _split(graph: Function) -> _Split:
    aliases = Aliases(graph.body)
    prologue = list(_computable_outside(graph))
    varying = {param for param in graph.params if not param.is_tensor}
    moved: set[Op] = set()
    for op in prologue:
        views_boundary = op.effects.aliases and any(root in graph.params for root in aliases.roots(op.result))
        if views_boundary or op.definition is prim.allocate or varying.intersection(op.operands):
            moved.add(op)
            varying.update(result for result in op.results if not result.is_tensor)

    def remaining(block: Block) -> Block:
        ops = [attrs.evolve(op, regions=tuple(map(remaining, op.regions))) for op in block.ops if op not in moved]
        return Block(block.params, tuple(ops), block.results)

    rest = without_dead_code(graph.with_body(Block((), remaining(graph.body).ops))).body
    boundary = sorted(rest.captures(), key=lambda value: not value.is_tensor)
    _check_nothing_varies(graph.with_body(Block(tuple(boundary), rest.ops)))
    directions = (ParamDirection.In,) * len(boundary)
    recorded = Rewriter().function(attrs.evolve(graph, body=Block(tuple(boundary), rest.ops), directions=directions))
    return _Split(graph, prologue, boundary, with_true_directions(recorded))


class _CallSites(Rewriter):
    """Puts each Graph function's prologue before its calls."""

    def __init__(self, old: Program, splits: dict[str, _Split]) -> None:
        super().__init__()
        self._old, self._splits = old, splits
        self._liveness = Liveness(old.entry.body)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is not control.call or op["callee"] not in self._splits:
            return self.keep(op)
        split, declared = self._splits[op["callee"]], self._old.functions[op["callee"]]
        known = {*split.original.params, *(result for step in split.prologue for result in step.results)}
        site = Hoister(dict(guards_in(split.original.body)), known.__contains__)
        site.splice(Block(split.original.params, tuple(split.prologue)), op["args"])
        control.emit_call(split.recorded, site.substitute(tuple(split.boundary)))
        made = control.made_by(declared)
        returned = [
            new for old, new in zip(declared.body.results, split.original.body.results, strict=True) if old in made
        ]
        for item, result in zip(returned, op.results, strict=True):
            if isinstance(item, Value) and item not in site.replacements and self._liveness.users(result):
                what = f"its result {_named(item)}, which is known only while it is recorded"
                fix = "return tensors that no branch or loop picks, and no TaskId: later tasks wait for its writes"
                raise _frozen(declared, op, what, fix)
        return [site.replacements.get(item, 0) if isinstance(item, Value) else item for item in returned]


def _graphs(program: Program) -> list[Function]:
    return [function for function in program.functions.values() if function.func_type is FunctionType.Graph]


def run(program: Program, target: Target) -> Program:
    splits: dict[str, _Split] = {}
    for graph in _graphs(program):
        if len(splits) == target.runtime.limits.get("graphs"):
            cause = f"the runtime records at most {len(splits)} graphs, and `{graph.name}` is one more"
            raise ProgramError(cause, graph.span, fix="make some of them @pl.jit.inline helpers", code="graph")
        sites = [op for op in calls(program.entry.body) if op["callee"] == graph.name]
        if sites:
            graph = simplified(_with_common_literals(graph, sites))
            _check_limits(graph.with_body(Block((), graph.body.ops)), target)
            splits[graph.name] = _split(simplified(graph, _Unroller(graph)))
            _check_limits(splits[graph.name].recorded, target)
    if not _graphs(program):
        return program
    entry = simplified(_CallSites(program, splits).function(program.entry))
    kernels = [function for function in program.functions.values() if function.func_type.is_kernel]
    return reachable(program.with_functions([*kernels, *(split.recorded for split in splits.values()), entry]))


def verify(program: Program, target: Target) -> None:
    for graph in _graphs(program):
        _check_nothing_varies(graph)
        _check_limits(graph, target)
        kinds = [param.is_tensor for param in graph.params]
        if graph.body.results or kinds != sorted(kinds, reverse=True):
            raise ProgramError(f"`{graph.name}` must take tensors before scalars, and return nothing", graph.span)
