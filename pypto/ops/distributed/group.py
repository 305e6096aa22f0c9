"""The ranks that make one collective call, and the barriers that they pass."""

from __future__ import annotations

from collections.abc import Callable

from pypto_core import Box, OperandError, Value, describe

from .. import control, scalars
from .. import primitives as prim
from ..kinds import Index
from ..standard import memory


class Group:
    """Emits the start of a collective. `call` says what all ranks must agree on, beside the count of `elements`."""

    def __init__(self, signal: Value, call: str, elements: Index = 0) -> None:
        if len(signal.shape) > 2:
            raise OperandError(
                f"{describe(signal)} cannot be a collective's signal", fix="give it the shape [ranks, 1]"
            )
        self.signal = signal
        self.me = scalars.index(prim.rank_in(signal))
        self.size = scalars.index(prim.rank_count(signal))
        self._barriers = 0
        prim.enter_collective(signal, call, elements)

    def after(self, steps: Index) -> Index:
        """The rank that is so many places further round the ring, or at most `size` places back."""
        place = scalars.apply("add", scalars.apply("add", self.me, self.size), steps)
        return scalars.apply("mod", place, self.size)  # type: ignore[no-any-return]

    def each_other(self, action: Callable[[Index], None]) -> None:
        """Emit a loop over the peers. Each rank starts with its neighbour, so that they do not all go to one."""

        def body(step: Value) -> list[Value]:
            action(self.after(scalars.apply("add", step, 1)))
            return []

        control.repeat(scalars.apply("sub", self.size, 1), (), body)

    def everyone(self, action: Callable[[Index], None]) -> None:
        """As `each_other`, and then for this rank itself."""
        self.each_other(action)
        action(self.me)

    def require_rows(self, tensor: Value, rows: Index, what: str) -> None:
        """Stop the run unless a tensor has enough rows for this many ranks."""
        has_room = scalars.apply("ge", memory.dim(tensor, 0), rows)
        scalars.ensure(has_room, f"{describe(tensor)} is too small for the ranks of its domain", f"give it {what}")

    def _cell(self, rank: Index) -> Box:
        return (rank, 0)[: len(self.signal.shape)]

    def barrier(self) -> None:
        """Wait until every rank is here. A rank adds to its own cell on each peer."""
        if not self._barriers:
            self.require_rows(self.signal, self.size, "one row for each rank")
        self._barriers += 1
        self.each_other(lambda peer: prim.signal_add(self.signal, peer, self._cell(self.me), 1))
        self.each_other(lambda peer: prim.signal_wait(self.signal, self._cell(peer), self._barriers, "ge"))

    def leave(self) -> None:
        """Take back what the peers have added, so that the signal serves the next call. One may have begun that."""
        self.each_other(lambda peer: prim.signal_add(self.signal, self.me, self._cell(peer), -self._barriers))
