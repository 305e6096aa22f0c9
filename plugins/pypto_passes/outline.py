"""OutlineKernels: every kernel becomes a function that returns nothing, and every launch a call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from pypto.ops import control
from pypto.ops.externals import external_of
from pypto.ops.function_attributes import NAME_HINT
from pypto.ops.launch_options import options_of
from pypto.ops.standard import memory, system
from pypto_core import (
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
    TensorType,
    Value,
    current_builder,
    describe,
    identifier,
    summarize,
)

from .clusters import as_group, joint_options, must_start_together
from .deferred_waits import check_nothing_follows
from .lost_writes import check_writes_are_seen
from .queries import deep, forbid, not_on_its_own, orchestration, recipe, replayed, unique


def with_true_directions(function: Function) -> Function:
    """An `In` parameter that the body writes becomes `Out`, or `InOut` if the body reads it too."""
    tensors = [param for param in function.params if param.is_tensor]
    effects = summarize(function.body, tensors)
    inferred = {tensors[n]: ParamDirection.InOut if n in effects.reads else ParamDirection.Out for n in effects.writes}
    pairs = zip(function.params, function.directions, strict=True)
    directions = [inferred.get(param, old) if old is ParamDirection.In else old for param, old in pairs]
    return attrs.evolve(function, directions=tuple(directions))


def _storing_its_tiles(kernel: Function) -> Function:
    """A kernel with no results: each tile that it returned goes to a new last parameter."""
    tiles = [value for value in control.made_by(kernel) if value.is_tile]
    outputs = [Value(TensorType(tile.shape, tile.dtype), tile.name) for tile in tiles]
    with Builder(kernel.span, isolated=True) as stores:
        for tile, output in zip(tiles, outputs, strict=True):
            memory.store(tile, (0,) * len(tile.shape), output)
    body = Block((*kernel.params, *outputs), (*kernel.body.ops, *stores.ops))
    directions = kernel.directions + (ParamDirection.Out,) * len(outputs)
    return with_true_directions(attrs.evolve(kernel, body=body, directions=directions))


class _Outliner(Rewriter):
    """Rewrites orchestration, and collects the kernels that it cuts out."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._old = program.functions
        self.functions = {name: _storing_its_tiles(f) if f.func_type.is_kernel else f for name, f in self._old.items()}
        self._numbers: dict[str, int] = {}

    def outline(self, function: Function) -> None:
        self._caller = function
        self._liveness = Liveness(function.body)
        self.functions[function.name] = self.function(function)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition in (control.at, control.spmd):
            return self._launch_block(op)
        if op.definition is control.cluster:
            return self._cluster(op)
        if op.definition is control.call and self._old[op["callee"]].func_type.is_kernel:
            return self._launch_kernel(op)
        return self.keep(op)

    def _cluster(self, op: Op) -> Sequence[Operand]:
        for launch in (inner for inner in deep(op) if inner.definition is control.call):
            if external_of(self._old[launch["callee"]]):
                raise not_on_its_own(self._old[launch["callee"]])
        emitted = current_builder().ops
        start = len(emitted)
        results = self.splice(op.regions[0])
        if must_start_together(emitted[start:], self.functions):
            launches = [new for new in emitted[start:] if any(i.definition is control.call for i in deep(new))]
            emitted[start:] = [new for new in emitted[start:] if new not in launches]
            group, args = as_group(launches, self.functions, self._name(op))
            self.functions[group.name] = group = with_true_directions(group)
            control.emit_call(group, args, core_num=launches[0]["core_num"], **joint_options(launches))
        return results

    def _launch_block(self, op: Op) -> Sequence[Operand]:
        (region,) = op.regions
        captured = sorted(region.captures(), key=lambda value: not value.is_tensor)
        for value in captured:
            if value.is_tile or value.type == control.TASK_ID:
                raise ProgramError(
                    f"{describe(value)} belongs to orchestration, and a kernel takes only tensors and numbers",
                    value.producer.span if value.producer else None,
                    related=[(op.span, "this kernel uses it")],
                    fix="compute it inside the kernel's block, or read the element that it needs before the block",
                )
        params = [value.fresh() for value in captured]
        copier = Rewriter()
        copier.replacements.update(zip(captured, params, strict=True))
        with Builder(isolated=True) as body:
            copier.splice(region, [system.get_block_idx() for _ in region.params])
        attributes = {name: op[name] for name in ("split", "slot_num") if op[name]}
        directions = (ParamDirection.In,) * len(params)
        name, hint = self._name(op), op["name_hint"]
        if hint and name != hint and not self._is_a_kernels_name(hint):
            attributes[NAME_HINT] = hint
        kernel = Function(name, FunctionType.InCore, body.block(params), directions, attributes, op.span)
        self.functions[kernel.name] = kernel = with_true_directions(kernel)
        args = self.substitute(tuple(captured))
        options = {**options_of(op), "core_num": op.args.get("core_num")}
        options["no_dep"] = tuple(n for n, arg in enumerate(args) if arg in op.args.get("no_dep_args", ()))
        task = [result.fresh() for result in op.results]
        return control.emit_call(kernel, args, task, named=bool(task), **options).results

    def _name(self, op: Op) -> str:
        stem = identifier(op["name_hint"]) if op["name_hint"] else f"{self._caller.name}_incore"
        number = self._numbers[stem] = self._numbers.get(stem, -1) + 1
        return unique(f"{stem}_{number}" if number or not op["name_hint"] else stem, self.functions)

    def _is_a_kernels_name(self, hint: str) -> bool:
        """Whether an earlier kernel has this name, or goes by it."""
        is_taken = hint in self.functions and self.functions[hint].func_type.is_kernel
        return is_taken or self._numbers[identifier(hint)] > 0

    def _launch_kernel(self, op: Op) -> Sequence[Operand]:
        old, kernel = self._old[op["callee"]], self.functions[op["callee"]]
        results: list[Any] = []
        outputs = []
        for returned, result in zip(control.made_by(old), op.results, strict=False):
            if returned.is_tile:
                outputs.append(memory.new_tensor(returned.shape, returned.dtype))
                results.append(outputs[-1])
            elif (steps := recipe([returned], old.params.__contains__)) is not None:
                results.append(replayed(steps, dict(zip(old.params, op["args"], strict=True))).substitute(returned))
            elif self._liveness.users(result):
                raise ProgramError(
                    f"the kernel `{old.name}` cannot hand {describe(returned)} back to orchestration",
                    fix="write it to an Out tensor, and read that",
                )
            else:
                results.append(0)
        options = {name: arg for name, arg in op.args.items() if name not in ("callee", "args")}
        task = [op.results[-1].fresh()] if op["named"] else []
        control.emit_call(kernel, (*op["args"], *outputs), task, **options)
        return results + task


def run(program: Program, target: Target) -> Program:
    entry = program.entry
    returned = tuple(item for item in entry.body.results if item in entry.params)
    entry = entry.with_body(attrs.evolve(entry.body, results=returned))
    outliner = _Outliner(program)
    for function in orchestration(program):
        outliner.outline(entry if function.name == entry.name else function)
    for function in program.functions.values():
        if function.func_type is FunctionType.Group:
            _check_members(function)
    for function in outliner.functions.values():
        if function.func_type.is_kernel:
            check_writes_are_seen(function)
            check_nothing_follows(function)
    return program.with_functions(list(outliner.functions.values()))


def _check_members(group: Function) -> None:
    for op in group.body.walk():
        if op.definition is control.call and op.results:
            raise ProgramError(
                f"`{op['callee']}` returns a value of its own, which the other kernels of a Group cannot see",
                op.span,
                fix="write it to a tensor, or send it with pl.tpush_to_aiv or pl.tpush_to_aic",
            )


def verify(program: Program, target: Target) -> None:
    forbid(program, lambda op: op.definition in (control.at, control.spmd, control.cluster), "is not outlined")
