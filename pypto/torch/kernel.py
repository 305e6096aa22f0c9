"""A jit function as PyTorch's dispatcher sees it: parameters that it reads or writes, and those that it returns."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch

from pypto_core import Aliases, DataType, Function, ParamDirection, ProgramError, ScalarType, TensorType, Value

from ..host.compiled_program import CompiledProgram
from ..host.tensors import ArgumentError
from ..jit import JITFunction
from ..jit.builds import MAX_BUILDS
from ..language.annotations import Annotation
from ..language.parser.assembly import Assembly
from .defaults import OpConfig


class Kernel:
    """A jit function, with its constants and its config. It takes those of `constants` that it has parameters for."""

    def __init__(self, function: JITFunction, constants: Mapping[str, Any], config: OpConfig) -> None:
        if not isinstance(function, JITFunction):
            raise ArgumentError(f"a {type(function).__name__} cannot be registered", fix="pass a @pl.jit function")
        self.function, self.name, self._config = function, function.source.name, config
        self.span = function.source.span(function.source.tree)
        self.params: dict[str, Annotation] = {}
        """Those that the op takes at run time."""
        self.constants: dict[str, Any] = {}
        assembly = Assembly()
        values = {**assembly.defaults(function.source), **constants}
        for name, annotation in assembly.annotations(function.source).items():
            if annotation is None or annotation.kind not in (TensorType, ScalarType):
                raise self.error(f"needs the type of `{name}`", "annotate it as a pl.Tensor, pl.Scalar or pl.constexpr")
            if not annotation.is_constexpr:
                self.params[name] = annotation
            elif name in values:
                self.constants[name] = values[name]
            else:
                raise self.error(f"needs a value for `{name}`", f"register it with constexpr={{{name!r}: ...}}")
        self.written = [name for name, param in self.params.items() if param.direction is not ParamDirection.In]
        if not self.written:
            raise self.error("needs an output", "annotate each tensor that it writes as pl.Out or pl.InOut")
        self.returned = self._returned()
        self._checked: set[Hashable] = set()

    def error(self, problem: str, fix: str) -> ProgramError:
        return ProgramError(f"as an op of PyTorch's, `{self.name}` {problem}", self.span, fix=fix)

    def _returned(self) -> list[str]:
        """The parameters that it returns, in order. Without shapes there is no IR yet, so a call checks this."""
        last = self.function.source.tree.body[-1]
        if not isinstance(last, ast.Return) or last.value is None:
            return []
        parts = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
        names = list(map(ast.unparse, parts))
        if all(name in self.written for name in names):
            return names
        if all(param.type for param in self.params.values()):
            names = _origins(self.function.parse(**self.constants).entry)
        elif len(names) == len(self.written) == 1:
            return self.written
        if not all(name in self.written for name in names):
            raise self.error("can return only its outputs", f"end it with `return {', '.join(self.written)}`")
        return names

    def schema(self, returned: Sequence[str] = ()) -> str:
        types = {name: _schema_type(name, param) for name, param in self.params.items()}
        params = ", ".join(f"{type_} {name}" for name, type_ in types.items())
        return f"({params}) -> ({', '.join(types[name] for name in returned)})"

    def run(self, *args: Any) -> None:
        named = {**dict(zip(self.params, args, strict=True)), **self.constants}
        full, config = [named[name] for name in self.function.param_names], self._config.current()
        outline = tuple((arg.shape, arg.dtype) for arg in args if isinstance(arg, torch.Tensor))
        if outline not in self._checked:
            self._check_schema(self.function.compile(*full, config=config))
            if len(self._checked) >= MAX_BUILDS:
                self._checked.clear()
            self._checked.add(outline)
        self.function(*full, config=config)

    def _check_schema(self, compiled: CompiledProgram) -> None:
        """`torch.compile` trusts the schema, so a write that it does not state would be lost or misplaced."""
        signature = compiled._signature
        for param, is_written in zip(signature.params, signature.writes, strict=True):
            if is_written and param.name not in self.written:
                raise self.error(f"must declare that it writes `{param.name}`", "annotate that as pl.Out or pl.InOut")
        origins = _origins(signature.entry)
        if self.returned and origins != self.returned:
            problem = f"returns {', '.join(origins)} under the names {', '.join(self.returned)}"
            raise self.error(problem, "return each output under its own name")


def _origins(entry: Function) -> list[str]:
    """For each result, the tensor that it is."""
    aliases = Aliases(entry.body)
    roots = [aliases.roots(result) if isinstance(result, Value) else () for result in entry.body.results]
    return [" or ".join(root.name for root in group) for group in roots]


def _schema_type(name: str, param: Annotation) -> str:
    if param.kind is TensorType:
        return "Tensor" if param.direction is ParamDirection.In else f"Tensor(of_{name}!)"
    if param.dtype is None:
        return "Scalar"
    if param.dtype is DataType.BOOL:
        return "bool"
    return "float" if param.dtype.is_float else "SymInt"
