"""C for the entry and for Graph functions, written against `c/orchestration.h`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pypto_core import (
    Aliases,
    Block,
    Error,
    Function,
    Liveness,
    Op,
    Operand,
    Program,
    UnsupportedError,
    Value,
    summarize,
)

from .arrays import Arrays
from .code import Code, SiteOf, lines_of
from .manifest import PROGRAM_SYMBOL
from .rule import RuleBook
from .spelling import braced, listed, scalar_member, scalar_type

_PARAMETERS = (
    "const pt_runtime *runtime, pt_run *run, pt_strand *strand, const pt_tensor *tensors, const pt_scalar *scalars"
)
_OPTIMISED_LINES = 120
"""A longer function is mostly calls, which gain little from an optimiser whose time is more than linear."""
MAX_VIEWS = 1 << 15
"""In the text of one function. They live on the stack."""

_SHARED_ARRAYS = {"passed": "pt_tensor", "values": "pt_scalar", "row": "pt_int"}
"""The element types of the arrays that all of a function's calls use for their tensors, scalars and integers."""


class LaunchedKernel(NamedTuple):
    """A kernel's code, and where this program's numbers for its sites begin."""

    symbol: str
    first_site: int


class Callee(NamedTuple):
    """What a call needs to know of a kernel or a Graph function."""

    symbol: str
    writes: list[bool]
    """For each of its tensors, whether it may write it."""
    has_barrier: bool


class Orchestration:
    """The translation unit that holds all of a program's orchestration."""

    def __init__(
        self, program: Program, rules: RuleBook, site_of: SiteOf, add_kernel: Callable[[Function], LaunchedKernel]
    ) -> None:
        self.program = program
        self.rules = rules
        self.site_of = site_of
        self.kernels: dict[str, LaunchedKernel] = {}
        """By name."""
        self._add_kernel = add_kernel
        self.array_types: dict[str, str] = {}
        self._callees: dict[str, Callee] = {}
        self._accesses_elements: dict[str, bool] = {}
        self._function_count = 0
        self._definitions: list[str] = []
        self.watched = self._watched_tensors()
        """The entry's tensors whose elements orchestration may read or write."""
        self._entry = self.callee(program.entry).symbol

    def _watched_tensors(self) -> set[Value]:
        body = self.program.entry.body
        aliases = Aliases(body)
        tensors = [tensor for op in body.walk() for tensor in self.rules.of(op).watched_tensors(op, self)]
        return {root for tensor in tensors for root in aliases.roots(tensor)}

    def accesses_elements(self, function: Function) -> bool:
        """Whether a function reads or writes single elements."""
        if function.name not in self._accesses_elements:
            rules = self.rules.used_by(function)
            self._accesses_elements[function.name] = any(rule.accesses_one_element for rule in rules)
        return self._accesses_elements[function.name]

    def callee(self, function: Function) -> Callee:
        """Describe a function that is called. The first call of one that is no kernel adds it to this unit."""
        if function.name not in self._callees:
            tensors = [param for param in function.params if param.is_tensor]
            written = summarize(function.body, tensors).writes
            self._callees[function.name] = Callee(
                self._new_symbol(function),
                writes=[position in written for position in range(len(tensors))],
                has_barrier=any(rule.waits_for_blocks for rule in self.rules.used_by(function)),
            )
        return self._callees[function.name]

    def _new_symbol(self, function: Function) -> str:
        if function.func_type.is_kernel:
            self.kernels[function.name] = self._add_kernel(function)
            symbol = self.kernels[function.name].symbol
        else:
            symbol = f"orchestration{self._function_count}"
            self._function_count += 1
            self._definitions.append(OrchestrationBuilder(self, function).text(symbol))
        return symbol

    def text(self, site_count: int) -> str:
        params = self.program.entry.params
        tensor_count = sum(1 for param in params if param.is_tensor)
        rules = self.rules.used_by(*self.program.functions.values())
        prints = any(rule.prints for rule in rules)
        fields = [self._entry, tensor_count, len(params) - tensor_count, site_count, int(prints), 0]
        if tensor_count and any(rule.multiplies_matrices for rule in rules):
            fields.append(f"(const char[]){braced(map(int, self.callee(self.program.entry).writes))}")
        return "\n".join(
            [
                '#include "orchestration.h"',
                *self.array_types.values(),
                *(f"extern const pt_kernel {kernel.symbol};" for kernel in self.kernels.values()),
                *self._definitions,
                f"PT_EXPORT pt_program {PROGRAM_SYMBOL} = {braced(fields)};\n",
            ]
        )


class OrchestrationBuilder:
    """What a rule adds its op to, in the entry or a Graph function. All tensors lie in the one C array `t`."""

    def __init__(self, unit: Orchestration, function: Function) -> None:
        self.unit = unit
        self.function = function
        self.code = Code(unit.site_of)
        self.liveness = Liveness(function.body)
        scalars = [param for param in function.params if param.is_scalar]
        self.scalar_positions = {param: position for position, param in enumerate(scalars)}
        """The place of each scalar parameter among those."""
        self._arrays = Arrays(unit.array_types)
        self._slots: dict[str, int] = {}
        self._shared_lengths = dict.fromkeys(_SHARED_ARRAYS, 1)

    def text(self, symbol: str) -> str:
        """Lower the function, and return its C definition."""
        tensors = [param for param in self.function.params if param.is_tensor]
        for position, param in enumerate(tensors):
            self.define(param, f"tensors[{position}]")
        for param, position in self.scalar_positions.items():
            self.define(param, f"scalars[{position}].{scalar_member(param.dtype)}")
        self._lower(self.function.body)
        lines = list(lines_of(self.code.steps))
        attribute = "PT_UNOPTIMISED " if len(lines) > _OPTIMISED_LINES else ""
        return "\n".join(
            [
                f"{attribute}static void {symbol}({_PARAMETERS}) {{",
                f"  pt_tensor t[{len(self._slots) + 1}];",
                *(f"  {_SHARED_ARRAYS[name]} {name}[{length}];" for name, length in self._shared_lengths.items()),
                "  pt_task task;",
                *lines,
                "}",
            ]
        )

    def _lower(self, block: Block) -> None:
        for op in block.ops:
            try:
                self.unit.rules.of(op).in_orchestration(op, self)
            except Error as error:
                error.at(op.span)
                raise

    # Values and regions

    def _c_type(self, value: Value) -> str:
        if value.is_tile:
            return self._arrays.new_variable_type(value)
        return "pt_tensor" if value.is_tensor else scalar_type(value.dtype)

    def define(self, value: Value, initial: str = "") -> str:
        if not value.is_tensor:
            return self.code.declare(value, self._c_type(value), initial)
        if len(self._slots) == MAX_VIEWS:
            raise UnsupportedError(
                f"`{self.function.name}` names more than {MAX_VIEWS:,} tensors and views", fix="use loops"
            )
        name = self.code.names[value] = f"t[{len(self._slots)}]"
        self._slots[name] = len(self._slots)
        if initial:
            self.code.line(f"pt_copy_view(&{name}, &{initial});")
        return name

    def slot_of(self, tensor: Value) -> int:
        """A tensor's index in `t`."""
        return self._slots[self.code.names[tensor]]

    def open_results(self, op: Op) -> None:
        initial_values = {carry.result: self.code.operand(carry.initial) for carry in op.carries}
        for result in op.results:
            self.define(result, initial_values.get(result, ""))

    def lower_region(self, op: Op, region: Block) -> None:
        for carry in op.carries:
            self.code.names[carry.param] = self.code.names[carry.result]
        self._lower(region)
        self.code.assign(zip(op.results, region.results, strict=True), self._c_type)

    # What rules share

    def reserve(self, shared_array: str, length: int) -> None:
        """Make `passed`, `values` or `row` at least this long."""
        self._shared_lengths[shared_array] = max(self._shared_lengths[shared_array], length)

    def row(self, items: Sequence[Operand]) -> str:
        """An array of these integers, which holds until the next one is made."""
        entries = self.code.operands(items)
        if any(isinstance(item, Value) for item in items):
            self.reserve("row", len(items))
            self.code.line(" ".join(f"row[{position}] = {entry};" for position, entry in enumerate(entries)))
        elif items:
            name = self.code.fresh_name("row")
            self.code.line(f"static const pt_int {name}[] = {braced(entries)};")
            return name
        return "row"

    def for_each(self, count: object, statement: str) -> None:
        """Run a statement for each `n` from 0 up to before `count`."""
        self.code.line(f"for (pt_int n = 0; n < {count}; n++) {statement}")

    def call_runtime(self, method: str, *arguments: object) -> None:
        """Call a method of `pt_runtime`, and return if it fails."""
        self.code.line(f"if (runtime->{method}({listed(('run', *arguments))})) return;")
