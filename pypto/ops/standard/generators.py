"""Tiles that are made from scalars alone: triangular masks and random bits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from pypto_core import DataType, OperandError, Value

from .. import control, scalars
from .. import primitives as prim
from ..boxes import boxed, converted, within
from ..kinds import Index, Indices, StaticShape
from .catalog import standard

_LOW = 0xFFFFFFFF
# The constants of Philox4x32 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011).
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_VECTOR_WORDS = 64


def _matrix_box(shape: tuple[int, ...], valid_shape: Indices | None) -> Indices:
    if len(shape) != 2 or len(valid_shape or shape) != 2:
        raise OperandError("the shape and the valid shape must have two axes")
    return within(valid_shape or shape, shape)


@standard()
def tri(
    diagonal: Index,
    shape: StaticShape,
    valid_shape: Indices | None = None,
    dtype: DataType = DataType.INT32,
    upper: bool = False,
) -> Value:
    """1 where `column <= row + diagonal`, or with `upper` where `column >= row + diagonal`, and 0 elsewhere."""
    box = _matrix_box(shape, valid_shape)
    distance = prim.map_("sub", (prim.iota((1, shape[1]), 1), prim.iota((shape[0], 1), 0)))
    limit = scalars.apply("max", scalars.apply("min", diagonal, shape[1]), -shape[0])
    return boxed(prim.convert(prim.map_("ge" if upper else "le", (distance, limit)), dtype, "none"), box)


def _halves(wide: Value) -> tuple[Value, Value]:
    return prim.map_("shr", (wide, 32)), prim.map_("and", (wide, _LOW))


def _counters(start: Sequence[Index], rows: int, groups: int, columns: Index) -> list[Value]:
    """The four words of each group's counter. A row moves it on as the A5 does, which is more than its groups need."""
    last = scalars.apply("max", scalars.apply("sub", columns, 1), 0)
    whole_vectors = scalars.apply("mul", scalars.apply("floordiv", last, 4 * _VECTOR_WORDS), _VECTOR_WORDS)
    row_step = scalars.apply("add", whole_vectors, scalars.apply("add", scalars.apply("mod", last, _VECTOR_WORDS), 1))
    steps = prim.map_("add", (prim.map_("mul", (prim.iota((rows, 1), 0), row_step)), prim.iota((1, groups), 1)))
    carry, words = converted(steps, DataType.UINT64), []
    for word in start:
        carry, low = _halves(prim.map_("add", (carry, scalars.apply("and", word, _LOW))))
        words.append(low)
    return words


@standard("tile.random")
def tile_random(
    key0: Index,
    key1: Index,
    counter0: Index,
    counter1: Index,
    counter2: Index,
    counter3: Index,
    shape: StaticShape,
    valid_shape: Indices | None = None,
    dtype: DataType = DataType.UINT32,
    rounds: Literal[7, 10] = 10,
) -> Value:
    """Philox4x32 bits from a 64-bit key and a 128-bit counter, lowest words first. Four columns share a counter."""
    if dtype not in (DataType.INT32, DataType.UINT32):
        raise OperandError(f"random bits cannot be {dtype}", fix="ask for INT32 or UINT32, and use pl.cast")
    box = _matrix_box(shape, valid_shape)
    rows, groups = shape[0], -(-shape[1] // 4)

    def mixed(number: Value, *words: Value) -> list[Value]:
        result: list[Value] = []
        for n, key in enumerate((key0, key1)):
            moved_key = scalars.apply("add", key, scalars.apply("mul", number, _KEY_STEPS[n]))
            high, low = _halves(prim.map_("mul", (words[2 - 2 * n], _MULTIPLIERS[1 - n])))
            keyed = prim.map_("xor", (words[1 + 2 * n], scalars.apply("and", moved_key, _LOW)))
            result += [prim.map_("xor", (high, keyed)), low]
        return result

    counters = _counters((counter0, counter1, counter2, counter3), rows, groups, box[1])
    count = rows * groups
    bits = prim.empty((count, 4), dtype)
    for n, word in enumerate(control.repeat(rounds, counters, mixed)):
        bits = prim.insert(bits, prim.reshape(converted(word, dtype), (count, 1)), (0, n), (count, 1))
    return boxed(prim.window(prim.reshape(bits, (rows, 4 * groups)), (0, 0), shape), box)


@standard()
def random(
    key0: Index,
    key1: Index,
    counter0: Index,
    counter1: Index,
    counter2: Index,
    counter3: Index,
    shape: StaticShape,
    dtype: DataType = DataType.UINT32,
    rounds: Literal[7, 10] = 10,
) -> Value:
    """As `tile.random`, all valid."""
    return tile_random(key0, key1, counter0, counter1, counter2, counter3, shape, None, dtype, rounds)
