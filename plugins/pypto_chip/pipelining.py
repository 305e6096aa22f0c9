"""Multi-buffering: a staged loop is unrolled, and each copy of its body moves its data through buffers of its own.

The pipes run ahead of one another, so once the addresses differ, one iteration loads while another computes.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import attrs

from pypto_core.forking import cached_property
from pypto_machine.code import Buffer, Code, If, Instruction, Loop, Statement, bodies, walk, with_bodies
from pypto_machine.scalars import calc

from .liveness import BufferLiveness, buffers_of
from .renaming import renamed
from .unrolling import Unrolling, rises

MOVING_PIPES = ("MTE1", "MTE2", "MTE3")


def _is_staged(statement: Statement) -> bool:
    return isinstance(statement, Loop) and statement.stages > 1 and rises(statement)


def most_stages(code: Code) -> int:
    return max((statement.stages for statement in walk(code) if isinstance(statement, Loop)), default=1)


def _moved(code: Code) -> Iterator[Buffer]:
    """The buffers that a transfer fills or empties, but for those of a staged loop inside."""
    for statement in code:
        if isinstance(statement, Instruction) and statement.pipe in MOVING_PIPES:
            yield statement.tiles[0].buffer
        elif not _is_staged(statement):
            for body in bodies(statement):
                yield from _moved(body)


class Staging:
    """`code` has its staged loops unrolled. `depths` is the most copies that a buffer may have, by space."""

    def __init__(self, code: Code, depths: Mapping[str, int]) -> None:
        self._original, self._depths = code, depths
        self.apart: list[tuple[Buffer, list[Buffer]]] = []
        """Each copy, with all that its loop touches: sharing an address with any of that would make it wait."""
        self.code = self._block(code)

    @cached_property
    def _live(self) -> BufferLiveness:
        return BufferLiveness(self._original)

    def _block(self, code: Code) -> Code:
        statements: list[Statement] = []
        for s in code:
            statements += self._loop(s) if isinstance(s, Loop) and _is_staged(s) else [with_bodies(s, self._block)]
        return tuple(statements)

    def _loop(self, loop: Loop) -> Code:
        body, carried = self._block(loop.body), self._live.before[loop]
        own = [buffer for buffer in dict.fromkeys(_moved(loop.body)) if not carried & self._live.bits([buffer])]
        unrolling = Unrolling(loop)
        most = min(loop.stages, unrolling.trips or loop.stages)
        depths = {buffer: min(self._depths[buffer.space], most) for buffer in own}
        copies = {b: [b, *(attrs.evolve(b) for _ in range(depth - 1))] for b, depth in depths.items() if depth > 1}
        if not copies:
            return (attrs.evolve(loop, body=body),)
        count = max(depths.values())

        def turn(n: int) -> Code:
            return renamed(body, {buffer: made[n % len(made)] for buffer, made in copies.items()})

        if unrolling.trips is None:
            group = list(unrolling.in_group(0, turn(0)))
            for n in range(1, count):
                group.append(If(calc("lt", unrolling.index(n), loop.stop), unrolling.in_group(n, turn(n))))
            code: Code = (unrolling.over_groups(count, tuple(group), loop.stop),)
        else:
            code = unrolling.of_known_trips(count, turn)
        touched = dict.fromkeys(buffer for statement in walk(code) for buffer in buffers_of(statement))
        self.apart += [(copy, list(touched)) for made in copies.values() for copy in made if copy in touched]
        return code
