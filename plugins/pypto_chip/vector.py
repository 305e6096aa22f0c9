"""The vector unit's instructions for the primitives that compute."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from pypto.ops.chips import BLOCK_BYTES, Chip
from pypto_core import DataType, Shape
from pypto_machine.code import TileRef
from pypto_machine.isa import headers
from pypto_machine.isa.headers import REPEAT_BYTES
from pypto_machine.scalars import Expr, add, calc, every, mul, positive
from pypto_machine.units import per_block, round_up

from . import copies, strided
from .strided import Strided
from .writer import Writer, no_instruction

Input = Strided | Expr

_UNARY = {"neg": "TNEG", "abs": "TABS", "sqrt": "TSQRT", "exp": "TEXP", "log": "TLOG", "not": "TNOT"}
_EXPANDING = ("add", "sub", "mul", "div", "max", "min")
_BINARY = {fn: f"T{fn.upper()}" for fn in (*_EXPANDING, "and", "or", "xor", "shl", "shr", "rem")} | {"mod": "TFMOD"}
_WITH_SCALAR = (*_EXPANDING, "shl", "shr")
_COMMUTING = ("add", "mul", "max", "min", "and", "or", "xor")
_SIGN_BLIND = ("add", "sub", "mul", "neg")
_NEEDS_SCRATCH_TO_WRAP = {
    (DataType.FP32, DataType.INT16),
    (DataType.FP16, DataType.INT16),
    (DataType.FP16, DataType.INT8),
}
_SHORT_ROWS = 128
_INFINITE_PADDING: dict[Expr, str] = {math.inf: "Max", -math.inf: "Min"}


def _spread(out: Writer, item: Input, shape: Shape, dtype: DataType) -> Strided:
    return item.broadcast(shape) if isinstance(item, Strided) else copies.filled(out, item, shape, dtype)


def _is_full(item: Input, shape: Shape) -> bool:
    return isinstance(item, Strided) and all(
        step or n == 1 for step, n in zip(item.broadcast(shape).strides, shape, strict=True)
    )


def elementwise(out: Writer, fn: str, args: Sequence[Input], shape: Shape, dtype: DataType, mode: str = "") -> Strided:
    """A function of `primitives.map_`. `mode` is for the instruction that computes it."""
    if dtype.kind == "uint" and fn in _SIGN_BLIND and (signed := copies.WORDS.get(dtype.get_byte())):
        args = [attrs.evolve(arg, dtype=signed) if isinstance(arg, Strided) else arg for arg in args]
        return attrs.evolve(elementwise(out, fn, args, shape, signed), dtype=dtype)
    if fn not in _UNARY | _BINARY:
        raise no_instruction(f"`{fn}`", "compute it on the host, or from a polynomial")
    if fn in _UNARY:
        return _apply(
            out, _UNARY[fn], shape, dtype, copies.operand(out, _spread(out, args[0], shape, dtype)), mode=mode
        )
    if fn == "div" and dtype.is_integer:  # TDIVS takes only floats
        args = [copies.compact(out, _spread(out, arg, shape, dtype)) for arg in args]
    a, b = args[::-1] if fn in _COMMUTING and not _is_full(args[0], shape) else args
    if not isinstance(a, Strided) and fn == "sub":
        return elementwise(out, "add", [elementwise(out, "neg", [b], shape, dtype), a], shape, dtype)
    if not isinstance(a, Strided) and fn == "div":
        divisor = copies.operand(out, _spread(out, b, shape, dtype))
        return _apply(out, "TDIVS", shape, dtype, calc(dtype.name, a), divisor, mode=mode)
    return _binary(out, fn, _spread(out, a, shape, dtype), b, mode)


def _binary(out: Writer, fn: str, a: Strided, b: Input, mode: str) -> Strided:
    shape, dtype = a.shape, a.dtype
    rows, cols = strided.plane_of(shape)
    plane = b.broadcast(shape).flat() if isinstance(b, Strided) and not _is_full(b, shape) else None
    if plane and fn in _EXPANDING:
        if plane.strides[1] == 0 and (rows == 1 or plane.strides[0] == 0):
            b = copies.element(out, plane, (0, 0))
        elif plane.strides[1] == 0:
            line = strided.column(copies.operand(out, plane.window((0, 0), (rows, 1))))
            tile = copies.operand(out, a)
            if headers.needs_one_pitch(out.chip, attrs.evolve(tile, cols=round_up(cols, per_block(dtype)))):
                tile = same_pitch(out, a)
            return _apply(out, f"TROWEXPAND{fn.upper()}", shape, dtype, tile, line, mode=mode)
        else:
            line = copies.operand(out, plane.window((0, 0), (1, cols)))
            return _apply(out, f"TCOLEXPAND{fn.upper()}", shape, dtype, copies.operand(out, a), line, mode=mode)
    if not isinstance(b, Strided) and fn in _WITH_SCALAR:
        return _apply(out, f"{_BINARY[fn]}S", shape, dtype, copies.operand(out, a), calc(dtype.name, b), mode=mode)
    # The vendor's simulator has TADD only for three tiles of one type.
    tiles = [same_pitch(out, x) if fn == "add" else copies.operand(out, x) for x in (a, _spread(out, b, shape, dtype))]
    room = {"xor": (rows, cols), "rem": (2, cols)}.get(fn)
    scratch = strided.scratch(out, *room, dtype) if room else None
    return _apply(out, _BINARY[fn], shape, dtype, *tiles, mode=mode, scratch=scratch)


def same_pitch(out: Writer, view: Strided) -> TileRef:
    tile = view.operand()
    is_tight = tile and tile.cols == round_up(strided.plane_of(view.shape)[1], per_block(view.dtype))
    return tile if tile and is_tight else copies.compact(out, view).tile


def _apply(
    out: Writer,
    name: str,
    shape: Shape,
    dtype: DataType,
    *sources: TileRef | Expr,
    mode: str = "",
    scratch: TileRef | None = None,
) -> Strided:
    result = strided.new(out, shape, dtype)
    out.emit(name, result.tile, *sources, mode=mode, scratch=scratch)
    return result


def select(
    out: Writer, fn: str, compared: Sequence[Input], choices: Sequence[Input], shape: Shape, dtype: DataType
) -> Strided:
    """The first choice where the comparison `fn` holds, and the second elsewhere."""
    kind = next(arg.dtype for arg in compared if isinstance(arg, Strided))
    a, b = (_spread(out, arg, shape, kind) for arg in compared)
    if kind.is_integer and fn != "eq":
        # A2/A3 compares integers only for equality, and a <= b is min(a, b) == a.
        if fn != "ne":
            b = elementwise(out, "min" if fn in ("le", "gt") else "max", [a, b], shape, kind)
        fn, choices = "eq", choices if fn in ("le", "ge") else choices[::-1]
    rows, cols = strided.plane_of(shape)
    operands = [same_pitch(out, x) for x in (a, b)]
    # A comparison writes the bits of whole repeats.
    mask = strided.scratch(out, rows, round_up(cols, REPEAT_BYTES) // 8, DataType.UINT8).cut(rows, -(-cols // 8))
    out.emit("TCMP", mask, *operands, mode=fn.upper())
    tiles = [same_pitch(out, _spread(out, choice, shape, dtype)) for choice in choices]
    return _apply(out, "TSEL", shape, dtype, mask, *tiles, scratch=strided.scratch(out, 1, 16, DataType.UINT32))


def _route(chip: Chip, source: DataType, target: DataType) -> list[DataType]:
    """The dtypes on the way. Only the hop out of a float into an integer, or else the last hop, can round."""
    if target in chip.conversions.get(source, ()):
        return [target]
    if source.is_float and target.is_integer and target.bits < 32:
        return [*_route(chip, source, DataType.INT32), *_route(chip, DataType.INT32, target)]
    stops = [DataType.INT32, DataType.FP32] if source.is_integer and target.is_integer else [DataType.FP32]
    if any(dtype.is_integer and dtype.bits == 8 for dtype in (source, target)):
        stops.append(DataType.FP16)
    paths = [[source]]
    for path in paths:
        reach = chip.conversions.get(path[-1], frozenset())
        if target in reach:
            return [*path[1:], target]
        paths += [[*path, stop] for stop in stops if stop in reach and stop not in path]
    raise no_instruction(f"converting {source} to {target}", "convert to a signed type or to FP32")


def convert(out: Writer, x: Strided, dtype: DataType, mode: str) -> Strided:
    if x.dtype.is_integer and dtype.is_integer and x.dtype.bits == dtype.bits:
        return attrs.evolve(x, dtype=dtype)
    if dtype.is_integer and dtype.bits == 8 and (mode == "odd" or dtype not in out.chip.conversions.get(x.dtype, ())):
        # The way leads through FP16, which would round a large number, so all but its low byte goes first.
        x = convert(out, x, DataType.INT32, mode)
        x = elementwise(out, "shr", [elementwise(out, "shl", [x, 24], x.shape, x.dtype), 24], x.shape, x.dtype)
        return attrs.evolve(_in_hops(out, x, DataType.INT8, "none"), dtype=dtype)
    return _in_hops(out, x, dtype, mode)


def _rounding(source: DataType, target: DataType, mode: str) -> str:
    """The mode of one TCVT."""
    is_exact = (source.is_integer and target.is_integer) or (target.is_float and target.bits > source.bits)
    if is_exact:
        return "none"
    if mode != "none":
        return mode
    return "rint" if target.is_float else "trunc"


def _in_hops(out: Writer, x: Strided, dtype: DataType, mode: str) -> Strided:
    for stop in _route(out.chip, x.dtype, dtype):
        x = _hop(out, x, stop, _rounding(x.dtype, stop, mode))
    return x


def _hop(out: Writer, x: Strided, dtype: DataType, rounding: str) -> Strided:
    """One TCVT, or a few where it lacks that rounding."""
    if not headers.has_rounding(x.dtype, dtype, rounding):
        if (x.dtype, dtype) == (DataType.INT32, DataType.FP16):
            # FP32 holds every integer that does not overflow FP16.
            return _hop(out, _hop(out, x, DataType.FP32, "rint"), dtype, rounding)
        if rounding == "odd" and dtype.get_byte() in copies.WORDS:
            return _to_odd(out, x, dtype)
        if rounding == "round":
            return _hop(out, _off_ties(out, x), dtype, "rint")
    source, room = copies.operand(out, x), None
    if (x.dtype, dtype) in _NEEDS_SCRATCH_TO_WRAP:
        size = (source.rows, source.cols) if x.dtype is DataType.FP32 else (1, REPEAT_BYTES // 4)
        room = strided.scratch(out, *size, DataType.INT32)
    return _apply(out, "TCVT", x.shape, dtype, source, mode=rounding, scratch=room)


def _off_ties(out: Writer, x: Strided) -> Strided:
    """FP32 with the last bit of each finite number set, so that what lay halfway between two shorter ones is beyond."""

    def on_bits(fn: str, *args: Input) -> Strided:
        return elementwise(out, fn, args, x.shape, DataType.INT32)

    bits = attrs.evolve(x, dtype=DataType.INT32)
    below_infinity = on_bits("sub", 0x7F800000, on_bits("and", bits, 0x7FFFFFFF))
    return attrs.evolve(on_bits("or", bits, on_bits("max", on_bits("min", below_infinity, 1), 0)), dtype=x.dtype)


def _to_odd(out: Writer, x: Strided, dtype: DataType) -> Strided:
    """The neighbour with the smaller bits, with its last bit set if the number's two neighbours differ."""
    word = copies.WORDS[dtype.get_byte()]

    def bits(mode: str) -> Strided:
        return attrs.evolve(_hop(out, x, dtype, mode), dtype=word)

    def on_bits(fn: str, *args: Input) -> Strided:
        return elementwise(out, fn, args, x.shape, word)

    below = bits("floor")
    is_inexact = on_bits("and", on_bits("sub", bits("ceil"), below), 1)
    return attrs.evolve(on_bits("or", bits("trunc") if dtype.is_float else below, is_inexact), dtype=dtype)


def reshape(out: Writer, x: Strided, shape: Shape) -> Strided:
    return x.reshaped(shape) or copies.dense(out, x).reshaped(shape)  # type: ignore[return-value]


def _rows(out: Writer, x: Strided) -> TileRef:
    """A view of two axes as an operand, even if it is one column wide."""
    tile = x.as_tile() or copies.copied(out, x, strided.padded(out, x.shape, x.dtype)).as_tile()
    assert tile is not None
    return tile


def reduce(out: Writer, fn: str, x: Strided, axis: int, count: Expr, dtype: DataType) -> Strided:
    before, size, after = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    source = reshape(out, x, (before, size) if after == 1 else (before * size, after))
    tile = _rows(out, source)
    result = strided.padded(out, (1, before) if after == 1 else (before, after), dtype)
    with out.either(positive(count)) as (some, none):
        with none:
            copies.fill(out, result, 0)
        with some:
            if after == 1:
                _reduce_rows(out, fn, result, tile.cut(before, count), size)
            else:
                _reduce_columns(out, fn, result, attrs.evolve(tile, rows=size, valid=(count, after)))
    return reshape(out, result, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))


def _reduce_rows(out: Writer, fn: str, result: Strided, source: TileRef, size: int) -> None:
    """Each row takes a whole repeat of scratch, so many short rows go in bands that share theirs."""
    rows, width = result.shape[1], source.dtype.get_byte()
    height = min(rows, _SHORT_ROWS) if size * width < REPEAT_BYTES else rows
    room = strided.scratch(out, height, max(size, REPEAT_BYTES // width), source.dtype)

    def reduce_band(top: Expr, count: int) -> None:
        offset = add(source.offset, mul(top, source.cols * width))
        band = attrs.evolve(source, rows=count, valid=(count, source.valid[1]), offset=offset)
        target = strided.column(result.window((0, top), (1, count)).tile)
        out.emit(f"TROW{fn.upper()}", target, band, scratch=attrs.evolve(room, rows=count).cut(count, room.valid[1]))

    with out.loop("band", rows - rows % height, height) as top:
        reduce_band(top, height)
    if rows % height:
        reduce_band(rows - rows % height, rows % height)


def _reduce_columns(out: Writer, fn: str, result: Strided, first: TileRef) -> None:
    planes, cols = result.shape
    room = strided.scratch(out, 1, 3 * round_up(cols, REPEAT_BYTES), first.dtype) if fn.startswith("arg") else None
    with out.loop("plane", planes) as n:
        offset = calc("add", first.offset, mul(n, first.rows * first.cols * first.dtype.get_byte()))
        target = result.window((n, 0), (1, cols)).tile
        out.emit(f"TCOL{fn.upper()}", target, attrs.evolve(first, offset=offset), scratch=room)


def iota(out: Writer, shape: Shape, axis: int) -> Strided:
    line = _apply(out, "TCI", (1, shape[axis]), DataType.INT32, 0)
    return Strided(line.buffer, line.dtype, shape, tuple(int(n == axis) for n in range(len(shape))))


def _gathered(out: Writer, table: TileRef, indices: Strided) -> Strided:
    shape, dtype, places = indices.shape, table.dtype, indices.tile
    rows, cols = strided.plane_of(shape)
    # Each row of the instruction waits for the one before, so dense rows go as one.
    if rows > 1 and cols % per_block(dtype) == 0 and (row := indices.reshaped((1, rows * cols))):
        return reshape(out, _gathered(out, table, row), shape)
    if dtype.get_byte() == 4:
        # Only a 16-bit gather writes its scratch, so any tile of that shape will do here.
        return _apply(out, "TGATHER", shape, dtype, table, places, places)
    room = strided.scratch(out, rows, round_up(cols, BLOCK_BYTES // 2), DataType.INT32).cut(rows, cols)
    return _apply(out, "TGATHER", shape, dtype, table, places, scratch=room)


def take(out: Writer, source: Strided, indices: Strided, extent: Sequence[Expr]) -> Strided:
    """Gather by row-major element numbers, which are INT32."""
    is_full = every(calc("eq", n, size) for n, size in zip(extent, indices.shape, strict=True))
    if is_full != 1:
        # What is outside the extent may be any number, and the instruction would follow it.
        safe = copies.filled(out, 0, indices.shape, indices.dtype)
        copies.copy(out, safe, indices, extent)
        indices = safe
    result = _gathered(
        out, copies.dense(out, source).tile, indices if indices.operand() else copies.compact(out, indices)
    )
    if is_full == 1:
        return result
    masked = copies.filled(out, 0, indices.shape, source.dtype)
    copies.copy(out, masked, result, extent)
    return masked


def pad(out: Writer, x: Strided, extent: Sequence[Expr], value: Expr) -> Strided | None:
    """`x` with `value` outside the extent, if the chip has that padding."""
    mode = "Zero" if copies.is_zero_bits(value) else _INFINITE_PADDING.get(value)
    is_plane = len(x.shape) > 1 and math.prod(x.shape[:-2]) == 1 and x.shape[-1] > 1
    if mode is None or not is_plane or x.dtype.get_byte() not in copies.WORDS:
        return None
    if x.shape[-2] > headers.MAX_PADDED_ROWS:
        return None
    result = copies.duplicate(out, x)
    with out.either(positive(*extent)) as (some, none):
        with some:
            out.emit("TFILLPAD_INPLACE", result.tile, result.tile.cut(*extent[-2:]), mode=mode)
        with none:
            copies.fill(out, result, value)
    return result
