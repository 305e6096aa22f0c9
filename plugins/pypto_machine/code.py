"""Machine code: PTO-ISA instructions on buffers, under structured control flow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, TypeAlias

import attrs

from pypto_core import DataType, Span

from .scalars import Expr, Var, variables

Core = Literal["aic", "aiv"]
Layout = Literal["ND", "DN", "NZ", "ZN"]
"""Rows, one dense column, fractals in columns of blocks, or the transpose of that. Left and Right have their own."""

SLOTS = 2
"""How many tiles one core may have sent that the other has not yet taken."""


@attrs.define(eq=False)
class Buffer:
    name: str
    space: str
    size: int
    span: Span | None
    address: int = -1


@attrs.frozen
class Tile:
    """`rows` by `cols` elements, `offset` bytes into a buffer. An instruction works on the first `valid` of them."""

    buffer: Buffer
    dtype: DataType
    rows: int
    cols: int
    valid: tuple[Expr, Expr]
    layout: Layout = "ND"
    offset: Expr = 0

    def cut(self, rows: Expr, cols: Expr) -> Tile:
        return attrs.evolve(self, valid=(rows, cols))


@attrs.frozen
class Region:
    """Rows of global memory, `pitch` elements apart, from `offset` elements into the kernel's nth tensor."""

    tensor: int
    dtype: DataType
    offset: Expr
    pitch: Expr = 1


Operand: TypeAlias = Tile | Region | Expr


@attrs.frozen(eq=False)
class Instruction:
    """The lower-case names are not the ISA's: they are the scalar unit's work, or several transfers."""

    name: str
    target: Tile | Region | Var | None
    sources: tuple[Operand, ...]
    span: Span | None
    mode: str = ""
    scratch: Tile | None = None

    @property
    def tiles(self) -> list[Tile]:
        return [item for item in (self.target, *self.sources, self.scratch) if isinstance(item, Tile)]

    @property
    def pipe(self) -> str:
        spaces = {tile.buffer.space for tile in self.tiles}
        if self.name in ("TLOAD", "load_into") or (self.name == "TEXPANDS" and "Mat" in spaces):
            return "MTE2"
        if self.name.islower() or self.name == "TCI":
            return "S"
        if "Acc" in spaces:
            return "M" if "Left" in spaces else "FIX"
        return "MTE1" if "Mat" in spaces else "MTE3" if self.name == "TSTORE" else "V"

    @property
    def core(self) -> Core | None:
        """None if either can run it."""
        return next(("aiv" if tile.buffer.space == "Vec" else "aic" for tile in self.tiles), None)


@attrs.frozen(eq=False)
class Assign:
    target: Var
    value: Expr


@attrs.frozen(eq=False)
class Begin:
    """What the buffer held before is dead. With a `source`, it takes that buffer's place or a copy of its bytes."""

    buffer: Buffer
    source: Buffer | None = None
    span: Span | None = None


@attrs.frozen(eq=False)
class Loop:
    """Python's `range`. `stages` is how many iterations should have buffers of their own."""

    index: Var
    start: Expr
    stop: Expr
    step: Expr
    body: Code
    stages: int = 1


@attrs.frozen(eq=False)
class While:
    """Run `test`; leave unless the condition holds; run `body`; repeat."""

    test: Code
    condition: Expr
    body: Code


@attrs.frozen(eq=False)
class If:
    condition: Expr
    then: Code
    otherwise: Code = ()


@attrs.frozen(eq=False)
class Flag:
    """`source` sets an event when its earlier work is done; `target` starts nothing later until it has seen that."""

    action: Literal["set", "wait"]
    source: str
    target: str
    event: int


@attrs.frozen(eq=False)
class Drain:
    """The pipe, or "ALL", finishes its earlier work before it starts more."""

    pipe: str


@attrs.frozen(eq=False)
class Signal:
    """A counting semaphore between the cores of one block, about the tiles that `sender` sends.

    With a `pipe`, it is raised when that pipe's earlier work is done. Without, `core` waits for it.
    """

    core: Core
    sender: Core
    about: Literal["ready", "free"]
    pipe: str | None = None


@attrs.frozen(eq=False)
class Meet:
    """Every working core of every block waits for the others, by the counter in the kernel's nth tensor."""

    tensor: int
    cores: Expr = 0


Statement: TypeAlias = Instruction | Assign | Begin | Loop | While | If | Flag | Drain | Signal | Meet
Code: TypeAlias = tuple[Statement, ...]


@attrs.frozen(eq=False)
class TensorParam:
    """Parameters with the same `memory` may overlap. The workspace has none: signals order its slots."""

    name: str
    memory: int | None
    element_bytes: int
    extents: tuple[Var, ...]
    strides: tuple[Var, ...]


@attrs.frozen(eq=False)
class ScalarParam:
    variable: Var
    dtype: DataType


@attrs.frozen(eq=False)
class Kernel:
    """`vector` runs on a block's first vector lane. In a mixed kernel `spare` runs on the second, and only signals."""

    name: str
    tensors: tuple[TensorParam, ...]
    scalars: tuple[ScalarParam, ...]
    block: Var
    blocks: Var
    cube: Code = ()
    vector: Code = ()
    spare: Code = ()
    span: Span | None = None


_BODIES = {Loop: ("body",), While: ("test", "body"), If: ("then", "otherwise")}


def bodies(statement: Statement) -> list[Code]:
    return [getattr(statement, name) for name in _BODIES.get(type(statement), ())]


def with_bodies(statement: Statement, change: Callable[[Code], Iterable[Statement]]) -> Statement:
    changed = {name: tuple(change(getattr(statement, name))) for name in _BODIES.get(type(statement), ())}
    return attrs.evolve(statement, **changed) if changed else statement  # type: ignore[arg-type]


def walk(code: Iterable[Statement]) -> Iterator[Statement]:
    for statement in code:
        yield statement
        for body in bodies(statement):
            yield from walk(body)


def instructions(code: Iterable[Statement]) -> list[Instruction]:
    return [statement for statement in walk(code) if isinstance(statement, Instruction)]


def _expressions(item: Operand | None) -> tuple[Expr, ...]:
    if isinstance(item, Tile):
        return (*item.valid, item.offset)
    if isinstance(item, Region):
        return item.offset, item.pitch
    return () if item is None else (item,)


def inputs(statement: Statement) -> list[Var]:
    """The variables that a statement reads, its bodies aside."""
    read: tuple[Operand | None, ...] = ()
    if isinstance(statement, Instruction):
        place = None if isinstance(statement.target, Var) else statement.target
        read = (place, *statement.sources, statement.scratch)
    elif isinstance(statement, Assign):
        read = (statement.value,)
    elif isinstance(statement, Loop):
        read = (statement.start, statement.stop, statement.step)
    elif isinstance(statement, While | If):
        read = (statement.condition,)
    elif isinstance(statement, Meet):
        read = (statement.cores,)
    return [variable for item in read for expr in _expressions(item) for variable in variables(expr)]
