"""Elementwise ops. Operands broadcast as in NumPy, and a scalar may stand on either side."""

from __future__ import annotations

from typing import Any

from pypto_core import Composite, DataType, Operand, OperandError, Value, composite, describe
from pypto_core.definitions import only_if_given

from .. import primitives as prim
from .. import scalars
from ..boxes import as_tile, boxed, chosen, comparison, converted, elementwise, origin, valid, within
from ..casts import Saturation, cast_tile
from ..kinds import Data, Scalar, Tile
from ..rounding import ROUND_MODES, RoundMode
from .catalog import family, standard
from .hints import unused_hint


def _is_scalar(arg: Operand) -> bool:
    return not isinstance(arg, Value) or arg.is_scalar


def _combine(fn: str, *args: Operand) -> Any:
    return scalars.apply(fn, *args) if all(map(_is_scalar, args)) else elementwise(fn, *args)


@composite
def precise_map(fn: str, args: tuple[Tile | Scalar, ...]) -> Value:
    """`map`, where the program asks for high precision. The backend of a chip takes it whole."""
    return prim.map_(fn, args)


def _in_precision(high_precision: bool, fn: str, *args: Operand) -> Value:
    return elementwise(fn, *args, map_=precise_map if high_precision else prim.map_)


def _binary(name: str, fn: str, doc: str, also: str) -> Composite[..., Any]:
    def op(lhs: Data | Scalar, rhs: Data | Scalar, tmp: Data | None = None) -> Any:
        return _combine(fn, lhs, rhs)

    return family(name, doc, op, also=also)


add = _binary("add", "add", "`lhs + rhs`.", "adds")
sub = _binary("sub", "sub", "`lhs - rhs`.", "subs")
mul = _binary("mul", "mul", "`lhs * rhs`.", "muls")
maximum = _binary("maximum", "max", "The greater operand; NaN wins.", "maximums")
minimum = _binary("minimum", "min", "The lesser operand; NaN wins.", "minimums")
and_ = _binary("and_", "and", "Bitwise and.", "ands")
or_ = _binary("or_", "or", "Bitwise or.", "ors")
xor = _binary("xor", "xor", "Bitwise exclusive or.", "xors")
shl = _binary("shl", "shl", "Shift left.", "shls")
shr = _binary("shr", "shr", "Shift right, keeping the sign of a signed type.", "shrs")


def _remainder(name: str, fn: str, doc: str) -> Composite[..., Any]:
    @only_if_given("high_precision")
    def op(lhs: Data | Scalar, rhs: Data | Scalar, tmp: Data | bool | None = None, high_precision: bool = False) -> Any:
        if high_precision or tmp is True:  # where there is no scratch, the flag comes third
            unused_hint(f"high_precision of pl.{name}")
        return _combine(fn, lhs, rhs)

    return family(name, f"{doc} It is always exact.", op, also=f"{name}s")


fmod = _remainder("fmod", "mod", "The remainder with the sign of `lhs`.")
rem = _remainder("rem", "rem", "The remainder with the sign of `rhs`.")


@standard(also="divs")
def div(lhs: Data | Scalar, rhs: Data | Scalar, high_precision: bool = False) -> Any:
    """`lhs / rhs`. An integer tile and an integer truncate, and give 0 where `rhs` is 0. A CPU is always precise."""
    if _is_scalar(lhs) and _is_scalar(rhs):
        return scalars.apply("div", lhs, rhs)
    return _in_precision(high_precision, "div", lhs, rhs)


@standard()
def max_(lhs: Scalar, rhs: Scalar) -> Any:
    """The greater of two scalars. For tiles, use `maximum`."""
    return scalars.apply("max", lhs, rhs)


@standard()
def min_(lhs: Scalar, rhs: Scalar) -> Any:
    """The lesser of two scalars. For tiles, use `minimum`."""
    return scalars.apply("min", lhs, rhs)


def _unary(name: str, fn: str, doc: str) -> Composite[..., Any]:
    def op(input: Data | Scalar) -> Any:
        return _combine(fn, input)

    return family(name, doc, op)


neg = _unary("neg", "neg", "`-input`.")
abs_ = _unary("abs", "abs", "The magnitude.")
not_ = _unary("not_", "not", "Bitwise not.")


def _floating(x: Value) -> Value:
    return x if x.dtype.is_float else converted(as_tile(x), DataType.FP32)


def _real_function(fn: str, doc: str) -> Composite[..., Value]:
    def op(input: Data, high_precision: bool = False) -> Value:
        return _in_precision(high_precision, fn, _floating(input))

    return family(fn, doc, op)


exp = _real_function("exp", "e to the power of `input`.")
log = _real_function("log", "The natural logarithm.")
sin = _real_function("sin", "The sine of an angle in radians.")
cos = _real_function("cos", "The cosine of an angle in radians.")
sqrt = _real_function("sqrt", "The square root.")


@standard()
def recip(input: Data, high_precision: bool = False) -> Value:
    """`1 / input`."""
    return _in_precision(high_precision, "div", 1.0, _floating(input))


@standard(tmp="high_precision")
def rsqrt(input: Data, high_precision: bool | Data | None = False) -> Value:
    """`1 / sqrt(input)`, computed in FP32. A scratch tile in place of `high_precision` asks for it too."""
    x = as_tile(_floating(input))
    is_precise = bool(high_precision)
    return converted(recip(sqrt(converted(x, DataType.FP32), is_precise), is_precise), x.dtype)


@standard()
def relu(input: Data) -> Value:
    """`maximum(input, 0)`."""
    return elementwise("max", input, 0)


@standard(also="prelu")
def lrelu(input: Data, slope: Data | Scalar, tmp: Data | None = None) -> Value:
    """`input` where it is positive, and `input * slope` elsewhere."""
    x = as_tile(input)
    return chosen(elementwise("gt", x, 0), x, converted(elementwise("mul", x, slope), x.dtype))


@standard(also="addsc")
def addc(lhs: Data, rhs: Data | Scalar, rhs2: Data) -> Value:
    """`lhs + rhs + rhs2`."""
    return elementwise("add", elementwise("add", lhs, rhs), rhs2)


@standard(also="subsc")
def subc(lhs: Data, rhs: Data | Scalar, rhs2: Data) -> Value:
    """`lhs - rhs + rhs2`."""
    return elementwise("add", elementwise("sub", lhs, rhs), rhs2)


def _partial(fn: str, what: str) -> Composite[..., Value]:
    def op(lhs: Data, rhs: Data) -> Value:
        a, b = as_tile(lhs), as_tile(rhs)
        if a.type != b.type:
            raise OperandError(f"{describe(lhs)} and {describe(rhs)} must have one shape and dtype")
        either = prim.insert(b, a, origin(a), valid(a))
        both = prim.insert(either, prim.map_(fn, (a, b)), origin(a), within(valid(a), valid(b)))
        return boxed(both, valid(a))

    doc = f"{what} where both operands are valid, and the valid one elsewhere. The result has the box of `lhs`."
    return family(f"part_{fn}", doc, op, src1="rhs")


part_add = _partial("add", "The sum")
part_mul = _partial("mul", "The product")
part_max = _partial("max", "The greater")
part_min = _partial("min", "The lesser")


@standard()
def cmp(lhs: Data, rhs: Data | Scalar, cmp_type: int = 0) -> Value:
    """1 where the comparison holds and 0 elsewhere, in the dtype of `lhs`. 0 to 5 are eq, ne, lt, le, gt and ge."""
    return converted(elementwise(comparison(cmp_type), lhs, rhs), lhs.dtype)


@standard(dtype="target_type")
@only_if_given("saturation_mode")
def cast(
    input: Data | Scalar,
    target_type: DataType,
    mode: RoundMode | int = "round",
    *,
    saturation_mode: Saturation | None = None,
) -> Any:
    """Convert to another dtype. The default mode sends ties away from zero; "rint" sends them to even.

    With `saturation_mode="on"`, a number outside the target's range gives the nearest one inside. The default is "off",
    unless the run option `saturate_casts` is set and the target is an integer. A cast from or to FP4E2M1X2 doubles or
    halves the last axis. A scalar ignores the mode: it truncates into an integer, and rounds to even into a float.
    """
    if _is_scalar(input):
        if saturation_mode is not None:
            raise OperandError("a scalar takes no saturation_mode=", fix="limit it with pl.min and pl.max first")
        return scalars.cast(input, target_type)
    assert isinstance(input, Value)
    if isinstance(mode, int):
        if mode not in range(len(ROUND_MODES)):
            raise OperandError(f"{mode} is no rounding mode", fix=f"use one of {describe(ROUND_MODES)}")
        mode = ROUND_MODES[mode]
    return cast_tile(as_tile(input), target_type, mode, saturate=saturation_mode in ("on", 1))


@standard()
def const(value: float, dtype: DataType) -> Any:
    """A literal of a given dtype."""
    return scalars.cast(value, dtype)
