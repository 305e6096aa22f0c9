"""IR as Python functions: control flow and integer arithmetic are inlined, and every other op calls its meaning.

No text of the user's goes into the source: values are numbered, and all else is passed as an object.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.meanings import works_in_floats, wrap
from pypto.ops.scalar_functions import SCALAR_FUNCTIONS
from pypto_core import Block, DataType, Function, Op, OpDef, Span, UnsupportedError, Value

WAITS = (prim.barrier, prim.pipe_push, prim.pipe_pop, prim.pipe_free, prim.signal_wait)
"""The ops that a kernel yields to its scheduler. A kernel that has one becomes a generator."""

_INT64_MIN, _INT64_END = -1 << 63, 1 << 63


class Semantics(Protocol):
    """What the ops of a function mean: in a kernel or in orchestration, watched or not."""

    def meaning(self, op: Op) -> Callable[..., Any]:
        """What to call for an op, with the context and then the op's arguments."""

    def watches(self, op: Op) -> bool:
        """Whether `meaning` must see an op that could be inlined. It sees a loop or a branch before that runs."""


def _steps(start: int, stop: int, step: int) -> range:
    if step == 0:
        raise control.zero_step()
    return range(start, stop, step)


class Translation:
    """`call(context, *arguments)` runs the function."""

    def __init__(self, function: Function, semantics: Semantics) -> None:
        self._semantics = semantics
        self._lines: list[str] = []
        self._spans: list[Span | None] = []
        self._span = function.span
        self._depth = 0
        self._names: dict[Value, str] = {}
        self._globals: dict[str, Any] = {"wrap": wrap, "steps": _steps, "TRANSLATION": self}
        self._rules: dict[OpDef[..., Any], Callable[[Op], None]] = {
            control.for_: self._for,
            control.while_: self._while,
            control.cond: self._cond,
            control.if_: self._if,
            control.scope: self._scope,
            prim.scalar: self._scalar,
            **dict.fromkeys(WAITS, self._wait),
        }
        self._line(f"def run(context, {self._list(function.params)}):")
        self._block(function.body, ())
        exec(compile("\n".join(self._lines), "<pypto sim>", "exec"), self._globals)
        self.call: Callable[..., Any] = self._globals["run"]

    def span_at(self, line: int) -> Span | None:
        return self._spans[line - 1]

    def _line(self, text: str) -> None:
        self._lines.append(" " * self._depth + text)
        self._spans.append(self._span)

    def _text(self, arg: Any) -> str:
        if isinstance(arg, Value):
            return self._names.setdefault(arg, f"v{len(self._names)}")
        if isinstance(arg, tuple):
            return f"({self._list(arg)})"
        if arg is None or type(arg) in (int, bool):
            return repr(arg)
        name = f"k{len(self._globals)}"
        self._globals[name] = arg
        return name

    def _list(self, args: Sequence[Any]) -> str:
        return "".join(f"{self._text(arg)}, " for arg in args)

    def _assign(self, targets: Sequence[Value], sources: Sequence[Any]) -> None:
        if targets:
            self._line(f"{self._list(targets)}= {self._list(sources)}")

    def _block(self, block: Block, targets: Sequence[Value]) -> None:
        self._depth += 1
        self._ops(block)
        self._assign(targets, block.results)
        self._line("pass")
        self._depth -= 1

    def _ops(self, block: Block) -> None:
        for op in block.ops:
            self._span = op.span
            self._rules.get(op.definition, self._by_meaning)(op)

    def _call(self, op: Op) -> str:
        return f"{self._text(self._semantics.meaning(op))}(context, {self._list(list(op.args.values()))})"

    def _define_results(self, op: Op, text: str) -> None:
        targets = ", ".join(map(self._text, op.results))
        self._line(f"{targets} = {text}" if targets else text)

    def _by_meaning(self, op: Op) -> None:
        if op.regions or op.definition.ends_loop:
            cause = f"the sim backend has no rule for the control flow of pl.{op.name}"
            raise UnsupportedError(cause, op.span, fix="let a pass turn it into loops and branches", code="no-rule")
        self._define_results(op, self._call(op))

    def _wait(self, op: Op) -> None:
        self._define_results(op, f"yield {self._text(op)}, {self._text(tuple(op.args.values()))}")

    def _show_to_watcher(self, op: Op) -> None:
        if self._semantics.watches(op):
            self._line(self._call(op))

    def _cond(self, op: Op) -> None:
        self._show_to_watcher(op)
        self._line(f"if not {self._text(op['condition'])}: break")

    def _if(self, op: Op) -> None:
        then, otherwise = op.regions
        self._show_to_watcher(op)
        self._line(f"if {self._text(op['condition'])}:")
        self._block(then, op.results)
        self._line("else:")
        self._block(otherwise, op.results)

    def _scope(self, op: Op) -> None:
        (body,) = op.regions
        self._line(self._call(op))
        self._ops(body)
        self._assign(op.results, body.results)
        self._line("context.close_scope()")

    def _for(self, op: Op) -> None:
        steps = f"steps({self._list([op['start'], op['stop'], op['step']])})"
        if op["kind"] in ("lanes", "parallel"):
            steps = f"context.side_by_side({self._text(op)}, {steps})"
        (index,) = op.index_params
        self._show_to_watcher(op)
        self._loop(op, f"for {self._text(index)} in {steps}:")

    def _while(self, op: Op) -> None:
        self._loop(op, "while True:")

    def _loop(self, op: Op, header: str) -> None:
        (body,) = op.regions
        params = [carry.param for carry in op.carries]
        self._assign(params, op.initial_values)
        self._line(header)
        self._block(body, params)
        self._assign(op.results, params)

    def _scalar(self, op: Op) -> None:
        if works_in_floats(op["fn"], op["args"]):
            self._by_meaning(op)
        elif self._semantics.watches(op):
            # Plain integers carry nothing to watch.
            types = " is ".join(f"type({self._text(value)})" for value in op.operands)
            self._line(f"if {types} is int:")
            self._depth += 1
            self._integer(op)
            self._depth -= 1
            self._line(f"else: {self._text(op.result)} = {self._call(op)}")
        else:
            self._integer(op)

    def _integer(self, op: Op) -> None:
        """The op's meaning with its decisions made beforehand, since index arithmetic is most of what a loop does."""
        function, result = SCALAR_FUNCTIONS[op["fn"]], self._text(op.result)
        assert function.on_integers is not None
        if function.symbol:
            self._line(f"{result} = " + f" {function.symbol} ".join(map(self._text, op["args"])))
        elif op.result.dtype is DataType.BOOL:
            self._by_meaning(op)
        else:
            # The plus makes an int of a bool.
            self._line(f"{result} = +{self._text(function.on_integers.evaluate)}({self._list(op['args'])})")
            self._line(f"if not {_INT64_MIN} <= {result} < {_INT64_END}: {result} = wrap({result})")


def failing_span(error: BaseException) -> Span | None:
    """The line of the user's on which a translated function raised."""
    span, step = None, error.__traceback__
    while step:
        if translation := step.tb_frame.f_globals.get("TRANSLATION"):
            span = translation.span_at(step.tb_lineno)
        step = step.tb_next
    return span
