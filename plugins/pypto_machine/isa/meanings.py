"""What each instruction does, in NumPy, after the ISA's manual."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pypto.ops.chips import FRACTAL
from pypto.ops.meanings import ON_FLOATS, ON_INTEGERS, element, number_of
from pypto.ops.meanings import convert as converted
from pypto.ops.scalar_functions import division_by_zero
from pypto_core import Array, DataType, Error, RunError

from ..code import GlobalRef, Instruction, TileRef
from ..scalars import Expr, Var
from ..units import per_block, round_up
from .state import POISON, CoreState, outside

Meaning = Callable[..., None]
"""Takes the core's state, the instruction and its sources, and changes the state."""

PADDING = {"Zero": 0, "Max": math.inf, "Min": -math.inf}

_RECORD = np.dtype("V8")
_SORTED_BLOCK = 32


def _target(instruction: Instruction) -> TileRef:
    assert isinstance(instruction.target, TileRef)
    return instruction.target


def _source_dtype(instruction: Instruction) -> DataType:
    return instruction.tiles[1].dtype


def _wide(x: Array, dtype: DataType) -> Array:
    return x.astype(np.float32) if dtype.is_float else x


def _on_arrays(function: Callable[..., Any]) -> Meaning:
    """From a function that takes the instruction and its sources' valid parts, and returns its target's."""

    def meaning(core: CoreState, instruction: Instruction, *sources: TileRef | Expr) -> None:
        args = [core.read(item) if isinstance(item, TileRef) else core.value(item) for item in sources]
        if instruction.scratch:
            core.read(instruction.scratch).view(np.uint8)[...] = POISON
        core.write(_target(instruction), function(instruction, *args))

    return meaning


def elementwise(fn: str) -> Meaning:
    """The function of that name of `primitives.map_`."""

    def function(instruction: Instruction, *args: Any) -> Any:
        dtype = _target(instruction).dtype
        arrays = [_wide(arg if isinstance(arg, np.ndarray) else element(arg, dtype), dtype) for arg in args]
        functions = ON_FLOATS if dtype.is_float else ON_INTEGERS
        return _wide(functions[fn](*arrays), dtype)

    return _on_arrays(function)


def reduction(fn: str, axis: int) -> Meaning:
    """NumPy's method of that name."""

    def function(instruction: Instruction, x: Array) -> Any:
        return getattr(_wide(x, _source_dtype(instruction)), fn)(axis=axis, keepdims=True)

    return _on_arrays(function)


@_on_arrays
def broadcast(instruction: Instruction, x: Array) -> Array:
    return x


@_on_arrays
def fill(instruction: Instruction, number: int | float) -> Array:
    return element(number, _target(instruction).dtype)


def count_up(core: CoreState, instruction: Instruction, start: Expr) -> None:
    target = _target(instruction)
    _, cols = core.extent(target)
    core.write(target, core.value(start) + np.arange(cols))


@_on_arrays
def transpose(instruction: Instruction, x: Array) -> Array:
    return x.T


@_on_arrays
def convert(instruction: Instruction, x: Array) -> Array:
    source, target = _source_dtype(instruction), _target(instruction).dtype
    return converted(np.ascontiguousarray(x), source, target, instruction.mode)  # type: ignore[arg-type]


@_on_arrays
def compare(instruction: Instruction, a: Array, b: Array) -> Array:
    holds = getattr(operator, instruction.mode.lower())(a, b)
    return np.packbits(holds, axis=1, bitorder="little")


@_on_arrays
def select(instruction: Instruction, mask: Array, a: Array, b: Array) -> Array:
    return np.where(np.unpackbits(mask, axis=1, count=a.shape[1], bitorder="little"), a, b)


@_on_arrays
def product(instruction: Instruction, *args: Array) -> Array:
    *acc, left, right = args
    dtype = _target(instruction).dtype
    exact = np.float32 if dtype.is_float else np.float64
    return sum(acc, (left.astype(exact) @ right.astype(exact)).astype(dtype.numpy))


@_on_arrays
def gather(instruction: Instruction, source: Array, indices: Array, unused: Array | None = None) -> Array:
    try:
        return source.reshape(-1)[indices]
    except IndexError:
        raise outside("the tile that it gathers from") from None


@_on_arrays
def gather_by_pattern(instruction: Instruction, source: Array) -> Array:
    is_taken = [bit == "1" for bit in reversed(instruction.mode.removeprefix("P"))]
    return source[:, np.resize(is_taken, source.shape[1])]


@_on_arrays
def pad(instruction: Instruction, x: Array) -> Array:
    target = _target(instruction)
    whole = np.full((target.rows, target.cols), element(PADDING[instruction.mode], target.dtype))
    whole[: x.shape[0], : x.shape[1]] = x
    return whole[tuple(slice(n) for n in target.valid)]


def _sorted(records: Array, run: int) -> Array:
    """Each `run` records from greatest to least. Equal ones keep their order."""
    if run == 0:
        return records
    pairs = np.ascontiguousarray(records).view(_RECORD).reshape(-1, run)
    keys = records.reshape(-1, run, _RECORD.itemsize // records.itemsize)[..., 0].astype(np.float64)
    order = np.argsort(-keys, axis=1, kind="stable")
    return np.take_along_axis(pairs, order, axis=1).view(records.dtype).reshape(records.shape)


@_on_arrays
def sort(instruction: Instruction, values: Array, indices: Array) -> Array:
    by_index = np.argsort(indices.reshape(-1, _SORTED_BLOCK), axis=1, kind="stable")
    words = (values.view(f"u{values.itemsize}").astype(np.uint32), indices)
    records = np.stack([np.take_along_axis(word.reshape(by_index.shape), by_index, axis=1) for word in words], axis=-1)
    return _sorted(records.view(values.dtype).reshape(len(values), -1), _SORTED_BLOCK)


@_on_arrays
def merge_runs(instruction: Instruction, records: Array, length: int) -> Array:
    return _sorted(records, 4 * length * records.itemsize // _RECORD.itemsize)


@_on_arrays
def merge_lists(instruction: Instruction, *lists: Array) -> Array:
    records = np.concatenate(lists, axis=1)
    return _sorted(records, records.nbytes // _RECORD.itemsize)


def move(core: CoreState, instruction: Instruction, source: TileRef) -> None:
    """The chip moves whole blocks."""
    rows, cols = core.extent(source)
    extent = rows, round_up(cols, per_block(source.dtype))
    core.read(_target(instruction), extent)[...] = core.read(source, extent)


def load(core: CoreState, instruction: Instruction, source: GlobalRef) -> None:
    target = _target(instruction)
    shape = core.extent(target)
    if min(shape) > 0:
        core.write(target, core.rows(source, shape))


def load_into(core: CoreState, instruction: Instruction, source: GlobalRef, *numbers: Expr) -> None:
    row, col, rows, cols = map(core.value, numbers)
    if min(rows, cols) > 0:
        core.write(_target(instruction), core.rows(source, (rows, cols)), (row, col))


def store(core: CoreState, instruction: Instruction, tile: TileRef, top: Expr = 0) -> None:
    """The valid part of a tile in Acc may start at the row `top`."""
    assert isinstance(instruction.target, GlobalRef)
    rows, cols = shape = core.extent(tile)
    if min(shape) > 0:
        first = core.value(top)
        if not 0 <= first <= tile.rows - rows or first % FRACTAL:
            raise outside(f"`{tile.buffer.name}`")
        place = core.rows(instruction.target, shape)
        data = core.read(tile, (first + rows, cols))[first:].astype(place.dtype)
        place[...] = place + data if instruction.mode else data
        core.note_store(instruction.target, shape)


def extract(core: CoreState, instruction: Instruction, source: TileRef, row: Expr, col: Expr) -> None:
    target = _target(instruction)
    (rows, cols), top, left = core.extent(target), core.value(row), core.value(col)
    is_inside = min(top, left) >= 0 and top + rows <= source.rows and left + cols <= source.cols
    if not is_inside or top % FRACTAL or left % FRACTAL:
        raise outside(f"`{source.buffer.name}`")
    core.write(target, core.read(source)[top : top + rows, left : left + cols])


def insert(core: CoreState, instruction: Instruction, source: TileRef, row: Expr, col: Expr) -> None:
    core.write(_target(instruction), core.read(source), (core.value(row), core.value(col)))


def copy_elements(core: CoreState, instruction: Instruction, source: TileRef, *numbers: Expr) -> None:
    rows, cols, to_first, to_row, to_col, from_first, from_row, from_col = numbers
    shape = core.value(rows), core.value(cols)
    data = core.elements(source, shape, from_first, (from_row, from_col))
    core.elements(_target(instruction), shape, to_first, (to_row, to_col))[...] = data


def get(core: CoreState, instruction: Instruction, tile: TileRef, index: Expr) -> None:
    assert isinstance(instruction.target, Var)
    core.variables[instruction.target] = number_of(core.elements(tile, (1, 1), index)[0, 0], tile.dtype)


def set_(core: CoreState, instruction: Instruction, index: Expr, value: Expr) -> None:
    target = _target(instruction)
    core.elements(target, (1, 1), index)[...] = element(core.value(value), target.dtype)


def read(core: CoreState, instruction: Instruction, place: GlobalRef) -> None:
    assert isinstance(instruction.target, Var)
    core.variables[instruction.target] = number_of(core.rows(place, (1, 1))[0, 0], place.dtype)


def write(core: CoreState, instruction: Instruction, value: Expr) -> None:
    assert isinstance(instruction.target, GlobalRef)
    core.rows(instruction.target, (1, 1))[...] = element(core.value(value), instruction.target.dtype)


def failed_requirement(instruction: Instruction) -> Error:
    """The mode of a `require` is its message. The error has the code that the CPU backends give it."""
    if instruction.mode == division_by_zero().cause:
        return division_by_zero()
    return RunError(instruction.mode, code="out-of-bounds" if "out of bounds" in instruction.mode else "")


def require(core: CoreState, instruction: Instruction, condition: Expr) -> None:
    if not core.value(condition):
        raise failed_requirement(instruction)


def nothing(core: CoreState, instruction: Instruction, *sources: GlobalRef | Expr) -> None:
    """For what only waits, or acts on caches, of which this model has none."""
