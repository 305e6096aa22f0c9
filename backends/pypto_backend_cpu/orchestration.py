"""C for the entry and for Graph functions, written against `c/orchestration.h`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from pypto.ops import control, primitives
from pypto.ops.enums import ScopeMode
from pypto.ops.primitives.compute import element
from pypto_core import Aliases, Function, FunctionType, Op, Operand, Program, UnsupportedError, Value, summarize

from .arrays import ArrayEmitter
from .kernels.spelling import element_bits, literal, numbers, read_element, width
from .manifest import PROGRAM_SYMBOL

_PARAMETERS = (
    "const pt_runtime *runtime, pt_run *run, pt_strand *strand, const pt_tensor *tensors, const pt_scalar *scalars"
)
_OPTIMISED_LINES = 120
"""A longer function is mostly calls, which gain little from an optimiser whose time is more than linear."""
MAX_VIEWS = 1 << 15
"""In the text of one function. They live on the stack."""


def uses(function: Function, *definitions: object) -> bool:
    return any(op.definition in definitions for op in function.body.walk())


def _bytes(values: Iterable[int]) -> str:
    return '"' + "".join(f"\\{value:o}" for value in values) + '"'


class Orchestration:
    """The translation unit that holds all of a program's orchestration."""

    def __init__(self, program: Program, site_of: Callable[[Op], int]) -> None:
        self.program = program
        self.site_of = site_of
        self.kernels: dict[str, str] = {}
        """The symbol of each kernel that is launched, by name."""
        self.types: dict[str, str] = {}
        self.traits: dict[str, tuple[str, bool]] = {}
        self.watched = self._watched_tensors()
        self._symbols: dict[str, str] = {}
        self._definitions: list[str] = []
        self._entry = self.symbol_of(program.entry)

    def _watched_tensors(self) -> set[Value]:
        """The entry's tensors whose elements orchestration may read or write."""
        aliases = Aliases(self.program.entry.body)
        accesses = (primitives.get, primitives.put)
        functions = self.program.functions.values()
        readers = {each.name for each in functions if each.func_type is FunctionType.Graph and uses(each, *accesses)}
        return {
            root
            for op in self.program.entry.body.walk()
            if op.definition in accesses or (op.definition is control.call and op["callee"] in readers)
            for tensor in op.tensors
            for root in aliases.roots(tensor)
        }

    def symbol_of(self, function: Function) -> str:
        if function.name not in self.traits:
            tensors = [param for param in function.params if param.is_tensor]
            written = summarize(function.body, tensors).writes
            writes = _bytes(n in written for n in range(len(tensors)))
            self.traits[function.name] = writes, uses(function, primitives.barrier)
        if function.func_type.is_kernel:
            return self.kernels.setdefault(function.name, f"kernel{len(self.kernels)}")
        if function.name not in self._symbols:
            symbol = self._symbols[function.name] = f"orchestration{len(self._symbols)}"
            self._definitions.append(_FunctionEmitter(self, function).text(symbol))
        return self._symbols[function.name]

    def text(self, site_count: int) -> str:
        """Call it last, when the kernels too have numbered their sites."""
        params = self.program.entry.params
        tensors = sum(param.is_tensor for param in params)
        prints = any(uses(function, primitives.show) for function in self.program.functions.values())
        fields = f"{self._entry}, {tensors}, {len(params) - tensors}, {site_count}, {int(prints)}, 0"
        return "\n".join(
            [
                '#include "orchestration.h"',
                *self.types.values(),
                *(f"extern const pt_kernel {symbol};" for symbol in self.kernels.values()),
                *self._definitions,
                f"PT_EXPORT pt_program {PROGRAM_SYMBOL} = {{{fields}}};\n",
            ]
        )


class _FunctionEmitter(ArrayEmitter):
    def __init__(self, unit: Orchestration, function: Function) -> None:
        super().__init__(unit.site_of, function.body, unit.types)
        self._unit = unit
        self._function = function
        self._scalar_places = {param: n for n, param in enumerate(p for p in function.params if p.is_scalar)}
        self._slots: dict[str, int] = {}
        self._rows = {"pt_tensor passed": 1, "pt_scalar values": 1, "pt_int row": 1}

    def text(self, symbol: str) -> str:
        for place, param in enumerate(param for param in self._function.params if param.is_tensor):
            self.define(param, f"tensors[{place}]")
        for param, place in self._scalar_places.items():
            self.define(param, f"scalars[{place}].{'f' if param.dtype.is_float else 'i'}")
        self.emit_ops(self._function.body)
        arrays = {"pt_tensor t": len(self._slots) + 1, **self._rows}
        shared = [*(f"  {array}[{length}];" for array, length in arrays.items()), "  pt_task task;"]
        plain = "PT_UNOPTIMISED " * (len(self.lines) > _OPTIMISED_LINES)
        return "\n".join([f"{plain}static void {symbol}({_PARAMETERS}) {{", *shared, *self.lines, "}"])

    def define(self, value: Value, initial: str = "") -> str:
        if not value.is_tensor:
            return super().define(value, initial)
        if len(self._slots) == MAX_VIEWS:
            raise UnsupportedError(
                f"`{self._function.name}` names more than {MAX_VIEWS:,} tensors and views", fix="use loops"
            )
        name = self.names[value] = f"t[{len(self._slots)}]"
        self._slots[name] = len(self._slots)
        if initial:
            self.line(f"pt_copy_view(&{name}, &{'(pt_tensor)' * initial.startswith('{')}{initial});")
        return name

    def reserve(self, array: str, length: int) -> None:
        self._rows[array] = max(self._rows[array], length)

    def row(self, items: Sequence[Operand]) -> str:
        """An array of these integers, which holds until the next one is made."""
        name, entries = "row", self.operands(items)
        if any(isinstance(item, Value) for item in items):
            self.reserve("pt_int row", len(items))
            self.line(" ".join(f"row[{n}] = {entry};" for n, entry in enumerate(entries)))
        elif items:
            self.line(f"static const pt_int {(name := self.fresh_name('row'))}[] = {{{', '.join(entries)}}};")
        return name

    def ask(self, method: str, *arguments: object) -> None:
        self.line(f"if (runtime->{method}({', '.join(map(str, ('run', *arguments)))})) return;")

    # Memory

    def emit_allocate(self, op: Op) -> None:
        bits = 0 if op["init"] is None else int.from_bytes(element(op["init"], op["dtype"]).tobytes(), "little")
        flags = ["PT_MANUAL_DEP"] * op["manual_dep"] + ["PT_WATCHED"] * bool(bits or op.result in self._unit.watched)
        tensor, size = self.define(op.result), width(op["dtype"])
        shaped = f"pt_shaped(&{tensor}, {self.row(op['shape'])}, {len(op['shape'])}, {size})"
        self.ask("allocate", shaped, self.site_of(op), " | ".join(flags) or 0)
        if bits:
            span = f"char *at = {tensor}.data, *end = at + {tensor}.shape[0] * {tensor}.stride[0]"
            self.line(f"for ({span}; at < end; at += {size}) pt_write(at, {size}, {literal(bits)});")

    def emit_subview(self, op: Op) -> None:
        box = self.row([item for pair in zip(op["offsets"], op["extent"] or op["shape"], strict=True) for item in pair])
        self.line(f"pt_subview(&{self.define(op.result)}, &{self.names[op['tensor']]}, {box});")

    def emit_scope(self, op: Op) -> None:
        self.open_results(op)
        self.ask("open_scope", self.site_of(op), int(op["mode"] is ScopeMode.MANUAL))
        with self.braces():
            self.emit_region(op, op.regions[0])
        self.ask("close_scope")

    def accessed(self, op: Op, tensor: Value, *, write: bool) -> str:
        address = self.element_address(op, tensor, op["indices"])
        self.ask("access", self.site_of(op), f"&{self.names[tensor]}", address, int(write))
        return address

    def emit_get(self, op: Op) -> None:
        if op["source"].is_tensor:
            self.define(op.result, read_element(self.accessed(op, op["source"], write=False), op.result.dtype))
        else:
            super().emit_get(op)

    def emit_put(self, op: Op) -> None:
        self.write_element(self.accessed(op, op["tensor"], write=True), op["value"], op["tensor"].dtype)

    def emit_show(self, op: Op) -> None:
        value = op["value"]
        with self.braces():
            if isinstance(value, Value) and value.is_tile:
                size, bits = width(value.dtype), element_bits(f"{self.names[value]}.at[n]", value.dtype)
                self.line(f"char shown[{size * value.shape[0]}];")
                self.each(value.shape[0], f"pt_write(shown + n * {size}, {size}, {bits});")
            else:
                is_float = value.dtype.is_float if isinstance(value, Value) else isinstance(value, float)
                self.line(f"pt_scalar shown[] = {{{{.{'f' if is_float else 'i'} = {self.operand(value)}}}}};")
            extent = numbers(self.operands(op["extent"])) if op["extent"] else 0
            self.line(f"strand->services->show(strand, {self.site_of(op)}, shown, {extent});")
        self.poll()

    # Tasks

    def emit_call(self, op: Op) -> None:
        callee = self._unit.program.functions[op["callee"]]
        pairs = list(zip(callee.params, op["args"], strict=True))
        if any(param.is_tile for param in callee.params):
            raise UnsupportedError(
                f"`{callee.name}` takes an array or a tile from orchestration", fix="pass a tensor or scalars"
            )
        symbol = self._unit.symbol_of(callee)
        writes, has_barrier = self._unit.traits[callee.name]
        tensors = [self._slots[self.names[arg]] for param, arg in pairs if param.is_tensor]
        scalars = [(param, arg) for param, arg in pairs if param.is_scalar]
        counts = f"{self.site_of(op)}, {len(tensors)}, {len(scalars)}"
        self.reserve("pt_tensor passed", len(tensors))
        self.reserve("pt_scalar values", len(scalars))
        if tensors:
            self.line(f"pt_gather_views(passed, t, {self.table(tensors)}, {len(tensors)});")
        for n, (param, arg) in enumerate(scalars):
            self.line(f"values[{n}].{'f' if param.dtype.is_float else 'i'} = {self.cast(arg, param.dtype)};")
        if callee.func_type.is_kernel:
            directions = _bytes(direction.value for direction in op["directions"])
            sources = self.scalar_sources([arg for _, arg in scalars])
            launch = f"&{symbol}, {counts}, {int(has_barrier)}, {directions}, {writes}, {sources}"
            self.submit(op, launch, 1 if op["core_num"] is None else op["core_num"])
        else:
            with self.braces():
                self.line(f"static const pt_graph graph = {{{symbol}, {counts}, {writes}}};")
                self.ask("call_graph", "&graph", "passed", "values")

    def scalar_sources(self, scalars: Sequence[Operand]) -> str:
        if self._function.func_type is not FunctionType.Graph or not scalars:
            return "0"
        return self.table([self._scalar_places.get(arg, -1) if isinstance(arg, Value) else -1 for arg in scalars])

    def table(self, entries: Sequence[int]) -> str:
        name = self.fresh_name("table")
        self.line(f"static const int {name}[] = {{{', '.join(map(str, entries))}}};")
        return name

    def emit_join(self, op: Op) -> None:
        self.submit(op, f".site = {self.site_of(op)}", 1)

    def submit(self, op: Op, launch: str, blocks: Operand) -> None:
        name, deps = self.fresh_name("launch"), self.deps(op["deps"])
        self.line(f"static const pt_launch {name} = {{{launch}}};")
        self.ask("submit", f"pt_described(&task, &{name}, passed, values, {deps}, {self.operand(blocks)})")
        if op.results:
            self.define(op.results[-1], "task.id")

    def deps(self, deps: Sequence[Operand]) -> str:
        """A pointer to the task ids, and their count."""
        arrays = [dep for dep in deps if isinstance(dep, Value) and dep.is_tile]
        single = [dep for dep in deps if dep not in arrays]
        if not arrays:
            return f"{self.row(single)}, {len(single)}"
        if len(deps) == 1:
            return f"{self.names[arrays[0]]}.at, {arrays[0].shape[0]}"
        for count, dep in enumerate(single):
            self.line(f"row[{count}] = {self.operand(dep)};")
        count = len(single)
        for array in arrays:
            self.each(array.shape[0], f"row[{count} + n] = {self.names[array]}.at[n];")
            count += array.shape[0]
        self.reserve("pt_int row", count)
        return f"row, {count}"
