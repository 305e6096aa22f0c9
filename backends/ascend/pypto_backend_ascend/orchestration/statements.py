"""C++ for the part of orchestration that needs no runtime: scalars, arrays, views and control flow."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.primitives.arithmetic import works_in_floats
from pypto.ops.scalar_functions import division_by_zero
from pypto_core import (
    Block,
    DataType,
    Error,
    Op,
    Operand,
    RunError,
    Span,
    TensorLayout,
    TensorType,
    UnsupportedError,
    Value,
    type_of,
)

from . import spelling
from .spelling import braced

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ON_INTEGERS = _COMPARISONS | {"and": "&", "or": "|", "xor": "^"}
_ON_FLOATS = _COMPARISONS | {"add": "+", "sub": "-", "div": "/"}
_FLOAT_CALLS = {
    "mul": "pypto::float_mul({}, {})",
    "min": "pypto::float_min({}, {})",
    "max": "pypto::float_max({}, {})",
    "floordiv": "std::trunc({} / {})",
    "mod": "std::fmod({}, {})",
    "neg": "-({})",
    "abs": "std::fabs({})",
}


def called(value: Value) -> str:
    return f"`{value.name}`" if value.name else "the operand"


def out_of_bounds(value: Value) -> RunError:
    return RunError(
        f"this position is out of bounds for {called(value)}",
        fix="check the offset, or guard the access with an `if`",
        code="out-of-bounds",
    )


def _element_type(dtype: DataType) -> str:
    return "float" if dtype.is_float else "int64_t"


def _type(value: Value) -> str:
    if value.is_tensor:
        return "ChipTensor"
    if not value.is_tile:
        return _element_type(value.dtype)
    if len(value.shape) != 1:
        raise UnsupportedError("orchestration can hold only arrays of one axis", fix="keep this data in a tensor")
    return f"std::vector<{_element_type(value.dtype)}>"


def dtype_constant(dtype: DataType) -> str:
    return f"DataType::{spelling.wire_dtype(dtype)}"


class Statements:
    """Writes the body of one function. `register` numbers a failure that the code may report."""

    def __init__(self, register: Callable[[Error], int]) -> None:
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self._register = register
        self._depth = 0
        self._count = 0
        self._span: Span | None = None
        self._commented: tuple[str, int] | None = None
        self.emitters: dict[object, Callable[[Op], None]] = {
            control.for_: self._for,
            control.while_: self._while,
            control.cond: lambda op: self.line(f"if (!{self.text(op['condition'])}) break;"),
            control.if_: self._if,
            prim.require: self._require,
            prim.show: self._show,
        }
        self.expressions: dict[object, Callable[[Op], str]] = {
            prim.scalar: self._scalar,
            prim.scalar_cast: lambda op: self.cast(op["x"], op["dtype"]),
            prim.fill: lambda op: f"{_type(op.result)}({op['shape'][0]}, {self.cast(op['value'], op['dtype'])})",
            prim.move: lambda op: self.text(op["x"]),
            prim.get: lambda op: self._on_array("element", op["source"], *op["indices"]),
            prim.window: lambda op: self._on_array("window", op["x"], *op["offsets"], *op["shape"]),
            prim.insert: lambda op: self._on_array(
                "inserted", op["target"], op["source"], *op["offsets"], *op["extent"]
            ),
            prim.no_tensor: lambda op: f"pypto::no_tensor({len(op['shape'])}, {dtype_constant(op['dtype'])})",
            prim.retype: lambda op: self.text(op["tensor"]),
            prim.extent_of: lambda op: f"{self.text(op['tensor'])}.shapes[{op['axis']}]",
            prim.subview: self._subview,
            prim.view_axes: self._view_axes,
            prim.view_shape: self._view_shape,
            prim.view_dtype: self._view_dtype,
        }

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
        self._count += 1
        return spelling.identifier(name, self._count)

    def define(self, value: Value, text: str = "", *, const: bool = True) -> None:
        name = self.names[value] = self.fresh(value.name)
        self.line(f"{'const ' * const}{_type(value)} {name} = {text};" if text else f"{_type(value)} {name}{{}};")

    def text(self, operand: Operand) -> str:
        return self.names[operand] if isinstance(operand, Value) else spelling.literal(operand)

    def numbers(self, operands: Sequence[Operand]) -> str:
        return braced(map(self.text, operands))

    def cast(self, operand: Operand, dtype: DataType) -> str:
        return spelling.cast(self.text(operand), type_of(operand).dtype, dtype)

    def check(self, failure: Error) -> str:
        return f"pypto::Check({self._register(failure.at(self._span))})"

    def ops(self, block: Block) -> None:
        for op in block.ops:
            self._span = op.span
            if op.span and op.span[:2] != self._commented:
                self._commented = op.span.file, op.span.line
                self.line(spelling.comment(op.span))
            try:
                self.op(op)
            except Error as error:
                error.at(op.span)
                raise

    def op(self, op: Op) -> None:
        if op.definition in self.emitters:
            self.emitters[op.definition](op)
        elif op.definition in self.expressions:
            self.define(op.result, self.expressions[op.definition](op))
        else:
            raise UnsupportedError(f"pl.{op.name} cannot run in orchestration on Ascend", fix="move it into a kernel")

    # Control flow

    def region(self, block: Block, targets: Sequence[Value]) -> None:
        """All targets change at once, so one that another takes its value from is read first."""
        self.ops(block)
        changes = [(to, item) for to, item in zip(targets, block.results, strict=True) if to is not item]
        overwritten = {self.names[to] for to, _ in changes}
        sources = []
        for to, item in changes:
            sources.append(self.text(item))
            if sources[-1] in overwritten:
                sources[-1] = self.fresh("next")
                self.line(f"const {_type(to)} {sources[-1]} = {self.text(item)};")
        for (to, _), source in zip(changes, sources, strict=True):
            self.line(f"{self.names[to]} = {source};")

    def _carry(self, op: Op, carries: Sequence[Value]) -> None:
        for carry, initial, result in zip(carries, op["init_values"], op.results, strict=True):
            self.define(carry, self.text(initial), const=False)
            self.names[result] = self.names[carry]

    def _for(self, op: Op) -> None:
        (body,) = op.regions
        index, *carries = body.params
        self._carry(op, carries)
        start, stop, step = (self.text(op[name]) for name in ("start", "stop", "step"))
        if op["step"] == 1:
            name = self.names[index] = self.fresh(index.name)
            with self.braces(f"for (int64_t {name} = {start}; {name} < {stop} && !rt_is_fatal(); {name}++)"):
                self.region(body, carries)
            return
        if isinstance(op["step"], Value) or op["step"] == 0:
            self.line(f"if ({step} == 0) pypto::fail({self.check(control.zero_step())});")
        trip, trips = self.fresh("trip"), f"pypto::trips({start}, {stop}, {step})"
        with self.braces(f"for (uint64_t {trip} = 0; {trip} < {trips} && !rt_is_fatal(); {trip}++)"):
            self.define(index, f"pypto::add({start}, pypto::mul({trip}, {step}))")
            self.region(body, carries)

    def _while(self, op: Op) -> None:
        (body,) = op.regions
        self._carry(op, body.params)
        with self.braces("while (!rt_is_fatal())"):
            self.region(body, body.params)

    def _if(self, op: Op) -> None:
        for result in op.results:
            self.define(result)
        for header, arm in zip((f"if ({self.text(op['condition'])})", "else"), op.regions, strict=True):
            if arm.ops or arm.results or header != "else":
                with self.braces(header):
                    self.region(arm, op.results)

    def _require(self, op: Op) -> None:
        self.line(f"if (!{self.text(op['condition'])}) pypto::fail({self.check(RunError(op['message']))});")

    # Scalars and arrays

    def _scalar(self, op: Op) -> str:
        fn = op["fn"]
        if works_in_floats(fn, op["args"]):
            args = [self.cast(arg, DataType.FP32) for arg in op["args"]]
            return f" {_ON_FLOATS[fn]} ".join(args) if fn in _ON_FLOATS else _FLOAT_CALLS[fn].format(*args)
        args = [self.text(arg) for arg in op["args"]]
        if fn in _ON_INTEGERS:
            return f" {_ON_INTEGERS[fn]} ".join(args)
        if fn in ("floordiv", "mod"):
            divisor = op["args"][1]
            if not isinstance(divisor, Value) and divisor > 0:
                return f" {'/' if fn == 'floordiv' else '%'} ".join(args)
            args.append(self.check(division_by_zero()))
        return f"pypto::{fn}({', '.join(args)})"

    def _on_array(self, helper: str, array: Value, *operands: Operand) -> str:
        return f"pypto::{helper}({', '.join(map(self.text, (array, *operands)))}, {self.check(out_of_bounds(array))})"

    def _show(self, op: Op) -> None:
        value, kind = op["value"], type_of(op["value"])
        numbers = self.text(value) if kind.shape else braced([self.text(value)])
        self.line(f"pypto::show<{_element_type(kind.dtype)}>({spelling.string(op['label'])}, {numbers});")

    # Views

    def _subview(self, op: Op) -> str:
        box = f"{self.numbers(op['offsets'])}, {self.numbers(op['extent'] or op['shape'])}"
        return f"pypto::subview({self.text(op['tensor'])}, {box})"

    def _view_axes(self, op: Op) -> str:
        axes = braced("pypto::kNewAxis" if axis is None else axis for axis in op["axes"])
        return f"pypto::view_axes({self.text(op['tensor'])}, {axes})"

    def _view_shape(self, op: Op) -> str:
        assert isinstance(op.result.type, TensorType)
        dense_rows = str(op.result.type.layout is not TensorLayout.DN).lower()
        failure = RunError(
            f"{called(op['tensor'])}, with its run-time shape and strides, has no view of this shape",
            fix="keep the number of elements, and reshape a tensor before slicing it, not after",
            code="reshape",
        )
        operands = f"{self.text(op['tensor'])}, {self.numbers(op['shape'])}"
        return f"pypto::view_shape({operands}, {dense_rows}, {self.check(failure)})"

    def _view_dtype(self, op: Op) -> str:
        failure = RunError(
            f"the rows of {called(op['tensor'])} do not start at whole {op['dtype']} elements",
            fix="change the dtype of the tensor before slicing it",
        )
        return f"pypto::view_dtype({self.text(op['tensor'])}, {dtype_constant(op['dtype'])}, {self.check(failure)})"
