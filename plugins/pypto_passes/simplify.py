"""Simplify: fold constants and trivial control flow, share equal scalars, and drop dead ops."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Sequence
from typing import Any

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.meanings import cast_number
from pypto_core import Block, Builder, Function, Op, Operand, Program, Rewriter, Target, Value

from .dead_code import without_dead_code
from .queries import forbid


def trip_values(op: Op) -> range | None:
    """The indices of a `for` with constant bounds."""
    if op.definition is not control.for_:
        return None
    start, stop, step = op["start"], op["stop"], op["step"]
    is_constant = all(isinstance(bound, int) for bound in (start, stop, step))
    return range(start, stop, step) if is_constant and step else None


def _unmoved(item: Any) -> Any:
    while isinstance(item, Value) and item.producer and item.producer.definition is prim.move:
        item = item.producer["x"]
    return item


def _same(a: Any, b: Any) -> bool:
    return a is b if isinstance(a, Value) else repr(a) == repr(b)


def _constant(item: Any) -> Any:
    """The number behind a literal that was given a narrower type, which arithmetic widens again anyway."""
    op = item.producer if isinstance(item, Value) else None
    if op and op.definition is prim.scalar_cast and not op.operands and item.type != control.TASK_ID:
        return cast_number(op["x"], op["dtype"])
    return item


class Folder(Rewriter):
    """Folds as it copies. Equal scalars are shared within a block and the blocks inside it."""

    def __init__(self) -> None:
        super().__init__()
        self._known: ChainMap[Hashable, Operand] = ChainMap()

    def block(self, block: Block) -> Block:
        params = [param.fresh() for param in block.params]
        return self._region(block, params, params)

    def _region(self, block: Block, args: Sequence[Operand], params: Sequence[Value]) -> Block:
        self._known = self._known.new_child()
        with Builder() as builder:
            results = self.splice(block, args)
        self._known = self._known.parents
        return builder.block(params, results)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        kind = op.definition
        if kind in (prim.scalar, prim.scalar_cast, prim.extent_of, prim.block_idx):
            return [self._scalar(op)]
        if kind is control.if_:
            return self._branch(op)
        if op.is_loop:
            return self._loop(op)
        if kind is prim.require and not op.operands and op["condition"]:
            return ()
        if kind is prim.reshape and (source := op["x"].producer) and source.definition is prim.reshape:
            op = op.with_args(x=source["x"])
        changes_nothing = (
            kind is prim.move
            or (kind in (prim.reshape, prim.broadcast) and op["x"].type == op.result.type)
            or (kind is prim.window and op["x"].type == op.result.type and not any(op["offsets"]))
        )
        return [op["x"]] if changes_nothing else self.keep(op)

    def _scalar(self, op: Op) -> Operand:
        def key(arg: Any) -> Hashable:
            return tuple(map(key, arg)) if isinstance(arg, tuple) else arg if isinstance(arg, Value) else repr(arg)

        identity = (op.definition, key(tuple(op.args.values())))
        if identity not in self._known:
            if op.definition is prim.scalar:
                self._known[identity] = scalars.apply(op["fn"], *map(_constant, op["args"]))
            elif op.definition is prim.scalar_cast:
                self._known[identity] = scalars.cast(_constant(op["x"]), op["dtype"])
            else:
                self._known[identity] = self.keep(op)[0]
        return self._known[identity]

    def _branch(self, op: Op) -> Sequence[Operand]:
        if not isinstance(test := _constant(op["condition"]), Value):
            return self.splice(op.regions[0 if test else 1])
        then, otherwise = (self.block(region) for region in op.regions)
        results = self.keep(op, [then, otherwise])
        return [
            a if _same(a, b) else result for a, b, result in zip(then.results, otherwise.results, results, strict=True)
        ]

    def _loop(self, op: Op) -> Sequence[Operand]:
        (old,) = op.regions
        if op.definition is control.for_:
            op = op.with_args(**{name: _constant(op[name]) for name in ("start", "stop", "step")})
        trips = trip_values(op)
        if trips is not None and self.unrolls(op, trips):
            carried = op.initial_values
            for index in trips:
                carried = self.splice(old, [index, *carried])
            return carried
        # A carry that is handed on unchanged is its initial value, in the body and after the loop.
        moving = [n for n, carry in enumerate(op.carries) if _unmoved(carry.next) is not carry.param]
        in_body, after = list(op.initial_values), list(op.initial_values)
        params, results = [param.fresh() for param in op.index_params], []
        indices = tuple(params)
        for n, carry in enumerate(op.carries):
            if n in moving:
                params.append(carry.param.fresh())
                results.append(carry.result.fresh())
                in_body[n], after[n] = params[-1], results[-1]
        body = self._region(old, [*indices, *in_body], params)
        body = Block(body.params, body.ops, tuple(body.results[n] for n in moving))
        op.definition.emit(op.with_initial_values(op.initial_values[n] for n in moving).args, results, [body])
        return after

    def unrolls(self, op: Op, trips: range) -> bool:
        # A one-trip loop of launches is kept: being in a loop bears on their directions and scopes.
        return not trips or (not trips[1:] and not any(i.definition is control.call for i in op.regions[0].walk()))


def simplified(function: Function, folder: Folder | None = None) -> Function:
    return without_dead_code((folder or Folder()).function(function))


class _Callers(Rewriter):
    """A call has no result for a parameter or a constant that its callee returns, and folding can make one of those."""

    def __init__(self, old: Program, new: Program) -> None:
        super().__init__()
        self._old, self._new = old.functions, new.functions

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is not control.call:
            return self.keep(op)
        old, new = self._old[op["callee"]], self._new[op["callee"]]
        made, still_made = control.made_by(old), control.made_by(new)
        if len(made) == len(still_made):
            return self.keep(op)
        returned = [after for before, after in zip(old.body.results, new.body.results, strict=True) if before in made]
        results = [result.fresh() for result, item in zip(op.results, returned, strict=True) if item in still_made]
        control.emit_call(new, op["args"], results)
        known = dict(zip([*new.params, *still_made], [*op["args"], *results], strict=True))
        return [known[item] if isinstance(item, Value) else item for item in returned]


def run(program: Program, target: Target) -> Program:
    new = program.with_functions(list(map(simplified, program.functions.values())))
    if all(len(control.made_by(f)) == len(control.made_by(new.functions[f.name])) for f in program.functions.values()):
        return new
    entry = simplified(_Callers(program, new).function(new.entry))  # only it calls functions that have results
    return new.with_functions([entry if function is new.entry else function for function in new.functions.values()])


def verify(program: Program, target: Target) -> None:
    forbid(program, lambda op: op.definition is control.if_ and not op.operands, "has a constant test")
