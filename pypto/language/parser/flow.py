"""Branches and loops: this is where SSA form is built."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from pypto_core import Block, Builder, OpDef, ProgramError, TensorType, Type, Value, current_builder, describe

from ...ops import control, scalars
from ...ops import primitives as prim
from ...ops.placeholders import placeholder
from .. import syntax
from .captures import same_constant
from .desugar import Loop, is_exact, is_hidden, is_pinned, spelling
from .liveness import Liveness, assigned
from .merging import Unusable, coerced, common_type, type_if_any
from .statements import Statements

UNBOUND: Any = object()

_LOOP_KINDS: dict[Any, str] = {
    syntax.range_: "range",
    syntax.parallel: "parallel",
    syntax.unroll: "unroll",
    syntax.pipeline: "pipeline",
    range: "range",
}


@attrs.define
class Region:
    """A body that has been parsed, and can still take more ops and results."""

    builder: Builder
    variables: dict[str, Any]
    params: list[Value]
    results: list[Any] = attrs.field(factory=list)

    def defines(self, item: Any) -> bool:
        if isinstance(item, tuple):
            return any(map(self.defines, item))
        return isinstance(item, Value) and (item in self.params or any(item in op.results for op in self.builder.ops))

    def yield_as(self, item: Any, wanted: Type) -> None:
        with self.builder:
            self.results.append(placeholder(wanted) if item is UNBOUND else coerced(item, wanted))

    def block(self) -> Block:
        return self.builder.block(self.params, self.results)


def label(name: str) -> str:
    return "" if is_hidden(name) else name


def _title(name: str) -> str:
    return "this value" if is_hidden(name) else f"`{name}`"


def _is_in_place(name: str, kind: Type | None) -> bool:
    """Tensors are mostly written in place, so one is handed on only where it changes."""
    return isinstance(kind, TensorType) and not is_exact(name)


class Flow(Statements):
    liveness: Liveness
    carry_types: dict[Loop, dict[str, Type]]
    """What earlier attempts at each loop have learnt."""
    _stop_flag = ""

    def region(self, parse: Callable[[], None], params: Sequence[Value] = ()) -> Region:
        """Parse into a new block. The variables outside stay as they were."""
        outer = self.variables
        self.variables = dict(outer)
        try:
            with Builder() as builder:
                parse()
            return Region(builder, self.variables, list(params))
        finally:
            self.variables = outer

    def changed(self, node: ast.stmt, *regions: Region) -> list[str]:
        """The variables that these regions rebind and that are still needed: the pinned ones first, in order."""
        live, outer = self.liveness.after[node], self.variables
        names = dict.fromkeys(
            name
            for region in regions
            for name, item in region.variables.items()
            if (name in live or name in getattr(node, "pinned", ())) and outer.get(name, UNBOUND) is not item
        )
        return sorted(names, key=lambda name: name if is_pinned(name) else "~")

    def _do_if(self, node: ast.If) -> None:
        if as_written := spelling(node.test) == "literal":  # how a constant test is printed, so that it is not folded
            test = self.sequence(node.test.args)[0]  # type: ignore[attr-defined]
        else:
            test = self.condition(self.value(node.test))
        if not isinstance(test, Value) and not as_written:
            self.run(node.body if test else node.orelse)
            return
        control.if_.check((test,), {})
        arms = [self.region(lambda: self.run(node.body)), self.region(lambda: self.run(node.orelse))]
        results: list[Value] = []
        for name in self.changed(node, *arms):
            self.variables[name] = self._merged(name, [arm.variables.get(name, UNBOUND) for arm in arms], arms, results)
        control.if_.emit({"condition": test}, results, [arm.block() for arm in arms])

    def _merged(self, name: str, items: list[Any], arms: list[Region], results: list[Value]) -> Any:
        bound = [item for item in items if item is not UNBOUND]
        if broken := [item for item in bound if isinstance(item, Unusable)]:
            return broken[0]
        first, last = bound[0], bound[-1]
        stays = not is_pinned(name) or type_if_any(first) is None or _is_in_place(name, type_if_any(first))
        if stays and same_constant(first, last) and not any(arm.defines(first) for arm in arms):
            return first
        if isinstance(first, tuple) and isinstance(last, tuple) and len(first) == len(last):
            columns = [[item if item is UNBOUND else item[n] for item in items] for n in range(len(first))]
            return tuple(self._merged(name, column, arms, results) for column in columns)
        wanted = common_type(type_if_any(first), type_if_any(last))
        if wanted is None:
            cause = f"{_title(name)} is {describe(first)} on one path and {describe(last)} on the other"
            return Unusable(ProgramError(cause, current_builder().span, fix="give it one shape and dtype on both"))
        for arm, item in zip(arms, items, strict=True):
            arm.yield_as(item, wanted)
        results.append(Value(wanted, label(name)))
        return results[-1]

    def leave(self, node: ast.stmt, region: Region) -> list[Value]:
        """Hand on the variables of a region that runs exactly once. Returns the results that its op needs."""
        results: list[Value] = []
        for name in self.changed(node, region):
            self.variables[name] = self._merged(name, [region.variables[name]], [region], results)
        return results

    def loop(self, node: Loop, keyword: Any) -> None:
        if node.test or keyword is syntax.while_:
            self._while(node, lambda: self._test(node.test) if node.test else None)
            return
        header = node.header
        if not isinstance(header, ast.Call) or not (keyword is control.for_ or keyword in _LOOP_KINDS):
            raise ProgramError("a loop cannot run over this", fix="use pl.range, pl.parallel, pl.unroll or pl.pipeline")
        args = self.arguments(syntax.range_ if keyword is range else keyword, header)
        args = {"kind": _LOOP_KINDS.get(keyword), **args}
        if args["stop"] is None:
            args["start"], args["stop"] = 0, args["start"]
        if args["step"] == 0 or (args.get("stage") is not None and args["stage"] < 1):
            raise ProgramError("a loop's step cannot be 0, nor its stage less than 1")
        if node.stop_flag:
            self._loop_that_stops(node, args["start"], args["stop"], args["step"])
            return
        index = Value(control.INDEX)
        self._carry(node, control.for_, args, [index], lambda: self._iteration(node, index))

    def _iteration(self, node: Loop, index: Any) -> None:
        if not isinstance(node.target, ast.Name):
            raise ProgramError("a loop's index is one name", fix="to carry values, add init_values=")
        self.bind(node.target, index)
        self.run(node.body)

    def _test(self, node: ast.expr) -> None:
        """Leave the loop unless the test holds. After a `break` it is not evaluated."""
        stopped = ast.copy_location(ast.Name(self._stop_flag, ast.Load()), node)
        if self._stop_flag:
            node = ast.copy_location(ast.IfExp(stopped, ast.Constant(False), node), node)
        control.cond(self.condition(self.value(node)))

    def _while(self, node: Loop, test: Callable[[], None]) -> None:
        tests = [n for n, part in enumerate(node.body) if spelling(getattr(part, "value", None)) == "cond"]
        if node.header and len(tests) != 1:
            raise ProgramError("a pl.while_ loop needs one test", fix="start its body with pl.cond(...)")

        def body() -> None:
            split = tests[0] if node.header else 0
            self.run(node.body[:split])
            self._stop_flag = node.stop_flag
            if node.header:
                call = node.body[split].value  # type: ignore[attr-defined]
                with self.at(call):
                    syntax.cond.check([0] * len(call.args), {})
                    self._test(call.args[0])
            test()
            self.run(node.body[split + bool(node.header) :])

        self._carry(node, control.while_, {}, [], body)

    def _loop_that_stops(self, node: Loop, start: Any, stop: Any, step: Any) -> None:
        counter = f"%counter{node.stop_flag}"
        self.variables[counter] = scalars.index(start)
        if isinstance(step, Value):
            prim.require(scalars.apply("ne", step, 0), "the step of this loop is 0")

        def body() -> None:
            index = self.variables[counter]
            left = scalars.apply("sub", stop, index)
            sign = scalars.apply("min", scalars.apply("max", step, -1), 1)
            unfinished = scalars.apply("gt", scalars.apply("mul", left, sign), 0)
            control.cond(scalars.apply("and", unfinished, scalars.apply("eq", self.variables[node.stop_flag], 0)))
            self._iteration(node, index)
            self.variables[counter] = scalars.apply("add", index, step)

        self._carry(node, control.while_, {}, [], body, counter)

    def _carry(
        self,
        node: Loop,
        construct: OpDef[..., Any],
        args: dict[str, Any],
        leading: list[Value],
        body: Callable[[], None],
        counter: str = "",
    ) -> None:
        """Emit a loop. The body is parsed again whenever it shows that a carry was missed or needs a wider type."""
        outer = self.variables
        learnt = self.carry_types.setdefault(node, {})
        needed = (self.liveness.after[node] | {counter}) - node.private.keys()
        likely = (assigned(node) | {counter, *node.pinned}) & needed & outer.keys()
        while True:
            carries: dict[str, Value] = {}
            for name in sorted(likely | learnt.keys()):
                start = type_if_any(outer.get(name, UNBOUND))
                guess = None if _is_in_place(name, start) else start
                if wanted := (common_type(learnt[name], start) or learnt[name]) if name in learnt else guess:
                    carries[name] = Value(wanted, label(name))

            def parse(carries: dict[str, Value] = carries) -> None:
                self.variables.update(carries)
                body()

            region = self.region(parse, [*leading, *carries.values()])
            ends = {name: item for name, item in region.variables.items() if name in needed}
            if not self._learn(learnt, carries, ends, region):
                break

        inits = []
        for name, item in ends.items():
            if name not in carries and item is not outer.get(name, UNBOUND):
                outer[name] = item
                if region.defines(item) and (wanted := type_if_any(item)):  # first bound in the loop
                    del outer[name]
                    carries[name] = Value(wanted, label(name))
                    region.params.append(carries[name])
                elif region.defines(item):
                    outer[name] = self._uncarried(name, item)
        for name, carry in carries.items():
            start = outer.get(name, UNBOUND)
            fits = start is not UNBOUND and common_type(carry.type, type_if_any(start)) == carry.type
            inits.append(coerced(start, carry.type) if fits else placeholder(carry.type))
            if not isinstance(ends[name], Unusable) and type_if_any(ends[name]) is None:
                ends[name] = self._uncarried(name, ends[name])
            lost = isinstance(ends[name], Unusable)
            region.yield_as(carry if lost else ends[name], carry.type)
            outer[name] = ends[name] if lost else Value(carry.type, label(name))
        results = [outer[name] if isinstance(outer[name], Value) else carry.fresh() for name, carry in carries.items()]
        construct.emit({**args, "init_values": tuple(inits)}, results, [region.block()])
        for name, pinned in node.private.items():
            outer.setdefault(name, outer[pinned])

    def _uncarried(self, name: str, item: Any) -> Unusable:
        cause = f"{_title(name)} becomes {describe(item)} in a loop, which cannot carry that"
        return Unusable(ProgramError(cause, current_builder().span, fix="carry only scalars, tiles and tensors"))

    def _learn(self, learnt: dict[str, Type], carries: dict[str, Value], ends: dict[str, Any], region: Region) -> bool:
        """Compare each variable at the end of the body with its start. Returns whether to parse the body again."""
        again = False
        for name, end in ends.items():
            start = carries.get(name) or self.variables.get(name, UNBOUND)
            if start is UNBOUND or isinstance(start, Unusable) or same_constant(start, end):
                continue
            wanted = common_type(type_if_any(start), type_if_any(end))
            if wanted is None:
                if not isinstance(start, Value) or start in _operands(region):
                    cause = f"{_title(name)} enters this loop as {describe(start)} and is {describe(end)} at its end"
                    if isinstance(end, Unusable):
                        raise end.error
                    raise ProgramError(cause, fix="keep its shape and dtype, or use another name in the loop")
                wanted = type_if_any(end) or start.type  # a name that is only being reused
            if name not in carries or wanted != start.type:
                learnt[name], again = wanted, True
        return again


def _operands(region: Region) -> set[Value]:
    return set(Block((), tuple(region.builder.ops)).captures())
