"""Instruction selection: a kernel's ops as one run of machine code, each by its rule.

Each tile gets a new buffer, and `sharing` merges them afterwards.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from pypto.ops.chips import Chip
from pypto.ops.enums import SplitMode
from pypto_core import Error, Function, Liveness, Op, Value
from pypto_machine import code
from pypto_machine.scalars import Expr, Facts, Var, calc, dot

from . import disjoint, parameters, transfers
from .choices import Choices
from .observed import Observed
from .selection import rule_of
from .spaces import Spaces
from .strided import Strided
from .symbols import Symbols
from .tensors import View
from .tiles import Tiles
from .writer import Writer, finished


class Strategy(NamedTuple):
    """How to trade speed for room."""

    rematerializes: bool = False
    """Whether what can be loaded or filled again is not kept, and only the windows in use are loaded."""
    spaces: frozenset[str] = frozenset({"Acc", "Mat"})
    """The memory spaces that may hold a tile that is updated. Any other is updated in Vec."""
    substitutes: bool = True
    """See `Writer.substitutes`."""
    pads_to_squares: bool = False
    """See `Writer.pads_to_squares`."""


class Lowered(NamedTuple):
    """A kernel's machine code. Its tensors end with the workspace and the barriers' counter, used or not."""

    kernel: code.Kernel
    workspace_bytes: int
    """For each block."""


class Lowering:
    """One attempt at a kernel. Rules emit through `out`, and find their operands in `tiles`."""

    def __init__(
        self, function: Function, known: Sequence[parameters.Knowledge], chip: Chip, strategy: Strategy
    ) -> None:
        self._function, self._known = function, known
        self.out = Writer(chip, substitutes=strategy.substitutes, pads_to_squares=strategy.pads_to_squares)
        self.liveness = Liveness(function.body, reads=lambda op: rule_of(op).reads(op))
        self.symbols = Symbols(function.body)
        self.observed = Observed(function.body, self.liveness, self.symbols)
        block = Var("block", facts=Facts(0))
        self._channel = transfers.Channel(self.out, len(known), block)
        spaces = Spaces(function.body, chip, strategy.spaces)
        self.tiles = Tiles(self.out, spaces, self._channel, strategy.rematerializes)
        self.choices = Choices(function)
        self.events: dict[int, Var] = {}
        """How many are raised and not yet awaited, by their queue."""
        self.header = self._header(known, block)
        """The kernel without its code."""
        self._written = parameters.changing_memories(function, known)

    def _header(self, known: Sequence[parameters.Knowledge], block: Var) -> code.Kernel:
        function = self._function
        tensors: list[code.TensorParam] = []
        scalars = []
        written_once = disjoint.written_once(function, known, self.symbols)
        for param in function.params:
            if param.is_tensor:
                tensor, self.tiles.views[param] = parameters.bind(param, len(tensors), known[len(tensors)])
                tensors.append(attrs.evolve(tensor, is_written_once=len(tensors) in written_once))
            else:
                self.tiles.scalars[param] = variable = Var(param.name, param.dtype.is_float)
                scalars.append(code.ScalarParam(variable, param.dtype))
        tensors += [code.TensorParam(name, None, 4, (), ()) for name in ("workspace", "arrivals")]
        blocks = Var("blocks", facts=Facts(1))
        header = code.Kernel(function.name, tuple(tensors), tuple(scalars), block, blocks, span=function.span)
        return attrs.evolve(header, splits=function.attributes.get("split") not in (None, 0, SplitMode.NONE))

    def run(self) -> Lowered:
        self.lower(self._function.body.ops)
        body = finished([self._channel.set_up(), [code.Assign(n, 0) for n in self.events.values()], self.out.fragment])
        return Lowered(attrs.evolve(self.header, body=self.choices.resolved(body)), self._channel.bytes_per_block)

    def lower(self, ops: Sequence[Op]) -> None:
        """Emit those of these ops that are needed."""
        out = self.out
        for op in filter(self.liveness.is_needed, ops):
            out.span = op.span or out.span
            out.name = op.result.name if op.results else ""
            self.tiles.blocks.update(dict.fromkeys(op.results, out.fragment))
            try:
                result = rule_of(op).lower(self, op)
            except Error as error:
                error.at(out.span)
                raise
            if isinstance(result, Strided):
                self.tiles.vectors[op.result] = result
            elif isinstance(result, View):
                self.tiles.views[op.result] = result
            elif result is not None:
                self.tiles.scalars[op.result] = out.let(op.result.name, result)

    def scalar(self, arg: Any) -> Any:
        """An op's scalar argument, or a tuple of them, as machine expressions."""
        return self.tiles.scalar(arg)

    def view(self, tensor: Value) -> View:
        return self.tiles.views[tensor]

    def context(self, window: View) -> Expr:
        """The context of a window's domain. A kernel that is only measured has none."""
        chosen, places = self.choices.chosen(window.tensor), self.choices.candidates(window.tensor)
        given = {n: self._function.params[place] for n in places if (place := self._known[n].context) is not None}
        context: Expr = dot((calc("eq", chosen, n) for n in given), map(self.scalar, given.values()))
        return context

    def writes(self, view: View) -> bool:
        """Whether any of the memory that a view may lie in can change while the kernel runs."""
        return any(self.header.tensors[n].memory in self._written for n in self.choices.candidates(view.tensor))
