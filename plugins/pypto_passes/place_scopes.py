"""PlaceScopes: AUTO scopes go around function, loop and branch bodies, so that memory comes back early."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.enums import ScopeMode
from pypto_core import (
    Aliases,
    Block,
    Builder,
    Function,
    FunctionType,
    Op,
    Operand,
    Program,
    ProgramError,
    Rewriter,
    Target,
    Value,
    values_in,
)

from .hoisting import Hoister, guards_in
from .queries import map_orchestration, orchestration, recipe


def _escaping(block: Block, aliases: Aliases) -> list[Op]:
    """The allocations in a block whose memory is still reachable after it."""
    roots = {root for value in values_in(block.results) if value.is_tensor for root in aliases.roots(value)}
    return [op for op in block.walk() if op.definition is prim.allocate and op.result in roots] if roots else []


class _Placer(Rewriter):
    """Wraps bodies in scopes, and moves allocations out of the scopes that they outlive."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self._aliases = Aliases(function.body)
        self._places = function.attributes.get("auto_scope", True) and function.func_type is not FunctionType.Graph
        self._hoisted: set[Value] = set()

    def block(self, block: Block) -> Block:
        has_work = any(op.definition in (control.call, prim.allocate) for op in block.walk())
        if not (self._places and has_work) or _escaping(block, self._aliases):
            return super().block(block)
        start = next((n + 1 for n, op in enumerate(block.ops) if op.definition.ends_loop), 0)
        params = [param.fresh() for param in block.params]
        own = {value for op in block.ops[start:] for value in op.results}
        leaving = tuple(dict.fromkeys(value for value in values_in(block.results) if value in own))
        with Builder() as outer:
            self.splice(Block(block.params, block.ops[:start]), params)
            inner = super().block(Block((), block.ops[start:], leaving))
            scope = control.scope.emit({}, [value.fresh() for value in leaving], [inner])
        self.replacements.update(zip(leaving, scope.results, strict=True))
        return outer.block(params, self.substitute(block.results))

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.results and op.result in self._hoisted:
            return [self.replacements[op.result]]
        if op.definition is not control.scope:
            return self.keep(op)
        (region,) = op.regions
        if allocations := [made for made in _escaping(region, self._aliases) if made.result not in self._hoisted]:
            self._hoist(allocations, self.original(op))
        places, self._places = self._places, self._places and op["mode"] is ScopeMode.AUTO
        results = self.keep(op, [super().block(region)])
        self._places = places
        return results

    def _hoist(self, allocations: list[Op], scope: Op) -> None:
        """Tensors that outlive their scope are allocated just before that scope."""
        guards = dict(guards_in(scope.regions[0]))
        own = {v for op in guards for v in (*op.results, *(p for region in op.regions for p in region.params))}
        repeated = {inner for op in guards if op.is_loop for inner in op.regions[0].walk()}
        needed = set(allocations)
        for allocation in allocations:
            steps = recipe(allocation.operands, lambda value: value not in own)
            if steps is None or allocation in repeated:
                raise _outlives(allocation, scope)
            needed.update(steps)
            for guard in guards[allocation]:
                needed.update(recipe(guard.operands, lambda value: value not in own) or ())
        early = Block(ops=tuple(op for op in guards if op in needed))
        hoister = Hoister(guards, lambda value: value not in own or value.producer in needed)
        hoister.replacements.update({value: self.substitute(value) for value in Block(ops=(scope,)).captures()})
        hoister.splice(early)
        for allocation in allocations:
            self.replacements[allocation.result] = hoister.substitute(allocation.result)
            self._hoisted.add(allocation.result)


def _outlives(allocation: Op, scope: Op) -> ProgramError:
    return ProgramError(
        f"`{allocation.result.name}` is used after the scope that gives its memory back",
        allocation.span,
        related=[(scope.span, "this is the scope")],
        fix="create the tensor before the scope",
        code="scope",
    )


def run(program: Program, target: Target) -> Program:
    return map_orchestration(program, lambda function: _Placer(function).function(function))


def verify(program: Program, target: Target) -> None:
    for function in orchestration(program):
        aliases = Aliases(function.body)
        for op in function.body.walk():
            for allocation in _escaping(op.regions[0], aliases) if op.definition is control.scope else ():
                raise _outlives(allocation, op)
