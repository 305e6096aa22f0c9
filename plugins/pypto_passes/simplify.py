"""Simplify: fold constants and trivial control flow, share equal scalars, and drop dead ops."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Sequence
from typing import Any

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.primitives.arithmetic import cast_number
from pypto_core import Block, Builder, Function, Op, Operand, Program, Rewriter, Target, Value

from .dead_code import without_dead_code
from .queries import forbid


def trip_values(op: Op) -> range | None:
    """The indices of a `for` with constant bounds."""
    bounds = [op[name] for name in ("start", "stop", "step")] if op.definition is control.for_ else [None]
    return range(*bounds) if all(isinstance(n, int) for n in bounds) and bounds[2] else None  # type: ignore[arg-type]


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
    def __init__(self) -> None:
        super().__init__()
        self._known: ChainMap[Hashable, Operand] = ChainMap()

    def block(self, block: Block) -> Block:
        return self._region(block, [param.fresh() for param in block.params])

    def _region(self, block: Block, args: Sequence[Operand], params: Sequence[Value] | None = None) -> Block:
        self._known = self._known.new_child()
        with Builder() as builder:
            results = self.splice(block, args)
        self._known = self._known.parents
        return builder.block(args if params is None else params, results)  # type: ignore[arg-type]

    def rewrite(self, op: Op) -> Sequence[Operand]:
        kind = op.definition
        if kind in (prim.scalar, prim.scalar_cast, prim.extent_of, prim.block_idx):
            return [self._scalar(op)]
        if kind is control.if_:
            return self._branch(op)
        if kind in (control.for_, control.while_):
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
        (old,), inits = op.regions, op["init_values"]
        if op.definition is control.for_:
            op = op.with_args(**{name: _constant(op[name]) for name in ("start", "stop", "step")})
        if (trips := trip_values(op)) is not None and self.unrolls(op, trips):
            for index in trips:
                inits = self.splice(old, [index, *inits])
            return inits  # type: ignore[no-any-return]
        leading = [param.fresh() for param in old.params[: len(old.params) - len(inits)]]
        carries = old.params[len(leading) :]
        moving = [n for n, carry in enumerate(carries) if _unmoved(old.results[n]) is not carry]
        args, results = list(inits), list(inits)
        for n in moving:
            args[n], results[n] = carries[n].fresh(), op.results[n].fresh()
        body = self._region(old, [*leading, *args], [*leading, *(args[n] for n in moving)])
        body = Block(body.params, body.ops, tuple(body.results[n] for n in moving))
        kept = {**op.args, "init_values": tuple(inits[n] for n in moving)}
        op.definition.emit(kept, [results[n] for n in moving], [body])
        return results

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
