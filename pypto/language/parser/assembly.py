"""Puts a program together: each function is parsed once for each way in which it is called."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Hashable, Mapping
from typing import Any

import attrs

from pypto_core import (
    DYNAMIC,
    Aliases,
    Builder,
    DataType,
    Function,
    FunctionType,
    OperandError,
    ParamDirection,
    Program,
    ProgramError,
    ScalarType,
    TensorLayout,
    TensorType,
    TileType,
    Type,
    Value,
    describe,
    is_operand,
    type_of,
    values_in,
)

from ...ops import control
from ...ops.function_attributes import FIXED, KERNEL_HELPER
from ...ops.primitives.arithmetic import cast_number
from ...ops.primitives.views import is_mx
from ...ops.standard import shapes
from ..annotations import Annotation, DynVar, annotation_of
from ..source import Source
from .captures import Captures, identity_of
from .desugar import RESULT, Desugarer
from .liveness import Liveness
from .merging import Unusable, coerced
from .scopes import Scopes

MAX_CALL_DEPTH = 32

SOURCES: weakref.WeakKeyDictionary[Function, Source] = weakref.WeakKeyDictionary()
"""Where each stand-alone `@pl.function` came from, so that a program can call it."""


class UnwrittenOutputError(ProgramError, RuntimeError):
    """An `Out` parameter was rebound and never written. Upstream calls this `PartialCodegenError`."""

    code = "unwritten-output"


@attrs.frozen
class Constant:
    """An argument whose value is parsed into the function. With a `type`, it is a parameter all the same."""

    value: Any = attrs.field(eq=identity_of)
    type: Type | None = None


@attrs.frozen
class Version:
    """One parse of a function."""

    function: Function
    passed: list[str]
    """The source's names of its parameters."""
    updated: list[str]
    """The tile parameters that it changes in place. Their new values follow its own results."""


def same_dtype(a: DataType, b: DataType) -> bool:
    return a is b or {a, b} == {DataType.INDEX, DataType.INT64}


def _holds(dtype: DataType, number: int | float) -> bool:
    """Signed or unsigned, since programs write bit patterns either way."""
    return -(1 << dtype.bits - 1) <= number < 1 << dtype.bits and not number % 1


def _serves(declared: Type, actual: Type) -> bool:
    """Whether code for the declared type is right for the actual one."""
    if not (isinstance(declared, TensorType) and isinstance(actual, TensorType)):
        return declared == actual
    return (
        len(declared.shape) == len(actual.shape)
        and all(m == n or DYNAMIC in (m, n) for m, n in zip(declared.shape, actual.shape, strict=True))
        and (actual.layout is not TensorLayout.DN or declared.layout is TensorLayout.DN)
        and (declared.ragged or not actual.ragged)
    )


class Assembly:
    def __init__(self) -> None:
        self.captures = Captures()
        self.functions: dict[str, Function] = {}
        self._versions: dict[Any, Version] = {}
        self._annotations: dict[Source, dict[str, Annotation | None]] = {}
        self._names: dict[str, Hashable] = {}
        self._open: list[Source] = []
        self._graph_keys: dict[str, Source] = {}

    @staticmethod
    def source_for(item: Any) -> Source | None:
        if isinstance(item, Function):
            return SOURCES.get(item)
        found = item if isinstance(item, Source) else getattr(type(item), "is_pypto_function", False) and item.source
        return found or None

    def annotations(self, source: Source) -> dict[str, Annotation | None]:
        if source not in self._annotations:
            if source.refusal:
                source.refusal()
            reader = Scopes(source, self.captures, self)
            with Builder(isolated=True):
                self._annotations[source] = {
                    parameter.arg: annotation_of(reader.annotation(parameter.annotation))
                    if parameter.annotation
                    else None
                    for parameter in source.parameters
                }
        return self._annotations[source]

    def evaluate(self, source: Source, node: Any) -> Any:
        """A constant expression of the function's, outside its body."""
        with Builder(isolated=True):
            return Scopes(source, self.captures, self).annotation(node)

    def defaults(self, source: Source) -> dict[str, Any]:
        """Python has evaluated them at the `def`, and their names may mean something else by now."""
        if source.function is None or not source.defaults:
            return {name: self.evaluate(source, node) for name, node in source.defaults.items()}
        parameters, reader = inspect.signature(source.function).parameters, Scopes(source, self.captures, self)
        return {
            name: reader.capture((source, "default", name), functools.partial(getattr, parameters[name], "default"))
            for name in source.defaults
        }

    def declared_types(self, source: Source) -> dict[str, Type] | None:
        """The parameters' types, if the annotations give all of them."""
        types = {name: annotation and annotation.type for name, annotation in self.annotations(source).items()}
        return {name: type_ for name, type_ in types.items() if type_} if all(types.values()) else None

    def declare(self, sources: list[Source]) -> list[Function]:
        """Parse functions as they are annotated. One that leaves types open is parsed only where it is called."""
        declared = [(source, types) for source in sources if (types := self.declared_types(source)) is not None]
        for source, types in declared:
            self._names[source.name] = self._key(source, types, self._is_kernel_code(source, False))
        return [self.parse(source, types).function for source, types in declared]

    def specialize(self, source: Source, args: Mapping[str, Any], in_kernel: bool) -> Version:
        """The version of a function for one call."""
        annotations = self.annotations(source)
        launched = source.func_type.is_kernel and not in_kernel
        known = {name: self._parameter(source, name, arg, annotations[name], launched) for name, arg in args.items()}
        literals = {
            name: Constant(arg if type(arg) is bool else cast_number(arg, type_.dtype))
            for name, arg in args.items()
            if type(arg) in (int, float, bool) and isinstance(type_ := known[name], ScalarType)
        }
        if source.func_type is FunctionType.Inline and source.trusted:
            return self.parse(source, known | literals, in_kernel)
        try:
            return self.parse(source, known, in_kernel)
        except OperandError:
            if not literals:
                raise
        return self.parse(source, known | literals, in_kernel)  # a scalar argument may be part of a tile's shape

    def _parameter(
        self, source: Source, name: str, arg: Any, annotation: Annotation | None, launched: bool
    ) -> Type | Constant:
        if arg is None and annotation and annotation.dtype is DataType.TASK_ID and annotation.kind is ScalarType:
            return control.TASK_ID
        if not is_operand(arg):
            if values_in(arg) or (annotation and annotation.kind is not ScalarType and arg is not None):
                raise OperandError(f"`{source.name}` cannot take {describe(arg)} as `{name}`", fix="pass one value")
            return Constant(arg)
        actual = type_of(arg)
        if annotation is None:
            return actual
        is_scalar = isinstance(actual, ScalarType)
        wrong_dtype = annotation.dtype and not is_scalar and not same_dtype(annotation.dtype, actual.dtype)
        if is_scalar != (annotation.kind is ScalarType) or wrong_dtype:
            raise OperandError(
                f"`{source.name}` declares `{name}` as {annotation.type or annotation.kind.__name__[:-4]}, "
                f"and got {describe(arg)}",
                fix="pass what it declares, or change the annotation",
            )
        declared = annotation.type
        if declared and declared.dtype.is_integer and not isinstance(arg, Value) and not _holds(declared.dtype, arg):
            raise OperandError(
                f"`{source.name}` declares `{name}` as {declared.dtype}, which cannot hold {arg}",
                fix="widen the annotation, or convert the number first",
            )
        if declared and (is_scalar or (launched and not source.is_jit and _serves(declared, actual))):
            return declared
        if declared and launched and isinstance(actual, TensorType) and len(declared.shape) == len(actual.shape):
            shape = tuple(n if n != DYNAMIC else m for m, n in zip(declared.shape, actual.shape, strict=True))
            return attrs.evolve(actual, shape=shape, layout=annotation.layout if is_mx(declared) else actual.layout)
        if declared and is_mx(declared) and annotation.layout is not getattr(actual, "layout", None):
            raise OperandError(
                f"`{source.name}` declares `{name}` as {annotation.layout.name}, and {describe(arg)} is not",
                fix="give the caller's tensor that layout too",
            )
        return actual

    def _is_kernel_code(self, source: Source, called_from_kernel: bool) -> bool:
        return called_from_kernel or source.func_type.is_kernel or bool(source.attributes.get(KERNEL_HELPER))

    @staticmethod
    def _key(source: Source, known: Mapping[str, Type | Constant], in_kernel: bool) -> Hashable:
        return source, tuple(known.values()), in_kernel

    def parse(self, source: Source, known: Mapping[str, Type | Constant], called_from_kernel: bool = False) -> Version:
        in_kernel = self._is_kernel_code(source, called_from_kernel)
        key = self._key(source, known, in_kernel)
        if key not in self._versions:
            if source in self._open or len(self._open) >= MAX_CALL_DEPTH:
                chain = " -> ".join(caller.name for caller in (*self._open, source))
                raise ProgramError(
                    f"calls cannot recurse, or nest deeper than {MAX_CALL_DEPTH}: {chain}", fix="use a loop"
                )
            self._claim_graph_key(source)
            self._open.append(source)
            try:
                version = self._parse_body(source, known, in_kernel, self._name_for(source, key))
            except RecursionError:
                raise ProgramError("this function nests too deeply", source.span(source.tree), fix="split it") from None
            finally:
                self._open.pop()
            self._versions[key] = version
            self.functions[version.function.name] = version.function
        return self._versions[key]

    def _claim_graph_key(self, source: Source) -> None:
        """A function's name is its default key. Namesakes that state no key are told apart, as all functions are."""
        if source.func_type is not FunctionType.Graph:
            return
        key = source.attributes.get("graph", source.name)
        first = self._graph_keys.setdefault(key, source)
        if first is not source and "graph" in {*first.attributes, *source.attributes}:
            raise ProgramError(
                f"the Graph functions `{first.name}` and `{source.name}` both have the key {key!r}",
                source.span(source.tree),
                related=[(first.span(first.tree), "this is the other one")],
                fix="the key names the recording: give each its own",
                code="graph",
            )

    def _name_for(self, source: Source, key: Hashable) -> str:
        name, number = source.name, 0
        while self._names.setdefault(name, key) != key:
            name = f"{source.name}_{(number := number + 1)}"
        return name

    def _parse_body(self, source: Source, known: Mapping[str, Type | Constant], in_kernel: bool, name: str) -> Version:
        parser, annotations = Scopes(source, self.captures, self), self.annotations(source)
        params: dict[str, Value] = {}
        for param, what in known.items():
            if type_ := what.type if isinstance(what, Constant) else what:
                params[param] = Value(type_, param)
            parser.variables[param] = what.value if isinstance(what, Constant) else params[param]
        directions = {param: getattr(annotations[param], "direction", ParamDirection.In) for param in params}
        tiles = [param for param, value in params.items() if isinstance(value.type, TileType)]
        body = Desugarer(source).function()
        parser.liveness, parser.carry_types = Liveness(body, {RESULT, *tiles}), {}
        parser.outputs = {p: params[p] for p, direction in directions.items() if direction is not ParamDirection.In}
        parser.rebound, parser.in_kernel = {}, in_kernel
        span = source.span(source.tree)
        with Builder(span, isolated=True) as builder, parser.at(source.tree):
            for param, value in params.items():
                self._bind_annotation(parser, param, value, annotations[param])
            parser.run(body)
            updated = [param for param in tiles if param in parser.updated]
            results = [*self._results(parser.variables.get(RESULT)), *(parser.variables[param] for param in updated)]
            results = [coerced(item, control.TASK_ID) if item is None else item for item in results]
            if wrong := [item for item in results if not is_operand(item)]:
                raise (
                    wrong[0].error
                    if isinstance(wrong[0], Unusable)
                    else ProgramError(f"{describe(wrong[0])} cannot be returned")
                )
        block = builder.block(params.values(), results)
        self._check_outputs(parser, block)
        attributes = parser.attributes
        if "graph" in attributes:
            attributes["graph"] += name.removeprefix(source.name)  # each version has its own recording
        if in_kernel and not source.func_type.is_kernel:
            attributes[KERNEL_HELPER] = True
        if fixed := tuple((n, known[p].value) for n, p in enumerate(params) if isinstance(known[p], Constant)):  # type: ignore[union-attr]
            attributes[FIXED] = fixed
        function = Function(
            name, source.func_type, block, tuple(directions.values()), attributes, span, parser.user_attributes
        )
        return Version(function, list(params), updated)

    @staticmethod
    def _bind_annotation(parser: Scopes, name: str, value: Value, annotation: Annotation | None) -> None:
        if not (annotation and annotation.shape and value.is_tensor and len(annotation.shape) == len(value.shape)):
            return
        for axis, extent in enumerate(annotation.shape):
            if isinstance(extent, DynVar) and extent.name:
                parser.dimensions.setdefault(extent.name, (value, axis))
        box = annotation.valid_shape
        if box and box != value.shape and all(isinstance(n, int) for n in box) and DYNAMIC not in value.shape:
            parser.variables[name] = shapes.slice_view(value, value.shape, (0,) * len(box), box)

    @staticmethod
    def _results(returned: Any) -> list[Any]:
        return [] if returned is None else list(returned) if isinstance(returned, tuple) else [returned]

    @staticmethod
    def _check_outputs(parser: Scopes, block: Any) -> None:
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

    def program(self, name: str, entry: Function | None = None) -> Program:
        """Without `entry`, it is the one function that nothing calls and that is not a kernel or a helper."""
        called = {
            op["callee"] for f in self.functions.values() for op in f.body.walk() if op.definition is control.call
        }
        kinds = (FunctionType.Orchestration, FunctionType.Opaque)
        sources = {version.function.name: key[0] for key, version in self._versions.items()}
        in_use = {sources[name] for name in called}
        roots = [f for f in self.functions.values() if f.name not in called and f.func_type in kinds]
        for superseded in [f for f in roots if sources.get(f.name) in in_use]:  # every call needed another version
            roots.remove(superseded)
            del self.functions[superseded.name]
        for narrower in (lambda f: f.func_type is FunctionType.Orchestration, lambda f: f.name == "main"):
            roots = list(filter(narrower, roots)) or roots
        entry = entry or (roots[0] if len(roots) == 1 else None)
        return Program(name, dict(self.functions), entry.name if entry else "")
