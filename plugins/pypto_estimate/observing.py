"""A kernel's path may depend on a number that it computes. `sim` computes those, and here they are written down."""

from __future__ import annotations

import collections
from collections.abc import Callable, Container, Sequence
from typing import Any

from pypto.ops import primitives as prim
from pypto.ops.kinds import Index, Scalar
from pypto_core import Function, Op, Operand, Rewriter, Span, primitive

Log = collections.defaultdict[tuple[int, Span | None], list[Any]]
"""By block and line: the elements that the running task has read there, in order."""


@primitive(ordered=True)
def observe(note: Any, block: Index, value: Scalar) -> None:
    """Hand a number to the function `note`. It never stands in IR that is printed or stored."""


@observe.means
def _observe(op: Op, note: Callable[..., None], block: int, value: Any) -> None:
    note(block, op.span, value)


class _Observer(Rewriter):
    """Follows each read of an element at one of these lines with an `observe`."""

    def __init__(self, lines: Container[Span | None], log: Log) -> None:
        super().__init__()
        self._lines, self._log = lines, log

    def rewrite(self, op: Op) -> Sequence[Operand]:
        results = self.keep(op)
        if op.definition is prim.get and op.span in self._lines:
            observe(lambda block, span, value: self._log[block, span].append(value), prim.block_idx(), results[0])
        return results


def observed(kernel: Function, lines: Container[Span | None], log: Log) -> Function:
    return _Observer(lines, log).function(kernel)
