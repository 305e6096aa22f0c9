"""IR as Python functions: control flow and integer arithmetic are inlined, and every other op calls its meaning.

No text of the user's goes into the source: values are numbered, and all else is passed as an object.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.primitives.arithmetic import works_in_floats, wrap
from pypto_core import Block, Function, Op, Span, Value

WAITS = (prim.barrier, prim.pipe_push, prim.pipe_pop, prim.pipe_free)
"""The ops that a kernel yields to its scheduler. A kernel that has one becomes a generator."""

_INFIX = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "and": "&", "or": "|", "xor": "^"}
_MAY_OVERFLOW = {"add": "+", "sub": "-", "mul": "*"}
_IF_POSITIVE = {"floordiv": "//", "mod": "%"}


class Semantics(Protocol):
    def meaning(self, op: Op) -> Callable[..., Any]:
        """What to call for an op, with the context and then the op's arguments."""

    def watches(self, op: Op) -> bool:
        """Whether `meaning` must see an op that could be inlined. For a construct it gets the arguments first."""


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
            kind = op.definition
            if (op.regions or kind is control.cond) and kind is not control.scope and self._semantics.watches(op):
                self._line(self._call(op))
            if kind is control.cond:
                self._line(f"if not {self._text(op['condition'])}: break")
            elif kind is control.if_:
                for header, region in zip((f"if {self._text(op['condition'])}:", "else:"), op.regions, strict=True):
                    self._line(header)
                    self._block(region, op.results)
            elif kind in (control.for_, control.while_):
                self._loop(op)
            elif kind is control.scope:
                self._line(self._call(op))
                self._ops(op.regions[0])
                self._assign(op.results, op.regions[0].results)
                self._line("context.close_scope()")
            elif kind is prim.scalar and not works_in_floats(op["fn"], op["args"]):
                (self._watched_integer if self._semantics.watches(op) else self._integer)(op)
            else:
                text = (
                    f"yield {self._text(op)}, {self._text(tuple(op.args.values()))}"
                    if kind in WAITS
                    else self._call(op)
                )
                targets = ", ".join(map(self._text, op.results))
                self._line(f"{targets} = {text}" if targets else text)

    def _call(self, op: Op) -> str:
        return f"{self._text(self._semantics.meaning(op))}(context, {self._list(list(op.args.values()))})"

    def _loop(self, op: Op) -> None:
        (region,) = op.regions
        carries = region.params[op.definition is control.for_ :]
        self._assign(carries, op["init_values"])
        if op.definition is control.while_:
            self._line("while True:")
        else:
            steps = f"steps({self._list([op['start'], op['stop'], op['step']])})"
            if op["kind"] in ("lanes", "parallel"):
                steps = f"context.side_by_side({self._text(op)}, {steps})"
            self._line(f"for {self._text(region.params[0])} in {steps}:")
        self._block(region, carries)
        self._assign(op.results, carries)

    def _watched_integer(self, op: Op) -> None:
        """Plain integers carry nothing to watch."""
        self._line(f"if {' is '.join(f'type({self._text(value)})' for value in op.operands)} is int:")
        self._depth += 1
        self._integer(op)
        self._depth -= 1
        self._line(f"else: {self._text(op.result)} = {self._call(op)}")

    def _integer(self, op: Op) -> None:
        fn, result, args = op["fn"], self._text(op.result), [self._text(arg) for arg in op["args"]]
        if fn in _INFIX:
            self._line(f"{result} = {f' {_INFIX[fn]} '.join(args)}")
        elif fn in _MAY_OVERFLOW:
            self._line(f"{result} = {f' {_MAY_OVERFLOW[fn]} '.join(args)}")
            self._line(f"if not {-1 << 63} <= {result} < {1 << 63}: {result} = wrap({result})")
        elif fn in _IF_POSITIVE:
            quick = f" {_IF_POSITIVE[fn]} ".join(args)
            self._line(f"{result} = {quick} if {args[0]} >= 0 < {args[1]} else {self._call(op)}")
        elif fn in ("min", "max"):
            self._line(f"{result} = +{fn}({', '.join(args)})")
        else:
            self._line(f"{result} = {self._call(op)}")


def failing_span(error: BaseException) -> Span | None:
    """The line of the user's on which a translated function raised."""
    span, step = None, error.__traceback__
    while step:
        if translation := step.tb_frame.f_globals.get("TRANSLATION"):
            span = translation.span_at(step.tb_lineno)
        step = step.tb_next
    return span
