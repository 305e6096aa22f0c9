"""The table of the ops that `pld` offers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from pypto_core import Composite, OpDef

P = ParamSpec("P")
R = TypeVar("R")

SPELLINGS: dict[str, Composite[..., Any]] = {}
"""By what follows `pld.`."""

_MODULE = "distributed."


class _Distributed(Composite[P, R]):
    """Printed IR reaches it as `pl.distributed.NAME`, and messages call it as users do."""

    def __repr__(self) -> str:
        return f"pld.{self.name.removeprefix(_MODULE)}"


def distributed(
    name: str, *, also: str = "", in_orchestration: OpDef[..., Any] | None = None, **synonyms: str
) -> Callable[[Callable[P, R]], Composite[P, R]]:
    """Define a composite as `pld.<name>`, with more spellings in `also` and more keywords as `synonym="parameter"`."""

    def define(function: Callable[P, R]) -> Composite[P, R]:
        op = _Distributed(function, _MODULE + name, in_orchestration=in_orchestration, synonyms=synonyms, strict=True)
        SPELLINGS.update(dict.fromkeys([name, *also.split()], op))
        return op

    return define
