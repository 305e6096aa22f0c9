"""What each instruction does to the valid part of its tiles, in NumPy, after the ISA's manual."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pypto.ops import rounding
from pypto.ops.primitives.compute import ON_FLOATS, ON_INTEGERS, element
from pypto_core import Array, DataType
from pypto_machine.code import Instruction, Tile

Meaning = Callable[..., Any]
"""Takes the instruction and its sources, and returns what to write into its target."""

_RECORD = np.dtype("V8")
_SORTED_BLOCK = 32


def _dtype(instruction: Instruction, operand: int = 0) -> DataType:
    return instruction.tiles[operand].dtype


def _wide(x: Array, dtype: DataType) -> Array:
    return x.astype(np.float32) if dtype.is_float else x


def _elementwise(fn: str) -> Meaning:
    def meaning(instruction: Instruction, *args: Any) -> Any:
        dtype = _dtype(instruction)
        arrays = (_wide(arg if isinstance(arg, np.ndarray) else element(arg, dtype), dtype) for arg in args)
        return _wide((ON_FLOATS if dtype.is_float else ON_INTEGERS)[fn](*arrays), dtype)

    return meaning


def _reduction(fn: str, axis: int) -> Meaning:
    return lambda instruction, x: getattr(_wide(x, _dtype(instruction, 1)), fn)(axis=axis, keepdims=True)


def _product(instruction: Instruction, *args: Array) -> Array:
    *acc, left, right = args
    exact = np.float32 if _dtype(instruction).is_float else np.float64
    product = (left.astype(exact) @ right.astype(exact)).astype(_dtype(instruction).numpy)
    return sum(acc, product)


def _select(instruction: Instruction, mask: Array, a: Array, b: Array) -> Array:
    return np.where(np.unpackbits(mask, axis=1, count=a.shape[1], bitorder="little"), a, b)


def _gather(instruction: Instruction, source: Array, indices: Array | None = None, _: Array | None = None) -> Array:
    if indices is not None:
        return source.reshape(-1)[indices]
    bits = instruction.mode[:0:-1]
    return source[:, np.resize([bit == "1" for bit in bits], source.shape[1])]


def _pad(instruction: Instruction, x: Array) -> Array:
    target = instruction.target
    assert isinstance(target, Tile)
    number = {"Zero": 0, "Max": math.inf, "Min": -math.inf}[instruction.mode]
    whole = np.full((target.rows, target.cols), element(number, target.dtype))
    whole[: x.shape[0], : x.shape[1]] = x
    return whole[tuple(slice(n) for n in target.valid)]


def _sorted(records: Array, run: int) -> Array:
    """Each `run` records from greatest to least. Equal ones keep their order."""
    pairs = np.ascontiguousarray(records).view(_RECORD).reshape(-1, run)
    keys = records.reshape(-1, run, _RECORD.itemsize // records.itemsize)[..., 0].astype(np.float64)
    order = np.argsort(-keys, axis=1, kind="stable")
    return np.take_along_axis(pairs, order, axis=1).view(records.dtype).reshape(records.shape)


def _sort32(instruction: Instruction, values: Array, indices: Array) -> Array:
    by_index = np.argsort(indices.reshape(-1, _SORTED_BLOCK), axis=1, kind="stable")
    words = (values.view(f"u{values.itemsize}").astype(np.uint32), indices)
    records = np.stack([np.take_along_axis(word.reshape(by_index.shape), by_index, axis=1) for word in words], axis=-1)
    return _sorted(records.view(values.dtype).reshape(len(values), -1), _SORTED_BLOCK)


def _merge(instruction: Instruction, *args: Any) -> Array:
    records = np.concatenate(args, axis=1) if instruction.scratch else args[0]
    length = records.size if instruction.scratch else 4 * args[1]
    return _sorted(records, length * records.itemsize // _RECORD.itemsize) if length else records


MEANINGS: dict[str, Meaning] = {
    **{
        name: _elementwise(fn)
        for fn in ON_FLOATS | ON_INTEGERS
        for stem in ["FMOD" if fn == "mod" else fn.upper()]
        for name in (f"T{stem}", f"T{stem}S", f"TROWEXPAND{stem}", f"TCOLEXPAND{stem}")
    },
    **{
        f"T{line}{fn.upper()}": _reduction(fn, axis)
        for fn in ("sum", "prod", "max", "min", "argmax", "argmin")
        for line, axis in (("ROW", 1), ("COL", 0))
    },
    **dict.fromkeys(("TROWEXPAND", "TCOLEXPAND"), lambda instruction, x: x),
    "TEXPANDS": lambda instruction, number: element(number, _dtype(instruction)),
    "TCI": lambda instruction, start: start + np.arange(instruction.tiles[0].valid[1]),
    "TTRANS": lambda instruction, x: x.T,
    "TCVT": lambda i, x: rounding.convert(np.ascontiguousarray(x), _dtype(i, 1), _dtype(i), i.mode),
    "TCMP": lambda i, a, b: np.packbits(getattr(operator, i.mode.lower())(a, b), axis=1, bitorder="little"),
    "TSEL": _select,
    "TGATHER": _gather,
    "TFILLPAD_INPLACE": _pad,
    "TSORT32": _sort32,
    "TMRGSORT": _merge,
    "TMATMUL": _product,
    "TMATMUL_ACC": _product,
}
