"""IR nodes. Loops, branches and scopes are ops with regions, so there is one node class for all ops."""

from __future__ import annotations

import abc
import ast
import enum
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import attrs

from .dtypes import DataType
from .errors import Span
from .types import ScalarType, Shape, TensorType, TileType, Type

if TYPE_CHECKING:
    from .definitions import OpDef


@attrs.define(eq=False, on_setattr=attrs.setters.NO_OP)
class Value:
    """An SSA value. `name` (the user's variable) and `producer` are labels: they are no part of its identity."""

    type: Type
    name: str = ""
    producer: Op | None = attrs.field(default=None, repr=False)

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DataType:
        return self.type.dtype

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.type, TensorType)

    @property
    def is_tile(self) -> bool:
        return isinstance(self.type, TileType)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.type, ScalarType)

    def fresh(self) -> Value:
        """Another value of the same type and name."""
        return Value(self.type, self.name)


Operand: TypeAlias = Value | int | float
"""A value, or a literal: a Python bool is a BOOL scalar, an int an INDEX and a float an FP32."""

_LITERAL_TYPES = {bool: ScalarType(DataType.BOOL), int: ScalarType(DataType.INDEX), float: ScalarType(DataType.FP32)}


def is_operand(item: Any) -> bool:
    """Whether something is a value or a literal."""
    return type(item) is Value or type(item) in _LITERAL_TYPES


def type_of(operand: Operand) -> Type:
    """The type of a value or a literal."""
    return operand.type if isinstance(operand, Value) else _LITERAL_TYPES[type(operand)]


def values_in(arg: Any) -> list[Value]:
    """The values in an argument, which may be a nest of tuples."""
    found: list[Value] = []
    for item in arg if isinstance(arg, tuple) else (arg,):
        if isinstance(item, Value):
            found.append(item)
        elif isinstance(item, tuple) and item:
            found += values_in(item)
    return found


@attrs.frozen
class Effects:
    """What an op does beyond computing its results, its regions aside. The numbers index `Op.tensors`."""

    reads: frozenset[int] = frozenset()
    writes: frozenset[int] = frozenset()
    aliases: frozenset[int] = frozenset()
    """Tensors whose memory the results may share."""
    ordered: bool = False
    """It acts on something that is no tensor (a barrier, a pipe, the console), so it is never moved or dropped."""


class Carry(NamedTuple):
    """One value that a loop carries from each iteration to the next."""

    initial: Operand
    param: Value
    """What the body calls it."""
    next: Operand
    """What the body yields for it."""
    result: Value
    """What it is called after the loop."""


@attrs.frozen(eq=False)
class Op:
    """One use of an op. `args` holds operands and attributes alike, by parameter name, in signature order."""

    definition: OpDef[..., Any]
    args: Mapping[str, Any]
    results: tuple[Value, ...] = ()
    regions: tuple[Block, ...] = ()
    span: Span | None = None
    effects: Effects = Effects()

    def __getitem__(self, name: str) -> Any:
        """One argument, by its parameter's name: `op["fn"]`."""
        return self.args[name]

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def operands(self) -> list[Value]:
        found: list[Value] = []
        for arg in self.args.values():  # as `values_in`, but every pass asks this of every op
            if type(arg) is Value:
                found.append(arg)
            elif isinstance(arg, tuple):
                found += values_in(arg)
        return found

    @property
    def tensors(self) -> list[Value]:
        return [value for value in self.operands if value.is_tensor]

    @property
    def is_loop(self) -> bool:
        """Whether it is a construct that declares carries. This use of it may have none."""
        return bool(self.definition.carries)

    @property
    def initial_values(self) -> tuple[Operand, ...]:
        """What a loop's carries start as. Any other op has none."""
        return self.args[self.definition.carries] if self.is_loop else ()

    @property
    def carries(self) -> tuple[Carry, ...]:
        """What a loop carries, in the order of its results. Any other op has none."""
        if not self.initial_values:
            return ()
        (body,) = self.regions
        params = body.params[len(self.index_params) :]
        return tuple(map(Carry, self.initial_values, params, body.results, self.results))

    @property
    def index_params(self) -> tuple[Value, ...]:
        """The parameters of its regions that are no carries, such as the index of a `for`."""
        params = tuple(param for region in self.regions for param in region.params)
        return params[: len(params) - len(self.initial_values)]

    @property
    def steering(self) -> dict[str, Any]:
        """The arguments that decide how its regions run: all but a loop's initial values."""
        return {name: arg for name, arg in self.args.items() if name != self.definition.carries}

    @property
    def feeds(self) -> dict[Value, tuple[Operand, ...]]:
        """For each carry parameter, and each result that comes from its regions: all that it can stand for."""
        if self.is_loop:
            return {end: (carry.initial, carry.next) for carry in self.carries for end in (carry.param, carry.result)}
        if self.definition.runs_once:
            return {value: tuple(arm.results[n] for arm in self.regions) for n, value in enumerate(self.results)}
        return {}

    def with_initial_values(self, initial_values: Iterable[Operand]) -> Op:
        """A loop whose carries start otherwise. If their number changes, give it a new body and new results too."""
        return self.with_args(**{self.definition.carries: tuple(initial_values)})

    def with_args(self, **changes: Any) -> Op:
        """The same op with some arguments replaced. It is not emitted: give it to `Rewriter.keep`."""
        return attrs.evolve(self, args={**self.args, **changes})


@attrs.frozen(eq=False)
class Block:
    """A run of ops. It may use any value of the blocks around it; its own leave only through `results`."""

    params: tuple[Value, ...] = ()
    ops: tuple[Op, ...] = ()
    results: tuple[Operand, ...] = ()

    def walk(self) -> Iterator[Op]:
        """Every op at any depth, each before its regions."""
        pending = list(reversed(self.ops))
        while pending:
            op = pending.pop()
            yield op
            for region in op.regions[::-1]:
                pending += reversed(region.ops)

    def captures(self) -> list[Value]:
        """The values that it takes from outside, in order of first use."""
        own = set(self.params)
        used: list[Value] = []
        for op in self.walk():
            used += op.operands
            own.update(op.results)
            for region in op.regions:
                own.update(region.params)
                used += values_in(region.results)
        return [value for value in dict.fromkeys(used + values_in(self.results)) if value not in own]


class FunctionType(enum.Enum):
    """What a function is: orchestration, a helper, or a kind of kernel."""

    Opaque = 0
    Orchestration = 1
    InCore = 2
    AIC = 3
    AIV = 4
    Group = 5
    Spmd = 6
    Inline = 7
    Graph = 8

    @property
    def is_kernel(self) -> bool:
        """Whether a call from orchestration launches a task."""
        return self.name in ("InCore", "AIC", "AIV", "Group")


class ParamDirection(enum.Enum):
    """Whether a function reads a parameter, writes it, or both."""

    In = 0
    Out = 1
    InOut = 2


@functools.singledispatch
def as_python(node: object) -> str:
    """Print a function or a program. The language registers how: its syntax is the only text form."""
    raise TypeError(f"cannot print {type(node).__name__}: import pypto.language first")


class EmbeddedIR(abc.ABC):
    """A function's attribute that is IR of another kind, such as machine code.

    It is printed and compared as its text. Parsing gives that text, which whoever owns the attribute reads.
    """

    @abc.abstractmethod
    def as_text(self) -> str:
        """Its text form."""


class FunctionSource(Protocol):
    """A function as its user wrote it, for a check that asks what the IR no longer tells, such as a spelling."""

    is_jit: bool
    printed_format: int
    """The format version if it is printed IR, and else 0."""
    function: Any
    """The Python function, or None for text."""
    lookup: Callable[[str], Callable[[], Any] | None]
    """From a name outside the body to a function that reads its value now, or to None if it is not defined."""

    @property
    def tree(self) -> ast.FunctionDef:
        """Its syntax tree, which must not be changed."""

    def span(self, node: Any) -> Span:
        """The place of a node of `tree`. The ops that it has emitted have the same."""


@attrs.frozen
class _IsSet:
    """Reads one of a function's attributes as a flag. On the class itself it is False, as released."""

    name: str

    def __get__(self, function: Function | None, owner: type) -> bool:
        return function is not None and bool(function.attributes.get(self.name))


@attrs.frozen(eq=False)
class Function:
    """Orchestration or a kernel. Passes and backends read `attributes`, and may add their own.

    `user_attributes` is what the user wrote. It shows in `attributes` too, but never under a name of the compiler's.
    """

    name: str
    func_type: FunctionType
    body: Block
    directions: tuple[ParamDirection, ...]
    attributes: Mapping[str, Any] = attrs.field(factory=dict)
    span: Span | None = None
    user_attributes: Mapping[str, Any] = attrs.field(factory=dict)
    source: FunctionSource | None = attrs.field(default=None, kw_only=True, repr=False)
    """What it was parsed from. It is not printed, compared or stored, and a pass may drop it."""

    requires_runtime_binding = _IsSet("needs_binding")
    """Whether it is a sub-worker whose body is `...`, so that `prepare` must be given a function for it."""

    @property
    def params(self) -> tuple[Value, ...]:
        return self.body.params

    @property
    def return_types(self) -> tuple[Type, ...]:
        return tuple(map(type_of, self.body.results))

    def with_body(self, body: Block) -> Function:
        """The same function with another body, which takes as many parameters."""
        return attrs.evolve(self, body=body)

    def as_python(self) -> str:
        """Its IR as text, which `pl.parse` reads back."""
        return as_python(self)

    __str__ = as_python


@attrs.frozen(eq=False)
class Program:
    """Functions by name. `entry_name` is "" when no single function is the way in."""

    name: str
    functions: Mapping[str, Function]
    entry_name: str = ""

    @property
    def entry(self) -> Function:
        return self.functions[self.entry_name]

    def get_function(self, name: str) -> Function | None:
        """The function of that name, or None."""
        return self.functions.get(name)

    def with_functions(self, functions: list[Function]) -> Program:
        """The same program with exactly these functions."""
        return attrs.evolve(self, functions={function.name: function for function in functions})

    def as_python(self) -> str:
        """Its IR as text, which `pl.parse` reads back."""
        return as_python(self)

    __str__ = as_python
