"""From a call's arguments to the types that a jit entry is parsed for."""

from __future__ import annotations

import ast
import enum
from collections.abc import Iterator
from typing import Any

import attrs

from pypto_core import MAX_RANK, DataType, Error, ScalarType, TensorType, Type, type_of, warn
from pypto_core.types import MAX_HOST_RANK

from ..collector import collecting_seldom
from ..host.signature import check_tensor, not_a_tensor, number_for
from ..host.tensors import DTYPES, ArgumentError, outline_of
from ..language.annotations import RUNTIME, Annotation, DynVar
from ..language.parser.assembly import Assembly
from ..language.parser.calls import binds_dynamic
from ..language.parser.captures import as_constant
from ..language.parser.items import wrapped
from ..language.parser.parameters import Constant, Known
from ..language.source import Source
from ..ops.function_attributes import ON_HOST

OMITTED: Any = object()
Axes = dict[tuple[str, int], DynVar]


@collecting_seldom()
def entry_types(
    assembly: Assembly, source: Source, args: dict[str, Any], *, are_samples: bool = False
) -> dict[str, Known]:
    """A tensor that is `OMITTED` takes its type from its annotation. Nothing will be run on samples."""
    annotations = assembly.annotations(source)
    extents: dict[str, tuple[int, str]] = {}
    dynamic = _dynamic_axes(assembly, source, {})
    known: dict[str, Known] = {}
    for name, item in args.items():
        annotation = annotations[name]
        if annotation and annotation.is_constexpr:
            known[name] = _constexpr(name, item)
            continue
        array = outline_of(item, annotation.dtype if annotation else None)
        if annotation.kind is ScalarType if annotation else array is None:
            known[name] = _scalar(name, annotation.dtype if annotation else None, item)
            continue
        declared = _declared(annotation, {axis: s for (param, axis), s in dynamic.items() if param == name})
        if item is OMITTED and declared:
            known[name] = declared
            continue
        if array is None:
            raise _missing(name) if item is OMITTED else not_a_tensor(name, item)
        if declared is None:
            most_axes = MAX_HOST_RANK if ON_HOST in source.attributes else MAX_RANK
            if array.dtype not in DTYPES or not 1 <= array.ndim <= most_axes:
                raise ArgumentError(
                    f"`{name}` got an array of dtype {array.dtype} and shape {list(array.shape)}",
                    fix=f"pass 1 to {most_axes} axes of a dtype that the chip has, such as float32 or int32",
                )
            bare = Annotation(TensorType, array.shape, DTYPES[array.dtype])
            declared = _declared(bare, {axis: s for (param, axis), s in dynamic.items() if param == name})
        assert declared is not None
        try:
            check_tensor(name, declared, array, extents)
        except ArgumentError as mismatch:
            # Upstream never compares a host function's samples with its annotations, and its harness may give them
            # in another order than the call's. Each call is checked.
            if not (are_samples and ON_HOST in source.attributes and annotation and annotation.type):
                raise
            warn(f"{mismatch.cause}; it is compiled as annotated", source.span(source.tree))
        known[name] = declared
    return known


def _missing(name: str) -> ArgumentError:
    return ArgumentError(f"the argument `{name}` is missing", fix="pass it: its annotation does not tell all of it")


def _constexpr(name: str, item: Any) -> Constant:
    def is_plain(part: Any) -> bool:
        if isinstance(part, tuple):
            return all(map(is_plain, part))
        return part is None or (isinstance(part, int | float | str | enum.Enum) and part is not RUNTIME)

    if item is OMITTED:
        raise _missing(name)
    constant = as_constant(item)
    if not is_plain(constant):
        raise ArgumentError(
            f"`{name}` is a pl.constexpr, and got a {type(item).__name__}",
            fix="pass a number, a string, a dtype, an enum member, or a list of those",
        )
    return Constant(constant)


def _scalar(name: str, dtype: DataType | None, item: Any) -> Type | Constant:
    if (item is RUNTIME or item is OMITTED) and dtype:
        return ScalarType(dtype)
    if item is OMITTED or item is RUNTIME:
        raise _missing(name)
    number = number_for(name, dtype, item)
    return Constant(wrapped(number) if dtype else number, ScalarType(dtype) if dtype else type_of(number))


def _declared(annotation: Annotation | None, dynamic: dict[int, DynVar]) -> Type | None:
    if annotation is None or annotation.shape is None:
        return None
    rank = len(annotation.shape)
    shape = [dynamic.get(axis) or dynamic.get(axis - rank) or n for axis, n in enumerate(annotation.shape)]
    shape = [old if isinstance(old, DynVar) else new for old, new in zip(annotation.shape, shape, strict=True)]
    return attrs.evolve(annotation, shape=tuple(shape)).type


def _dynamic_axes(assembly: Assembly, source: Source, seen: dict[Source, Axes]) -> Axes:
    """The axes of its parameters that `bind_dynamic` names, in this function or in one that it passes them to."""
    if source in seen:
        return dict(seen[source])
    found = seen[source] = {}
    for call in _calls(source.tree):
        try:
            if binds_dynamic(call):
                axis, symbol = (assembly.evaluate(source, arg) for arg in call.args)
                if isinstance(symbol, DynVar):
                    found[ast.unparse(call.func.value), axis] = symbol  # type: ignore[attr-defined]
                continue
            callee = isinstance(call.func, ast.Name) and assembly.source_for(assembly.evaluate(source, call.func))
            if callee and not callee.refusal:
                names = {p.arg: getattr(arg, "id", "") for p, arg in zip(callee.parameters, call.args, strict=False)}
                for param, axis in _dynamic_axes(assembly, callee, seen):
                    found.setdefault((names.get(param, ""), axis), DynVar(""))
        except (Error, ValueError, AttributeError, TypeError):
            continue  # the parser reports it, if that line is ever reached
    return found


def _calls(tree: ast.FunctionDef) -> Iterator[ast.Call]:
    """The calls that are a whole statement's value, at any depth."""
    pending: list[Any] = list(tree.body)
    while pending:
        node = pending.pop()
        pending += [*getattr(node, "body", ()), *getattr(node, "orelse", ())]
        if isinstance(call := getattr(node, "value", None), ast.Call):
            yield call
