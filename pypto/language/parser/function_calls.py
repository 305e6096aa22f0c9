"""Calls of the program's own functions: helpers, and kernels, which orchestration launches."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Hashable
from typing import Any

import attrs

from pypto_core import (
    FunctionType,
    Operand,
    OperandError,
    ProgramError,
    ScalarType,
    TensorType,
    Value,
    describe,
)

from ...ops import control, scalars
from ...ops.function_attributes import ON_HOST
from ...ops.launch_options import LAUNCH_OPTIONS
from ...ops.primitives.arithmetic import cast_number
from .. import syntax
from ..annotations import Annotation
from ..source import Source
from .arguments import keywords_of
from .binding import Submitted
from .captures import identity_of, same_constant
from .expressions import sequence
from .functions import Version
from .items import (
    FrozenDict,
    Guarded,
    KnownFloat,
    RunTime,
    Tile,
    Unusable,
    described,
    is_constant,
    number_type,
    run_time_parts,
    with_parts,
    wrapped,
)
from .literals import fitted, is_too_wide
from .merging import coerced
from .op_calls import change, checked, with_fallbacks, write_through
from .parameters import Constant, Known, Sharing, Structure, dispatched_as, parameter_for
from .probes import tag_for_dump
from .state import Parser
from .variables import note_lookalike


@attrs.frozen(eq=False)
class NoDep:
    """An argument from which no edge is inferred."""

    tensor: RunTime


def _no_launch(callee: Source) -> ProgramError:
    what = "a Graph function" if callee.func_type is FunctionType.Graph else "not launched as one task here"
    return ProgramError(
        f"`{callee.name}` is {what}, so this call takes no TaskId, deps=, predicate=, no_dep or block count",
        fix="call it plainly, and put those on the kernel launches in orchestration",
    )


def _printed_options(parser: Parser, keywords: dict[str, Any]) -> dict[str, Any]:
    options = parser.lowered(keywords.pop("attrs", {}))
    if not isinstance(options, dict) or not all(isinstance(name, str) for name in options):
        raise ProgramError(f"attrs= cannot be {describe(options)}", fix="give it a dict of a launch's options")
    return options


def submit(parser: Parser, keyword: syntax.Keyword[...], node: ast.Call) -> Submitted:
    """`pl.submit(kernel, ...)` or `pl.spmd_submit(kernel, ...)`."""
    callee = parser.assembly.source_for(parser.evaluate(node.args[0])) if node.args else None
    if callee is None:
        raise ProgramError(f"{keyword!r} needs a kernel first", fix=f"write {keyword!r}(self.kernel, x, out)")
    args, keywords = sequence(parser, node.args[1:]), keywords_of(parser, node)
    printed = _printed_options(parser, keywords)
    own = {p.arg: keywords.pop(p.arg) for p in callee.parameters if p.arg in keywords.keys() - keyword.defaults.keys()}
    options = checked(parser, keyword, (), keywords)
    tag_for_dump(parser, options.pop("dumps") or (), once=True)
    call = _Call(parser, callee, node, {**options, **printed, "named": True})
    returned = call.emit(args, own)
    results = () if returned is None else returned if isinstance(returned, tuple) else (returned,)
    return Submitted((*results, wrapped(call.task)))


def call_function(parser: Parser, callee: Source, node: ast.Call) -> Any:
    """A plain call. It is a launch with options if it is the body of a `with pl.spmd`."""
    launch = parser.launch
    options, launch.options = launch.options, {}
    names = tuple(parameter.arg for parameter in callee.parameters)
    args, keywords = sequence(parser, node.args), keywords_of(parser, node, own=names)
    if "attrs" not in names:
        options = {**_printed_options(parser, keywords), **options}
    if "device" in keywords and "device" not in names:
        options["device"] = parser.lowered(keywords.pop("device"))
    for word in ("core_num", *(option.name for option in LAUNCH_OPTIONS)):
        if word in keywords and word not in names:
            if not callee.func_type.is_kernel:
                raise _no_launch(callee)
            keyword = syntax.spmd_submit if "core_num" in keywords else syntax.submit
            fix = f"write {keyword!r}({ast.unparse(node.func)}, ..., {word}=...)"
            raise ProgramError(f"a plain call takes no {word}=", fix=fix)
    call = _Call(parser, callee, node, options)
    returned = call.emit(args, keywords)
    launch.task = call.task
    return returned


class _Call:
    """One call: picks the callee's version, emits the op, and brings the callee's results and changes back."""

    def __init__(self, parser: Parser, callee: Source, node: ast.Call, options: dict[str, Any]) -> None:
        self._parser, self._callee, self._options = parser, callee, options
        self._site = (*parser.iterations, node)
        self._launches = callee.func_type.is_kernel and not parser.in_kernel
        is_on_host = ON_HOST in parser.attributes and callee.func_type is not FunctionType.Inline
        self._dispatches = is_on_host or "device" in options
        self.task: Value | None = None

    def emit(self, given: list[Any], keywords: dict[str, Any]) -> Any:
        bound = self._bound(given, keywords)
        untracked = [name for name, arg in bound.items() if isinstance(arg, NoDep)]
        bound.update({name: bound[name].tensor for name in untracked})
        if (self._options.keys() - {"device"} or untracked) and not self._launches:
            raise _no_launch(self._callee)
        version, passed = with_fallbacks(
            lambda items: self._version(dict(zip(bound, items, strict=True))), tuple(bound.values())
        )
        function = version.function
        args = [_passed(self._parser.lowered(item), param) for item, param in zip(passed, function.params, strict=True)]
        options = {**self._options, "deps": self._options.get("deps") or ()}
        if untracked:
            options["no_dep"] = tuple(n for n, param in enumerate(function.params) if param.name in untracked)
        options = control.call.check((function.name, tuple(args)), options)
        del options["callee"], options["args"]
        made = control.made_by(function)
        results = [Value(TensorType(v.shape, v.dtype) if self._launches and v.is_tile else v.type) for v in made]
        self.task = Value(control.TASK_ID) if options["named"] else None
        control.emit_call(function, args, [*results, self.task] if self.task else results, **options)
        outside: dict[Any, Operand] = dict(zip([*function.params, *made], [*args, *results], strict=True))
        return self._returned(version, passed, outside)

    def _bound(self, given: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        callee = self._callee
        names = [parameter.arg for parameter in callee.parameters]
        bound = dict(zip(names, given, strict=False))
        extra = [name for name in keywords if name not in names or name in bound]
        bound = {**self._parser.assembly.defaults(callee), **bound, **keywords}
        if len(given) > len(names) or extra or len(bound) != len(names):
            problem = f"an unexpected `{extra[0]}`" if extra else f"{len(given) + len(keywords)}"
            raise OperandError(
                f"`{callee.name}` takes {len(names)} arguments, and got {problem}",
                fix=f"call it as {callee.name}({', '.join(names)})",
            )
        return {name: bound[name] for name in names}

    def _version(self, bound: dict[str, Any]) -> tuple[Version, list[Any]]:
        """The callee as it is parsed for these arguments, and the item for each of its parameters."""
        callee, annotations = self._callee, self._parser.assembly.annotations(self._callee)
        known = {name: self._known(name, item, annotations[name]) for name, item in bound.items()}
        literals: dict[str, Known] = {
            name: Constant(_as_number_of(item, type_, is_declared=annotations[name] is not None))
            for name, item in bound.items()
            if number_type(item) and isinstance(type_ := known[name], ScalarType)
        }
        if callee.func_type is FunctionType.Inline and callee.trusted:
            return self._parsed(bound, known | literals)
        try:
            return self._parsed(bound, known)
        except ProgramError:
            if not literals:
                raise
        return self._parsed(bound, known | literals)  # a scalar argument may be part of a tile's shape

    def _known(self, name: str, item: Any, annotation: Annotation | None) -> Known:
        parser, callee = self._parser, self._callee
        if annotation is not None and annotation.is_constexpr:
            if not is_constant(item):
                cause = (
                    f"`{name}` of `{callee.name}` is a pl.constexpr, and {described(item)} is known only at run time"
                )
                raise OperandError(cause, fix="pass a constant, or declare it as a pl.Scalar")
            return Constant(item)
        if is_constant(item) and number_type(item) is None:
            parameter = parameter_for(callee, name, item, annotation, self._launches)
            return Constant(item) if isinstance(parameter, Constant) else parameter
        if self._dispatches and isinstance(item, RunTime) and item.value.is_tensor:
            return dispatched_as(callee, name, item.value, annotation)
        if isinstance(item, RunTime) or number_type(item):
            return parameter_for(callee, name, parser.lowered(item), annotation, self._launches)
        if annotation is not None and not isinstance(item, Guarded):
            raise OperandError(f"`{callee.name}` cannot take {described(item)} as `{name}`", fix="pass one value")
        types = tuple(parser.variables.content(part).type for part in run_time_parts(item))
        return Structure(_outline(item), item, types)

    def _parsed(self, bound: dict[str, Any], known: dict[str, Known]) -> tuple[Version, list[Any]]:
        passed: list[Any] = []
        for name, what in known.items():
            if isinstance(what, Structure):
                passed += run_time_parts(bound[name])
            elif not isinstance(what, Constant):
                passed.append(bound[name])
        sharing = self._sharing(passed)
        version = self._fresh(known, Sharing(windows=sharing.windows))
        if any(place in version.changed for pair in (*sharing.same, *sharing.lookalikes) for place in pair):
            version = self._fresh(known, sharing)
        return version, passed

    def _sharing(self, passed: list[Any]) -> Sharing:
        content = self._parser.variables.content
        tiles = [(n, item) for n, item in enumerate(passed) if isinstance(item, Tile) and content(item).is_tile]
        pairs = [(m, n, a, b) for (m, a), (n, b) in itertools.combinations(tiles, 2)]
        return Sharing(
            same=tuple((m, n) for m, n, a, b in pairs if a is b),
            lookalikes=tuple((m, n) for m, n, a, b in pairs if a is not b and a.resembles(b)),
            windows=tuple(n for n, tile in tiles if tile.window is not None),
        )

    def _fresh(self, known: dict[str, Known], sharing: Sharing) -> Version:
        """An earlier parse serves this call too, unless a Python function that it calls now gives another answer."""
        parser = self._parser
        path = (*parser.constants.path, *self._site)
        version = parser.assembly.parse(self._callee, known, parser.in_kernel, sharing, path)
        for call in version.python_calls:
            if not same_constant(parser.constants.repeat(call._replace(path=(*self._site, *call.path))), call.result):
                version = parser.assembly.parse(self._callee, known, parser.in_kernel, sharing, path, for_path=True)
                parser.constants.calls += [c._replace(path=(*self._site, *c.path)) for c in version.python_calls]
                break
        return version

    def _returned(self, version: Version, passed: list[Any], outside: dict[Any, Any]) -> Any:
        parser = self._parser
        for place, total in version.sums.items():
            write_through(parser, passed[place], outside[total])
        for place, content in version.changed.items():
            if isinstance(content, Unusable):
                parser.variables.spoil(passed[place], content.error)
            else:
                change(parser, passed[place], outside[content])
        pairs = list(zip(version.parameters, passed, strict=True))
        ours = {id(theirs): mine for theirs, mine in pairs if isinstance(theirs, Tile)}
        # A tensor that it hands back is the very one that it was given.
        given = {theirs.value: mine for theirs, mine in pairs if theirs.value.is_tensor and isinstance(mine, RunTime)}

        def seen_by_caller(part: RunTime) -> Any:
            operand = version.operands[id(part)]
            if id(part) not in ours:
                result = outside[operand]
                ours[id(part)] = Tile(result) if isinstance(part, Tile) else given.get(operand, wrapped(result))
            return ours[id(part)]

        returned = with_parts(version.returned, seen_by_caller)
        self._relate([*version.parameters, *run_time_parts(version.returned)], ours, version)
        return returned

    def _relate(self, theirs: list[Any], ours: dict[int, Any], version: Version) -> None:
        """A tile that the callee returns may be one of its arguments, or a sum into a slice that it was given."""
        tiles = [tile for tile in theirs if isinstance(tile, Tile)]
        parameters = [tile for tile in version.parameters if isinstance(tile, Tile)]
        for tile in tiles[len(parameters) :]:
            mine = ours[id(tile)]
            if any(tile is parameter for parameter in parameters):
                continue
            mine.may_be_tensor = tile.may_be_tensor
            for other in tiles:
                if other.serial in tile.lookalikes:
                    self._note_lookalikes(mine, ours[id(other)])
                if tile.window is not None and tile.window is other.window and other is not tile:
                    mine.window = mine.window or ours[id(other)].window

    def _note_lookalikes(self, tile: Tile, other: Tile) -> None:
        variables = self._parser.variables
        for known in (other, *variables.tiles(variables.names, self._parser.held).values()):
            if known.resembles(other):
                note_lookalike(tile, known)


def _outline(item: Any) -> Hashable:
    if isinstance(item, RunTime):
        return RunTime
    if isinstance(item, Guarded):
        return Guarded, _outline(item.item), item.complaint
    if isinstance(item, FrozenDict):
        return FrozenDict, _outline(tuple(item.items()))
    if isinstance(item, slice):
        return slice, _outline((item.start, item.stop, item.step))
    return (type(item), *map(_outline, item)) if isinstance(item, tuple) else identity_of(item)


def _as_number_of(number: Any, type_: ScalarType, is_declared: bool) -> Any:
    """A literal argument as the callee's body sees it."""
    if type(number) is bool or not is_declared:
        return number
    plain = float(number) if isinstance(number, KnownFloat) else number
    return wrapped(cast_number(fitted(plain, as_float=type_.dtype.is_float), type_.dtype))


def _passed(arg: Any, param: Value) -> Any:
    if not isinstance(param.type, ScalarType):
        return arg
    if isinstance(arg, Value):
        return scalars.cast(arg, param.dtype)
    if is_too_wide(arg):
        arg = fitted(arg, as_float=param.dtype.is_float)
    return coerced(None, param.type) if arg is None else cast_number(arg, param.dtype)
