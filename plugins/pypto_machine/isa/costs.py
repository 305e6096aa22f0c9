"""What each instruction costs. The table's `cost` column names one of these, and the chip's `Rates` fill them in.

The vector unit's cycles for one repeat are those of PTO-ISA's cost model for A2/A3.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pypto.ops.chips import BLOCK_BYTES, FRACTAL, Rates

from ..code import GlobalRef, Instruction, TileRef
from ..scalars import Expr
from ..units import round_up

REPEAT_BYTES = 256
"""What the vector unit works on at a time."""


class Price(NamedTuple):
    """One run of an instruction."""

    cycles: float
    """How long it holds its pipe."""
    latency: float = 0
    """How much later its result is there."""
    moved: int = 0
    """The bytes that it takes from global memory, or gives to it."""
    waste: float = 0
    """The part of `cycles` that longer rows would save."""


class Cost(NamedTuple):
    """`price` takes the instruction, the rates, and the values that its `sizes` have at run time."""

    sizes: Callable[[Instruction], tuple[Expr, ...]]
    price: Callable[..., Price]


def _tiles(instruction: Instruction) -> list[TileRef]:
    return [tile for tile in instruction.tiles if tile is not instruction.scratch]


def _largest(instruction: Instruction) -> TileRef:
    return max(_tiles(instruction), key=lambda tile: tile.rows * tile.cols * tile.dtype.get_byte())


def _valid(instruction: Instruction) -> tuple[Expr, ...]:
    return _largest(instruction).valid


def _repeats(instruction: Instruction, rows: int, cols: int) -> int:
    """Whole rows that follow each other count as one run."""
    tile = _largest(instruction)
    if cols == tile.cols:
        rows, cols = 1, rows * cols
    return max(rows, 0) * -(-max(cols, 0) * tile.dtype.get_byte() // REPEAT_BYTES)


def vector(cycles: float, passes: int = 1) -> Cost:
    """So many cycles for each repeat, in so many `passes` that wait for each other."""

    def price(instruction: Instruction, rates: Rates, rows: int, cols: int) -> Price:
        start = rates.vector_latency * (passes - 1)
        return Price(start + cycles * _repeats(instruction, rows, cols), rates.vector_latency)

    return Cost(_valid, price)


def _along_rows(instruction: Instruction, rates: Rates, rows: int, cols: int) -> Price:
    """The repeats of a row are combined with each other, and then the last within itself."""
    per_row = -(-cols * _largest(instruction).dtype.get_byte() // REPEAT_BYTES)
    halvings = max(per_row - 1, 0).bit_length()
    return Price(rows * (2 * (per_row - 1) + 7) + halvings * rates.vector_latency, 2 * rates.vector_latency)


def _along_columns(instruction: Instruction, rates: Rates, rows: int, cols: int) -> Price:
    """Each row waits for the one before."""
    per_row = -(-cols * _largest(instruction).dtype.get_byte() // REPEAT_BYTES)
    return Price(rows * (2 * per_row + rates.vector_latency), rates.vector_latency)


ROW_REDUCTION = Cost(_valid, _along_rows)
COLUMN_REDUCTION = Cost(_valid, _along_columns)


def _place(instruction: Instruction) -> GlobalRef:
    return next(item for item in (instruction.target, *instruction.sources) if isinstance(item, GlobalRef))


def transfer(rate: str, *, sizes: Callable[[Instruction], tuple[Expr, ...]] = _valid) -> Cost:
    """Between global memory and a tile, at the `Rates` field of this name. A short row costs a whole burst."""

    def price(instruction: Instruction, rates: Rates, rows: int, cols: int, pitch: int) -> Price:
        if min(rows, cols) <= 0:
            return Price(0)
        if pitch == cols:
            rows, cols = 1, rows * cols
        row_bytes, per_cycle = cols * _place(instruction).dtype.get_byte(), getattr(rates, rate)
        least = rows * row_bytes / per_cycle
        cycles = rows * max(row_bytes, rates.burst_bytes) / per_cycle
        return Price(cycles, rates.memory_latency, rows * row_bytes, cycles - least if rows > 1 else 0)

    return Cost(lambda instruction: (*sizes(instruction), _place(instruction).pitch), price)


def last_two(instruction: Instruction) -> tuple[Expr, ...]:
    """The rows and columns of a `load_into`."""
    return instruction.sources[-2:]  # type: ignore[return-value]


def on_chip(rate: Callable[[TileRef], str]) -> Cost:
    """Whole fractals go into the target, at the `Rates` field that `rate` names for it."""

    def sizes(instruction: Instruction) -> tuple[Expr, ...]:
        return min(_tiles(instruction), key=lambda tile: tile.rows * tile.cols).valid

    def price(instruction: Instruction, rates: Rates, rows: int, cols: int) -> Price:
        target = instruction.tiles[0]
        size = round_up(rows, FRACTAL) * round_up(cols, FRACTAL) * target.dtype.get_byte()
        return Price(size / getattr(rates, rate(target)), rates.vector_latency)

    return Cost(sizes, price)


def _product_sizes(instruction: Instruction) -> tuple[Expr, ...]:
    left, right = instruction.tiles[-2:]
    return *left.valid, right.valid[1]


def _product(instruction: Instruction, rates: Rates, rows: int, depth: int, cols: int) -> Price:
    """One fractal of each side in a cycle, or in two for FP32."""
    size = instruction.tiles[-1].dtype.get_byte()
    fractals = -(-rows // FRACTAL) * -(-depth * size // BLOCK_BYTES) * -(-cols // FRACTAL)
    return Price(fractals * (2 if size == 4 else 1), rates.vector_latency)


PRODUCT = Cost(_product_sizes, _product)


def _no_sizes(instruction: Instruction) -> tuple[Expr, ...]:
    return ()


SCALAR = Cost(_no_sizes, lambda instruction, rates: Price(1))
ELEMENT = Cost(_no_sizes, lambda instruction, rates: Price(rates.element_cycles))
GLOBAL_ELEMENT = Cost(_no_sizes, lambda instruction, rates: Price(rates.global_element_cycles))
MEMORY_ROUND_TRIP = Cost(_no_sizes, lambda instruction, rates: Price(rates.memory_latency))
COUNTED = Cost(_valid, lambda instruction, rates, rows, cols: Price(cols * rates.element_cycles / 2))
COPIED = Cost(
    lambda instruction: instruction.sources[1:3],  # type: ignore[arg-type, return-value]
    lambda instruction, rates, rows, cols: Price(rows * cols * rates.element_cycles),
)
