"""Takes a program apart: the host function in primitives, and a program of its own for each function of a chip."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import attrs

from pypto_core import (
    DYNAMIC,
    Aliases,
    Builder,
    Composite,
    Function,
    FunctionType,
    Op,
    Operand,
    ParamDirection,
    Program,
    ProgramError,
    Rewriter,
    TensorType,
    Value,
    describe,
)

from ..host.lowering import with_outputs_for
from ..ops import control
from ..ops import primitives as prim
from ..ops.distributed.collectives import COLLECTIVES
from ..ops.function_attributes import KERNEL_HELPER, ON_HOST, SUB_WORKER
from ..ops.standard import memory

_OF_THE_HOST = (
    *(control.for_, control.while_, control.cond, control.if_),
    *(prim.scalar, prim.scalar_cast, prim.require, prim.show),
    *(prim.allocate, prim.extent_of, prim.retype, prim.subview, prim.view_axes, prim.view_shape, prim.view_dtype),
    *(prim.world_size, prim.window_buffer, prim.window_view),
)


@attrs.frozen
class HostLevel:
    """`host` holds only what `planning` interprets. Each of its calls names a chip's program or a sub-worker."""

    host: Function
    chips: dict[str, Program]
    sub_workers: dict[str, Function]
    collectives: frozenset[str]
    """The chip programs that stand for a collective, and run on every rank of its domain."""

    def joined(self, lower: Callable[[Program], Program]) -> Program:
        """One program again, with each chip's part lowered. Its kernels get the name of their chip as a prefix."""
        functions = list(self.sub_workers.values())
        for name, chip in self.chips.items():
            renamer = _Prefixer(f"{name}_")
            for function in lower(chip).functions.values():
                own_name = name if function.name == name else f"{name}_{function.name}"
                functions.append(attrs.evolve(renamer.function(function), name=own_name))
        return Program(self.host.name, {}, self.host.name).with_functions([*functions, self.host])


class _Prefixer(Rewriter):
    """Puts a prefix on every callee."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def rewrite(self, op: Op) -> Sequence[Operand]:
        return self.keep(op.with_args(callee=self._prefix + op["callee"]) if op.definition is control.call else op)


def split(program: Program) -> HostLevel:
    splitter = _Splitter(program)
    host = splitter.function(program.entry)
    sub_workers = {name: function for name, function in program.functions.items() if SUB_WORKER in function.attributes}
    return HostLevel(host, splitter.chips, sub_workers, frozenset(splitter.collectives))


class _Splitter(Rewriter):
    """Splices the host's helpers, expands its composites, and collects what it dispatches."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._functions = program.functions
        self.chips: dict[str, Program] = {}
        self.collectives: dict[str, str] = {}
        """The text of each, so that equal ones are compiled once."""

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is control.call:
            return self._call(op, self._functions[op["callee"]])
        if op.definition in COLLECTIVES:
            return self._collective(op)
        if op.definition is memory.copy_into and all(op[name].is_tensor for name in ("target", "source")):
            return self.keep(op)
        if op.definition in (memory.read, memory.write, prim.get, prim.put):
            raise ProgramError(
                "the host cannot read or write an element: shapes and scalars alone decide what it dispatches",
                fix="do it in a chip's function, or pass the number as a pl.Scalar argument",
                code="misplaced",
            )
        if isinstance(op.definition, Composite):
            with Builder() as expansion:
                results = op.definition.expand(op)
            return self.splice(expansion.block(results=results))
        if op.definition not in _OF_THE_HOST:
            raise _not_on_host()
        return self.keep(op)

    def _call(self, op: Op, callee: Function) -> Sequence[Operand]:
        if callee.func_type.is_kernel or KERNEL_HELPER in callee.attributes:
            raise _not_on_host()
        is_helper = callee.func_type is FunctionType.Inline or ON_HOST in callee.attributes
        if "device" in op.args and (SUB_WORKER in callee.attributes or ON_HOST in callee.attributes):
            raise ProgramError(f"`{callee.name}` runs on the host, and on no device", fix="drop device=")
        if SUB_WORKER in callee.attributes:
            return self.keep(op)
        made = control.made_by(callee)
        if is_helper and "device" not in op.args:
            results = self.splice(callee.body, op["args"])
            return [new for old, new in zip(callee.body.results, results, strict=True) if old in made]
        return self._dispatch(op, callee, made)

    def _dispatch(self, op: Op, callee: Function, made: list[Value]) -> Sequence[Operand]:
        """What a chip's function returns beside its parameters comes back in tensors that the host makes."""
        aliases, given = Aliases(callee.body), dict(zip(callee.params, op["args"], strict=True))
        results: list[Operand] = []
        outputs: dict[Value, Value] = {}
        for value in made:
            roots = aliases.roots(value) if value.is_tensor else frozenset()
            if len(roots) == 1 and roots <= given.keys():  # a parameter, after a loop or under another shape
                results.append(_seen_as(given[next(iter(roots))], value))
            elif value.is_tensor and DYNAMIC not in value.shape:
                results.append(outputs.get(value) or outputs.setdefault(value, prim.allocate(value.shape, value.dtype)))
            else:
                raise ProgramError(
                    f"`{callee.name}` cannot hand {describe(value)} back to the host", fix="write it to a pl.Out tensor"
                )
        entry = attrs.evolve(with_outputs_for(callee, list(outputs)), func_type=FunctionType.Orchestration)
        if entry.name not in self.chips:
            self.chips[entry.name] = _program_of(entry, self._functions)
        control.call.emit({**op.args, "args": (*op["args"], *outputs.values())})
        return results

    def _collective(self, op: Op) -> Sequence[Operand]:
        operands = list(dict.fromkeys(op.operands))
        params = {value: Value(TensorType(value.shape, value.dtype), value.name) for value in operands}
        with Builder(op.span, isolated=True) as body:
            with Builder() as kernel:
                op.definition.apply({name: params.get(arg, arg) for name, arg in op.args.items()})
            stem = op.name.rpartition(".")[2]
            control.at.emit({"name_hint": stem}, regions=[kernel.block()])
        directions = (ParamDirection.In,) * len(params)
        entry = Function(stem, FunctionType.Orchestration, body.block(params.values()), directions, span=op.span)
        text = f"{op.span} {entry.as_python()}"
        name = next((name for name, known in self.collectives.items() if known == text), None)
        if name is None:
            name = f"pld_{stem}_{len(self.collectives)}"
            while name in self._functions:
                name += "_"
            self.collectives[name] = text
            self.chips[name] = Program(name, {name: attrs.evolve(entry, name=name)}, name)
        control.call.emit({"callee": name, "args": tuple(operands)})
        return ()


def _not_on_host() -> ProgramError:
    return ProgramError(
        "this is a chip's work, and it stands on the host",
        fix="move it into a @pl.jit or Orchestration function, and call that with device=",
        code="misplaced",
    )


def _seen_as(argument: Value, returned: Value) -> Value:
    is_static = DYNAMIC not in returned.shape
    if len(argument.shape) == len(returned.shape) and not (is_static and argument.shape != returned.shape):
        return argument
    if not is_static:
        raise ProgramError(f"the host cannot tell the shape of {describe(returned)}", fix="return the parameter itself")
    return prim.view_shape(argument, returned.shape)


def _program_of(entry: Function, functions: Mapping[str, Function]) -> Program:
    """The entry, and all that it calls."""
    reached, pending = {entry.name: entry}, [entry]
    while pending:
        for op in pending.pop().body.walk():
            if op.definition is control.call and op["callee"] not in reached:
                reached[op["callee"]] = functions[op["callee"]]
                pending.append(reached[op["callee"]])
    return Program(entry.name, {name: reached[name] for name in functions if name in reached}, entry.name)
