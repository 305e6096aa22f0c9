"""Constructs: loops, branches, scopes and calls. A region's values leave it only as the op's results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import attrs

from pypto_core import (
    ArgDirection,
    Builder,
    DataType,
    Function,
    FunctionType,
    Launch,
    Op,
    Operand,
    Program,
    ProgramError,
    RunError,
    ScalarType,
    Value,
    construct,
    describe,
    primitive,
    summarize,
    type_of,
    values_in,
)
from pypto_core.definitions import only_if_given

from .enums import ScopeMode, SplitMode
from .function_attributes import EXTERNAL, SUB_WORKER, declared_effects
from .kinds import Index, Scalar, TaskIds, Tensor
from .launch_options import takes_launch_options

INDEX = ScalarType(DataType.INDEX)
TASK_ID = ScalarType(DataType.TASK_ID)

LoopKind = Literal["range", "parallel", "unroll", "pipeline", "lanes"]


@construct(carries="init_values", strict=True)
def for_(
    start: Index,
    stop: Index,
    step: Index,
    init_values: tuple[Value | Scalar, ...] = (),
    kind: LoopKind = "range",
    stage: int | None = None,
) -> None:
    """Python's `range`, with carried values. The region takes the index and the carries, and yields the next carries.

    All carries change at once. A step of 0 stops the run. Every kind computes the same: "parallel" claims that
    the iterations are independent, and "lanes" that they are the vector lanes of one block.
    """


@construct(carries="init_values", strict=True)
def while_(init_values: tuple[Value | Scalar, ...] = ()) -> None:
    """Repeat the region until the `cond` that stands directly in it fails. The results are the carries then."""


@primitive(ordered=True, ends_loop=True, strict=True)
def cond(condition: Scalar) -> None:
    """Leave the enclosing `while` unless the condition is non-zero."""


@construct(runs_once=True, strict=True)
def if_(condition: Scalar) -> None:
    """Run the first region if the condition is non-zero, else the second."""


@construct(runs_once=True, strict=True)
def scope(mode: ScopeMode = ScopeMode.AUTO) -> None:
    """A runtime scope: a tier of the heap, in which edges are inferred unless it is MANUAL."""


@construct(strict=True)
@takes_launch_options(has_blocks=False)
def at(
    name_hint: str = "",
    no_dep_args: tuple[Tensor, ...] = (),
    split: SplitMode | None = None,
    slot_num: int | None = None,
) -> None:
    """A kernel written in place. Its one result, if it has one, is its TaskId."""


@construct(strict=True)
@takes_launch_options(has_blocks=True)
def spmd(core_num: Index, name_hint: str = "", split: SplitMode | None = None, slot_num: int | None = None) -> None:
    """As `at`, run once per block. The region may take the block's index."""


@construct(strict=True)
def cluster(name_hint: str = "") -> None:
    """The kernels in the region run together, on one cluster of cores."""


@construct(strict=True)
def split_aiv(mode: SplitMode) -> None:
    """The region runs on both vector lanes, and takes the lane's index."""


@construct(strict=True)
@takes_launch_options(
    has_blocks=True, order="callee args named core_num deps predicate no_dep directions allow_early_resolve sync_start"
)
@only_if_given("device")
def call(
    callee: str,
    args: tuple[Value | Scalar, ...],
    named: bool = False,
    core_num: Index | None = None,
    no_dep: tuple[int, ...] = (),
    directions: tuple[ArgDirection, ...] | None = None,
    *,
    device: Index | None = None,
) -> None:
    """Call a function. From orchestration, a call to a kernel submits a task of `core_num` blocks (default 1).

    The results are those of the callee's that are neither its parameters nor literals, then the TaskId if `named`.
    Each scalar argument has its parameter's dtype, or is a literal that it holds. No block runs if `core_num` <= 0.
    `predicate` is (tensor, indices, comparison, number), `no_dep` holds places in `args`, and `directions` has
    one entry per tensor in `args`. On the host, a call of orchestration is a dispatch to `device`.
    Build it with `emit_call`.
    """


@for_.verifies
def _has_one_index(op: Op, program: Program) -> None:
    if [param.type for param in op.index_params] != [INDEX]:
        raise ProgramError("the region of a `for` takes an INDEX, and then the carries")


@if_.verifies
def _has_two_arms(op: Op, program: Program) -> None:
    if len(op.regions) != 2 or op.index_params:
        raise ProgramError("an `if` has two regions, which take nothing")


@call.verifies
def _matches_its_callee(op: Op, program: Program) -> None:
    callee = program.functions.get(op["callee"])
    if callee is None:
        raise ProgramError(f"there is no function `{op['callee']}` to call")
    if len(op["args"]) != len(callee.params):
        raise ProgramError(f"`{callee.name}` takes {len(callee.params)} arguments, and is given {len(op['args'])}")
    for arg, param in zip(op["args"], callee.params, strict=True):
        if isinstance(type_of(arg), ScalarType) != param.is_scalar:
            raise ProgramError(f"`{callee.name}` takes {describe(param)}, and is given {describe(arg)}")
    tensor_count = sum(arg.is_tensor for arg in values_in(op["args"]))
    if op["directions"] is not None and len(op["directions"]) != tensor_count:
        raise ProgramError(f"this call has {tensor_count} tensors, and {len(op['directions'])} directions")


@primitive(ordered=True, strict=True)
def join(deps: tuple[TaskIds, ...]) -> Value:
    """A task that does nothing but wait for others."""
    return Value(TASK_ID)


def made_by(callee: Function) -> list[Value]:
    """The results of a function that become results of a call to it."""
    return [item for item in callee.body.results if isinstance(item, Value) and item not in callee.params]


def emit_call(callee: Function, args: Sequence[Operand], results: Sequence[Value] = (), **options: Any) -> Op:
    """Append a call, with the effects of the callee's body."""
    effects = summarize(callee.body, [param for param in callee.params if param.is_tensor])
    if EXTERNAL in callee.attributes or SUB_WORKER in callee.attributes:  # its source may touch more than its IR does
        declared = declared_effects(callee.params, callee.directions)
        effects = attrs.evolve(declared, reads=declared.reads | effects.reads)
    if options.get("predicate"):
        watched = len([arg for arg in args if isinstance(arg, Value) and arg.is_tensor])
        effects = attrs.evolve(effects, reads=effects.reads | {watched})
    if callee.func_type.is_kernel:
        effects = attrs.evolve(effects, ordered=True)  # a launch shows in the report even if it writes nothing
    return call.emit({"callee": callee.name, "args": tuple(args), **options}, results, effects=effects)


def launch_of(op: Op, caller: Function) -> Launch:
    """What a runtime is told of a `call` of a kernel. Its tasks take the tensors and the scalars apart, in order."""
    scalars = [arg for arg in op["args"] if not (isinstance(arg, Value) and arg.is_tensor)]
    boundary = [param for param in caller.params if caller.func_type is FunctionType.Graph and not param.is_tensor]
    writes = tuple(n in op.effects.writes for n in range(len(op["args"]) - len(scalars)))
    sources = tuple(boundary.index(arg) if arg in boundary else None for arg in scalars)
    return Launch(op["callee"], op.span, op["directions"], writes, sources)


def repeat(count: Index, carried: Sequence[Value], body: Callable[..., Sequence[Value]]) -> tuple[Value, ...]:
    """A loop for use in a composite: `body(index, *carries)` returns the next carries. Valid boxes are not carried."""
    params = [Value(INDEX), *(value.fresh() for value in carried)]
    with Builder() as region:
        yielded = body(*params)
    args = {"start": 0, "stop": count, "step": 1, "init_values": tuple(carried)}
    return for_.emit(args, [value.fresh() for value in carried], [region.block(params, yielded)]).results


def branch(
    condition: Scalar, then: Callable[[], Sequence[Operand]], otherwise: Callable[[], Sequence[Operand]] = tuple
) -> Sequence[Operand]:
    """An `if` for use in a composite. Both arms return values of the same types. Valid boxes are not merged."""
    if not isinstance(condition, Value):
        return then() if condition else otherwise()
    regions = []
    for arm in (then, otherwise):
        with Builder() as region:
            yielded = arm()
        regions.append(region.block(results=yielded))
    return if_.emit({"condition": condition}, [Value(type_of(item)) for item in regions[0].results], regions).results


def zero_step() -> RunError:
    """The error of a `for` whose step is 0 at run time."""
    return RunError("the step of this loop is 0", fix="guard the loop with an `if`", code="zero-step")


def scope_in_kernel() -> ProgramError:
    """The error of a `scope` that stands in a kernel."""
    return ProgramError(
        "a scope stands only in orchestration, and this is in a kernel",
        fix="open it around the pl.at block or the call that launches the kernel",
        code="scope",
    )
