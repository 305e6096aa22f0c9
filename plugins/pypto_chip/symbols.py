"""What a kernel's scalars may be, as expressions that can be compared. A loop's carry may be any of several."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto_core import Block, Op, Operand, Value
from pypto_machine.scalars import Calc, Expr, Facts, Var, calc, facts, is_float, variables

from .renaming import substituted
from .writer import index_facts

_MAX_TERMS = 32
"""A longer expression becomes a variable, since each use of a value repeats its terms."""
_MAX_PATHS = 256


def _terms(expr: Expr) -> int:
    return 1 + sum(map(_terms, expr.args)) if isinstance(expr, Calc) else 1


def is_at_most(a: Expr, b: Expr) -> bool:
    """Whether that is sure."""
    if a == b or facts(a).high <= facts(b).low:
        return True
    return isinstance(a, Calc) and a.fn == "min" and any(is_at_most(arg, b) for arg in a.args)


def linear(expr: Expr) -> dict[Expr, int]:
    """An integer as a sum: the factor of each term that is no sum itself. The constant is the factor of 1."""
    if isinstance(expr, int):
        return {1: expr} if expr else {}
    if isinstance(expr, Calc) and expr.fn in ("add", "sub"):
        return combined((1, linear(expr.args[0])), (1 if expr.fn == "add" else -1, linear(expr.args[1])))
    if isinstance(expr, Calc) and expr.fn == "mul":
        for factor, other in (expr.args, expr.args[::-1]):
            if isinstance(factor, int):
                return combined((factor, linear(other)))
    return {expr: 1}


def combined(*parts: tuple[int, Mapping[Expr, int]]) -> dict[Expr, int]:
    """The sum of `linear` forms, each times its factor."""
    total: Counter[Expr] = Counter()
    for factor, form in parts:
        total.update({term: factor * n for term, n in form.items()})
    return {term: n for term, n in total.items() if n}


class Symbols:
    """Each scalar of one kernel in terms of those that arithmetic does not give: parameters, indices, reads."""

    def __init__(self, body: Block) -> None:
        self._expressions: dict[Value, Expr] = {}
        self._constructs: dict[Value, Op] = {}
        self.loops_around: dict[Var | Op, tuple[Op, ...]] = {}
        """Outermost first. A loop is around its own index."""
        self.indices: dict[Var, Op] = {}
        """The loop that each index belongs to."""
        self._define(body, ())

    def of(self, operand: Operand) -> Expr:
        if isinstance(operand, Value):
            return self._expressions[operand]
        return int(operand) if isinstance(operand, bool) else operand

    def varies_in(self, expr: Expr, loop: Op) -> bool:
        """Whether it may differ from one iteration to the next."""
        return any(loop in self.loops_around[variable] for variable in variables(expr))

    def _variable(self, value: Value, loops: tuple[Op, ...], known: Facts) -> Var:
        self._expressions[value] = variable = Var(value.name, value.dtype.is_float, known)
        self.loops_around[variable] = loops
        return variable

    def _define(self, block: Block, loops: tuple[Op, ...]) -> None:
        for param in block.params:
            if param.is_scalar and param not in self._expressions:
                self._variable(param, loops, Facts())
        for op in block.ops:
            self.loops_around[op] = loops
            self._constructs.update(dict.fromkeys(op.feeds, op))
            inner = (*loops, op) if op.is_loop else loops
            if op.definition is control.for_:
                known = index_facts(*(self.of(op[name]) for name in ("start", "stop", "step")))
                self.indices[self._variable(op.index_params[0], inner, known)] = op
            for region in op.regions:
                self._define(region, inner)
            if op.definition is prim.scalar:
                self._expressions[op.result] = expr = calc(op["fn"], *map(self.of, op["args"]))
                if _terms(expr) > _MAX_TERMS or is_float(expr):
                    self._variable(op.result, loops, facts(expr))
            else:
                for result in (result for result in op.results if result.is_scalar):
                    self._variable(result, loops, Facts())

    def trips(self, loop: Op) -> int | None:
        """How often a loop runs, if that is known."""
        if loop.definition is not control.for_:
            return None
        start, stop, step = (self.of(loop[name]) for name in ("start", "stop", "step"))
        reach = linear(calc("sub", stop, start))
        if isinstance(step, int) and step and reach.keys() <= {1}:
            return len(range(0, reach.get(1, 0), step))
        return None

    def outside_of(self, expr: Expr, loop: Op) -> Expr:
        """An upper bound that holds in every iteration of a loop."""
        if not self.varies_in(expr, loop):
            return expr
        high = facts(expr).high
        return high if high == math.inf else int(high)

    def upper_bounds(self, operand: Operand) -> set[Expr]:
        """It is at most the greatest of these. Loops and branches are followed to what they hand on."""
        found: set[Expr] = set()
        start: tuple[Operand, frozenset[Op], frozenset[Op]] = operand, frozenset(), frozenset()
        pending, seen = [start], {start}
        while pending:
            item, crossed, past_first = pending.pop()
            if not isinstance(item, Value) or item not in self._constructs:
                bound = self.of(item)
                for loop in crossed:
                    bound = self.outside_of(bound, loop)
                found.add(bound)
                continue
            op = self._constructs[item]
            for source, later in self._sources(item, op, past_first):
                step = source, crossed | {op} if op.is_loop else crossed, later
                if step not in seen:
                    seen.add(step)
                    pending.append(step)
            if len(seen) > _MAX_PATHS:
                return {math.inf}
        return found

    def _sources(self, value: Value, op: Op, past_first: frozenset[Op]) -> Iterator[tuple[Operand, frozenset[Op]]]:
        """What a carry or a branch's result stands for, each with the loops that are past their first iteration."""
        if op.is_loop:
            initial, yielded = op.feeds[value]
            has_run = bool(self.trips(op)) if value in op.results else op in past_first
            yield from ((source, past_first - {op}) for source in ([yielded] if has_run else [initial, yielded]))
        elif op.definition is control.if_:
            for is_taken, source in zip((True, False), op.feeds[value], strict=True):
                yield source, past_first | set(self._not_in_first(self.of(op["condition"]), is_taken))
        else:
            yield from ((source, past_first) for source in op.feeds[value])

    def _not_in_first(self, condition: Expr, holds: bool) -> Iterator[Op]:
        """The loops in whose first iteration the condition cannot come out that way."""
        for index in variables(condition):
            if loop := self.indices.get(index):
                at_first = substituted(condition, {index: self.of(loop["start"])})
                if isinstance(at_first, int) and bool(at_first) != holds:
                    yield loop
