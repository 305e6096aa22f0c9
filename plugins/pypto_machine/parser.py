"""Reads the text that `printer` writes. Python's parser gives its structure, and nothing in it is executed."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from pypto.ops.scalar_functions import SCALAR_FUNCTIONS
from pypto_core import DataType, ProgramError, Span

from . import code as m
from .isa.table import instruction
from .printer import HEADER
from .scalars import Calc, Facts, Var, is_conversion

_FIX = "drop the attribute, or compile the program: that makes its machine code again"


def parse(text: str) -> m.Kernel:
    """The machine code that this text stands for. It is not verified."""
    if not text.startswith(f"{HEADER}\n"):
        raise ProgramError(f"this machine code is in another format than `{HEADER}`", fix=_FIX)
    parser = _Parser()
    try:
        return parser.kernel(ast.parse(text).body)
    except (SyntaxError, LookupError, TypeError, ValueError, AttributeError) as failure:
        line = getattr(failure, "lineno", parser.line)
        raise ProgramError(f"line {line} of this machine code cannot be read: {failure!r}", fix=_FIX) from None


def _span(fields: Sequence[Any] | None) -> Span | None:
    return Span(*fields) if fields else None


def _variable(name: str, *, is_float: bool, **facts: Any) -> Var:
    return Var(name, is_float, Facts(**facts))


def _buffer(name: str, space: str, size: int, address: int = -1, span: Sequence[Any] | None = None) -> m.Buffer:
    return m.Buffer(name, space, size, _span(span), address)


def _header(
    name: str, tensors: Any, scalars: Any, block: Var, blocks: Var, span: Any = None, splits: bool = False
) -> m.Kernel:
    params = tuple(m.ScalarParam(variable, DataType[dtype]) for variable, dtype in scalars)
    return m.Kernel(name, tensors, params, block, blocks, span=_span(span), splits=splits)


def _tile(buffer: m.Buffer, dtype: DataType, rows: int, cols: int, valid: Any = None, **more: Any) -> m.TileRef:
    return m.TileRef(buffer, dtype, rows, cols, valid or (rows, cols), **more)


def _is_exit(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and isinstance(node.body[0], ast.Break)


class _Parser:
    """Each call in the text stands for a constructor."""

    def __init__(self) -> None:
        self.line = 1
        self._names: dict[str, Any] = {"inf": math.inf, "nan": math.nan}
        self._tensors: tuple[m.TensorParam, ...] = ()
        self._span: Span | None = None
        self._constructors: dict[str, Callable[..., Any]] = {
            "integer": functools.partial(_variable, is_float=False),
            "real": functools.partial(_variable, is_float=True),
            "tensor": m.TensorParam,
            "buffer": _buffer,
            "kernel": _header,
            "range": lambda start, stop, step, stages=1, over_lanes=False: (start, stop, step, stages, over_lanes),
            "begin": lambda buffer, source=None: m.Begin(buffer, source, self._span),
            "set_flag": functools.partial(m.Flag, "set"),
            "wait_flag": functools.partial(m.Flag, "wait"),
            "pipe_barrier": m.PipeBarrier,
            "signal": m.Signal,
            "block_barrier": lambda tensor, cores: m.BlockBarrier(self._tensors.index(tensor), cores),
        }

    def kernel(self, nodes: list[ast.stmt]) -> m.Kernel:
        header, parts = None, {}
        for node in nodes:
            self.line = node.lineno
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._names[name] = self._value(value)
                case ast.Expr(value=ast.Call(func=ast.Name(id="kernel")) as call):
                    header = self._value(call)
                    self._tensors = header.tensors
                case ast.With(items=[ast.withitem(context_expr=ast.Name(id=part))]) if part in m.PARTS:
                    parts[part] = self._block(node.body)
                case _:
                    raise ValueError("no declaration, header or part")
        if not isinstance(header, m.Kernel):
            raise ValueError("no header")
        return attrs.evolve(header, **parts)  # type: ignore[arg-type]

    def _block(self, nodes: Sequence[ast.stmt]) -> m.Code:
        return tuple(filter(None, map(self._statement, nodes)))

    def _statement(self, node: ast.stmt) -> m.Statement | None:
        self.line = node.lineno
        match node:
            case ast.Pass():
                return None
            case ast.Expr(value=ast.Call(func=ast.Name(id="at"), args=[place])):
                self._span = _span(self._value(place))
                return None
            case ast.Assign(targets=[target], value=value):
                return m.Assign(self._value(target), self._value(value))
            case ast.For():
                start, stop, step, *more = self._value(node.iter)
                return m.Loop(self._value(node.target), start, stop, step, self._block(node.body), *more)
            case ast.If():
                return m.If(self._value(node.test), self._block(node.body), self._block(node.orelse))
            case ast.While():
                ((at, leaving),) = ((n, inner) for n, inner in enumerate(node.body) if _is_exit(inner))
                condition = self._value(leaving.test.operand)  # type: ignore[attr-defined]
                return m.While(self._block(node.body[:at]), condition, self._block(node.body[at + 1 :]))
            case ast.Expr(value=value) if isinstance(statement := self._value(value), m.Statement):
                return statement
        raise ValueError("no statement")

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return self._names[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._value(operand)
            case ast.List(elts=items):
                return tuple(map(self._value, items))
            case ast.Call(func=function, args=args, keywords=keywords):
                options = {str(option.arg): self._value(option.value) for option in keywords}
                return self._constructor(function)(*map(self._value, args), **options)
        raise ValueError(f"`{ast.unparse(node)}` is no value")

    def _constructor(self, node: ast.expr) -> Callable[..., Any]:
        match node:
            case ast.Name(id=name) if name in self._constructors:
                return self._constructors[name]
            case ast.Name(id=name):
                fn = name.removeprefix("to_").removesuffix("_")
                if fn in SCALAR_FUNCTIONS or is_conversion(fn):
                    return lambda *args: Calc(fn, args)
            case ast.Attribute(value=ast.Name(id="isa"), attr=name):
                return lambda target, *sources, **more: instruction(name, target, sources, self._span, **more)
            case ast.Attribute(value=ast.Name(id=name), attr=dtype):
                owner = self._names[name]
                if isinstance(owner, m.Buffer):
                    return functools.partial(_tile, owner, DataType[dtype])
                return functools.partial(m.GlobalRef, self._tensors.index(owner), DataType[dtype])
        raise ValueError(f"`{ast.unparse(node)}` is no function")
