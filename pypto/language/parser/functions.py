"""Parses the body of one function, for one way of calling it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from pypto_core import (
    DYNAMIC,
    MAX_RANK,
    Aliases,
    Block,
    Builder,
    Function,
    FunctionType,
    Operand,
    ParamDirection,
    ProgramError,
    Value,
)

from ...ops.function_attributes import FIXED, KERNEL_HELPER, ON_HOST, SUB_WORKER
from ...ops.standard import shapes
from ..annotations import Annotation, DynVar
from .constants import PythonCall
from .desugar import RESULT, Desugarer
from .externals import joined_members, read_declaration
from .items import KnownFloat, RunTime, Tile, Unusable, Window, number_type, run_time_parts, with_parts, wrapped
from .literals import is_too_wide
from .liveness import Liveness
from .parameters import Constant, Known, Sharing, Structure
from .state import Parser
from .sub_workers import read_sub_worker
from .variables import note_lookalike


class UnwrittenOutputError(ProgramError, RuntimeError):
    """An `Out` parameter was rebound and never written. Upstream calls this `PartialCodegenError`."""

    code = "unwritten-output"


class Version(NamedTuple):
    """One parse of a function, and what a call of it does to the caller's variables."""

    function: Function
    parameters: list[Any]
    """The item that its body had for each parameter."""
    returned: Any
    """What it returns, in those terms."""
    operands: dict[int, Operand]
    """The result of the IR function that stands for each run-time part of that, by the part's `id`."""
    changed: dict[int, Value | Unusable]
    """By the place of a parameter, what that tile holds in the end, if it was changed."""
    sums: dict[int, Value]
    """By the place of a parameter that is a slice, what must be written to the whole."""
    python_calls: list[PythonCall]


def parse_function(parser: Parser, name: str, known: Mapping[str, Known], sharing: Sharing) -> Version:
    source, variables = parser.source, parser.variables
    annotations = parser.assembly.annotations(source)
    params, owners, fixed = _bind_parameters(parser, known)
    items, wholes = _share(parser, params, sharing)
    directions = [getattr(annotations[owner], "direction", ParamDirection.In) for owner in owners]
    parser.outputs = {
        owner: item.value
        for owner, item, direction in zip(owners, items, directions, strict=True)
        if direction is not ParamDirection.In
    }
    tiles = {place: item for place, item in enumerate(items) if isinstance(item, Tile)}
    parser.parameter_tiles = {tile.serial: tile for tile in tiles.values()}
    parser.held = (*tiles.values(), *wholes.values())
    _check_axes(parser, params)
    body = [] if SUB_WORKER in source.attributes else Desugarer(source).function()
    parser.liveness = Liveness(body, {RESULT})
    span = source.span(source.tree)
    with Builder(span, isolated=True) as builder, parser.at(source.tree):
        for param in known:
            _bind_annotation(parser, param, annotations[param])
        if source.external:
            read_declaration(parser, params, directions)
        elif SUB_WORKER in source.attributes:
            read_sub_worker(parser, params, directions)
        else:
            parser.run(body)
        variables = parser.variables
        returned = variables.names.get(RESULT)
        if isinstance(returned, Unusable):
            raise returned.error
        operands = {id(part): variables.content(part) for part in run_time_parts(returned)}
    changed = {place: variables.peek(tile) for place, tile in tiles.items() if variables.peek(tile) is not tile.value}
    sums = {place: variables.content(whole) for place, whole in wholes.items() if whole.serial in variables.contents}
    updates = [content for content in (*changed.values(), *sums.values()) if isinstance(content, Value)]
    block = builder.block([param.value for param in params], [*_results(returned, operands), *updates])
    _check_outputs(parser, block)
    attributes = parser.attributes
    if "graph" in attributes:
        attributes["graph"] += name.removeprefix(source.name)  # each version has its own recording
    if parser.in_kernel and not source.func_type.is_kernel:
        attributes[KERNEL_HELPER] = True
    if fixed:
        attributes[FIXED] = tuple(fixed)
    function = Function(
        name, source.func_type, block, tuple(directions), attributes, span, parser.user_attributes, source=source
    )
    if source.func_type is FunctionType.Group:
        function = joined_members(function, parser.assembly.functions)
    return Version(function, items, returned, dict(operands), changed, sums, parser.constants.calls)


def _bind_parameters(
    parser: Parser, known: Mapping[str, Known]
) -> tuple[list[RunTime], list[str], list[tuple[int, Any]]]:
    """Returns the IR's parameters, the name that each comes from, and the values of those that are known."""
    params: list[RunTime] = []
    owners: list[str] = []
    fixed = []

    def new(name: str, type_: Any) -> RunTime:
        params.append(wrapped(Value(type_, name)))
        owners.append(name)
        return params[-1]

    for name, what in known.items():
        item: Any
        if isinstance(what, Constant):
            item = what.value
            if what.type is not None:
                fixed.append((len(params), float(item) if isinstance(item, KnownFloat) else item))
                new(name, what.type)
        elif isinstance(what, Structure):
            types = iter(what.types)
            item = with_parts(what.item, lambda _, name=name, types=types: new(name, next(types)))  # type: ignore[misc]
        else:
            item = new(name, what)
        parser.variables.names[name] = item
    return params, owners, fixed


def _check_axes(parser: Parser, params: list[RunTime]) -> None:
    source = parser.source
    if source.attributes.keys() & {ON_HOST, SUB_WORKER}:
        return
    for param in params:
        if len(param.value.shape) > MAX_RANK:
            cause = f"`{param.value.name}` cannot have {len(param.value.shape)} axes: only the host level may"
            raise ProgramError(cause, source.span(source.tree), fix=f"use 1 to {MAX_RANK}")


def _share(parser: Parser, params: list[Any], sharing: Sharing) -> tuple[list[Any], dict[int, Tile]]:
    """Relate the tile parameters as the caller's are. Returns them, and a stand-in for the whole of each slice."""
    items = list(params)
    for first, again in sharing.same:
        items[again] = items[first]
    if sharing.same:
        shared = {id(param): item for param, item in zip(params, items, strict=True)}
        names = parser.variables.names
        names.update({name: with_parts(item, lambda part: shared[id(part)]) for name, item in names.items()})
    for one, other in sharing.lookalikes:
        note_lookalike(items[one], items[other])
    wholes = {place: Tile(items[place].value) for place in sharing.windows}
    for place, whole in wholes.items():
        items[place].window = Window(whole, (0,) * len(whole.value.shape))
    return items, wholes


def _bind_annotation(parser: Parser, name: str, annotation: Annotation | None) -> None:
    item = parser.variables.names[name]
    if not (isinstance(item, RunTime) and item.value.is_tensor and annotation and annotation.shape):
        return
    tensor = item.value
    if len(annotation.shape) != len(tensor.shape):
        return
    for axis, extent in enumerate(annotation.shape):
        if isinstance(extent, DynVar) and extent.name:
            parser.dimensions.setdefault(extent.name, (tensor, axis))
    box = annotation.valid_shape
    if box and box != tensor.shape and all(isinstance(n, int) for n in box) and DYNAMIC not in tensor.shape:
        parser.variables.names[name] = RunTime(shapes.slice_view(tensor, tensor.shape, (0,) * len(box), box))


def _results(returned: Any, operands: Mapping[int, Operand]) -> list[Operand]:
    """The run-time values and the numbers that a function returns, in order."""
    if isinstance(returned, tuple):
        return [operand for item in returned for operand in _results(item, operands)]
    if number_type(returned) and not is_too_wide(returned):
        return [float(returned) if isinstance(returned, KnownFloat) else returned]
    return [operands[id(part)] for part in run_time_parts(returned)]


def _check_outputs(parser: Parser, block: Block) -> None:
    if not parser.rebound:
        return
    aliases = Aliases(block)
    _, written = aliases.accesses(block.walk())
    for name, (span, value) in parser.rebound.items():
        param = parser.outputs[name]
        if param.is_tensor and param not in written and not (value.is_tensor and param in aliases.roots(value)):
            raise UnwrittenOutputError(
                f"the output `{name}` is never written: this only gives its name to another value",
                span,
                fix=f"write `{name}[:] = ...`, or use pl.store or pl.assemble",
            )
