"""Launching kernels and calling Graph functions. A launch option that is not named here means nothing on a CPU."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.ops import control
from pypto_core import FunctionType, Op, Operand, Program, UnsupportedError, Value

from ..manifest import Site
from ..orchestration import Orchestration, OrchestrationBuilder
from ..rule import OpRule
from ..spelling import braced, byte_string, scalar_member


class Call(OpRule):
    """The arguments go into the arrays `passed` and `values`; all that is fixed goes into a static record."""

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        code = function.code
        target = function.unit.program.functions[op["callee"]]
        if any(param.is_tile for param in target.params):
            raise UnsupportedError(
                f"`{target.name}` takes an array or a tile from orchestration", fix="pass a tensor or scalars"
            )
        callee = function.unit.callee(target)
        pairs = list(zip(target.params, op["args"], strict=True))
        tensors = [arg for param, arg in pairs if param.is_tensor]
        scalars = {param: arg for param, arg in pairs if param.is_scalar}
        site_and_counts = [code.site_of(op), len(tensors), len(scalars)]
        _pass_arguments(function, tensors, scalars)
        writes = byte_string(callee.writes)
        if target.func_type.is_kernel:
            directions = byte_string(direction.value for direction in op["directions"])
            sources = _scalar_sources(function, list(scalars.values()))
            launch = [f"&{callee.symbol}", *site_and_counts, int(callee.has_barrier), directions, writes, sources]
            launch.append(function.unit.kernels[target.name].first_site)
            _submit(op, function, launch, blocks=1 if op["core_num"] is None else op["core_num"])
        else:
            with code.nest():
                code.line(f"static const pt_graph graph = {braced([callee.symbol, *site_and_counts, writes])};")
                function.call_runtime("call_graph", "&graph", "passed", "values")

    def site(self, op: Op, program: Program) -> Site:
        callee = program.functions[op["callee"]]
        tensors = [param for param in callee.params if param.is_tensor]
        scalars = [param for param in callee.params if not param.is_tensor]
        return Site(op.span, callee.name, dtypes=tuple(param.dtype.name for param in tensors + scalars))

    def watched_tensors(self, op: Op, unit: Orchestration) -> Sequence[Value]:
        callee = unit.program.functions[op["callee"]]
        return op.tensors if callee.func_type is FunctionType.Graph and unit.accesses_elements(callee) else ()


class Join(OpRule):
    """A task without a kernel."""

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        _submit(op, function, [f".site = {function.code.site_of(op)}"], blocks=1)

    def site(self, op: Op, program: Program) -> Site:
        return Site(op.span, "task_dummy")


def _pass_arguments(function: OrchestrationBuilder, tensors: Sequence[Value], scalars: dict[Value, Operand]) -> None:
    """`scalars` holds the argument of each scalar parameter."""
    code = function.code
    function.reserve("passed", len(tensors))
    function.reserve("values", len(scalars))
    if tensors:
        slots = _table(function, [function.slot_of(tensor) for tensor in tensors])
        code.line(f"pt_gather_views(passed, t, {slots}, {len(tensors)});")
    for position, (param, arg) in enumerate(scalars.items()):
        code.line(f"values[{position}].{scalar_member(param.dtype)} = {code.cast(arg, param.dtype)};")


def _table(function: OrchestrationBuilder, entries: Sequence[int]) -> str:
    name = function.code.fresh_name("table")
    function.code.line(f"static const int {name}[] = {braced(entries)};")
    return name


def _scalar_sources(function: OrchestrationBuilder, scalars: Sequence[Operand]) -> str:
    """In a Graph function: which of its parameters each scalar is, or -1, so that a replay can patch it."""
    if function.function.func_type is not FunctionType.Graph or not scalars:
        return "0"
    positions = function.scalar_positions
    return _table(function, [positions.get(arg, -1) if isinstance(arg, Value) else -1 for arg in scalars])


def _submit(op: Op, function: OrchestrationBuilder, launch: Sequence[object], blocks: Operand) -> None:
    """`launch` holds the fields of a `pt_launch`."""
    code = function.code
    name, deps = code.fresh_name("launch"), _dependencies(function, op["deps"])
    code.line(f"static const pt_launch {name} = {braced(launch)};")
    function.call_runtime("submit", f"pt_described(&task, &{name}, passed, values, {deps}, {code.operand(blocks)})")
    if op.results:
        function.define(op.results[-1], "task.id")


def _dependencies(function: OrchestrationBuilder, deps: Sequence[Operand]) -> str:
    """A pointer to the task ids, and their count."""
    code = function.code
    arrays = [dep for dep in deps if isinstance(dep, Value) and dep.is_tile]
    single = [dep for dep in deps if dep not in arrays]
    if not arrays:
        return f"{function.row(single)}, {len(single)}"
    if len(deps) == 1:
        return f"{code.names[arrays[0]]}.at, {arrays[0].shape[0]}"
    for position, dep in enumerate(single):
        code.line(f"row[{position}] = {code.operand(dep)};")
    count = len(single)
    for array in arrays:
        function.for_each(array.shape[0], f"row[{count} + n] = {code.names[array]}.at[n];")
        count += array.shape[0]
    function.reserve("row", count)
    return f"row, {count}"


RULES = [
    Call(control.call),
    Join(control.join),
]
