"""Applies the `Expansion` rules of other plugins to a kernel, so that only ops with instructions are left."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto.rules.ascend import AscendRule, Expansion
from pypto_core import Builder, Error, Function, Op, OpDef, Operand, PluginError, Rewriter, Value, installed, type_of
from pypto_machine import WHOLE_OPS


def expanded(kernel: Function) -> Function:
    rules = installed().rules(AscendRule)
    if any(isinstance(rules.get(op.definition), Expansion) for op in kernel.body.walk()):
        return _Expander().function(kernel)
    return kernel


def _faulty(op: Op, problem: str) -> PluginError:
    return PluginError(f"the ascend rule for pl.{op.name} {problem}", op.span, fix="report it to that rule's authors")


def _results(op: Op, outcome: Any) -> Sequence[Operand]:
    if outcome is None:
        outcome = ()
    results = tuple(outcome) if isinstance(outcome, tuple | list) else (outcome,)
    given = [type_of(item) if type(item) in (Value, bool, int, float) else repr(item) for item in results]
    wanted = [result.type for result in op.results]
    if given != wanted:
        raise _faulty(op, f"gives ({', '.join(map(str, given))}) in place of ({', '.join(map(str, wanted))})")
    return results


class _Expander(Rewriter):
    """An expansion may use ops that have expansions of their own."""

    def __init__(self) -> None:
        super().__init__()
        self._open: list[OpDef[..., Any]] = []

    def rewrite(self, op: Op) -> Sequence[Operand]:
        rule = installed().rules(AscendRule).get(op.definition)
        if not isinstance(rule, Expansion):
            return self.keep(op)
        if op.definition in self._open:
            raise _faulty(op, "uses that op itself")
        with Builder(op.span, isolated=True) as builder:
            builder.expanding = builder.knows_boxes = True
            builder.whole_ops = WHOLE_OPS
            try:
                outcome = rule.expand(**op.args)
            except (Error, Warning):
                raise
            except Exception as failure:
                raise _faulty(op, f"failed with {failure!r}") from failure
        self._open.append(op.definition)
        results = self.splice(builder.block(results=_results(op, outcome)))
        self._open.pop()
        return results
