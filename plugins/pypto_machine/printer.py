"""Machine code as text, in Python's syntax. `parser` reads it back. docs/architecture.md has an example.

Declarations come first, then the kernel's header, then each part. `at(...)` gives the user's place of what follows.
"""

from __future__ import annotations

import keyword
import math
import re
from collections import Counter
from collections.abc import Iterable

from pypto_core import Span

from . import code as m
from .scalars import Calc, Expr, Facts, Var, is_conversion

FORMAT_VERSION = 2
"""Format 1 was JSON."""
HEADER = f"# pypto-machine-code {FORMAT_VERSION}"


def text_of(kernel: m.Kernel) -> str:
    """The text of a kernel's machine code."""
    return _Printer(kernel).text()


def _call(name: str, *args: str, **options: object) -> str:
    """Options that are None are left out."""
    given = [f"{option}={text}" for option, text in options.items() if text is not None]
    return f"{name}({', '.join([*args, *given])})"


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


class _Printer:
    """Declares each file, variable, tensor and buffer when it is first named."""

    def __init__(self, kernel: m.Kernel) -> None:
        self._kernel = kernel
        self._names: dict[object, str] = {}
        self._counts: Counter[str] = Counter()
        self._declarations: list[str] = []
        self._lines: list[str] = []
        self._span: Span | None = None

    def text(self) -> str:
        kernel = self._kernel
        header = _call(
            "kernel",
            repr(kernel.name),
            tensors=_list(map(self._tensor, range(len(kernel.tensors)))),
            scalars=_list(_list([self._expr(param.variable), repr(param.dtype.name)]) for param in kernel.scalars),
            block=self._expr(kernel.block),
            blocks=self._expr(kernel.blocks),
            span=self._place(kernel.span),
            splits=kernel.splits or None,
        )
        for part in m.PARTS:
            if code := getattr(kernel, part):
                self._nest(f"with {part}", code, 0)
        return "".join(f"{line}\n" for line in (HEADER, *self._declarations, header, *self._lines))

    def _declare(self, item: object, wish: str, declaration: str) -> None:
        stem = "_".join(re.findall("[a-z0-9]+", wish.lower())).lstrip("0123456789_")[:40] or "t"
        self._names[item] = name = f"{stem}_{self._counts[stem]}"
        self._counts[stem] += 1
        self._declarations.append(f"{name} = {declaration}")

    def _place(self, span: Span | None) -> str | None:
        if span is None:
            return None
        if span.file not in self._names:
            self._declare(span.file, "file", repr(span.file))
        return _list([self._names[span.file], *map(str, span[1:])])

    def _variable(self, variable: Var) -> str:
        if variable not in self._names:
            facts = zip(Facts._fields, variable.facts, Facts(), strict=True)
            known = {name: self._expr(fact) for name, fact, default in facts if fact != default}
            declaration = _call("real" if variable.is_float else "integer", repr(variable.name), **known)
            self._declare(variable, variable.name, declaration)
        return self._names[variable]

    def _tensor(self, number: int) -> str:
        tensor = self._kernel.tensors[number]
        if tensor not in self._names:
            extents, strides = (_list(map(self._expr, variables)) for variables in (tensor.extents, tensor.strides))
            args = (repr(tensor.name), repr(tensor.memory), str(tensor.element_bytes), extents, strides)
            marks = {"may_be_window": tensor.may_be_window or None, "is_written_once": tensor.is_written_once or None}
            self._declare(tensor, tensor.name, _call("tensor", *args, **marks))
        return self._names[tensor]

    def _buffer(self, buffer: m.Buffer) -> str:
        if buffer not in self._names:
            args = (repr(buffer.name), repr(buffer.space), str(buffer.size))
            address = f"{buffer.address:#x}" if buffer.address >= 0 else None
            self._declare(buffer, buffer.name, _call("buffer", *args, address=address, span=self._place(buffer.span)))
        return self._names[buffer]

    def _expr(self, expr: Expr) -> str:
        if isinstance(expr, Var):
            return self._variable(expr)
        if isinstance(expr, Calc):
            name = f"to_{expr.fn}" if is_conversion(expr.fn) else expr.fn
            return _call(f"{name}_" if keyword.iskeyword(name) else name, *map(self._expr, expr.args))
        if math.isnan(expr) and math.copysign(1, expr) < 0:
            return "-nan"
        return repr(expr)

    def _unless(self, expr: Expr, default: int) -> str | None:
        return None if expr == default else self._expr(expr)

    def _operand(self, item: m.Operand) -> str:
        if isinstance(item, m.TileRef):
            return _call(
                f"{self._buffer(item.buffer)}.{item.dtype.name}",
                str(item.rows),
                str(item.cols),
                valid=None if item.valid == (item.rows, item.cols) else _list(map(self._expr, item.valid)),
                layout=None if item.layout == "ND" else repr(item.layout),
                offset=self._unless(item.offset, 0),
            )
        if isinstance(item, m.GlobalRef):
            name = f"{self._tensor(item.tensor)}.{item.dtype.name}"
            pitch, distance = self._unless(item.pitch, 1), self._unless(item.distance, 0)
            return _call(name, self._expr(item.offset), pitch=pitch, distance=distance)
        return self._expr(item)

    def _line(self, text: str, depth: int) -> None:
        self._lines.append("    " * depth + text)

    def _nest(self, head: str, code: m.Code, depth: int) -> None:
        self._line(f"{head}:", depth)
        self._block(code, depth + 1)
        if not code:
            self._line("pass", depth + 1)

    def _block(self, code: m.Code, depth: int) -> None:
        for s in code:
            if isinstance(s, m.Loop):
                bounds = map(self._expr, (s.start, s.stop, s.step))
                trips = _call("range", *bounds, stages=self._unless(s.stages, 1), over_lanes=s.over_lanes or None)
                self._nest(f"for {self._expr(s.index)} in {trips}", s.body, depth)
            elif isinstance(s, m.While):
                self._line("while True:", depth)
                self._block(s.test, depth + 1)
                self._line(f"if not {self._expr(s.condition)}: break", depth + 1)
                self._block(s.body, depth + 1)
            elif isinstance(s, m.If):
                self._nest(f"if {self._expr(s.condition)}", s.then, depth)
                if s.otherwise:
                    self._nest("else", s.otherwise, depth)
            else:
                if isinstance(s, m.Instruction | m.Begin) and s.span != self._span:
                    self._span = s.span
                    self._line(f"at({self._place(s.span)})", depth)
                self._line(self._simple(s), depth)

    def _simple(self, s: m.Statement) -> str:
        if isinstance(s, m.Instruction):
            return _call(
                f"isa.{s.name}",
                "None" if s.target is None else self._operand(s.target),
                *map(self._operand, s.sources),
                mode=repr(s.mode) if s.mode else None,
                scratch=self._operand(s.scratch) if s.scratch else None,
            )
        if isinstance(s, m.Assign):
            return f"{self._expr(s.target)} = {self._expr(s.value)}"
        if isinstance(s, m.Begin):
            return _call("begin", self._buffer(s.buffer), source=self._buffer(s.source) if s.source else None)
        if isinstance(s, m.Flag):
            return _call(f"{s.action}_flag", *map(repr, (s.source, s.target, s.event)))
        if isinstance(s, m.PipeBarrier):
            return _call("pipe_barrier", repr(s.pipe))
        if isinstance(s, m.Signal):
            return _call("signal", *map(repr, (s.core, s.sender, s.about)), pipe=repr(s.pipe) if s.pipe else None)
        assert isinstance(s, m.BlockBarrier)
        return _call("block_barrier", self._tensor(s.tensor), self._expr(s.cores))
