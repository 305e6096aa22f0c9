"""The one rewriter: it copies IR op by op, and owns substitution and spans."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .builder import Builder, current_builder
from .errors import Error
from .nodes import Block, Function, Op, Operand, Program, Value


class Rewriter:
    """Override `rewrite`. Ops that it calls land in place of the old one, and take its span."""

    def __init__(self) -> None:
        self.replacements: dict[Value, Operand] = {}
        """What each value of the input has become."""
        self._originals: dict[Op, Op] = {}

    def rewrite(self, op: Op) -> Sequence[Operand]:
        """Emit what stands for `op`, and return what stands for its results.

        Its arguments already refer to new values. Its regions are still the old ones.
        """
        return self.keep(op)

    def original(self, op: Op) -> Op:
        """The op of the input that `rewrite` has been given a copy of. An analysis of the input knows it by that."""
        return self._originals[op]

    def keep(self, op: Op, regions: Iterable[Block] | None = None) -> tuple[Value, ...]:
        """Emit a copy of `op`, with its regions rewritten unless they are given."""
        regions = tuple(map(self.block, op.regions) if regions is None else regions)
        results = tuple(result.fresh() for result in op.results)
        current_builder().emit(Op(op.definition, op.args, results, regions, op.span, op.effects))
        return results

    def substitute(self, arg: Any) -> Any:
        """An argument of the input, or a nest of tuples of them, with each value replaced by what it has become."""
        if type(arg) is Value:
            return self.replacements.get(arg, arg)
        if type(arg) is tuple:
            return tuple([item if type(item) is int else self.substitute(item) for item in arg])
        return arg

    def splice(self, block: Block, args: Sequence[Operand] = ()) -> tuple[Operand, ...]:
        """Rewrite a block's ops into the open builder, with `args` for its parameters. Returns its results."""
        self.replacements.update(zip(block.params, args, strict=True))
        builder = current_builder()
        outer_span = builder.span
        for op in block.ops:
            builder.span = op.span
            args_now = {name: self.substitute(arg) for name, arg in op.args.items()}
            copy = Op(op.definition, args_now, op.results, op.regions, op.span, op.effects)
            self._originals[copy] = op
            try:
                results = self.rewrite(copy)
            except Error as error:
                error.at(op.span)
                raise
            del self._originals[copy]
            for old, new in zip(op.results, results, strict=True):
                if isinstance(new, Value):
                    new.name = new.name or old.name
                self.replacements[old] = new
        builder.span = outer_span
        return tuple(map(self.substitute, block.results))

    def block(self, block: Block) -> Block:
        """A rewritten copy of a block, with new parameters. Override it to act on each region as a whole."""
        params = [param.fresh() for param in block.params]
        with Builder() as builder:
            results = self.splice(block, params)
        return builder.block(params, results)

    def function(self, function: Function) -> Function:
        """The function with its body rewritten. The one that is given stays as it was."""
        with Builder(function.span, isolated=True):
            return function.with_body(self.block(function.body))

    def program(self, program: Program) -> Program:
        """The program with every function rewritten."""
        return program.with_functions([self.function(function) for function in program.functions.values()])
