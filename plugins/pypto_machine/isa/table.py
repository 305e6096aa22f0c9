"""The instruction table. `Opcode` explains the columns. The dtypes are those of PTO-ISA's device headers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pypto.ops.chips import dtypes
from pypto.ops.meanings import ROUND_MODES
from pypto.ops.scalar_functions import COMPARISONS
from pypto_core import DataType, Span

from ..code import Destination, Instruction, MachineCodeError, Operand, TileRef
from . import costs, headers, limits, meanings, ranks, spellings
from .opcodes import Limit, Opcode, signature

HIGH_PRECISION = "high_precision"
"""The mode that asks for the more exact of two algorithms."""
GATHER_PATTERNS = {(2, 0): "P0101", (2, 1): "P1010", (4, 0): "P0001", (4, 1): "P0010", (4, 2): "P0100", (4, 3): "P1000"}
"""The mode of the TGATHER that takes every nth element, by n and the first."""

Dtypes = dict[str, frozenset[DataType]]


def _takes(everywhere: str, *, a5: str = "") -> Dtypes:
    """The dtypes on every instruction set, and those that one has besides."""
    return {"a2a3": dtypes(everywhere), "a5": dtypes(f"{everywhere} {a5}")}


_FLOATS = "FP16 FP32"
_NUMBERS = f"{_FLOATS} INT16 INT32"
_WORDS = f"{_NUMBERS} BF16 UINT16 UINT32"
_BYTES = "INT8 UINT8 BOOL"
_LONGS = "INT64 UINT64 INDEX"
_FP8 = "FP8E4M3FN FP8E5M2"
_INTEGERS = "INT16 UINT16 INT32 UINT32"
_STORED = f"{_WORDS} {_BYTES} {_LONGS}"

_ADDED = _takes(_NUMBERS, a5=_STORED)
_SCALED = _takes(_NUMBERS, a5=_WORDS)
_DIVIDED = _takes(_FLOATS, a5=f"{_INTEGERS} {_LONGS}")
# Both chips take floats too, but round the quotient and the product. A2/A3 rounds integers to floats.
_REMAINDERS = _takes("", a5=_INTEGERS)
_BITS = _takes(f"{_INTEGERS} {_BYTES}")
_SHIFTED = _takes(_INTEGERS, a5=_BYTES)
_REALS = _takes(_FLOATS)
_SPREAD = _takes(f"{_WORDS} {_BYTES}")
_FILLED = _takes(f"{_WORDS} {_BYTES}", a5=_LONGS)
_MOVED = _takes(_STORED, a5=_FP8)
MULTIPLIED = _takes(f"{_FLOATS} BF16 INT8", a5=_FP8)
_SCALARS = _takes(_STORED)

_UNARY = "Vec = Vec"
_BINARY = "Vec = Vec Vec"
_WITH_SCALAR = "Vec = Vec n"

_SLOW_FUNCTIONS = {
    "div": costs.vector(4),
    **dict.fromkeys(("exp", "log", "sqrt"), costs.vector(2)),
    **dict.fromkeys(("xor", "rem", "mod"), costs.vector(8, passes=4)),
}


def _row(name: str, operands: str, pipe: str, takes: Dtypes, meaning: meanings.Meaning, **more: Any) -> Opcode:
    """By default it takes the scalar unit a cycle, or the vector unit one for each tile that it reads."""
    forms = tuple(operands.split(" | "))
    tiles_read = sum(word in ("Vec", "Column") for word in forms[0].split()[2:])
    cost = more.pop("cost", costs.vector(max(1, tiles_read)) if pipe == "V" else costs.SCALAR)
    return Opcode(name, forms, pipe, takes, meaning, cost, **more)


def _elementwise(
    name: str,
    fn: str,
    operands: str,
    takes: Dtypes,
    *,
    in_place: bool,
    algorithm: str = "",
    limit: Limit = headers.ELEMENTWISE_ROWS,
) -> Opcode:
    modes = ("", HIGH_PRECISION) if algorithm else ("",)
    spelling = spellings.plain if "scratch" in operands else spellings.elementwise(algorithm)
    meaning = meanings.elementwise(fn)
    more = {"spelling": spelling, "modes": modes, "in_place": in_place, "limits": (limit, headers.COLUMNS_OF_LONGS)}
    cost = {"cost": _SLOW_FUNCTIONS[fn]} if fn in _SLOW_FUNCTIONS else {}
    return _row(name, operands, "V", takes, meaning, goes_by_rows=True, **more, **cost)


def _elementwise_rows() -> Iterator[Opcode]:
    for fn in ("add", "sub", "max", "min"):
        yield _elementwise(f"T{fn.upper()}", fn, _BINARY, _ADDED, in_place=True)
        yield _elementwise(f"T{fn.upper()}S", fn, _WITH_SCALAR, _ADDED, in_place=True)
    yield _elementwise("TMUL", "mul", _BINARY, _takes(_NUMBERS, a5=f"{_WORDS} {_LONGS}"), in_place=True)
    yield _elementwise("TMULS", "mul", _WITH_SCALAR, _SCALED, in_place=True)
    yield _elementwise("TDIV", "div", _BINARY, _DIVIDED, in_place=True, algorithm="DivAlgorithm")
    # On A2/A3, TDIVS may put its scalar into the result before it reads the tile.
    # On A5 it leaves integers to the scalar unit, for which nothing waits.
    yield _elementwise("TDIVS", "div", "Vec = Vec n | Vec = n Vec", _REALS, in_place=False, algorithm="DivAlgorithm")
    lines = ("ROW", "Vec = Vec Column", headers.PITCH_WITH_A_COLUMN), ("COL", _BINARY, headers.ROWS_WITH_A_ROW)
    for line, operands, limit in lines:
        for fn in ("add", "sub", "mul", "max", "min"):
            takes = _takes(_NUMBERS, a5=f"{_WORDS} INT8 UINT8") if (line, fn) == ("ROW", "add") else _SCALED
            yield _elementwise(f"T{line}EXPAND{fn.upper()}", fn, operands, takes, in_place=True, limit=limit)
        name, takes = f"T{line}EXPANDDIV", _takes(_FLOATS, a5=_WORDS)
        yield _elementwise(name, "div", operands, takes, in_place=True, algorithm="DivAlgorithm", limit=limit)
    for fn in ("and", "or", "shl", "shr"):
        yield _elementwise(f"T{fn.upper()}", fn, _BINARY, _BITS, in_place=False)
    yield _elementwise("TXOR", "xor", "Vec = Vec Vec scratch", _BITS, in_place=False)
    yield _elementwise("TSHLS", "shl", _WITH_SCALAR, _SHIFTED, in_place=False)
    yield _elementwise("TSHRS", "shr", _WITH_SCALAR, _SHIFTED, in_place=False)
    yield _elementwise("TNOT", "not", _UNARY, _takes("INT16 UINT16", a5=f"{_INTEGERS} {_BYTES}"), in_place=False)
    yield _elementwise("TREM", "rem", "Vec = Vec Vec scratch", _REMAINDERS, in_place=False)
    yield _elementwise("TFMOD", "mod", _BINARY, _REMAINDERS, in_place=False)
    yield _elementwise("TNEG", "neg", _UNARY, _SCALED, in_place=True)
    yield _elementwise("TABS", "abs", _UNARY, _takes(_FLOATS, a5="INT8 INT16 INT32"), in_place=True)
    yield _elementwise("TSQRT", "sqrt", _UNARY, _REALS, in_place=True, algorithm="SqrtAlgorithm")
    yield _elementwise("TEXP", "exp", _UNARY, _REALS, in_place=True, algorithm="ExpAlgorithm")
    yield _elementwise("TLOG", "log", _UNARY, _REALS, in_place=True, algorithm="LogAlgorithm")


def _reduction_rows() -> Iterator[Opcode]:
    def of_rows(fn: str, takes: Dtypes) -> Opcode:
        meaning = meanings.reduction(fn, 1)
        more = {"cost": costs.ROW_REDUCTION, "spelling": spellings.reduce_rows, "goes_by_rows": True}
        return _row(f"TROW{fn.upper()}", "Column = Vec scratch", "V", takes, meaning, **more)

    def of_columns(fn: str, operands: str, takes: Dtypes, **more: Any) -> Opcode:
        meaning = meanings.reduction(fn, 0)
        return _row(f"TCOL{fn.upper()}", operands, "V", takes, meaning, cost=costs.COLUMN_REDUCTION, **more)

    for fn in ("sum", "prod", "max", "min"):
        yield of_rows(fn, _takes(_NUMBERS))
        yield of_columns(fn, _UNARY, _takes(_NUMBERS, a5=_WORDS if fn == "prod" else f"{_WORDS} {_BYTES}"))
    for fn in ("argmax", "argmin"):
        yield of_rows(fn, _REALS)
        yield of_columns(fn, "Vec = Vec scratch", _REALS, limits=(headers.ROW_NUMBERS,))


_CONVERSION: dict[str, Any] = {
    "spelling": spellings.convert,
    "goes_by_rows": True,
    "limits": (limits.ONE_HOP, headers.ROUNDING),
}
_TO_WHOLE = ("rint", "round", "floor", "ceil", "trunc")
"""The modes of a conversion that needs scratch, which is always from a float to an integer."""
_OTHER_VECTOR_ROWS = (
    _row("TROWEXPAND", "Vec = Column", "V", _SPREAD, meanings.broadcast, goes_by_rows=True),
    _row("TCOLEXPAND", _UNARY, "V", _SPREAD, meanings.broadcast, goes_by_rows=True),
    _row(
        "TTRANS",
        "Vec = Vec scratch",
        "V",
        _SPREAD,
        meanings.transpose,
        cost=costs.vector(4, passes=2),
        limits=(headers.TRANSPOSED,),
    ),
    _row(
        "TEXPANDS",
        "Vec = n",
        "V",
        _FILLED,
        meanings.fill,
        spelling=spellings.elementwise(),
        goes_by_rows=True,
        limits=(headers.FILLED_ROWS, headers.COLUMNS_OF_LONGS),
    ),
    _row(
        "TMOV",
        _UNARY,
        "V",
        _MOVED,
        meanings.move,
        spelling=spellings.move,
        limits=(limits.ONE_SHAPE,),
        goes_by_rows=True,
    ),
    _row("TCVT", _UNARY, "V", _MOVED, meanings.convert, in_place=True, modes=ROUND_MODES, **_CONVERSION),
    _row("TCVT", "Vec = Vec scratch", "V", _MOVED, meanings.convert, modes=_TO_WHOLE, **_CONVERSION),
    _row(
        "TCMP",
        _BINARY,
        "V",
        _takes(f"{_FLOATS} INT32", a5=f"{_WORDS} {_BYTES}"),
        meanings.compare,
        spelling=spellings.compare,
        limits=(headers.COMPARED_PITCH,),
        goes_by_rows=True,
        modes=tuple(name.upper() for name in COMPARISONS),
    ),
    # A5 takes bytes too, but past 256 columns it reads the wrong bits of the mask.
    _row("TSEL", "Vec = Vec Vec Vec scratch", "V", _takes(_WORDS), meanings.select, typed_operand=1, goes_by_rows=True),
    _row(
        "TFILLPAD_INPLACE",
        _UNARY,
        "V",
        _takes(_WORDS),
        meanings.pad,
        spelling=spellings.pad,
        limits=(headers.PADDED_ROWS,),
        modes=(*meanings.PADDING,),
    ),
    _row(
        "TGATHER",
        "Vec = Vec Vec scratch | Vec = Vec Vec Vec",
        "V",
        _takes(_WORDS),
        meanings.gather,
        cost=costs.vector(8, passes=2),
    ),
    _row(
        "TGATHER",
        _UNARY,
        "V",
        _takes(_WORDS),
        meanings.gather_by_pattern,
        spelling=spellings.gather_by_pattern,
        limits=(headers.DENSE_TARGET,),
        modes=tuple(GATHER_PATTERNS.values()),
    ),
    _row(
        "TSORT32",
        _BINARY,
        "V",
        _REALS,
        meanings.sort,
        cost=costs.vector(16),
        spelling=spellings.sort,
        limits=(headers.SORTED_BLOCKS,),
    ),
    _row("TMRGSORT", _WITH_SCALAR, "V", _REALS, meanings.merge_runs, cost=costs.vector(20)),
    _row(
        "TMRGSORT",
        "Vec = Vec Vec scratch | Vec = Vec Vec Vec scratch | Vec = Vec Vec Vec Vec scratch",
        "V",
        _REALS,
        meanings.merge_lists,
        cost=costs.vector(20),
        spelling=spellings.merge_lists,
        limits=(headers.LIST_LENGTHS,),
    ),
)

_LOAD: dict[str, Any] = {"spelling": spellings.load, "may_be_empty": True, "goes_by_rows": True}
_STORE: dict[str, Any] = {"spelling": spellings.store, "may_be_empty": True, "goes_by_rows": True, "modes": ("", "add")}
_TRANSFER_ROWS = (
    _row(
        "TLOAD",
        "Vec = Global",
        "MTE2",
        _MOVED,
        meanings.load,
        cost=costs.transfer("into_vec"),
        limits=(limits.TRANSFER_ROWS,),
        **_LOAD,
    ),
    _row("TLOAD", "Mat = Global", "MTE2", _MOVED, meanings.load, cost=costs.transfer("into_mat"), **_LOAD),
    _row(
        "load_into",
        "Mat = Global n n n n",
        "MTE2",
        _MOVED,
        meanings.load_into,
        cost=costs.transfer("into_mat", sizes=costs.last_two),
        spelling=spellings.load_into,
    ),
    _row(
        "TSTORE",
        "Global = Vec",
        "MTE3",
        _MOVED,
        meanings.store,
        cost=costs.transfer("out_of_vec"),
        limits=(limits.ATOMIC_DTYPE, limits.TRANSFER_ROWS),
        **_STORE,
    ),
    _row(
        "TSTORE",
        "Global = Acc | Global = Acc n",
        "FIX",
        _MOVED,
        meanings.store,
        cost=costs.transfer("out_of_acc"),
        limits=(limits.ATOMIC_DTYPE, limits.OUT_OF_ACC, limits.ROWS_OF_ACC),
        **_STORE,
    ),
)

_CUBE_ROWS = (
    _row(
        "TEXPANDS",
        "Mat = n",
        "MTE2",
        _FILLED,
        meanings.fill,
        cost=costs.on_chip(lambda target: "mat_fill"),
        spelling=spellings.elementwise(),
    ),
    _row(
        "TEXTRACT",
        "Left = Mat n n | Left = MatT n n | Right = Mat n n | Right = MatT n n",
        "MTE1",
        MULTIPLIED,
        meanings.extract,
        cost=costs.on_chip(lambda target: f"into_{target.kind.lower()}"),
        limits=(limits.WHOLE_FRACTALS,),
    ),
    _row(
        "TMATMUL",
        "Acc = Left Right",
        "M",
        MULTIPLIED,
        meanings.product,
        cost=costs.PRODUCT,
        limits=(limits.PRODUCT_SHAPES,),
    ),
    _row(
        "TMATMUL_ACC",
        "Acc = Acc Left Right",
        "M",
        MULTIPLIED,
        meanings.product,
        cost=costs.PRODUCT,
        limits=(limits.PRODUCT_SHAPES,),
        typed_operand=1,
    ),
    _row(
        "TINSERT",
        "Mat = Acc n n",
        "FIX",
        _takes("FP32"),
        meanings.insert,
        cost=costs.on_chip(lambda target: "acc_into_mat"),
        limits=(limits.OUT_OF_ACC,),
    ),
)

_CACHE: dict[str, Any] = {
    "takes": _takes(" ".join(DataType.__members__)),
    "meaning": meanings.nothing,
    "on_both_cores": True,
}
_SCALAR_ROWS = (
    _row("TCI", "Vec = n", "S", _takes(_INTEGERS), meanings.count_up, cost=costs.COUNTED, spelling=spellings.count_up),
    _row("get", "n = Vec n", "S", _SCALARS, meanings.get, cost=costs.ELEMENT, spelling=spellings.get),
    _row("set", "Vec = n n", "S", _SCALARS, meanings.set_, cost=costs.ELEMENT, spelling=spellings.set_),
    _row("copy_elements", "Vec = Vec n n n n n n n n", "S", _MOVED, meanings.copy_elements, cost=costs.COPIED),
    _row(
        "read",
        "n = Global",
        "S",
        _SCALARS,
        meanings.read,
        cost=costs.GLOBAL_ELEMENT,
        spelling=spellings.read,
        on_both_cores=True,
    ),
    _row("write", "Global = n", "S", _SCALARS, meanings.write, cost=costs.GLOBAL_ELEMENT, spelling=spellings.write),
    _row("require", "none = n", "S", _SCALARS, meanings.require, spelling=spellings.require, modes=None),
    _row("fence", "none =", "S", spelling=spellings.fixed("dsb(DSB_DDR)"), cost=costs.MEMORY_ROUND_TRIP, **_CACHE),
    _row("invalidate", "none = Global", "S", spelling=spellings.invalidate_line, **_CACHE),
    _row(
        "invalidate",
        "none =",
        "S",
        spelling=spellings.fixed("dcci((__gm__ void *)0, cache_line_t::ENTIRE_DATA_CACHE)"),
        **_CACHE,
    ),
)

_CONTEXT: dict[str, Any] = {"takes": _SCALARS, "on_both_cores": True}
_RANK_ROWS = (
    _row("rank_in", "n = n", "S", meaning=ranks.rank_in, spelling=ranks.query, **_CONTEXT),
    _row("rank_count", "n = n", "S", meaning=ranks.rank_count, spelling=ranks.query, **_CONTEXT),
    _row(
        "peer_distance",
        "n = n n",
        "S",
        meaning=ranks.peer_distance,
        spelling=ranks.query_of_a_peer,
        modes=None,
        **_CONTEXT,
    ),
    _row(
        ranks.NOTIFY,
        "Global = n",
        "S",
        _takes("INT32"),
        ranks.notify,
        spelling=ranks.on_a_cell("notify", set="comm::NotifyOp::Set", add="comm::NotifyOp::AtomicAdd"),
        modes=("set", "add"),
    ),
    _row(
        ranks.WAIT,
        "none = Global n",
        "S",
        _takes("INT32"),
        meanings.nothing,
        spelling=ranks.on_a_cell("wait_for", eq="comm::WaitCmp::EQ", ge="comm::WaitCmp::GE"),
        modes=("eq", "ge"),
    ),
    _row(
        ranks.DEFERRED_WAIT,
        "none = Global n",
        "S",
        _takes("INT32"),
        meanings.nothing,
        spelling=ranks.on_a_cell("defer_wait", ge="args"),
        modes=("ge",),
    ),
)

OPCODES = (
    *_elementwise_rows(),
    *_reduction_rows(),
    *_OTHER_VECTOR_ROWS,
    *_TRANSFER_ROWS,
    *_CUBE_ROWS,
    *_SCALAR_ROWS,
    *_RANK_ROWS,
)
"""Every row."""

_BY_FORM = {(opcode.name, operands): opcode for opcode in OPCODES for operands in opcode.operands}


def instruction(
    name: str,
    target: Destination,
    sources: tuple[Operand, ...],
    span: Span | None,
    mode: str = "",
    scratch: TileRef | None = None,
) -> Instruction:
    """An instruction, with the row that has this name and takes such operands."""
    operands = signature(target, sources, scratch)
    if (name, operands) not in _BY_FORM:
        raise MachineCodeError(f"there is no instruction {name} for the operands ({operands})", span)
    return Instruction(_BY_FORM[name, operands], target, sources, span, mode, scratch)
