"""The body of a C function as a list of steps, with what kernels and orchestration share: scalars and faults."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeAlias

import attrs

from pypto.ops.meanings import cast_number
from pypto_core import Block, DataType, Op, Operand, Value

from .spelling import converted, element_bits, literal, numbers, width

SiteOf: TypeAlias = Callable[[Op], str]
"""Gives C for the number by which the code reports a fault in an op."""


class Step:
    """One thing that a C function does. Steps are plain data: they are all known before any text is written."""

    __slots__ = ()


@attrs.frozen(eq=False)
class Statement(Step):
    """A line of C that touches no tile."""

    text: str


@attrs.frozen(eq=False)
class Nest(Step):
    """Steps in braces, after a head such as `if (v1)`."""

    head: str
    steps: Sequence[Step]
    repeats: bool
    """Whether it is a loop."""


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    """Every step at any depth, in order."""
    for step in steps:
        yield step
        if isinstance(step, Nest):
            yield from walk(step.steps)


def lines_of(
    steps: Iterable[Step], statements_of: Callable[[Step], Iterable[str]] | None = None, depth: int = 1
) -> Iterator[str]:
    """Indented lines of C. `statements_of` spells the kinds of step that this module does not know."""
    indent = "  " * depth
    for step in steps:
        if isinstance(step, Statement):
            yield indent + step.text
        elif isinstance(step, Nest):
            yield indent + f"{step.head} {{".lstrip()
            yield from lines_of(step.steps, statements_of, depth + 1)
            yield indent + "}"
        else:
            assert statements_of is not None
            yield from (indent + statement for statement in statements_of(step))


class Code:
    """Collects the steps of one function, and names its variables. No name of the user's reaches the C text.

    A scalar is a `pt_int` or a `float`, and a tensor a `pt_tensor`. Faults are reported through `strand`.
    """

    def __init__(self, site_of: SiteOf) -> None:
        self.site_of = site_of
        self.steps: list[Step] = []
        """Those of the innermost nest that is open."""
        self.names: dict[Value, str] = {}
        self._serial = itertools.count()

    # Steps

    def add(self, step: Step) -> None:
        self.steps.append(step)

    def line(self, text: str) -> None:
        self.add(Statement(text))

    @contextlib.contextmanager
    def nest(self, head: str = "", *, repeats: bool = False) -> Iterator[None]:
        """The steps that are added meanwhile go in braces."""
        outer, self.steps = self.steps, []
        yield
        outer.append(Nest(head, self.steps, repeats))
        self.steps = outer

    # Variables

    def fresh_name(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self._serial)}"

    def declare(self, value: Value, c_type: str, initial: str = "") -> str:
        """Declare a variable for a value, and return its name."""
        name = self.names[value] = self.fresh_name("t" if value.is_tensor else "v")
        self.line(f"{c_type} {name} = {initial};" if initial else f"{c_type} {name};")
        return name

    def assign(self, moves: Iterable[tuple[Value, Operand]], c_type: Callable[[Value], str]) -> None:
        """Give several variables new values at once. Each move is a target and its source."""
        sources = {target: self.operand(source) for target, source in moves}
        sources = {target: source for target, source in sources.items() if source != self.names[target]}
        overwritten = {self.names[target] for target in sources}
        for target, source in sources.items():
            if source in overwritten:
                sources[target] = self.fresh_name()
                self.line(f"{c_type(target)} {sources[target]} = {source};")
        for target, source in sources.items():
            self.line(f"{self.names[target]} = {source};")

    def operand(self, operand: Operand) -> str:
        return self.names[operand] if isinstance(operand, Value) else literal(operand)

    def operands(self, operands: Iterable[Operand]) -> list[str]:
        return [self.operand(operand) for operand in operands]

    def cast(self, operand: Operand, dtype: DataType) -> str:
        """A scalar, converted as `scalar_cast` does."""
        if not isinstance(operand, Value):
            return literal(cast_number(operand, dtype))
        if operand.dtype is dtype:
            return self.names[operand]
        return converted(self.names[operand], operand.dtype.is_float, dtype)

    # Faults

    def fault_if(self, condition: str, op: Op, what: str, details: Sequence[object] = ()) -> None:
        """Stop the run when the condition holds. `what` and `details` are as in kernel.h."""
        report = f"{self.site_of(op)}, {what}, {numbers(details) if details else 0}, {len(details)}"
        self.line(f"if (pt_unlikely({condition})) {{ pt_fault(strand, {report}); return; }}")

    def check_place(self, op: Op, shape: Sequence[object], place: Sequence[str]) -> None:
        """Stop the run unless a place lies inside a shape."""
        self.fault_if(self.is_outside(shape, place), op, "PT_OUTSIDE", [*shape, *place])

    @staticmethod
    def is_outside(shape: Sequence[object], place: Sequence[str]) -> str:
        return " || ".join(f"pt_outside({index}, {size})" for index, size in zip(place, shape, strict=True))

    def poll(self) -> None:
        """Return if the run has been stopped."""
        self.line("if (pt_unlikely(*strand->stop)) return;")

    # Tensors

    def extents(self, tensor: Value) -> list[str]:
        return [f"{self.names[tensor]}.shape[{axis}]" for axis in range(len(tensor.shape))]

    def element_address(self, op: Op, tensor: Value, indices: Sequence[Operand]) -> str:
        """Check an index into a tensor, and return the address that it names."""
        place = self.operands(indices)
        self.check_place(op, self.extents(tensor), place)
        return self.address_in(tensor, place)

    def address_in(self, tensor: Value, place: Sequence[str]) -> str:
        name = self.names[tensor]
        offsets = [f"{index} * {name}.stride[{axis}]" for axis, index in enumerate(place)]
        return " + ".join([f"{name}.data", *offsets])

    def write_element(self, address: str, value: Operand, dtype: DataType) -> None:
        self.line(f"pt_write({address}, {width(dtype)}, {element_bits(self.cast(value, dtype), dtype)});")


class FunctionBuilder(Protocol):
    """What a rule may ask of a kernel and of orchestration alike."""

    code: Code

    def define(self, value: Value, initial: str = "") -> str:
        """Give a value its variable, and return the name of that."""

    def open_results(self, op: Op) -> None:
        """Make room for the results of an op with regions. A loop's hold its carries, from their initial values."""

    def lower_region(self, op: Op, region: Block) -> None:
        """Add the steps of one of its regions, which end by handing what it yields to those results."""
