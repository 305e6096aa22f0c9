"""Rules for the `ascend` backend. docs/ascend.md has an example."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

from pypto_core import Operand, Rule

__all__ = ["AscendRule", "Expansion"]


@attrs.frozen(eq=False)
class AscendRule(Rule):
    """Any rule of the `ascend` backend for an op in a kernel. Return an `Expansion` from the hook `pypto_rules`."""

    backend = "ascend"
    place = "in a kernel"


@attrs.frozen(eq=False)
class Expansion(AscendRule):
    """A primitive that the chip computes from other ops.

    `expand` is written like a composite: it takes the op's arguments by name, calls other ops, and returns what stands
    for the op's results, in their types. Its tiles are valid throughout. To refuse, it raises an `UnsupportedError`.
    """

    expand: Callable[..., Operand | Sequence[Operand] | None]
