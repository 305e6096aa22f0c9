"""Gives an external kernel its body: at first an `external` op, and then the PyPTO stand-in, if it has one."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs

from pypto_core import (
    Block,
    Builder,
    Function,
    FunctionType,
    ParamDirection,
    Program,
    ProgramError,
    Value,
    summarize,
)

from ...ops import control, scalars
from ...ops.externals import STAND_INS, External, emit_external, external, external_of
from ...ops.function_attributes import EXTERNAL
from ..source import Source
from .desugar import RESULT
from .items import RunTime
from .parameters import parameter_for
from .state import Parser

if TYPE_CHECKING:
    from .assembly import Assembly


def is_placeholder(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Pass) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )


def declared_results(annotation: ast.expr | None, outputs: list[RunTime]) -> Any:
    """It returns its first output, or as many as a `Tuple` annotation lists."""
    if isinstance(annotation, ast.Subscript) and ast.unparse(annotation.value).lower().endswith("tuple"):
        return tuple(outputs[: len(getattr(annotation.slice, "elts", [annotation.slice]))])
    return outputs[0] if outputs else None


def read_declaration(parser: Parser, params: list[RunTime], directions: Sequence[ParamDirection]) -> None:
    """Parse a function that is only a signature."""
    source, values = parser.source, [param.value for param in params]
    assert source.external
    if not all(map(is_placeholder, source.tree.body)):
        raise ProgramError(
            f"`{source.name}` is external, so this body would never run",
            fix=f"write `...` here, and give the body as a kernel under `@pypto.stand_in({source.name})`",
        )
    if not values or len(values) != len(source.parameters) or any(value.is_tile for value in values):
        raise ProgramError("an external kernel takes one or more tensors and scalars, and nothing else")
    emit_external(source.external.key, values, directions)
    parser.attributes[EXTERNAL] = tuple(source.external._replace(parameter_count=len(values)))
    outputs = [param for param, way in zip(params, directions, strict=True) if way is not ParamDirection.In]
    parser.variables.names[RESULT] = declared_results(source.tree.returns, outputs)


def joined_members(group: Function, functions: dict[str, Function]) -> Function:
    """A Group of external kernels as one mixed kernel, which has one stand-in. Any other Group stays as it is."""
    members = [functions[op["callee"]] for op in group.body.walk() if op.definition is control.call]
    parts = [part for part in map(external_of, members) if part]
    if not parts:
        return group
    cubes, vectors = [part for part in parts if part.aic_source], [part for part in parts if part.aiv_source]
    passes_all_on = all(op.definition is control.call and op["args"] == group.params for op in group.body.ops)
    if not (len(members) == len(parts) == 2 and len(cubes) == len(vectors) == 1 and passes_all_on):
        raise ProgramError(
            f"`{group.name}` calls an external kernel, and is no Group that the chip can launch",
            group.span,
            fix="call one external AIC and one external AIV kernel, each with the Group's parameters in order",
        )
    (cube,), (vector,) = cubes, vectors
    ways = zip(*(function.directions for function in (group, *members)), strict=True)
    directions = tuple(max(some, key=list(ParamDirection).index) for some in ways)
    both_lanes = any(member.attributes.get("dual_aiv_dispatch") for member in members)
    key = f"{group.name} of {cube.key} and {vector.key}"
    joined = External(key, cube.aic_source, vector.aiv_source, (), both_lanes, len(group.params))
    with Builder(group.span, isolated=True) as body:
        emit_external(key, group.params, directions)
    return attrs.evolve(
        group,
        func_type=FunctionType.InCore,
        body=body.block(group.params, group.body.results),
        directions=directions,
        attributes={**group.attributes, EXTERNAL: tuple(joined)},
    )


def _calling(kernel: Function, stand_in: Source, assembly: Assembly) -> Function:
    names, annotations = [parameter.arg for parameter in stand_in.parameters], assembly.annotations(stand_in)
    place = stand_in.span(stand_in.tree)
    if len(names) != len(kernel.params):
        cause = f"`{stand_in.name}` takes {len(names)} arguments, and stands in for `{kernel.name}`"
        raise ProgramError(cause, place, fix=f"give it the same {len(kernel.params)} parameters")
    try:
        pairs = zip(names, kernel.params, strict=True)
        known = {name: parameter_for(stand_in, name, arg, annotations[name], launched=False) for name, arg in pairs}
    except ProgramError as error:
        raise error.at(place) from None
    callee = assembly.parse(stand_in, known, called_from_kernel=True).function
    with Builder(kernel.span, isolated=True) as body:
        pairs_ = zip(kernel.params, callee.params, strict=True)
        args = [scalars.cast(arg, param.dtype) if arg.is_scalar else arg for arg, param in pairs_]
        control.emit_call(callee, args, [Value(made.type) for made in control.made_by(callee)])
    block = Block(kernel.params, tuple(body.ops), kernel.body.results)
    tensors = [(param, way) for param, way in zip(kernel.params, kernel.directions, strict=True) if param.is_tensor]
    for n in summarize(block, [param for param, _ in tensors]).writes:
        if tensors[n][1] is ParamDirection.In:
            cause = f"`{stand_in.name}` writes `{tensors[n][0].name}`, which `{kernel.name}` declares as an input"
            raise ProgramError(cause, place, fix="declare it pl.Out or pl.InOut there")
    return kernel.with_body(block)


def with_stand_ins(program: Program, assembly: Assembly) -> Program:
    """The program with the PyPTO stand-ins that are registered by now. The assembly's captures watch for others."""
    waiting = {name: declared for name, f in program.functions.items() if (declared := external_of(f))}
    if not waiting:
        return program
    for name in program.functions.keys() - assembly.functions.keys():
        assembly.name_for(name, ("taken", name))
    known_before, functions = set(assembly.functions), dict(program.functions)
    for name, declared in waiting.items():
        registered = assembly.captures.observe(
            (STAND_INS.get, declared.key), functools.partial(STAND_INS.get, declared.key)
        )
        stand_in = assembly.source_for(registered)
        if stand_in and any(op.definition is external for op in functions[name].body.walk()):
            functions[name] = _calling(functions[name], stand_in, assembly)
    parsed = {name: function for name, function in assembly.functions.items() if name not in known_before}
    return attrs.evolve(program, functions={**parsed, **functions})
