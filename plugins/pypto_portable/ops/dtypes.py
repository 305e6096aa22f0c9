"""The dtypes that upstream's ops, and the instructions that they become, take."""

from __future__ import annotations

from typing import NamedTuple

from pypto.language import AtomicType
from pypto.ops.chips import dtypes
from pypto_core import DataType

from ..problems import Problem, refused
from ..source.signatures import Level
from .uses import BINARY, CUBE_OPS, EXPANSIONS, MATMULS, VECTOR_OPS, Use, rule

_FLOATS = "FP16 FP32"
_COMMON = "INT16 INT32 FP16 FP32"


class _Limit(NamedTuple):
    """The dtypes that one operand of some ops may have, on one instruction set or on all."""

    ops: str
    operand: str
    allowed: str
    instruction_set: str = ""


_LIMITS = (
    # Upstream's type rules.
    _Limit("sin cos", "input", "FP32"),
    _Limit("log", "input", _FLOATS),
    _Limit("not_", "input", "INT16 UINT16"),
    _Limit("row_min", "input", _COMMON),
    _Limit("row_expand_add", "lhs", f"INT8 {_COMMON}"),
    _Limit("sels", "src", f"INT8 UINT8 UINT16 UINT32 {_COMMON}"),
    _Limit("sort32", "src", _FLOATS),
    _Limit("mrgsort", "src0", _FLOATS),
    _Limit("gather", "input", _COMMON),
    _Limit("tile.gather mscatter", "src", _COMMON),
    _Limit("mscatter", "idx", "INT32"),
    _Limit("gather scatter", "index", "INT16 INT32"),
    _Limit("scatter", "input", f"INT8 BF16 {_COMMON}"),
    # The assertions of PTO-ISA's device headers.
    _Limit("exp sqrt rsqrt", "input", _FLOATS),
    _Limit("relu", "input", f"INT32 {_FLOATS}"),
    _Limit("abs", "input", _FLOATS, "a2a3"),
    _Limit("add sub mul div maximum minimum", "lhs", _COMMON, "a2a3"),
    _Limit("row_sum row_max col_sum", "input", _COMMON, "a2a3"),
)

_ATOMIC = dtypes(f"INT8 BF16 {_COMMON}")
_FROM_ACCUMULATOR = dtypes("INT32 FP32 FP16 BF16")
_STORED = {"store": ("tile", "output_tensor"), "assemble": ("source", "target"), "op.assign": ("source", "target")}
"""For each op that writes: its source and its target."""


@rule(" ".join({name: None for limit in _LIMITS for name in limit.ops.split()}))
def _listed(use: Use) -> Problem | None:
    for limit in _LIMITS:
        if use.op.name in limit.ops.split() and limit.instruction_set in ("", use.chip.instruction_set):
            for dtype in set(use.dtypes(limit.operand)) - dtypes(limit.allowed):
                where = f" on {use.chip.name}" if limit.instruction_set else ""
                fix = f"convert `{limit.operand}` with pl.cast to one of: {', '.join(limit.allowed.split())}"
                return refused(f"{use.name} of {dtype.name}{where}", fix)
    return None


@rule(f"{BINARY} {EXPANSIONS} {MATMULS} part_add part_mul part_max part_min sel concat")
def _unlike_operands(use: Use) -> Problem | None:
    """The type rules of some of these promote, but no pass converts an operand, and the instruction takes one dtype."""
    found = use.dtypes("lhs", "rhs", "src0", "src1")
    is_converted = use.op.name == "div" and use.level is not Level.TILE
    if len(set(found)) < 2 or is_converted or use.op.name in ("shl", "shr"):
        return None
    return refused(f"{use.name} of {found[0].name} and {found[1].name}", "convert one of them with pl.cast")


@rule("cast")
def _idle_cast(use: Use) -> Problem | None:
    if use.dtypes("input") == [use["target_type"]]:
        return refused(f"a cast from {use['target_type'].name} to itself", "leave it out")
    return None


@rule("arange")
def _counting(use: Use) -> Problem | None:
    if use["dtype"] not in dtypes("INT16 INT32 UINT16 UINT32"):
        return refused(f"pl.arange of {use['dtype'].name}", "count in INT32, and convert with pl.cast")
    return None


@rule(" ".join(_STORED))
def _converting_store(use: Use) -> Problem | None:
    source, target = (use[name] for name in _STORED[use.op.name])
    maker = source.producer.name if source.producer else ""
    if not target.is_tensor or source in use.retyped:
        return None
    is_resized = maker in VECTOR_OPS and source.dtype is not target.dtype
    if is_resized or (maker in CUBE_OPS and target.dtype not in _FROM_ACCUMULATOR):
        what = f"this store of {source.dtype.name} into {target.dtype.name}"
        fix = f"store pl.cast(x, pl.{target.dtype.name})"
        if source.dtype.bits == target.dtype.bits:
            return Problem(f"upstream does not convert in {what}", fix)
        return refused(what, fix)
    return None


@rule("store assemble")
def _atomic(use: Use) -> Problem | None:
    target = use[_STORED[use.op.name][1]]
    if use["atomic"] is AtomicType.None_:
        return None
    if target.is_tile:
        return refused("an atomic add into a tile", "add with pl.add, and assemble the sum")
    is_a5_bfloat = target.dtype is DataType.BF16 and use.chip.instruction_set == "a5"
    if target.dtype not in _ATOMIC or is_a5_bfloat:
        return refused(f"an atomic add of {target.dtype.name} on {use.chip.name}", "add into FP32 or INT32")
    return None


@rule("matmul_mx matmul_mx_acc matmul_mx_bias")
def _microscaling(use: Use) -> Problem | None:
    if use.chip.instruction_set != "a5":
        return refused(f"{use.name} on {use.chip.name}", "compile for a5, or scale the operands and use pl.matmul")
    return None
