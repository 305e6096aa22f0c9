"""C for what kernels and orchestration share: scalars, control flow, views, and single elements of tensors."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence

from pypto.ops.primitives.arithmetic import cast_number, works_in_floats
from pypto_core import Block, DataType, Op, Operand, TensorLayout, TensorType, UnsupportedError, Value, type_of

from .spelling import converted, element_bits, literal, numbers, read_element, width

COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FLOAT_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", **COMPARISONS}
_INTEGER_OPERATORS = {"and": "&", "or": "|", "xor": "^", **COMPARISONS}


class StatementEmitter:
    """Writes the body of one C function into `lines`. The op `op.name` is written by the method `emit_name`.

    A scalar is a `pt_int` or a `float`, and a tensor a `pt_tensor`. A subclass that holds other values gives them a
    `c_type` that can be assigned. No name of the user's reaches the C text.
    """

    strand = "strand"
    """The `pt_strand *` through which faults are reported."""
    leave = "return;"
    """The statement that ends the function after a fault."""

    def __init__(self, site_of: Callable[[Op], int]) -> None:
        self.site_of = site_of
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self._depth = 1
        self._serial = itertools.count()

    # Text

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    @contextlib.contextmanager
    def braces(self, head: str = "") -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def fresh_name(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self._serial)}"

    # Values

    def c_type(self, value: Value) -> str:
        return "pt_tensor" if value.is_tensor else "float" if value.dtype.is_float else "pt_int"

    def define(self, value: Value, initial: str = "") -> str:
        """Declare the variable of a value, and return its name."""
        name = self.names[value] = self.fresh_name("t" if value.is_tensor else "v")
        self.line(f"{self.c_type(value)} {name}{f' = {initial}' if initial else ''};")
        return name

    def operand(self, operand: Operand) -> str:
        return self.names[operand] if isinstance(operand, Value) else literal(operand)

    def operands(self, operands: Sequence[Operand]) -> list[str]:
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
        self.line(f"if (pt_unlikely({condition})) {{ pt_fault({self.strand}, {report}); {self.leave} }}")

    def check_place(self, op: Op, shape: Sequence[object], place: Sequence[str]) -> None:
        outside = " || ".join(f"pt_outside({index}, {size})" for index, size in zip(place, shape, strict=True))
        self.fault_if(outside, op, "PT_OUTSIDE", [*shape, *place])

    def poll(self) -> None:
        self.line(f"if (pt_unlikely(*{self.strand}->stop)) {self.leave}")

    # Blocks and control flow

    def emit_ops(self, block: Block) -> None:
        for op in block.ops:
            self.emit(op)

    def emit(self, op: Op) -> None:
        method = getattr(self, f"emit_{op.name.removeprefix('op.')}", None)
        if method is None:
            raise UnsupportedError(f"the cpu backend cannot run pl.{op.name} here", op.span, fix='use backend="sim"')
        try:
            method(op)
        except UnsupportedError as error:
            error.at(op.span)
            raise

    def open_results(self, op: Op) -> None:
        """Declare the results of a loop or a branch. A loop's hold its carries, and start at their initial values."""
        for result, initial in itertools.zip_longest(op.results, op.args.get("init_values", ())):
            self.define(result, "" if initial is None else self.operand(initial))

    def emit_region(self, op: Op, region: Block) -> None:
        """Write a region of a loop or a branch, then hand what it yields to the op's results."""
        carries = region.params[len(region.params) - len(op.results) :]
        self.names.update(zip(carries, self.operands(op.results), strict=False))
        self.emit_ops(region)
        self.assign(op.results, region.results)

    def assign(self, targets: Sequence[Value], sources: Sequence[Operand]) -> None:
        """Change several variables at once."""
        moves = [pair for pair in zip(targets, self.operands(sources), strict=True) if self.names[pair[0]] != pair[1]]
        changed = {self.names[target] for target, _ in moves}
        assignments = []
        for target, source in moves:
            if source in changed:
                old, source = source, self.fresh_name()
                self.line(f"{self.c_type(target)} {source} = {old};")
            assignments.append(f"{self.names[target]} = {source};")
        for assignment in assignments:
            self.line(assignment)

    def emit_for(self, op: Op) -> None:
        start, stop, step = self.operands((op["start"], op["stop"], op["step"]))
        if isinstance(op["step"], Value) or op["step"] == 0:
            self.fault_if(f"{step} == 0", op, "PT_ZERO_STEP")
        self.open_results(op)
        index = self.names[op.regions[0].params[0]] = self.fresh_name("i")
        if step == "1":
            head = f"for (pt_int {index} = {start}; {index} < {stop}; {index}++)"
        else:
            head = f"for (pt_int {index} = {start}; pt_before({index}, {stop}, {step}); "
            head += f"{index} = pt_advance({index}, {stop}, {step}))"
        with self.braces(head):
            self.poll()
            self.emit_region(op, op.regions[0])

    def emit_while(self, op: Op) -> None:
        self.open_results(op)
        with self.braces("for (;;)"):
            self.poll()
            self.emit_region(op, op.regions[0])

    def emit_cond(self, op: Op) -> None:
        self.line(f"if (!{self.operand(op['condition'])}) break;")

    def emit_if(self, op: Op) -> None:
        self.open_results(op)
        for head, region in zip((f"if ({self.operand(op['condition'])})", "else"), op.regions, strict=True):
            if head != "else" or region.ops or region.results:
                with self.braces(head):
                    self.emit_region(op, region)

    # Scalars

    def emit_scalar(self, op: Op) -> None:
        fn = op["fn"]
        floats = works_in_floats(fn, op["args"])
        args = [self.cast(arg, DataType.FP32) if floats else self.operand(arg) for arg in op["args"]]
        if not floats and fn in ("floordiv", "mod") and (isinstance(op["args"][1], Value) or not op["args"][1]):
            self.fault_if(f"{args[1]} == 0", op, "PT_DIVISION_BY_ZERO")
        if symbol := (_FLOAT_OPERATORS if floats else _INTEGER_OPERATORS).get(fn):
            self.define(op.result, f"{args[0]} {symbol} {args[1]}")
        else:
            self.define(op.result, f"pt_{'float' if floats else 'int'}_{fn}({', '.join(args)})")

    def emit_scalar_cast(self, op: Op) -> None:
        self.define(op.result, self.cast(op["x"], op["dtype"]))

    def emit_require(self, op: Op) -> None:
        self.fault_if(f"!{self.operand(op['condition'])}", op, "PT_REQUIRE_FAILED")

    # Tensors

    def extents(self, tensor: Value) -> list[str]:
        return [f"{self.names[tensor]}.shape[{axis}]" for axis in range(len(tensor.shape))]

    def element_address(self, op: Op, tensor: Value, indices: Sequence[Operand]) -> str:
        """Check an index into a tensor, and return the address that it names."""
        name, place = self.names[tensor], self.operands(indices)
        self.check_place(op, self.extents(tensor), place)
        return " + ".join([f"{name}.data", *(f"{index} * {name}.stride[{n}]" for n, index in enumerate(place))])

    def emit_get(self, op: Op) -> None:
        self.define(op.result, read_element(self.element_address(op, op["source"], op["indices"]), op.result.dtype))

    def emit_put(self, op: Op) -> None:
        self.write_element(self.element_address(op, op["tensor"], op["indices"]), op["value"], op["tensor"].dtype)

    def write_element(self, address: str, value: Operand, dtype: DataType) -> None:
        self.line(f"pt_write({address}, {width(dtype)}, {element_bits(self.cast(value, dtype), dtype)});")

    def emit_extent_of(self, op: Op) -> None:
        self.define(op.result, self.extents(op["tensor"])[op["axis"]])

    def emit_no_tensor(self, op: Op) -> None:
        self.define(op.result, f"{{.rank = {len(op['shape'])}, .itemsize = {width(op['dtype'])}}}")

    def emit_retype(self, op: Op) -> None:
        self.define(op.result, self.names[op["tensor"]])

    def emit_subview(self, op: Op) -> None:
        view = self.define(op.result, self.names[op["tensor"]])
        for axis, (start, count) in enumerate(zip(op["offsets"], op["extent"] or op["shape"], strict=True)):
            self.line(f"pt_trim(&{view}, {axis}, {self.operand(start)}, {self.operand(count)});")

    def emit_view_axes(self, op: Op) -> None:
        old, axes, size = self.names[op["tensor"]], op["axes"], width(op.result.dtype)
        dropped = [extent for axis, extent in enumerate(self.extents(op["tensor"])) if axis not in axes]
        present = "".join(f"!{extent} ? 0 : " for extent in dropped)
        shape = ", ".join(present + ("1" if axis is None else f"{old}.shape[{axis}]") for axis in axes)
        strides = ", ".join(str(size) if axis is None else f"{old}.stride[{axis}]" for axis in axes)
        self.define(op.result, f"{{{old}.data, {{{shape}}}, {{{strides}}}, {len(axes)}, {size}, {old}.buffer}}")

    def emit_view_shape(self, op: Op) -> None:
        view, shape = self.define(op.result, self.names[op["tensor"]]), self.operands(op["shape"])
        attempt = f"pt_view_shape(&{view}, {numbers(shape)}, {len(shape)}, {int(has_any_last_stride(op.result))})"
        self.fault_if(f"!{attempt}", op, "PT_NOT_A_VIEW", [*self.extents(op["tensor"]), *shape])

    def emit_view_dtype(self, op: Op) -> None:
        view, last = self.define(op.result, self.names[op["tensor"]]), len(op.result.shape) - 1
        old, new = width(op["tensor"].dtype), width(op["dtype"])
        if old != new:
            self.line(f"{view}.shape[{last}] = {view}.shape[{last}] * {old} / {new};")
            self.line(f"{view}.stride[{last}] = {view}.itemsize = {new};")


def has_any_last_stride(tensor: Operand) -> bool:
    kind = type_of(tensor)
    return isinstance(kind, TensorType) and kind.layout is TensorLayout.DN
