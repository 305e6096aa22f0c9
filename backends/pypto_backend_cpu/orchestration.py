"""C for the entry and for Graph functions, written against `tasks.h`."""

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


def uses(function: Function, *definitions: object) -> bool:
    return any(op.definition in definitions for op in function.body.walk())


def _bytes(values: Iterable[int]) -> str:
    return '"' + "".join(f"\\{value:o}" for value in values) + '"'


def _list(c_type: str, items: Sequence[str]) -> str:
    return f"(const {c_type}[]){{{', '.join(items)}}}" if items else "0"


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
                '#include "tasks.h"',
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

    def text(self, symbol: str) -> str:
        for place, param in enumerate(param for param in self._function.params if param.is_tensor):
            self.define(param, f"tensors[{place}]")
        for param, place in self._scalar_places.items():
            self.define(param, f"scalars[{place}].{'f' if param.dtype.is_float else 'i'}")
        self.emit_ops(self._function.body)
        return "\n".join([f"static void {symbol}({_PARAMETERS}) {{", *self.lines, "}"])

    def ask(self, method: str, *arguments: object) -> None:
        self.line(f"if (runtime->{method}({', '.join(map(str, ('run', *arguments)))})) return;")

    # Memory

    def emit_allocate(self, op: Op) -> None:
        shape = self.operands(op["shape"])
        fields = f".shape = {{{', '.join(shape)}}}, .rank = {len(shape)}, .itemsize = {width(op['dtype'])}"
        bits = 0 if op["init"] is None else int.from_bytes(element(op["init"], op["dtype"]).tobytes(), "little")
        flags = ["PT_MANUAL_DEP"] * op["manual_dep"] + ["PT_WATCHED"] * bool(bits or op.result in self._unit.watched)
        tensor, size = self.define(op.result, f"{{{fields}}}"), width(op["dtype"])
        self.ask("allocate", f"&{tensor}", self.site_of(op), " | ".join(flags) or 0)
        if bits:
            span = f"char *at = {tensor}.data, *end = at + {tensor}.shape[0] * {tensor}.stride[0]"
            self.line(f"for ({span}; at < end; at += {size}) pt_write(at, {size}, {literal(bits)});")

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
        tensors = [self.names[arg] for param, arg in pairs if param.is_tensor]
        scalars = [(param, arg) for param, arg in pairs if param.is_scalar]
        filled = [
            f"{{.{'f' if param.dtype.is_float else 'i'} = {self.cast(arg, param.dtype)}}}" for param, arg in scalars
        ]
        counts = f"{self.site_of(op)}, {len(tensors)}, {len(scalars)}"
        arguments = f"{_list('pt_tensor', tensors)}, {_list('pt_scalar', filled)}"
        if callee.func_type.is_kernel:
            directions = _bytes(direction.value for direction in op["directions"])
            sources = self.scalar_sources([arg for _, arg in scalars])
            launch = f"&{symbol}, {counts}, {int(has_barrier)}, {directions}, {writes}, {sources}"
            self.submit(op, launch, arguments, 1 if op["core_num"] is None else op["core_num"])
        else:
            with self.braces():
                self.line(f"static const pt_graph graph = {{{symbol}, {counts}, {writes}}};")
                self.ask("call_graph", "&graph", arguments)

    def scalar_sources(self, scalars: Sequence[Operand]) -> str:
        if self._function.func_type is not FunctionType.Graph or not scalars:
            return "0"
        places = [self._scalar_places.get(arg, -1) if isinstance(arg, Value) else -1 for arg in scalars]
        name = self.fresh_name("sources")
        self.line(f"static const int {name}[] = {{{', '.join(map(str, places))}}};")
        return name

    def emit_join(self, op: Op) -> None:
        self.submit(op, f".site = {self.site_of(op)}", "0, 0", 1)

    def submit(self, op: Op, launch: str, arguments: str, blocks: Operand) -> None:
        task_id = self.define(op.results[-1]) if op.results else ""
        with self.braces():
            self.line(f"static const pt_launch launch = {{{launch}}};")
            self.line(f"pt_task task = {{&launch, {arguments}, {self.deps(op['deps'])}, {self.operand(blocks)}, 0}};")
            self.ask("submit", "&task")
            if task_id:
                self.line(f"{task_id} = task.id;")

    def deps(self, deps: Sequence[Operand]) -> str:
        """A pointer to the task ids, and their count."""
        arrays = [dep for dep in deps if isinstance(dep, Value) and dep.is_tile]
        single = self.operands([dep for dep in deps if dep not in arrays])
        if not arrays:
            return f"{_list('pt_int', single)}, {len(single)}"
        if len(deps) == 1:
            return f"{self.names[arrays[0]]}.at, {arrays[0].shape[0]}"
        count = len(single)
        self.line(f"pt_int deps[{count + sum(array.shape[0] for array in arrays)}] = {{{', '.join(single) or 0}}};")
        for array in arrays:
            self.each(array.shape[0], f"deps[{count} + n] = {self.names[array]}.at[n];")
            count += array.shape[0]
        return f"deps, {count}"
