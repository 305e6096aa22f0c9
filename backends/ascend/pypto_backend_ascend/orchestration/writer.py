"""Writes the C++ of one orchestration function. What each op becomes is up to its rule."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pypto.rules.ascend_orchestration import OrchestrationRule
from pypto_core import Aliases, Block, DataType, Error, Function, Operand, Span, Value, installed, type_of

from . import spelling
from .limits import is_access

if TYPE_CHECKING:
    from .unit import Orchestration


class Writer:
    """The lines of one function, the C++ names of its values, and what rules need to know of the function."""

    def __init__(self, unit: Orchestration, function: Function) -> None:
        self.unit = unit
        self.is_entry = function is unit.program.entry
        self.aliases = Aliases(function.body)
        self.scalar_places = {param: n for n, param in enumerate(p for p in function.params if p.is_scalar)}
        read, written = self.aliases.accesses(filter(is_access, function.body.walk()))
        self.written_here = written
        """The tensors of which orchestration itself writes an element."""
        self.accessed_here = read | written
        self.in_manual_scope = False
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self._rules = installed().rules(OrchestrationRule)
        self._depth = 0
        self._name_count = 0
        self._span: Span | None = None
        self._commented: tuple[str, int] | None = None

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    @contextlib.contextmanager
    def braces(self, header: str = "") -> Iterator[None]:
        self.line(f"{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def fresh(self, name: str) -> str:
        self._name_count += 1
        return spelling.identifier(name, self._name_count)

    def define(self, value: Value, text: str) -> None:
        self.names[value] = self.fresh(value.name)
        self.line(f"const {spelling.type_name(value)} {self.names[value]} = {text};")

    def declare(self, value: Value, initial: str = "") -> None:
        """A variable, which regions assign."""
        self.names[value] = self.fresh(value.name)
        initializer = f" = {initial}" if initial else "{}"
        self.line(f"{spelling.type_name(value)} {self.names[value]}{initializer};")

    def text(self, operand: Operand) -> str:
        return self.names[operand] if isinstance(operand, Value) else spelling.literal(operand)

    def numbers(self, operands: Sequence[Operand]) -> str:
        return spelling.braced(map(self.text, operands))

    def cast(self, operand: Operand, dtype: DataType) -> str:
        return spelling.cast(self.text(operand), type_of(operand).dtype, dtype)

    def check(self, failure: Error) -> str:
        return f"pypto::Check({self.unit.register(failure.at(self._span))})"

    def ops(self, block: Block) -> None:
        for op in block.ops:
            self._span = op.span
            if op.span and (op.span.file, op.span.line) != self._commented:
                self._commented = op.span.file, op.span.line
                self.line(spelling.comment(op.span))
            try:
                expression = self._rules.of(op).write(self, op)
                if expression is not None:
                    self.define(op.result, expression)
            except Error as error:
                error.at(op.span)
                raise

    def region(self, block: Block, targets: Sequence[Value]) -> None:
        """Write a region, and assign what it yields. All targets change at once, so one that feeds another is saved."""
        self.ops(block)
        changes = [(target, item) for target, item in zip(targets, block.results, strict=True) if target is not item]
        overwritten = {self.names[target] for target, _ in changes}
        assignments = []
        for target, item in changes:
            source = self.text(item)
            if source in overwritten:
                source = self.fresh("next")
                self.line(f"const {spelling.type_name(target)} {source} = {self.text(item)};")
            assignments.append(f"{self.names[target]} = {source};")
        for assignment in assignments:
            self.line(assignment)
