"""Rules that let a plugin's primitive stand in orchestration on `ascend`, which is C++."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import attrs

from pypto_core import DataType, Error, Op, Operand, Rule, Value

__all__ = ["OrchestrationRule", "OrchestrationWriter"]


class OrchestrationWriter(Protocol):
    """What a rule writes with. An integer of any width is an `int64_t`, and a float of any width a `float`."""

    def text(self, operand: Operand) -> str:
        """The C++ for a value or a literal."""

    def cast(self, operand: Operand, dtype: DataType) -> str:
        """The C++ for a scalar, converted as `scalar_cast` does."""

    def line(self, text: str) -> None:
        """Append a statement."""

    def define(self, value: Value, text: str) -> None:
        """Append the definition of one of the op's results."""

    def check(self, failure: Error) -> str:
        """An argument for `pypto::fail(...)`, which ends the run with this error at the op's line."""


@attrs.frozen(eq=False)
class OrchestrationRule(Rule):
    """The C++ for an op outside any kernel: `OrchestrationRule(halve, lambda out, op: f"{out.text(op['x'])} / 2")`."""

    backend = "ascend"
    place = "in orchestration"

    write: Callable[[Any, Op], str | None]
    """Takes an `OrchestrationWriter` and the op. It returns the expression of the op's one result, or else None after
    it has written its statements and defined its results."""
