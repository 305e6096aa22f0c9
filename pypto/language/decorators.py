"""`@pl.function`, `@pl.program` and `@pl.inline`, which parse at decoration."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from pypto_core import Error, Function, FunctionType, Program, ProgramError, UnsupportedError

from ..ops.enums import Level, Role
from ..ops.function_attributes import COMPILERS_OWN, KERNEL_HELPER, ON_HOST, SUB_WORKER, seen_by_passes
from ..tracebacks import caller_span, user_facing
from .externals import declare_one_core
from .parser.assembly import SOURCES, Assembly
from .source import Source, source_of
from .unsupported import ABOVE_HOST

InlineFunction = Source


def refuse_later(source: Source, why: tuple[str, str]) -> Source:
    """Let the function be defined, and make any use of it an error."""

    def refuse() -> None:
        raise UnsupportedError(f"`{source.name}`: {why[0]}", source.span(source.tree), fix=why[1])

    source.refusal = refuse
    return source


def configure(
    source: Source,
    *,
    type: FunctionType | None = None,
    level: Level | None = None,
    role: Role | None = None,
    attrs: Mapping[str, Any] | None = None,
    auto_scope: bool | None = None,
    graph: str | None = None,
    strict_ssa: bool = False,
    external_source: Any = None,
    compiler_attrs: Mapping[str, Any] | None = None,
) -> Source:
    """Apply a decorator's options. Only printed IR has `compiler_attrs`."""
    if not (
        isinstance(type, FunctionType | None) and isinstance(level, Level | None) and isinstance(role, Role | None)
    ):
        raise ProgramError("type= takes a pl.FunctionType, level= a pl.Level, and role= a pl.Role")
    if not all(isinstance(table, Mapping | None) for table in (attrs, compiler_attrs)) or not isinstance(
        auto_scope, bool | None
    ):
        raise ProgramError("attrs= takes a dict, and auto_scope= True or False")
    if graph is not None and (type not in (None, FunctionType.Graph) or not graph or not isinstance(graph, str)):
        raise ProgramError(
            f"graph={graph!r} names the recording of a Graph function" + (f", and this is {type.name}" if type else ""),
            fix="give graph= a non-empty string, and drop type=",
        )
    source.func_type = FunctionType.Graph if graph else type or FunctionType.Opaque
    source.user_attributes.update(attrs or {})
    if source.printed_format == 1:  # which has one table for the user's and the compiler's
        compiler_attrs = {name: source.user_attributes.pop(name) for name in attrs or () if name in COMPILERS_OWN}
    source.attributes.update({**seen_by_passes(source.user_attributes), **(compiler_attrs or {})})
    if graph:
        source.attributes["graph"] = graph
    if auto_scope is not None and source.func_type.is_kernel:
        raise no_auto_scope()
    if auto_scope is False:
        source.attributes["auto_scope"] = False
    if strict_ssa:
        source.attributes["strict_ssa"] = True
    if level and level.value <= Level.CORE_GROUP.value and not source.func_type.is_kernel:
        source.attributes[KERNEL_HELPER] = True
    if external_source is not None:
        return declare_one_core(source, external_source)
    if level and level.value > Level.HOST.value:
        return refuse_later(source, ABOVE_HOST)
    if level is Level.HOST:
        if source.func_type not in (FunctionType.Opaque, FunctionType.Orchestration):
            raise ProgramError(f"a function of type {source.func_type.name} cannot run on the host", fix="drop type=")
        source.attributes[SUB_WORKER if role is Role.SubWorker else ON_HOST] = True
    elif role is Role.SubWorker and not (source.func_type.is_kernel or KERNEL_HELPER in source.attributes):
        raise ProgramError("a sub-worker runs on the host", fix="add level=pl.Level.HOST")
    if role is Role.Orchestrator and source.func_type.is_kernel:
        raise ProgramError(f"a function of type {source.func_type.name} is no Orchestrator", fix="drop role=")
    return source


def no_auto_scope() -> ProgramError:
    return ProgramError(
        "auto_scope has no meaning on a kernel decorator",
        fix="put it on the @pl.jit entry, or on a @pl.jit.inline helper",
        code="scope",
    )


def configured(source: Source, options: Mapping[str, Any]) -> Source:
    """`configure`, for options that a user wrote."""
    known = list(inspect.signature(configure).parameters)[1:]
    if unknown := [name for name in options if name not in known]:
        raise ProgramError(f"this decorator has no option {unknown[0]}=", fix=f"use any of: {', '.join(known[:-1])}")
    return configure(source, **options)


def standalone(source: Source) -> Function | Source:
    """Parse a function outside a program. One that leaves types open is parsed only where it is called."""
    source.frozen = {}
    try:
        functions = Assembly().declare([source])
    except UnsupportedError as refusal:
        return source if source.refusal else refuse_later(source, (refusal.cause, refusal.fix))
    for parsed in functions:
        SOURCES[parsed] = source
    return functions[0] if functions else source


@user_facing
def function(func: Any = None, **options: Any) -> Any:
    """Parse a function, or mark a method of a `@pl.program`. Options: type, graph, auto_scope, attrs, level, role."""
    span = caller_span()

    @user_facing
    def decorate(target: Any) -> Any:
        try:
            source = configured(source_of(target), options)
        except Error as error:
            raise error.at(span) from None
        is_method = target.__code__.co_varnames[: min(1, target.__code__.co_argcount)] == ("self",)
        return source if is_method else standalone(source)

    return decorate if func is None else decorate(func)


def inline(func: Any) -> InlineFunction:
    """A helper that is spliced into each call."""
    return source_of(func, func_type=FunctionType.Inline)


def assemble(name: str, methods: dict[str, Source]) -> Program:
    for source in methods.values():
        source.siblings, source.frozen = methods, {}
    assembly = Assembly()
    assembly.declare(list(methods.values()))
    return assembly.program(name)


class _RefusedProgram:
    """A program that uses what is not offered. Its module imports, and any use of it raises the reason."""

    def __init__(self, refusal: Error) -> None:
        self.refusal = refusal

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "pytestmark":
            raise AttributeError(name)
        raise self.refusal


@user_facing
def program(cls: Any = None, *, strict_ssa: bool = False) -> Any:
    """Turn a class of `@pl.function` methods into an `ir.Program`."""
    if cls is None:
        return lambda target: program(target, strict_ssa=strict_ssa)
    methods = {name: item for name, item in vars(cls).items() if isinstance(item, Source)}
    functions = {name: item for name, item in vars(cls).items() if isinstance(item, Function)}
    methods |= {name: SOURCES[item] for name, item in functions.items() if SUB_WORKER in item.attributes}
    strays = [name for name in functions if name not in methods]
    if not methods or strays:
        cause = f"`{strays[0]}` does not take `self`" if strays else f"`{cls.__name__}` has no functions"
        raise ProgramError(cause, caller_span(), fix="write each as `@pl.function def name(self, ...)`")
    for source in methods.values() if strict_ssa else ():
        source.attributes["strict_ssa"] = True
    try:
        return assemble(cls.__name__, methods)
    except UnsupportedError as refusal:
        return _RefusedProgram(refusal)
