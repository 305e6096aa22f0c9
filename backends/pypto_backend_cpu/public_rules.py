"""Turns the public forms of rule, from `pypto.rules.cpu`, into what the backend asks of every rule."""

from __future__ import annotations

import enum
from typing import Any

import attrs

from pypto.rules.cpu import CpuRule, Elementwise, TileFunction
from pypto_core import DataType, Effects, Op, PluginError, Program, UnsupportedError, Value, describe, installed

from .kernels import lanes
from .kernels.builder import KernelBuilder
from .kernels.tiles import Formula, Stored
from .manifest import Site
from .rule import OpRule, RuleBook
from .rules.elementwise import ElementwiseRule
from .spelling import byte_string, converted, listed, numbers, scalar_type
from .toolchain import digest

_COST = 20
"""The instructions that a plugin's elementwise function is taken to have."""
_MISMATCHES = ("implicit-function-declaration", "incompatible-pointer-types", "int-conversion", "return-type")
"""Of a function whose signature does not fit its op, some C compilers would only warn."""


def installed_rules() -> RuleBook:
    """The rules of every plugin, ours among them."""
    return RuleBook(installed().rules(CpuRule), {Elementwise: PluginElementwise.of, TileFunction: PluginFunction.of})


def _guarded(source: str) -> str:
    """The source as it stands before each kernel that needs it. A translation unit may hold several of those."""
    guard = f"PT_RULE_{digest(source)}"
    strictness = [f'#pragma GCC diagnostic error "-W{warning}"' for warning in _MISMATCHES]
    return "\n".join([f"#ifndef {guard}", f"#define {guard}", *strictness, source.removeprefix("\ufeff"), "", "#endif"])


def _function_for(rule: Elementwise | TileFunction, op: Op, dtype: DataType) -> str:
    if dtype not in rule.functions:
        raise UnsupportedError(
            f"the cpu rule for pl.{op.name} does not take {dtype}",
            op.span,
            fix=f"convert with pl.cast to one of: {listed(rule.functions)}",
        )
    return rule.functions[dtype]


def _misfit(rule: CpuRule, op: Op, why: str, fix: str) -> PluginError:
    return PluginError(f"the {type(rule).__name__} rule for pl.{op.name} does not fit it: {why}", op.span, fix=fix)


@attrs.frozen(eq=False)
class PluginElementwise(ElementwiseRule):
    """A call of the plugin's function, in whichever loop needs the result."""

    given: Elementwise

    @staticmethod
    def of(given: Elementwise) -> PluginElementwise:
        return PluginElementwise(given.op, given)

    @property
    def plugin_source(self) -> str:
        return _guarded(self.given.source)

    def keeps_order(self, op: Op) -> bool:
        if why := self._why_not_elementwise(op):  # the plan asks this before it relies on the op's shapes
            raise _misfit(self.given, op, why, fix="use a TileFunction rule")
        return True

    @staticmethod
    def _why_not_elementwise(op: Op) -> str:
        if len(op.results) != 1 or not op.result.is_tile or op.effects != Effects():
            return "it must give one tile, and have no effects"
        result = op.result
        for name, arg in op.args.items():
            if not isinstance(arg, Value | int | float) or (isinstance(arg, Value) and arg.is_tensor):
                return f"`{name}` is {describe(arg)}, which is no tile and no scalar"
            if isinstance(arg, Value) and arg.is_tile:
                axes = zip(arg.shape, result.shape, strict=False)
                broadcasts = len(arg.shape) == len(result.shape) and all(own in (1, size) for own, size in axes)
                if not broadcasts or arg.dtype is not result.dtype:
                    return f"`{name}` is {describe(arg)}, and the result is a {result.type}"
        return ""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        dtype = op.result.dtype
        function = _function_for(self.given, op, dtype)
        args = kernel.loop_operands(op.args.values(), lanes.working_dtype(dtype))
        call = f"{function}({listed(lanes.working_operands(args))})"
        kernel.bind(op, Formula(dtype, args, lanes.narrowed(call, dtype), _COST))


@attrs.frozen(eq=False)
class PluginFunction(OpRule):
    """A call of the plugin's function on dense tiles. It may touch the whole of each tensor that its effects name."""

    given: TileFunction

    @staticmethod
    def of(given: TileFunction) -> PluginFunction:
        return PluginFunction(given.op, given)

    @property
    def plugin_source(self) -> str:
        return _guarded(self.given.source)

    def site(self, op: Op, program: Program) -> Site:
        return Site(op.span, f"pl.{op.name}: {self.given.failure}")

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code = kernel.code
        if any(result.is_tensor for result in op.results):
            raise _misfit(self.given, op, "it gives a tensor", fix="take views in a composite around it")
        function = _function_for(self.given, op, self._leading_dtype(op))
        if op.effects.writes:
            kernel.before_tensors_change(op)
        tiles = {value: kernel.dense(value) for value in dict.fromkeys(op.operands) if value.is_tile}
        places = []
        for result in op.results:
            if result.is_tile:
                tile = tiles[result] = kernel.tiles[result] = kernel.placement.new_tile(result.shape, result.dtype)
                places.append(tile.as_tensor(result.shape))
            else:
                places.append(f"&{code.declare(result, scalar_type(result.dtype), '0')}")
        arguments = [self._argument(op, name, arg, kernel, tiles) for name, arg in op.args.items()]
        kernel.make_ready(*tiles.values())
        code.fault_if(f"{function}({listed([*places, *arguments])}) != 0", op, "PT_REQUIRE_FAILED")
        for result in op.results:
            if result.is_scalar:
                name = code.names[result]
                code.line(f"{name} = {converted(name, result.dtype.is_float, result.dtype)};")

    def _leading_dtype(self, op: Op) -> DataType:
        """Of the first tile or tensor among the operands, or else the results; failing that, of the first scalar."""
        values = [*op.operands, *op.results]
        candidates = [value for value in values if not value.is_scalar] or [*op.results, *op.operands]
        if not candidates:
            raise _misfit(self.given, op, "it takes and gives no value", fix="give it an operand")
        return candidates[0].dtype

    def _argument(self, op: Op, name: str, arg: Any, kernel: KernelBuilder, tiles: dict[Value, Stored]) -> str:
        if arg is None or arg == ():
            return "0"
        if isinstance(arg, enum.Enum):
            return byte_string(arg.name.encode())
        if isinstance(arg, str):
            return byte_string(arg.encode())
        if isinstance(arg, Value) and not arg.is_scalar:
            return tiles[arg].as_tensor(arg.shape) if arg.is_tile else f"&{kernel.code.names[arg]}"
        if isinstance(arg, Value | int | float):
            return kernel.code.operand(arg)
        if isinstance(arg, tuple) and all(map(_is_integer, arg)):
            return numbers(kernel.code.operands(arg))
        why = f"`{name}` is {describe(arg)}, which has no form in C"
        raise _misfit(self.given, op, why, fix="take tiles, tensors, scalars, strings, enums or lists of integers")


def _is_integer(item: object) -> bool:
    return item.is_scalar and not item.dtype.is_float if isinstance(item, Value) else isinstance(item, int)
