"""Ops and loops that upstream's kernels compute otherwise, or cannot hold."""

from __future__ import annotations

from pypto_core import DataType

from ..problems import Problem, miscomputed, refused
from ..source.signatures import Level
from .uses import ARITHMETIC, Use, rule

_EQUALITIES = (0, 1)
"""The `cmp_type` of == and of !=."""


@rule("cmp tile.cmp")
def _integer_comparison(use: Use) -> Problem | None:
    is_ordering = use["cmp_type"] not in _EQUALITIES
    if is_ordering and use.chip.instruction_set == "a2a3" and use.dtypes("lhs") == [DataType.INT32]:
        return miscomputed("this chip only tests INT32 tiles for equality", "compare pl.cast(x, pl.FP32)")
    return None


@rule("cmp")
def _mask_as_numbers(use: Use) -> Problem | None:
    if use.level is not Level.TILE:
        return None
    for user in use.users.get(use.op.result, ()):
        if user.name in (*ARITHMETIC.split(), "cast", "store", "row_sum", "col_sum"):
            what = f"pl.cmp of tiles gives packed bits, and pl.{user.name} takes them for numbers"
            return miscomputed(what, "choose with pl.sel, or compare tensor-level values, which gives 0 and 1")
    return None


@rule("write")
def _write_to_a_slice(use: Use) -> Problem | None:
    maker = use["dst"].producer
    if not (maker and maker.name == "slice" and maker["input"].is_tile and use.op.span):
        return None
    if any(user.span and user.span.line > use.op.span.line for user in use.users[maker["input"]]):
        what = "a slice of a tile is a view, so this changes the whole tile too"
        return miscomputed(what, "write into the whole tile, or into a copy such as pl.add(part, 0)")
    return None


@rule("matmul_acc tile.matmul_acc")
def _loaded_accumulator(use: Use) -> Problem | None:
    maker = use["acc"].producer
    if maker and (maker.name == "load" or (maker.name == "slice" and maker["input"].is_tensor)):
        return refused("an accumulator that is loaded from a tensor", "write pl.add(acc, pl.matmul(a, b))")
    return None


@rule("op.for")
def _counting_down(use: Use) -> Problem | None:
    if use.in_kernel and type(use["step"]) is int and use["step"] < 0 and use["kind"] != "unroll":
        return refused("a loop with a negative step in a kernel", "count up, and use `last - i` in the body")
    return None
