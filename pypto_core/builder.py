"""Where new ops go. Calling an op appends it to the innermost open builder."""

from __future__ import annotations

import contextvars
from collections.abc import Iterable
from typing import Any

from .errors import ProgramError, Span
from .nodes import Block, Op, Operand, Value

Box = tuple[Value | int, ...]
"""An extent or an offset on each axis."""

_open: contextvars.ContextVar[Builder | None] = contextvars.ContextVar("pypto_builder", default=None)


class Builder:
    """A block under construction: `with Builder() as builder: ...`, then `builder.block()`.

    `valid` maps a tile to its valid box, where that is less than its shape. Composites keep it up as they are
    expanded, and hand boxes to primitives as plain scalars, so no backend has to track them.
    """

    def __init__(self, span: Span | None = None, *, isolated: bool = False) -> None:
        outer = _open.get()
        self.ops: list[Op] = []
        self.span: Span | None = span or (outer.span if outer else None)
        self.valid: dict[Value, Box] = outer.valid if outer and not isolated else {}
        self.expanding: bool = bool(outer and outer.expanding and not isolated)
        """Whether a call to a composite emits its meaning instead of the composite itself."""
        self.whole_ops: frozenset[str] = outer.whole_ops if outer and not isolated else frozenset()
        """The names of the composites that are emitted themselves even so."""
        self.knows_boxes: bool = bool(outer and outer.knows_boxes and not isolated)
        """False while a composite is only being typed: `valid` is then empty, whatever the operands' boxes."""

    def __enter__(self) -> Builder:
        self._token = _open.set(self)
        return self

    def __exit__(self, *_: Any) -> None:
        _open.reset(self._token)

    def emit(self, op: Op) -> Op:
        """Append an op, which becomes the producer of its results: give it values that no other op has."""
        for result in op.results:
            result.producer = op
        self.ops.append(op)
        return op

    def block(self, params: Iterable[Value] = (), results: Iterable[Operand] = ()) -> Block:
        """The ops so far, as a block with these parameters and results."""
        return Block(tuple(params), tuple(self.ops), tuple(results))


def current_builder() -> Builder:
    """The innermost open builder. Outside any, calling an op is a user's mistake."""
    builder = _open.get()
    if builder is None:
        raise ProgramError(
            "an op was called from ordinary Python",
            fix="call it in the body of a function decorated with @pl.jit or @pl.function",
        )
    return builder
