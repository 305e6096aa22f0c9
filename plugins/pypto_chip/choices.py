"""Tensors that a loop or a branch chooses as the kernel runs.

A view of one gets a negative number, and a variable holds the number of the real tensor. In the end, each instruction
on such a view becomes a branch with one for each candidate.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from pypto_core import Aliases, Function, Value
from pypto_machine.code import Code, GlobalRef, If, Instruction, Statement, with_bodies
from pypto_machine.scalars import Expr, Var, calc


class _Choice(NamedTuple):
    """The tensors that a view may lie in, and the variable that says which."""

    candidates: Sequence[int]
    chosen: Var


class Choices:
    """Those of one kernel."""

    def __init__(self, kernel: Function) -> None:
        self._aliases = Aliases(kernel.body)
        self._params = [param for param in kernel.params if param.is_tensor]
        self._choices: dict[int, _Choice] = {}

    def number_for(self, carried: Value) -> int:
        """The `tensor` of the view that stands for what a loop or a branch hands on."""
        roots = self._aliases.roots(carried)
        candidates = [n for n, param in enumerate(self._params) if param in roots]
        if len(candidates) == 1:
            return candidates[0]
        number = -1 - len(self._choices)
        self._choices[number] = _Choice(candidates, Var("tensor"))
        return number

    def candidates(self, number: int) -> Sequence[int]:
        return self._choices[number].candidates if number < 0 else [number]

    def chosen(self, number: int) -> Expr:
        return self._choices[number].chosen if number < 0 else number

    def resolved(self, code: Code) -> Code:
        """The code with only real tensors."""
        return tuple(map(self._statement, code)) if self._choices else code

    def _statement(self, statement: Statement) -> Statement:
        if not isinstance(statement, Instruction):
            return with_bodies(statement, self.resolved)
        places = [item for item in (statement.target, *statement.sources) if isinstance(item, GlobalRef)]
        if not places or places[0].tensor >= 0:
            return statement
        (*others, last), chosen = self._choices[places[0].tensor]
        branch: Statement = _on_tensor(statement, last)
        for number in others:
            branch = If(calc("eq", chosen, number), (_on_tensor(statement, number),), (branch,))
        return branch


def _on_tensor(instruction: Instruction, number: int) -> Instruction:
    def moved(item: Any) -> Any:
        return attrs.evolve(item, tensor=number) if isinstance(item, GlobalRef) else item

    return attrs.evolve(instruction, target=moved(instruction.target), sources=tuple(map(moved, instruction.sources)))
