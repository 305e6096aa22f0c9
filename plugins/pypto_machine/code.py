"""Machine code: PTO-ISA instructions on buffers, under structured control flow. No node is ever changed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, TypeAlias

import attrs

from pypto_core import DataType, EmbeddedIR, Error, Span

from .scalars import Expr, Var, variables

if TYPE_CHECKING:
    from .isa.opcodes import Opcode

Core = Literal["aic", "aiv"]
"""The cube core of a block, or its vector core."""
Layout = Literal["ND", "DN", "NZ", "ZN"]
"""Rows, one dense column, fractals in columns of blocks, or the transpose of that. Left and Right have their own."""

PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX")
"""The units of a core, which run ahead of one another: scalar, vector, matrix, three for transfers, and out of Acc."""
SLOTS = 2
"""How many tiles one core may have sent that the other has not yet taken."""

_KINDS = {
    ("Vec", "ND"): "Vec",
    ("Vec", "DN"): "Column",
    ("Mat", "NZ"): "Mat",
    ("Mat", "ZN"): "MatT",
    ("Left", "NZ"): "Left",
    ("Right", "ZN"): "Right",
    ("Acc", "NZ"): "Acc",
}


class MachineCodeError(Error):
    """Machine code is wrong. The fault is that of the pass that made it, not the program's."""

    code = "proof"

    def __init__(self, cause: str, span: Span | None, other: Span | None = None) -> None:
        related = [(other, "the earlier instruction is from here")] if other else []
        super().__init__(cause, span, related=related, fix="report this to the authors of the Ascend backend")


@attrs.frozen(eq=False)
class Buffer:
    """`size` bytes of an on-chip memory space. `name` and `span` are those of the user's tile."""

    name: str
    space: str
    size: int
    span: Span | None
    address: int = -1
    """-1 until memory is planned."""


@attrs.frozen
class TileRef:
    """`rows` by `cols` elements, `offset` bytes into a buffer. An instruction works on the first `valid` of them."""

    buffer: Buffer
    dtype: DataType
    rows: int
    cols: int
    valid: tuple[Expr, Expr]
    layout: Layout = "ND"
    offset: Expr = 0

    @property
    def kind(self) -> str:
        """Its memory space with its layout, as the instruction table and the C++ templates name them."""
        return _KINDS.get((self.buffer.space, self.layout)) or f"{self.layout}-in-{self.buffer.space}"

    def cut(self, rows: Expr, cols: Expr) -> TileRef:
        """The same tile with another valid part."""
        return TileRef(self.buffer, self.dtype, self.rows, self.cols, (rows, cols), self.layout, self.offset)

    def moved(self, buffer: Buffer) -> TileRef:
        """The same tile in another buffer."""
        return TileRef(buffer, self.dtype, self.rows, self.cols, self.valid, self.layout, self.offset)


@attrs.frozen
class GlobalRef:
    """Rows of global memory, `pitch` elements apart, from `offset` elements into the kernel's nth tensor."""

    tensor: int
    dtype: DataType
    offset: Expr
    pitch: Expr = 1
    distance: Expr = 0
    """For a peer's copy of a window: how many bytes that lies past the rank's own."""


Operand: TypeAlias = TileRef | GlobalRef | Expr
Destination: TypeAlias = TileRef | GlobalRef | Var | None


@attrs.frozen(eq=False)
class Instruction:
    """One use of a row of the instruction table. `isa.table.instruction` finds the row."""

    opcode: Opcode
    target: Destination
    sources: tuple[Operand, ...]
    span: Span | None
    mode: str = ""
    scratch: TileRef | None = None
    """A tile that it may overwrite."""

    @property
    def name(self) -> str:
        return self.opcode.name

    @property
    def pipe(self) -> str:
        return self.opcode.pipe

    @property
    def tiles(self) -> list[TileRef]:
        return [item for item in (self.target, *self.sources, self.scratch) if type(item) is TileRef]

    @property
    def core(self) -> Core | None:
        """The core that has its tiles. None if either can run it."""
        tiles = self.tiles
        if not tiles:
            return None
        return "aiv" if tiles[0].buffer.space == "Vec" else "aic"


@attrs.frozen(eq=False)
class Assign:
    """Gives a variable a value. A variable may be assigned many times."""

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
    over_lanes: bool = False
    """Whether its two iterations hand nothing on, and may each run on a vector lane of their own."""


@attrs.frozen(eq=False)
class While:
    """Run `test`; leave unless the condition holds; run `body`; repeat."""

    test: Code
    condition: Expr
    body: Code


@attrs.frozen(eq=False)
class If:
    """Run `then` if the condition is not 0, and else `otherwise`."""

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
class PipeBarrier:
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
class BlockBarrier:
    """Every working core of every block waits for the others, by the counter in the kernel's nth tensor."""

    tensor: int
    cores: Expr = 0


Statement: TypeAlias = Instruction | Assign | Begin | Loop | While | If | Flag | PipeBarrier | Signal | BlockBarrier
Code: TypeAlias = tuple[Statement, ...]


@attrs.frozen(eq=False)
class TensorParam:
    """Parameters with the same `memory` may overlap. The workspace has none: signals order its slots."""

    name: str
    memory: int | None
    element_bytes: int
    extents: tuple[Var, ...]
    strides: tuple[Var, ...]
    may_be_window: bool = False
    """Whether other ranks may reach it while the program runs."""
    is_written_once: bool = False
    """Whether a block only stores tiles in its memory, and no two of them overlap. The planned run checks that."""


@attrs.frozen(eq=False)
class ScalarParam:
    """A scalar that the launch passes, and the variable that holds it."""

    variable: Var
    dtype: DataType


PARTS = ("body", "cube", "vector", "spare")
"""The fields of a kernel that hold code."""


@attrs.frozen(eq=False)
class Kernel(EmbeddedIR):
    """A kernel's machine code. It is all in `body` until the cores are split.

    Then `vector` runs on a block's first vector lane. In a mixed kernel `spare` runs on the second. That only signals,
    unless the program splits its work over the lanes.
    """

    name: str
    tensors: tuple[TensorParam, ...]
    scalars: tuple[ScalarParam, ...]
    block: Var
    blocks: Var
    body: Code = ()
    cube: Code = ()
    vector: Code = ()
    spare: Code = ()
    span: Span | None = None
    splits: bool = False
    """Whether the program asks, by `pl.split`, that each vector lane take half of its tiles."""

    @property
    def code(self) -> Code:
        """All its parts, one after the other."""
        return (*self.body, *self.cube, *self.vector, *self.spare)

    @property
    def inputs(self) -> list[Var]:
        """The variables that the launch gives values."""
        of_tensors = [variable for tensor in self.tensors for variable in (*tensor.extents, *tensor.strides)]
        return [self.block, self.blocks, *of_tensors, *(scalar.variable for scalar in self.scalars)]

    def uses(self, *names: str) -> bool:
        """Whether it has an instruction of one of these names."""
        return any(instruction.name in names for instruction in instructions(self.code))

    def written_memories(self) -> set[int | None]:
        """The `memory` of each tensor that it writes."""
        targets = (instruction.target for instruction in instructions(self.code))
        return {self.tensors[target.tensor].memory for target in targets if isinstance(target, GlobalRef)}

    def as_text(self) -> str:
        from .printer import text_of

        return text_of(self)


_BODIES = {Loop: ("body",), While: ("test", "body"), If: ("then", "otherwise")}


def bodies(statement: Statement) -> list[Code]:
    """The code that a loop or a branch holds."""
    return [getattr(statement, name) for name in _BODIES.get(type(statement), ())]


def with_bodies(statement: Statement, change: Callable[[Code], Iterable[Statement]]) -> Statement:
    """The statement with `change` applied to each of its bodies."""
    if type(statement) not in _BODIES:
        return statement
    changed = {name: tuple(change(getattr(statement, name))) for name in _BODIES[type(statement)]}
    return attrs.evolve(statement, **changed)  # type: ignore[arg-type]


def walk(code: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement at any depth, each before its bodies."""
    for statement in code:
        yield statement
        if type(statement) in _BODIES:
            for body in bodies(statement):
                yield from walk(body)


def instructions(code: Iterable[Statement]) -> list[Instruction]:
    return [statement for statement in walk(code) if isinstance(statement, Instruction)]


def _expressions(item: Operand | None) -> tuple[Expr, ...]:
    if isinstance(item, TileRef):
        return (*item.valid, item.offset)
    if isinstance(item, GlobalRef):
        return item.offset, item.pitch, item.distance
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
    elif isinstance(statement, BlockBarrier):
        read = (statement.cores,)
    expressions = (expr for item in read for expr in _expressions(item) if type(expr) is not int)
    return [variable for expr in expressions for variable in variables(expr)]
