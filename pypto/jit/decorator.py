"""The `pl.jit` family of decorators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

from pypto_core import Error, FunctionType, ProgramError

from ..language.decorators import configured, no_auto_scope
from ..language.externals import declare_external
from ..language.source import Source, source_of
from ..ops.enums import Level
from ..tracebacks import caller_span, trimmed
from .function import JITFunction


class _Decorator:
    """Works bare, and called with options."""

    def __init__(self, func_type: FunctionType, options: tuple[str, ...]) -> None:
        self._func_type, self._options = func_type, options

    @overload
    def __call__(self, func: Callable[..., Any], /, **options: Any) -> JITFunction: ...

    @overload
    def __call__(self, func: str | None = None, /, **options: Any) -> Callable[[Callable[..., Any]], JITFunction]: ...

    def __call__(self, func: Any = None, /, **options: Any) -> Any:
        span = caller_span()

        def decorate(target: Any) -> JITFunction:
            source = source_of(target, is_jit=True)
            try:
                return JITFunction(target, self._configured(source, options))
            except Error as error:
                raise trimmed(error.at(span)) from None

        if self._func_type is FunctionType.Graph and (
            key := func if isinstance(func, str) else options.pop("key", None)
        ):
            func, options["graph"] = None if isinstance(func, str) else func, key
        for name in options.keys() - self._options:
            fix = f"it takes {', '.join(f'{known}=' for known in self._options) or 'none'}"
            problem = (
                no_auto_scope() if name == "auto_scope" else ProgramError(f"this decorator has no {name}=", fix=fix)
            )
            raise problem.at(span)
        return decorate if func is None else decorate(func)

    def _configured(self, source: Source, options: dict[str, Any]) -> Source:
        return configured(source, {"type": self._func_type, **options})


class _Extern(_Decorator):
    """Marks the signature of a kernel that is written in C++."""

    def _configured(self, source: Source, options: dict[str, Any]) -> Source:
        return declare_external(super()._configured(source, {}), **options)


class _Host(_Decorator):
    """Marks the host level of a program with several ranks."""

    def _configured(self, source: Source, options: dict[str, Any]) -> Source:
        return super()._configured(source, {"level": Level.HOST, **options})


class _Jit(_Decorator):
    """`@pl.jit` marks an entry. Its attributes mark the functions that an entry may call."""

    incore = _Decorator(FunctionType.InCore, ("level",))
    inline = _Decorator(FunctionType.Inline, ("auto_scope",))
    opaque = _Decorator(FunctionType.Opaque, ())
    graph = _Decorator(FunctionType.Graph, ("auto_scope", "graph"))
    host = _Host(FunctionType.Orchestration, ("auto_scope",))
    extern = _Extern(
        FunctionType.InCore, ("core_type", "source", "aic_source", "aiv_source", "include_dirs", "dual_aiv_dispatch")
    )


jit = _Jit(FunctionType.Orchestration, ("auto_scope",))
