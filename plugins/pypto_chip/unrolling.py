"""A loop's iterations in groups. A branch that the place of an iteration decides is replaced by its arm."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from pypto_machine.code import Assign, Code, If, Instruction, Loop, Statement, walk
from pypto_machine.scalars import Expr, Facts, Var, add, facts, is_float, variables

from .renaming import substituted


def rises(loop: Loop) -> bool:
    """Whether its step is a positive constant, which unrolling needs."""
    return isinstance(loop.step, int) and loop.step > 0


def assigned(statement: Statement) -> Iterator[Var]:
    """The variables that a statement, or one inside it, gives a value."""
    for inner in walk([statement]):
        if isinstance(inner, Loop):
            yield inner.index
        elif isinstance(inner, Assign | Instruction) and isinstance(inner.target, Var):
            yield inner.target


class Unrolling:
    """Of a loop that `rises`. `first` is the index of a group's first iteration."""

    def __init__(self, loop: Loop) -> None:
        assert isinstance(loop.step, int)
        self._loop, self._step = loop, loop.step
        self.first = Var(f"first_{loop.index.name}", facts=Facts(facts(loop.start).low))
        self.trips: int | None = None
        if isinstance(loop.start, int) and isinstance(loop.stop, int):
            self.trips = len(range(loop.start, loop.stop, loop.step))

    def index(self, n: int) -> Expr:
        """That of the nth iteration of a group."""
        index: Expr = add(self.first, n * self._step)
        return index

    def in_group(self, n: int, body: Code) -> Code:
        return self.iteration(self.index(n), body)

    def iteration(self, index: Expr, body: Code) -> Code:
        return tuple(self._folded((Assign(self._loop.index, index), *body), {}))

    def over_groups(self, count: int, group: Code, stop: Expr, stages: int = 1) -> Loop:
        return Loop(self.first, self._loop.start, stop, count * self._step, group, stages)

    def of_known_trips(self, count: int, turn: Callable[[int], Code]) -> Code:
        """A loop over whole groups, and then the other iterations. `turn` gives the nth body of a group."""
        assert self.trips is not None
        looped = self.trips - self.trips % count if self.trips >= 2 * count else 0
        code: list[Statement] = []
        if looped:
            group = tuple(statement for n in range(count) for statement in self.in_group(n, turn(n)))
            code.append(self.over_groups(count, group, add(self._loop.start, looped * self._step)))
        for n in range(looped, self.trips):
            code += self.iteration(add(self._loop.start, n * self._step), turn(n % count))
        return tuple(code)

    def _folded(self, code: Code, known: dict[Var, Expr]) -> Iterator[Statement]:
        """`known` holds the variables that follow from `first` alone."""
        for statement in code:
            if isinstance(statement, If) and isinstance(holds := substituted(statement.condition, known), int):
                yield from self._folded(statement.then if holds else statement.otherwise, known)
                continue
            value = substituted(statement.value, known) if isinstance(statement, Assign) else None
            for variable in assigned(statement):
                known.pop(variable, None)
            if isinstance(statement, Assign) and value is not None and self._is_simple(value):
                known[statement.target] = value
            yield statement

    def _is_simple(self, value: Expr) -> bool:
        """A number past 64 bits would wrap where it is assigned, and a float would be rounded."""
        return list(variables(value)) in ([], [self.first]) and not is_float(value) and abs(facts(value).low) < 1 << 62
