"""MarkDumps. It runs first: later, a helper's result has lost the caller's name, and a tile its valid box."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.ops import marks, probes
from pypto_core import ArrayType, Block, Builder, Op, Operand, Program, Rewriter, Target, Value

from .options import DUMP, DUMP_ARGS, Request

TAGGED = "@"
"""Starts the name of a tile that `pl.dump_tag` has asked for, so that no request has to."""


class _Marker(Rewriter):
    """Puts a mark after each op that makes a wanted value, and turns tags into marks."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._wanted = {Request.of(text).name for text in target[DUMP]}
        self._takes_tags = target[DUMP_ARGS] > 0

    def _is_wanted(self, value: Value) -> bool:
        return value.name in self._wanted and not value.is_scalar and not isinstance(value.type, ArrayType)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is probes.dump_tag and self._takes_tags:
            if op["value"].is_tile:
                probes.dump_value(TAGGED + op["value"].name, op["value"])
            else:
                marks.mark_tag(op["value"], op["once"])
            return ()
        results = self.keep(op, [self._loop_body(op)] if op.is_loop else None)
        for result in filter(self._is_wanted, () if op.regions else results):
            probes.dump_value(result.name, result)
        return results

    def _loop_body(self, loop: Op) -> Block:
        """After `top = new_top`, no op has made `top`: it has its new value at the end of the iteration."""
        body = self.block(loop.regions[0])
        with Builder() as ending:
            for param, yielded in zip(body.params[len(loop.index_params) :], body.results, strict=True):
                if self._is_wanted(param) and isinstance(yielded, Value) and yielded.name != param.name:
                    probes.dump_value(param.name, yielded)
        return Block(body.params, (*body.ops, *ending.ops), body.results)


def with_dumps_marked(program: Program, target: Target) -> Program:
    return _Marker(target).program(program)
