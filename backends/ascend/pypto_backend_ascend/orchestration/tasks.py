"""Rules for all that talks to the runtime: scopes, memory and tasks."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.chips import CHIPS
from pypto.ops.enums import ScopeMode
from pypto.ops.function_attributes import PREDICATE
from pypto.ops.launch_options import options_of
from pypto.ops.meanings import element
from pypto.rules.ascend_orchestration import OrchestrationRule
from pypto_core import ArgDirection, Function, Op, Operand, RunError, UnsupportedError, Value, warn
from pypto_machine.contexts import context_of
from pypto_tasks import messages

from . import spelling
from .limits import called
from .spelling import dtype_constant
from .statements import element_of_array, out_of_bounds
from .unit import is_filled, needs_fill_kernel, surely_submits
from .writer import Writer

_KNOWN_OPTIONS = ("deps", "allow_early_resolve", "sync_start")
"""The launch options that reach the vendor's runtime. A predicate is part of its kernel by now."""
_MAX_SUBTASKS = 32767
_ADDERS = {
    ArgDirection.Input: "input",
    ArgDirection.OutputExisting: "output",
    ArgDirection.InOut: "inout",
    ArgDirection.NoDep: "no_dep",
}


def _scope(out: Writer, op: Op) -> None:
    for result in op.results:
        out.declare(result)
    outer = out.in_manual_scope
    out.in_manual_scope = outer or op["mode"] is ScopeMode.MANUAL
    with out.braces("PTO2_SCOPE(PTO2ScopeMode::MANUAL)" if out.in_manual_scope else "PTO2_SCOPE()"):
        out.region(op.regions[0], op.results)
    out.in_manual_scope = outer


def _allocate(out: Writer, op: Op) -> str:
    failure = RunError(
        f"{called(op.result)} has a negative extent, or reaches the 2 GiB that Ascend's runtime cannot allocate",
        fix="check the values in its shape",
        code="allocation",
    )
    described = f"{out.numbers(op['shape'])}, {dtype_constant(op['dtype'])}, {str(op['manual_dep']).lower()}"
    if op["init"] is None:
        return f"pypto::allocate({described}, {out.check(failure)})"
    pattern = int.from_bytes((element(op["init"], op["dtype"]).tobytes() * 8)[:8], "little")
    kernel = f", {out.unit.fill_id}" if out.unit.on_host else ""
    return f"pypto::allocate_filled({described}, {out.check(failure)}, {pattern:#x}u{kernel})"


def _cell(out: Writer, op: Op, *, write: bool) -> str:
    tensor, cell = op.tensors[0], out.fresh("cell")
    place = f"{out.text(tensor)}, {out.numbers(op['indices'])}, {out.check(out_of_bounds(tensor))}"
    out.line(f"const ChipTensor {cell} = pypto::cell({place});")
    if out.unit.on_host:
        early = messages.too_early(tensor.name, op.span, None, write=write)
        check = out.check(RunError(early.cause, fix=early.fix, code=early.code))
        for views in ("written", "read") if write else ("written",):
            out.line(f"pypto::check_unused(uses.{views}, {cell}, {check});")
    return cell


def _get(out: Writer, op: Op) -> str:
    if not op.tensors:
        return element_of_array(out, op)
    return spelling.from_bits(f"pypto::read({_cell(out, op, write=False)})", op.result.dtype)


def _put_element(out: Writer, op: Op) -> None:
    dtype = op["tensor"].dtype
    bits = spelling.to_bits(out.cast(op["value"], dtype), dtype)
    out.line(f"pypto::write({_cell(out, op, write=True)}, {bits});")


def _context_of(out: Writer, op: Op) -> str:
    place = len(out.scalar_places) + out.unit.windows.index(op["window"])
    return spelling.from_bits(f"args.scalar({place})", op.result.dtype)


def _call(out: Writer, op: Op) -> None:
    callee = out.unit.program.functions[op["callee"]]
    tensors = [arg for param, arg in zip(callee.params, op["args"], strict=True) if param.is_tensor]
    for n, tensor in enumerate(tensors) if out.unit.on_host else ():
        writes = n in op.effects.writes
        if out.aliases.roots(tensor) & (out.accessed_here if writes else out.written_here):
            out.line(f"uses.{'written' if writes else 'read'}.push_back({out.text(tensor)});")
    if callee.func_type.is_kernel:
        _launch(out, op, callee, tensors)
    else:
        _graph_call(out, op, callee, tensors)


def _scalars(out: Writer, op: Op, callee: Function) -> list[str]:
    """A replay patches a scalar only if the task was given the boundary's own slot, so that is passed as it is."""
    words = []
    for param, arg in zip(callee.params, op["args"], strict=True):
        if not param.is_scalar:
            continue
        if not out.is_entry and arg in out.scalar_places:
            words.append(f"args.scalar({out.scalar_places[arg]})")
        else:
            words.append(spelling.to_bits(out.cast(arg, param.dtype), param.dtype))
    return words


def _warn_of_unknown_options(launch: Op) -> None:
    for name, value in options_of(launch).items():
        if name not in _KNOWN_OPTIONS and value != launch.definition.defaults[name]:
            warn(f"{name}= has no effect on ascend", launch.span)


def _launch(out: Writer, op: Op, callee: Function, tensors: Sequence[Value]) -> None:
    _warn_of_unknown_options(op)
    placement = out.unit.placements[callee.name]
    task = _new_task(out, callee.name, op["deps"])
    for tensor, direction in zip(tensors, op["directions"], strict=True):
        # Orchestration's write waits for a tensor's writers only, so its readers must count as writers.
        if direction is ArgDirection.Input and not out.unit.on_host and out.aliases.roots(tensor) & out.written_here:
            direction = ArgDirection.InOut
        out.line(f"{task}.{_ADDERS[direction]}({out.text(tensor)});")
        if out.in_manual_scope and _may_be_filled_by_task(out, tensor):
            out.line(f"{task}.after_creator({out.text(tensor)});")
    for bits in _scalars(out, op, callee):
        out.line(f"{task}.args.add_scalar({bits});")
    _predicate(out, op, callee, task)
    if op["allow_early_resolve"] and placement.defers:
        warn("allow_early_resolve= has no effect on a task with a deferred wait: its followers would not wait", op.span)
    elif op["allow_early_resolve"]:
        out.line(f"{task}.args.set_allow_early_resolve();")
    starts_at_once = op["sync_start"] or placement.has_barrier
    if starts_at_once:
        out.line(f"{task}.args.launch_spec.set_require_sync_start(true);")
    arguments = f"pypto::cores{placement.ids}"
    if op["core_num"] is not None:
        limit = _MAX_SUBTASKS // sum(n >= 0 for n in placement.ids)
        if starts_at_once:
            cores = CHIPS[out.unit.target.chip].cores
            limit = cores.cube if placement.cube >= 0 else cores.vector
        which = ", whose blocks must all start at once," if starts_at_once else ""
        failure = RunError(
            f"on Ascend a task of `{callee.name}`{which} has at most {limit:,} blocks",
            fix="let each block do more, or launch it several times",
            code="argument-limit",
        )
        arguments += f", {out.text(op['core_num'])}, {limit}, {out.check(failure)}"
    _submit(out, op, f"{task}.submit({arguments})")


def _predicate(out: Writer, op: Op, callee: Function, task: str) -> None:
    """Lets the scheduler skip the task, where it can make the kernel's own test."""
    if PREDICATE not in callee.attributes:
        return
    place, comparison, number = callee.attributes[PREDICATE]
    tensor, *rest = op["args"][place:]
    indices = tuple(rest[: len(tensor.shape)])
    # A Graph function is replayed with the indices of its recording.
    is_replayed = not out.is_entry and any(isinstance(index, Value) for index in indices)
    if tensor.dtype.kind == "int" and abs(number) < 1 << 63 and not is_replayed:
        test = f"PredicateOp::{comparison.upper()}, {number}"
        out.line(f"{task}.only_if({out.text(tensor)}, {out.numbers(indices)}, {test});")


def _may_be_filled_by_task(out: Writer, tensor: Value) -> bool:
    if not out.is_entry:
        return needs_fill_kernel(out.unit.program, out.unit.target)
    return out.unit.on_host and any(is_filled(root.producer) for root in out.aliases.roots(tensor))


def _join(out: Writer, op: Op) -> None:
    _submit(out, op, f"{_new_task(out, 'join', op['deps'])}.join()")


def _new_task(out: Writer, name: str, deps: Sequence[Operand]) -> str:
    task = out.fresh(name)
    out.line(f"pypto::Task {task};")
    for dep in deps:
        out.line(f"{task}.after({out.text(dep)});")
    return task


def _submit(out: Writer, op: Op, text: str) -> None:
    if op.results:
        out.define(op.results[-1], text)
    else:
        out.line(f"{text};")


def _graph_call(out: Writer, op: Op, callee: Function, tensors: Sequence[Value]) -> None:
    if out.in_manual_scope and (filled := [tensor for tensor in tensors if _may_be_filled_by_task(out, tensor)]):
        raise UnsupportedError(
            f"in a manual scope, `{callee.name}` could start before {called(filled[0])} has its init_value",
            fix="call it outside the manual scope, or fill the tensor inside it",
        )
    number, symbol = out.unit.graphs[callee.name]
    with out.braces():
        out.line("GraphTaskArgs boundary;")
        for n, tensor in enumerate(tensors):
            out.line(f"boundary.add_{'inout' if n in op.effects.writes else 'input'}({out.text(tensor)});")
        for bits in _scalars(out, op, callee):
            out.line(f"boundary.add_scalar({bits});")
        # A recording without a task is fatal.
        if surely_submits(callee.body, out.unit.program):
            key = 2 * number + 1 if out.in_manual_scope else 2 * number  # a manual scope has its own recordings
            out.line(f"recordings.call({key}, {symbol}, boundary);")
        else:
            out.line(f"{symbol}(boundary);")


RULES = [
    OrchestrationRule(control.scope, _scope),
    OrchestrationRule(control.call, _call),
    OrchestrationRule(control.join, _join),
    OrchestrationRule(prim.allocate, _allocate),
    OrchestrationRule(prim.get, _get),
    OrchestrationRule(prim.put, _put_element),
    OrchestrationRule(context_of, _context_of),
]
