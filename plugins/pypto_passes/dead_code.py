"""Drops the ops, results and carried values that nothing with an effect depends on."""

from __future__ import annotations

from pypto.ops import control
from pypto_core import Block, Function, Op, Value, values_in

_PRUNABLE = (control.for_, control.while_, control.if_, control.scope)


class _Liveness:
    def __init__(self, body: Block) -> None:
        self.live: set[Op | Value] = set()
        self._needs: dict[Op | Value, list[Op | Value]] = {}
        pending: list[Op | Value] = list(values_in(body.results))
        self._index(body, None, pending)
        while pending:
            if (item := pending.pop()) not in self.live:
                self.live.add(item)
                pending += self._needs.get(item, ())

    def _index(self, block: Block, parent: Op | None, roots: list[Op | Value]) -> None:
        for op in block.ops:
            needs = self._needs[op] = [parent] if parent else []
            for result in op.results:
                self._needs[result] = [op]
            if op.effects.writes or op.effects.ordered:
                roots.append(op)
            if op.definition in _PRUNABLE:
                needs += values_in(tuple(arg for name, arg in op.args.items() if name != "init_values"))
                self._index_slots(op)
            else:
                needs += op.operands + [value for region in op.regions for value in values_in(region.results)]
            for region in op.regions:
                self._index(region, op, roots)

    def _index_slots(self, op: Op) -> None:
        """A result stands or falls with what its regions yield for it, and with its carry."""
        inits = op.args.get("init_values", ())
        for n, result in enumerate(op.results):
            self._needs[result] += values_in((*(region.results[n] for region in op.regions), *inits[n : n + 1]))
            if inits:
                self._needs[op.regions[0].params[n - len(inits)]] = [result]

    def pruned(self, block: Block) -> tuple[Op, ...]:
        return tuple(self._pruned_op(op) if op.regions else op for op in block.ops if op in self.live)

    def _pruned_op(self, op: Op) -> Op:
        if op.definition not in _PRUNABLE:
            args, results = op.args, op.results
            regions = [Block(region.params, self.pruned(region), region.results) for region in op.regions]
        else:
            slots = [n for n, result in enumerate(op.results) if result in self.live]
            inits = op.args.get("init_values", ())
            args = {**op.args, "init_values": tuple(inits[n] for n in slots)} if inits else op.args
            results, regions = tuple(op.results[n] for n in slots), []
            for region in op.regions:
                leading = len(region.params) - len(inits)
                params = (*region.params[:leading], *(region.params[leading + n] for n in slots if inits))
                regions.append(Block(params, self.pruned(region), tuple(region.results[n] for n in slots)))
        new = Op(op.definition, args, results, tuple(regions), op.span, op.effects)
        for result in results:
            result.producer = new
        return new


def needed(body: Block) -> set[Op | Value]:
    return _Liveness(body).live


def without_dead_code(function: Function) -> Function:
    body = function.body
    return function.with_body(Block(body.params, _Liveness(body).pruned(body), body.results))
