"""The values that a loop or a branch hands on, as variables and buffers that each path assigns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import attrs

from pypto_core import Liveness, Operand, Value
from pypto_machine.code import Assign, Begin, Buffer, TileRef
from pypto_machine.scalars import Expr, Facts, Var, facts

from . import copies, cube
from .choices import Choices
from .cube import Matrix, pair
from .strided import Strided
from .tensors import View
from .tiles import Tiles
from .writer import Fragment

Held = Strided | Matrix | TileRef


def _buffer_of(held: Held) -> Buffer:
    return held.tile.buffer if isinstance(held, Matrix) else held.buffer


def _moved(held: Held, buffer: Buffer) -> Held:
    if isinstance(held, Matrix):
        return Matrix(attrs.evolve(held.tile, buffer=buffer))
    return attrs.evolve(held, buffer=buffer)


@attrs.define
class Carries:
    """A slot for each result of a loop or a branch that is needed: a variable, a buffer, or a view's variables."""

    _tiles: Tiles
    _values: Sequence[Value]
    """The results of the loop or the branch."""
    _liveness: Liveness
    _choices: Choices
    _slots: dict[int, Held | Var | View] = attrs.field(factory=dict)
    _assigned: dict[Var, list[Facts]] = attrs.field(factory=dict)

    def take(self, operands: Sequence[Operand]) -> None:
        """Assign all at once: each goes to a temporary first, since it may be a view of what another replaces."""
        out = self._tiles.out
        assignments: Fragment = []
        for n, (value, operand) in enumerate(zip(self._values, operands, strict=True)):
            if not self._liveness.is_needed(value):
                continue
            out.name = value.name
            if value.is_scalar:
                variable = self._slots.setdefault(n, Var(value.name, value.dtype.is_float))
                assignments += self._assign([variable], [self._tiles.scalar(operand)])
            elif value.is_tensor:
                assignments += self._take_view(n, operand)
            else:
                assert isinstance(operand, Value)
                held = self._copy(operand, value)
                buffer = _buffer_of(held)
                slot = self._slots.setdefault(n, _moved(held, attrs.evolve(buffer, name=value.name)))
                assert isinstance(slot, Strided | Matrix | TileRef)
                assignments.append(Begin(_buffer_of(slot), buffer, out.span))
        out.fragment += assignments

    def _assign(self, variables: Sequence[Any], values: Sequence[Expr]) -> list[Assign]:
        assignments = []
        for variable, value in zip(variables, values, strict=True):
            self._assigned.setdefault(variable, []).append(facts(value))
            if len(self._values) > 1 and not isinstance(value, int | float):
                temporary = Var(f"next_{variable.name}", variable.is_float)
                self._tiles.out.fragment.append(Assign(temporary, value))
                value = temporary
            assignments.append(Assign(variable, value))
        return assignments

    def _take_view(self, n: int, operand: Operand) -> list[Assign]:
        view = self._tiles.views.get(operand)  # type: ignore[arg-type]
        if view is None:  # the path on which the variable is never bound
            return []
        if n not in self._slots:
            extents, strides = (tuple(Var(name) for _ in view.extents) for name in ("extent", "stride"))
            tensor = self._choices.number_for(self._values[n])
            self._slots[n] = View(tensor, view.dtype, extents, strides, Var("offset"))
        slot = self._slots[n]
        assert isinstance(slot, View)
        pairs = zip(self._numbers(slot), self._numbers(view), strict=True)
        variables, values = zip(*(pair for pair in pairs if isinstance(pair[0], Var)), strict=True)
        return self._assign(variables, values)

    def _numbers(self, view: View) -> tuple[Expr, ...]:
        return self._choices.chosen(view.tensor), view.offset, *view.extents, *view.strides

    def _copy(self, operand: Value, value: Value) -> Held:
        space, shape = self._tiles.spaces.of(value), pair(value.shape)
        if space == "Acc" and shape:
            size = cube.product_size(self._tiles.out, shape, self._tiles.spaces.operand_dtype(value))
            return self._tiles.accumulator(operand, size, value)
        if space == "Mat":
            return self._tiles.updatable_matrix(operand, value)
        return copies.duplicate(self._tiles.out, self._tiles.vector(operand))

    def merge_facts(self) -> None:
        """After a branch, where no assignment depends on an earlier one, what all of them know is known."""
        for variable, known in self._assigned.items():
            lows, highs, divisors = zip(*known, strict=True)
            variable.facts = Facts(min(lows), max(highs), math.gcd(*divisors))

    def stand_for(self, values: Sequence[Value], block: Fragment) -> None:
        """Let the slots be these values, which `block` defines."""
        tiles = self._tiles
        tables: dict[type, dict[Value, Any]] = {
            Var: tiles.scalars,
            View: tiles.views,
            Strided: tiles.vectors,
            Matrix: tiles.matrices,
            TileRef: tiles.products,
        }
        for n, slot in self._slots.items():
            tables[type(slot)][values[n]] = slot
            tiles.blocks[values[n]] = block
