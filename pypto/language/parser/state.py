"""`Parser`: where the reading of one body stands. Other modules read each kind of node, and register with it."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from pypto_core import Block, Builder, Error, Operand, ProgramError, Span, Value, current_builder

from ...ops import primitives as prim
from ...ops.scalars import LinearForms
from ..source import Source
from .constants import Constants, Path
from .items import Description, FrozenDict, Guarded, KnownFloat, RunTime, Tile, is_sequence, now, run_time_parts
from .liveness import Liveness
from .variables import Variables

if TYPE_CHECKING:
    from .assembly import Assembly

Reader = TypeVar("Reader", bound=Callable[..., Any])
_READERS: dict[type[ast.AST], Callable[..., Any]] = {}


def reads(*kinds: type[ast.AST]) -> Callable[[Reader], Reader]:
    """Register a function `(parser, node)` for some kinds of expression or statement."""

    def register(reader: Reader) -> Reader:
        _READERS.update(dict.fromkeys(kinds, reader))
        return reader

    return register


@attrs.define
class Region:
    """A nested body that has been parsed. Its builder can still take the ops that prepare its results."""

    builder: Builder
    variables: Variables
    params: list[Value]
    opened: int
    """When it began, by the clock of tiles."""
    _own: set[Value] | None = None

    def defines(self, value: Any) -> bool:
        """Whether an IR value is visible only inside it."""
        if self._own is None:
            self._own = {*self.params, *(result for op in self.builder.ops for result in op.results)}
        return type(value) is Value and value in self._own

    def made(self, item: Any) -> bool:
        """Whether any part of an item came about inside it."""
        return any(
            part.serial > self.opened if isinstance(part, Tile) else self.defines(part.value)
            for part in run_time_parts(item)
        )

    def block(self, results: Sequence[Operand] = ()) -> Block:
        return self.builder.block(self.params, results)


class _Place:
    """As a class, since a generator would cost as much as parsing a name."""

    __slots__ = ("_builder", "_outer", "_span")

    def __init__(self, span: Span) -> None:
        self._span = span

    def __enter__(self) -> None:
        self._builder = builder = current_builder()
        self._outer, builder.span = builder.span, self._span

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._builder.span = self._outer
        if error is not None and isinstance(error, Error):
            error.at(self._span)


class Parser:
    """The state of one parse of one function."""

    def __init__(self, source: Source, assembly: Assembly, path: Path = ()) -> None:
        self.source = source
        self.assembly = assembly
        self.constants = Constants(source, assembly.captures, path)
        self.variables = Variables()
        self.liveness = Liveness((), set())
        self.linear = LinearForms()
        self.attributes = dict(source.attributes)
        self.user_attributes = dict(source.user_attributes)
        self.in_kernel = False
        self.in_annotation = False
        self.loop_depth = 0
        """How many loops around this point run at run time."""
        self.iterations: Path = ()
        """The unrolled iterations around this point."""
        self.held: tuple[Any, ...] = ()
        """Items that are needed later though no name may hold them, such as the caller's tiles."""
        self.parameter_tiles: dict[int, Tile] = {}
        self.dimensions: dict[str, tuple[Value, int]] = {}
        """The tensor and the axis that each `pl.dynamic` name stands for."""
        self.outputs: dict[str, Value] = {}
        """The parameters that are declared `Out` or `InOut`."""
        self.rebound: dict[str, tuple[Span | None, Value]] = {}
        """Where each of those first got another value."""
        self.outer_names: dict[str, Any] = {}
        """The Python names that the body has read."""
        self.implied: dict[str, Any] = {}
        """Arguments that the surroundings give to the ops that ask for them."""
        self.launch = PendingLaunch()
        self.loop_heads: dict[Hashable, Any] = {}
        """What earlier attempts at each loop have learnt."""

    def at(self, node: ast.AST) -> _Place:
        """A context that gives ops and errors the place of this node."""
        return _Place(self.source.span(node))

    @contextlib.contextmanager
    def setting(self, **fields: Any) -> Iterator[None]:
        """Change some fields for a while."""
        outer = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(outer)

    def evaluate(self, node: ast.expr) -> Any:
        """The item that an expression gives. Ops that compute it go to the open builder."""
        if type(node) is ast.Constant:
            return node.value
        if type(node) is ast.Name and type(found := self.variables.names.get(node.id)) is RunTime:
            return found
        with self.at(node):
            if type(node) not in _READERS:
                raise ProgramError("this kind of expression has no meaning in PyPTO", fix="use assignments and helpers")
            return _READERS[type(node)](self, node)

    def run(self, body: Sequence[ast.stmt]) -> None:
        """Parse statements into the open builder."""
        for node in body:
            with self.at(node):
                if type(node) not in _READERS:
                    fix = "use `assert`" if isinstance(node, ast.Raise) else "move it out of the function"
                    word = ast.unparse(node).split()[0].rstrip(":")
                    raise ProgramError(f"`{word}` has no meaning in a body, which is parsed and not run", fix=fix)
                _READERS[type(node)](self, node)

    def region(self, parse: Callable[[], Any], params: Sequence[Value] = (), opened: int | None = None) -> Region:
        """Parse into a new block. The variables outside stay as they were."""
        opened = now() if opened is None else opened
        with self.setting(variables=self.variables.copy()), Builder() as builder:
            parse()
            return Region(builder, self.variables, list(params), opened)

    def present(self, item: Any) -> Any:
        """An item that is about to be used. If it is missing on some paths, the run stops on those."""
        if type(item) is not Guarded:
            return item
        complaint = item.complaint or "this is None on the path that the run has taken"
        prim.require(prim.scalar("eq", (self.lowered(item.is_missing), 0)), complaint)
        return item.item

    def lowered(self, item: Any) -> Any:
        """An item as ops take it: IR values, plain numbers and tuples."""
        kind = type(item)
        if kind is int:
            return item
        if kind is RunTime or kind is Tile:
            return self.variables.content(item)
        if kind is Guarded:
            return self.lowered(self.present(item))
        if kind is KnownFloat:
            return float(item)
        if kind is Description:
            return item.text
        if kind is slice:
            return slice(*self.lowered((item.start, item.stop, item.step)))
        if kind is FrozenDict:
            return {key: self.lowered(part) for key, part in item.items()}
        return tuple(map(self.lowered, item)) if is_sequence(item) else item


@attrs.define
class PendingLaunch:
    """What a `with pl.spmd` tells the one kernel call in its body, and what it is told in return."""

    options: dict[str, Any] = attrs.field(factory=dict)
    task: Value | None = None
