"""Rules for the part of orchestration that needs no runtime: control flow, scalars, arrays and views."""

from __future__ import annotations

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.meanings import works_in_floats
from pypto.ops.scalar_functions import SCALAR_FUNCTIONS, division_by_zero
from pypto.rules.ascend_orchestration import OrchestrationRule
from pypto_core import DataType, Op, Operand, RunError, TensorLayout, TensorType, Value, type_of

from . import spelling
from .limits import called
from .spelling import braced, dtype_constant
from .writer import Writer


def out_of_bounds(value: Value) -> RunError:
    return RunError(
        f"this position is out of bounds for {called(value)}",
        fix="check the offset, or guard the access with an `if`",
        code="out-of-bounds",
    )


def _declare_carries(out: Writer, loop: Op) -> list[Value]:
    """One variable stands for a carry in the loop, and for its result after it."""
    for carry in loop.carries:
        out.declare(carry.param, out.text(carry.initial))
        out.names[carry.result] = out.names[carry.param]
    return [carry.param for carry in loop.carries]


def _for(out: Writer, op: Op) -> None:
    (body,), (index,) = op.regions, op.index_params
    carries = _declare_carries(out, op)
    start, stop, step = (out.text(op[name]) for name in ("start", "stop", "step"))
    if op["step"] == 1:
        name = out.names[index] = out.fresh(index.name)
        with out.braces(f"for (int64_t {name} = {start}; {name} < {stop} && !rt_is_fatal(); {name}++)"):
            out.region(body, carries)
        return
    if isinstance(op["step"], Value) or op["step"] == 0:
        out.line(f"if ({step} == 0) pypto::fail({out.check(control.zero_step())});")
    trip, trips = out.fresh("trip"), f"pypto::trips({start}, {stop}, {step})"
    with out.braces(f"for (uint64_t {trip} = 0; {trip} < {trips} && !rt_is_fatal(); {trip}++)"):
        out.define(index, f"pypto::index_at({start}, {step}, {trip})")
        out.region(body, carries)


def _while(out: Writer, op: Op) -> None:
    (body,) = op.regions
    carries = _declare_carries(out, op)
    with out.braces("while (!rt_is_fatal())"):
        out.region(body, carries)


def _cond(out: Writer, op: Op) -> None:
    out.line(f"if (!{out.text(op['condition'])}) break;")


def _if(out: Writer, op: Op) -> None:
    then, otherwise = op.regions
    for result in op.results:
        out.declare(result)
    with out.braces(f"if ({out.text(op['condition'])})"):
        out.region(then, op.results)
    if otherwise.ops or otherwise.results:
        with out.braces("else"):
            out.region(otherwise, op.results)


def _require(out: Writer, op: Op) -> None:
    out.line(f"if (!{out.text(op['condition'])}) pypto::fail({out.check(RunError(op['message']))});")


def _scalar(out: Writer, op: Op) -> str:
    function = SCALAR_FUNCTIONS[op["fn"]]
    on_floats = works_in_floats(op["fn"], op["args"])
    args = [out.cast(arg, DataType.FP32) if on_floats else out.text(arg) for arg in op["args"]]
    if function.divides and not on_floats:
        divisor = op["args"][1]
        if isinstance(divisor, Value) or divisor == 0:
            out.line(f"if ({args[1]} == 0) pypto::fail({out.check(division_by_zero())});")
    call = f"{out.unit.scalar_function(function, on_floats=on_floats)}({', '.join(args)})"
    return f"pypto::rounded({call})" if op.result.dtype.is_float else call


def _fill(out: Writer, op: Op) -> str:
    return f"{spelling.type_name(op.result)}({op['shape'][0]}, {out.cast(op['value'], op['dtype'])})"


def element_of_array(out: Writer, op: Op) -> str:
    return _on_array(out, "element", op["source"], *op["indices"])


def _insert(out: Writer, op: Op) -> str:
    return _on_array(out, "inserted", op["target"], op["source"], *op["offsets"], *op["extent"])


def _on_array(out: Writer, helper: str, array: Value, *operands: Operand) -> str:
    return f"pypto::{helper}({', '.join(map(out.text, (array, *operands)))}, {out.check(out_of_bounds(array))})"


def _show(out: Writer, op: Op) -> None:
    value, kind = op["value"], type_of(op["value"])
    numbers = out.text(value) if kind.shape else braced([out.text(value)])
    out.line(f"pypto::show<{spelling.element_type(kind.dtype)}>({spelling.string(op['label'])}, {numbers});")


def _subview(out: Writer, op: Op) -> str:
    box = f"{out.numbers(op['offsets'])}, {out.numbers(op['extent'] or op['shape'])}"
    return f"pypto::subview({out.text(op['tensor'])}, {box})"


def _view_axes(out: Writer, op: Op) -> str:
    axes = braced("pypto::kNewAxis" if axis is None else axis for axis in op["axes"])
    return f"pypto::view_axes({out.text(op['tensor'])}, {axes})"


def _view_shape(out: Writer, op: Op) -> str:
    assert isinstance(op.result.type, TensorType)
    dense_rows = str(op.result.type.layout is not TensorLayout.DN).lower()
    failure = RunError(
        f"{called(op['tensor'])}, with its run-time shape and strides, has no view of this shape",
        fix="keep the number of elements, and reshape a tensor before slicing it, not after",
        code="reshape",
    )
    operands = f"{out.text(op['tensor'])}, {out.numbers(op['shape'])}"
    return f"pypto::view_shape({operands}, {dense_rows}, {out.check(failure)})"


def _view_dtype(out: Writer, op: Op) -> str:
    failure = RunError(
        f"the rows of {called(op['tensor'])} do not start at whole {op['dtype']} elements",
        fix="change the dtype of the tensor before slicing it",
    )
    return f"pypto::view_dtype({out.text(op['tensor'])}, {dtype_constant(op['dtype'])}, {out.check(failure)})"


def _no_tensor(out: Writer, op: Op) -> str:
    return f"pypto::no_tensor({len(op['shape'])}, {dtype_constant(op['dtype'])})"


RULES = [
    OrchestrationRule(control.for_, _for),
    OrchestrationRule(control.while_, _while),
    OrchestrationRule(control.cond, _cond),
    OrchestrationRule(control.if_, _if),
    OrchestrationRule(prim.require, _require),
    OrchestrationRule(prim.show, _show),
    OrchestrationRule(prim.scalar, _scalar),
    OrchestrationRule(prim.scalar_cast, lambda out, op: out.cast(op["x"], op["dtype"])),
    OrchestrationRule(prim.fill, _fill),
    OrchestrationRule(prim.move, lambda out, op: out.text(op["x"])),
    OrchestrationRule(prim.insert, _insert),
    OrchestrationRule(prim.no_tensor, _no_tensor),
    OrchestrationRule(prim.retype, lambda out, op: out.text(op["tensor"])),
    OrchestrationRule(prim.extent_of, lambda out, op: f"{out.text(op['tensor'])}.shapes[{op['axis']}]"),
    OrchestrationRule(prim.subview, _subview),
    OrchestrationRule(prim.view_axes, _view_axes),
    OrchestrationRule(prim.view_shape, _view_shape),
    OrchestrationRule(prim.view_dtype, _view_dtype),
]
