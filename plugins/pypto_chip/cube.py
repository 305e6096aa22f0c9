"""The cube's side: operands in Mat, products tiled to fit Left, Right and Acc, and the ways out of Acc."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import attrs

from pypto.ops.chips import FRACTAL, Chip
from pypto_core import DataType, UnsupportedError
from pypto_machine.code import Buffer, TileRef
from pypto_machine.isa.limits import MAX_MATMUL_EXTENT
from pypto_machine.scalars import Expr, add, calc, clamp, facts, is_multiple, positive
from pypto_machine.units import per_block, round_up

from .tensors import Box
from .writer import Writer, no_instruction

Pair = tuple[int, int]
Place = tuple[Expr, Expr]
NARROW_FLOATS = (DataType.FP16, DataType.BF16)
"""What the way out of Acc can round FP32 to."""
_ACC_BYTES = 4


def pair(shape: tuple[int, ...]) -> Pair | None:
    """A shape as rows and columns, if all else is unit axes."""
    *leading, rows, cols = (1, *shape)
    return (rows, cols) if set(leading) <= {1} else None


def stays_in_mat() -> UnsupportedError:
    return no_instruction("reading a tile in Mat from the vector unit", "create it in pl.MemorySpace.Vec")


def unit_of(dtype: DataType) -> int:
    """Extents and offsets that are multiples of this suit a matrix whether or not it is transposed."""
    return max(FRACTAL, per_block(dtype))


def padded(shape: Pair, dtype: DataType) -> Pair:
    return round_up(shape[0], unit_of(dtype)), round_up(shape[1], unit_of(dtype))


class NeedsSquares(Exception):
    """A left operand is transposed, which goes by whole squares, and its accumulator has too few rows for that."""


def product_size(out: Writer, shape: Pair, dtype: DataType) -> Pair:
    """That of the accumulator for operands of `dtype`."""
    rows, cols = padded(shape, dtype)
    return rows if out.pads_to_squares else round_up(shape[0], FRACTAL), cols


@attrs.frozen
class Matrix:
    """The part of a Mat tile from `corner` on."""

    tile: TileRef
    corner: Place = (0, 0)

    @property
    def transposed(self) -> Matrix:
        tile = self.tile
        layout = "ZN" if tile.layout == "NZ" else "NZ"
        flipped = attrs.evolve(tile, rows=tile.cols, cols=tile.rows, valid=tile.valid[::-1], layout=layout)  # type: ignore[arg-type]
        return Matrix(flipped, self.corner[::-1])

    def shifted(self, by: Place) -> Matrix:
        return Matrix(self.tile, (add(self.corner[0], by[0]), add(self.corner[1], by[1])))


def is_window(whole: tuple[int, ...], offsets: Place, shape: Pair, dtype: DataType) -> bool:
    """Whether a part of a matrix starts on a fractal, and ends inside."""
    unit = unit_of(dtype)
    boxes = zip(offsets, shape, (1, *whole)[-2:], strict=True)
    return all(is_multiple(start, unit) and facts(start).high + n <= size for start, n, size in boxes)


def new_matrix(out: Writer, shape: Pair, dtype: DataType) -> Matrix:
    rows, cols = padded(shape, dtype)
    buffer = out.buffer("Mat", rows * cols * dtype.get_byte())
    return Matrix(TileRef(buffer, dtype, rows, cols, (rows, cols), "NZ"))


def copy_of(out: Writer, matrix: Matrix) -> Matrix:
    old = matrix.tile.buffer
    return Matrix(attrs.evolve(matrix.tile, buffer=out.buffer("Mat", old.size, copy_of=old)))


def clear(out: Writer, matrix: Matrix) -> None:
    cols = matrix.tile.buffer.size // (2 * FRACTAL)
    out.emit("TEXPANDS", TileRef(matrix.tile.buffer, DataType.INT16, FRACTAL, cols, (FRACTAL, cols), "NZ"), 0)


def is_loadable(box: Box) -> bool:
    """Whether a box of two axes has dense rows or dense columns."""
    return any(
        step == 1 and (n > 1 or other == 1)
        for step, n, other in zip(box.view.strides, box.shape, box.shape[::-1], strict=True)
    )


def _is_transposed(box: Box) -> bool:
    return box.shape[0] > 1 and box.view.strides[0] == 1 and (box.view.strides[1] != 1 or box.shape[1] == 1)


def load(out: Writer, box: Box) -> Matrix:
    if _is_transposed(box):
        return load(out, box.permuted((1, 0))).transposed
    matrix = new_matrix(out, (box.shape[0], box.shape[1]), box.view.dtype)
    with out.when(box.needs_zeros):
        clear(out, matrix)
    rows, cols = (out.let(name, n) for name, n in zip(("rows", "cols"), box.view.extents, strict=True))
    out.emit("TLOAD", matrix.tile.cut(rows, cols), attrs.evolve(box.view.element((0, 0)), pitch=box.view.strides[0]))
    return matrix


def can_load_into(matrix: Matrix, box: Box, place: Place) -> bool:
    if matrix.tile.layout == "ZN":
        return can_load_into(matrix.transposed, box.permuted((1, 0)), place[::-1])
    unit = per_block(box.view.dtype)
    return box.view.strides[1] == 1 and is_multiple(place[1], unit) and is_multiple(box.wanted[1], unit)


def load_into(out: Writer, matrix: Matrix, box: Box, place: Place) -> None:
    if matrix.tile.layout == "ZN":
        load_into(out, matrix.transposed, box.permuted((1, 0)), place[::-1])
    else:
        region = attrs.evolve(box.view.element((0, 0)), pitch=box.view.strides[0])
        out.emit("load_into", matrix.tile, region, *place, *box.view.extents)


@attrs.frozen
class Term:
    """One product of a sum. An operand is in Mat, or is a box that is loaded piece by piece."""

    left: Matrix | Box
    right: Matrix | Box
    dtype: DataType
    depth: int
    count: Expr
    """How much of the depth is summed."""


def fits_acc(chip: Chip, shape: Pair, dtype: DataType) -> bool:
    """Whether a product of operands of `dtype` can stay in Acc whole."""
    rows, cols = padded(shape, dtype)
    operand_bytes = max(rows, cols) * unit_of(dtype) * dtype.get_byte()
    return rows * cols * _ACC_BYTES <= chip.capacity["Acc"] and operand_bytes <= chip.capacity["Left"]


def new_accumulator(out: Writer, shape: Pair, dtype: DataType, copy_of: Buffer | None = None) -> TileRef:
    """`shape` is padded already."""
    buffer = out.buffer("Acc", shape[0] * shape[1] * _ACC_BYTES, copy_of=copy_of)
    return TileRef(buffer, dtype, *shape, shape, "NZ")


def accumulator_dtype(operand: DataType) -> DataType:
    return DataType.FP32 if operand.is_float else DataType.INT32


def zero(out: Writer, acc: TileRef) -> None:
    """Nothing but a product can write Acc, so this multiplies zeros."""
    dtype = DataType.FP16 if acc.dtype.is_float else DataType.INT8
    depth = unit_of(dtype)
    zeros = new_matrix(out, (max(acc.rows, acc.cols), depth), dtype)
    clear(out, zeros)
    multiply(out, acc, Term(zeros, zeros.transposed, dtype, depth, depth), (0, 0), adds=False)


def _sizes(total: int, unit: int) -> Iterator[int]:
    """The multiples of `unit` that divide `total`, from the greatest."""
    return (n for n in range(total, 0, -unit) if total % n == 0 and n <= MAX_MATMUL_EXTENT)


def _step(chip: Chip, acc: TileRef, term: Term) -> int:
    """As much of the depth as leaves room for the next step's operands, or else all of it if that fits."""
    unit = unit_of(term.dtype)
    depth, per_step = round_up(term.depth, unit), max(acc.rows, acc.cols) * term.dtype.get_byte()
    step = next((n for n in _sizes(depth, unit) if 2 * n * per_step <= chip.capacity["Left"]), unit)
    fits_whole = depth * per_step <= chip.capacity["Left"] and depth <= MAX_MATMUL_EXTENT
    return depth if fits_whole and 2 * step < depth else step


def _extract(out: Writer, space: str, operand: Matrix | Box, corner: Place, shape: Pair, valid: Place) -> TileRef:
    if isinstance(operand, Box):
        piece = operand.window(corner, shape)
        matrix = load(out, piece)
    else:
        matrix = operand.shifted(corner)
    dtype = matrix.tile.dtype
    if space == "Left" and matrix.tile.layout == "ZN" and shape[0] % unit_of(dtype):
        raise NeedsSquares
    buffer = out.buffer(space, shape[0] * shape[1] * dtype.get_byte(), role=space.lower())
    tile = TileRef(buffer, dtype, *shape, valid, "NZ" if space == "Left" else "ZN")
    out.emit("TEXTRACT", tile, matrix.tile, *matrix.corner)
    return tile


def multiply(out: Writer, acc: TileRef, term: Term, corner: Place, *, adds: bool) -> None:
    """Put the block of a product at `corner` into `acc`, or add it."""
    step = _step(out.chip, acc, term)
    if not adds and positive(term.count) != 1:
        with out.when(calc("lt", term.count, 1)):
            zero(out, acc)
    with out.when(positive(term.count)), out.loop("k", term.count if step < term.depth else 1, step, stages=2) as k:
        count = step if is_multiple(term.count, step) else out.let("depth", clamp(calc("sub", term.count, k), step))
        left = _extract(out, "Left", term.left, (corner[0], k), (acc.rows, step), (acc.rows, count))
        right = _extract(out, "Right", term.right, (k, corner[1]), (step, acc.cols), (count, acc.cols))
        with out.either(0 if adds else calc("eq", k, 0)) as (first, later):
            with first:
                out.emit("TMATMUL", acc, left, right)
            with later:
                out.emit("TMATMUL_ACC", acc, acc, left, right)


@attrs.frozen
class Product:
    """A sum of products that Acc cannot hold whole, so it is computed block by block where it is used."""

    terms: tuple[Term, ...]
    shape: Pair


def extent_of(product: TileRef | Product) -> Pair:
    """The rows and columns that its blocks cover."""
    if isinstance(product, TileRef):
        return (product.rows, product.cols)
    return padded(product.shape, product.terms[0].dtype)


def each_block(out: Writer, source: TileRef | Product, use: Callable[[TileRef, Place], None]) -> None:
    if isinstance(source, TileRef):
        use(source, (0, 0))
        return
    dtype = max((term.dtype for term in source.terms), key=DataType.get_byte)
    rows, cols = padded(source.shape, dtype)
    blocks = ((m, n) for m in _sizes(rows, unit_of(dtype)) for n in _sizes(cols, unit_of(dtype)))
    # The most products for each element that is moved into Left and Right.
    block = max((b for b in blocks if fits_acc(out.chip, b, dtype)), key=lambda b: b[0] * b[1] / (b[0] + b[1]))
    with out.loop("m", rows, block[0]) as m, out.loop("n", cols, block[1]) as n:
        acc = new_accumulator(out, block, accumulator_dtype(dtype))
        for number, term in enumerate(source.terms):
            multiply(out, acc, term, (m, n), adds=number > 0)
        use(acc, (m, n))


def store(out: Writer, source: TileRef | Product, box: Box, mode: str = "", top: Expr = 0) -> None:
    """The box has two axes and dense rows. A narrower dtype rounds to even. `top` is the first row in Acc."""

    def store_block(acc: TileRef, corner: Place) -> None:
        view = box.view.part(corner, (acc.rows, acc.cols))
        rows, cols = (out.let(name, n) for name, n in zip(("rows", "cols"), view.extents, strict=True))
        place = attrs.evolve(view.element((0, 0)), pitch=view.strides[0])
        out.emit("TSTORE", place, acc.cut(rows, cols), *([] if top == 0 else [top]), mode=mode)

    each_block(out, source, store_block)


def insert(out: Writer, matrix: Matrix, source: TileRef | Product, place: Place) -> None:
    """Narrow a product into Mat."""
    each_block(out, source, lambda acc, corner: out.emit("TINSERT", matrix.tile, acc, *map(add, place, corner)))
