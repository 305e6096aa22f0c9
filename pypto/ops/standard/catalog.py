"""The table of the ops that `pl` offers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from pypto_core import Composite, OpDef
from pypto_core.definitions import UpdateKind

P = ParamSpec("P")
R = TypeVar("R")

SPELLINGS: dict[str, Composite[..., Any]] = {}
"""By what follows `pl.`. A name without a namespace also stands under `pl.tile` and `pl.tensor`."""

# Upstream names an op's first parameter differently in each namespace.
_FIRST_PARAMETER = ("input", "tile", "tensor", "value", "src", "data", "lhs", "src0", "x")


def standard(
    name: str = "",
    *,
    also: str = "",
    updates: str = "",
    update_kind: UpdateKind = "statement",
    slices: tuple[str, ...] = (),
    implied: tuple[str, ...] = (),
    in_orchestration: OpDef[..., Any] | None = None,
    enum_words: Mapping[Any, str] | None = None,
    **synonyms: str,
) -> Callable[[Callable[P, R]], Composite[P, R]]:
    """Define a composite as `pl.<name>`, with more spellings in `also` and more keywords as `synonym="parameter"`."""

    def define(function: Callable[P, R]) -> Composite[P, R]:
        code = function.__code__
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        first = {word: parameters[0] for word in _FIRST_PARAMETER if parameters and word not in parameters}
        op = Composite(
            function,
            name or function.__name__.rstrip("_"),
            updates=updates,
            update_kind=update_kind,
            slices=slices,
            implied=implied,
            in_orchestration=in_orchestration,
            synonyms=first | synonyms,
            enum_words=enum_words,
            strict=True,
        )
        SPELLINGS.update(dict.fromkeys([op.name, *also.split()], op))
        return op

    return define


def family(name: str, doc: str, function: Callable[P, R], *, also: str = "", **synonyms: str) -> Composite[P, R]:
    """Define one of several ops that are made by the same factory."""
    function.__doc__ = doc
    options: dict[str, Any] = {"also": also, **synonyms}
    return standard(name, **options)(function)
