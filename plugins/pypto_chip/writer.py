"""Machine code under construction."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from pypto.ops.chips import BLOCK_BYTES, Chip
from pypto_core import Span, UnsupportedError
from pypto_machine import code
from pypto_machine.code import Buffer, Code, GlobalRef, TileRef
from pypto_machine.isa import table
from pypto_machine.scalars import Calc, Expr, Facts, Var, calc, every, facts, is_float, positive
from pypto_machine.units import round_up
from pypto_machine.verifier import refusals

_Result = TypeVar("_Result")
Fragment = list[Any]
"""Statements, and nested fragments that keep a place for statements yet to come."""


def finished(fragment: Fragment) -> Code:
    return tuple(s for item in fragment for s in (finished(item) if isinstance(item, list) else (item,)))


def no_instruction(what: str, fix: str) -> UnsupportedError:
    return UnsupportedError(f"the chip has no instruction for {what}", fix=fix, code="no-instruction")


def index_facts(start: Expr, stop: Expr, step: Expr) -> Facts:
    first, last, stride = facts(start), facts(stop), facts(step)
    divisor = facts(Calc("add", (start, step))).divisor
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and step:
        trips = range(start, stop, step) or [start]
        return Facts(min(trips[0], trips[-1]), max(trips[0], trips[-1]), divisor)
    return Facts(first.low, max(first.low, last.high - 1), divisor) if stride.low > 0 else Facts(divisor=divisor)


class Writer:
    """Appends statements to the open fragment. Control flow whose condition is known folds away."""

    def __init__(self, chip: Chip, *, substitutes: bool = True, pads_to_squares: bool = False) -> None:
        self.chip = chip
        self.substitutes = substitutes
        """Whether what the chip has no instruction for is done in another way. The checker wants to see the lack."""
        self.pads_to_squares = pads_to_squares
        """Whether a product of bytes has a multiple of 32 rows, and not only of 16."""
        self.fragment: Fragment = []
        self.span: Span | None = None
        self.name = ""
        """The user's name for what is being made."""

    def emit(
        self,
        name: str,
        target: TileRef | GlobalRef | Var | None,
        *sources: code.Operand,
        mode: str = "",
        scratch: TileRef | None = None,
    ) -> None:
        self.fragment.append(table.instruction(name, target, sources, self.span, mode, scratch))

    def first_legal(self, direct: Callable[[], _Result], *substitutes: Callable[[], _Result]) -> _Result:
        """Emit the first of these ways for which the chip has all instructions.

        If there is none, emit the direct one, so that the refusal names what the program asked for.
        """
        for way in (direct, *substitutes) if self.substitutes else ():
            with self.into([]) as trial:
                try:
                    result = way()
                except UnsupportedError:
                    continue
            if not any(any(refusals(each, self.chip)) for each in code.instructions(finished(trial))):
                self.fragment += trial
                return result
        return direct()

    def buffer(self, space: str, size: int, *, role: str = "", copy_of: Buffer | None = None) -> Buffer:
        made = Buffer(" ".join(filter(None, [self.name, role])), space, round_up(size, BLOCK_BYTES), self.span)
        self.fragment.append(code.Begin(made, copy_of, self.span))
        return made

    def let(self, name: str, value: Expr) -> Expr:
        if not isinstance(value, Calc):
            return value
        variable = Var(name, is_float(value), facts(value))
        self.fragment.append(code.Assign(variable, value))
        return variable

    def require(self, condition: Expr, message: str) -> None:
        if isinstance(condition, Var | Calc) or not condition:
            self.emit("require", None, condition, mode=message)

    def require_inside(
        self, name: str, place: Sequence[Expr], shape: Sequence[Expr], extent: Sequence[Expr] = ()
    ) -> None:
        """An index, or the start of a box that is not empty, stops the run if it is outside."""
        bounds = [(calc("lt", -1, at), calc("lt", at, size)) for at, size in zip(place, shape, strict=True)]
        inside, is_empty = every(test for pair in bounds for test in pair), calc("eq", positive(*extent), 0)
        if inside != 1 and is_empty != 1:
            holds = inside if is_empty == 0 else calc("or", is_empty, inside)
            self.require(holds, f"this position is out of bounds for {f'`{name}`' if name else 'the operand'}")

    @contextlib.contextmanager
    def into(self, fragment: Fragment) -> Iterator[Fragment]:
        outer, self.fragment = self.fragment, fragment
        try:
            yield fragment
        finally:
            self.fragment = outer

    @contextlib.contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self.into([]) as body:
            yield
        self.choose(condition, body, [])

    @contextlib.contextmanager
    def either(self, condition: Expr) -> Iterator[tuple[Any, Any]]:
        """Gives a context for each arm."""
        then: Fragment = []
        otherwise: Fragment = []
        yield self.into(then), self.into(otherwise)
        self.choose(condition, then, otherwise)

    def choose(self, condition: Expr, then: Fragment, otherwise: Fragment) -> None:
        if isinstance(condition, Var | Calc):
            self.fragment.append(code.If(condition, finished(then), finished(otherwise)))
        else:
            self.fragment += then if condition else otherwise

    @contextlib.contextmanager
    def loop(self, name: str, stop: Expr, step: int = 1, stages: int = 1) -> Iterator[Expr]:
        if isinstance(stop, int) and 0 < stop <= step:
            yield 0
            return
        index = Var(name, facts=index_facts(0, stop, step))
        with self.into([]) as body:
            yield index
        self.fragment.append(code.Loop(index, 0, stop, step, finished(body), stages))

    @contextlib.contextmanager
    def loops(self, counts: Sequence[Expr]) -> Iterator[list[Expr]]:
        with contextlib.ExitStack() as nest:
            yield [nest.enter_context(self.loop("plane", count)) for count in counts]
