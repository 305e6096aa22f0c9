"""Runs machine code on its planned addresses, in NumPy. Tiles that wrongly overlap give wrong numbers here too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pypto.ops.chips import BLOCK_BYTES, FRACTAL, Chip
from pypto.ops.primitives.arithmetic import number_of
from pypto.ops.primitives.compute import element
from pypto_core import Array, Error, RunError, Task
from pypto_machine import code as m
from pypto_machine.code import Code, Instruction, Kernel, Region, Tile
from pypto_machine.scalars import Calc, Expr, Var, evaluate
from pypto_machine.units import per_block, round_up

from .meanings import MEANINGS

_POISON = 0xFF
"""NaN in every float format, and -1 in the signed integers."""
_CUBE = -1

Ready = Callable[[], bool]


def _outside(what: str) -> RunError:
    return RunError(
        f"this access is out of bounds for {what}",
        fix="check the offset, or guard the access with an `if`",
        code="out-of-bounds",
    )


def _bytes_of(tensor: Array) -> Array:
    """All the bytes from a view's first element to its last."""
    if tensor.size == 0:
        return np.zeros(0, np.uint8)
    span = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.strides, strict=True)) + tensor.itemsize
    first = tensor[(slice(1),) * tensor.ndim].reshape(1).view(np.uint8)
    return as_strided(first, (span,), (1,))


class Runner:
    def __init__(self, kernel: Kernel, chip: Chip) -> None:
        self._kernel, self._chip = kernel, chip
        self._strands = [
            (lane, code) for lane, code in ((_CUBE, kernel.cube), (0, kernel.vector), (1, kernel.spare)) if code
        ]
        self._meets = any(isinstance(statement, m.Meet) for statement in m.walk((*kernel.cube, *kernel.vector)))

    def run(self, task: Task) -> None:
        blocks = range(task.blocks)
        with np.errstate(all="ignore"):
            for together in [blocks] if self._meets else [[block] for block in blocks]:
                self._run_together(task, list(together))

    def _run_together(self, task: Task, blocks: list[int]) -> None:
        signals: dict[int, Counter[Any]] = {block: Counter() for block in blocks}
        waiting: dict[Iterator[Ready], Ready] = {
            _Core(self._kernel, self._chip, task, block, lane, signals[block]).run(code): lambda: True
            for block in blocks
            for lane, code in self._strands
        }
        while waiting:
            strand = next((strand for strand, is_ready in waiting.items() if is_ready()), None)
            if strand is None:
                cause = f"deadlock in `{self._kernel.name}`"
                raise RunError(cause, self._kernel.span, fix="let every block reach each barrier", code="deadlock")
            del waiting[strand]
            if condition := next(strand, None):
                waiting[strand] = condition
        if any(+counts for counts in signals.values()):
            raise RunError(f"`{self._kernel.name}` ends with a signal that nobody took", self._kernel.span)


class _Core:
    def __init__(self, kernel: Kernel, chip: Chip, task: Task, block: int, lane: int, signals: Counter[Any]) -> None:
        self._kernel, self._chip, self._signals = kernel, chip, signals
        self._lanes = (0, 1) if lane == _CUBE else (lane,)
        self._memories: dict[str, Array] = {}
        self._tensors = list(map(_bytes_of, task.tensors))
        self._values: dict[Var, Any] = {kernel.block: block, kernel.blocks: task.blocks}
        self._values.update(zip((scalar.variable for scalar in kernel.scalars), task.scalars, strict=True))
        for param, tensor in zip(kernel.tensors, task.tensors, strict=True):
            self._values.update(zip(param.extents, tensor.shape, strict=False))
            self._values.update(zip(param.strides, (step // tensor.itemsize for step in tensor.strides), strict=False))

    def _value(self, expr: Expr) -> Any:
        if type(expr) is Calc:
            return evaluate(expr.fn, tuple([self._value(arg) for arg in expr.args]))
        return self._values[expr] if type(expr) is Var else expr

    def run(self, code: Code) -> Iterator[Ready]:
        """Yields what it waits for."""
        for s in code:
            if isinstance(s, Instruction):
                try:
                    (_SPECIAL.get(s.name) or _Core._compute)(self, s, *s.sources)
                except Error as error:
                    error.at(s.span)
                    raise
            elif isinstance(s, m.Assign):
                self._values[s.target] = self._value(s.value)
            elif isinstance(s, m.If):
                yield from self.run(s.then if self._value(s.condition) else s.otherwise)
            elif isinstance(s, m.Loop):
                for index in range(*map(self._value, (s.start, s.stop, s.step))):
                    self._values[s.index] = index
                    yield from self.run(s.body)
            elif isinstance(s, m.While):
                yield from self.run(s.test)
                while self._value(s.condition):
                    yield from self.run((*s.body, *s.test))
            elif isinstance(s, m.Signal):
                yield from self._signal(s)
            elif isinstance(s, m.Meet):
                yield from self._meet(s)

    def _signal(self, signal: m.Signal) -> Iterator[Ready]:
        keys = [(signal.sender, signal.about, lane) for lane in self._lanes]
        if signal.pipe:
            self._signals.update(keys)
        else:
            yield lambda: all(self._signals[key] for key in keys)
            self._signals.subtract(keys)

    def _meet(self, meeting: m.Meet) -> Iterator[Ready]:
        arrivals, cores = self._tensors[meeting.tensor].view(np.int32), self._value(meeting.cores)
        goal = (arrivals[0] // cores + 1) * cores
        arrivals[0] += 1
        yield lambda: bool(arrivals[0] >= goal)

    def _memory(self, tile: Tile) -> Array:
        """The elements from the tile's first to the end of its buffer."""
        buffer, offset = tile.buffer, self._value(tile.offset)
        if buffer.space not in self._memories:
            self._memories[buffer.space] = np.full(self._chip.capacity[buffer.space], _POISON, np.uint8)
        if not 0 <= offset < buffer.size or offset % BLOCK_BYTES:
            raise _outside(f"`{buffer.name}`")
        return self._memories[buffer.space][buffer.address + offset : buffer.address + buffer.size].view(
            tile.dtype.numpy
        )

    def _fractals(self, tile: Tile) -> Array:
        """As (row, block of columns, column), of the tile or, if it is ZN, of its transpose."""
        rows, cols = (tile.rows, tile.cols) if tile.layout == "NZ" else (tile.cols, tile.rows)
        width = FRACTAL if tile.buffer.space == "Acc" else per_block(tile.dtype)
        return self._memory(tile)[: rows * cols].reshape(cols // width, rows, width).transpose(1, 0, 2)

    def _read(self, tile: Tile, valid: tuple[int, int] | None = None) -> Array:
        rows, cols = valid or map(self._value, tile.valid)
        if tile.layout in ("NZ", "ZN"):
            blocks = self._fractals(tile)
            whole = blocks.reshape(len(blocks), -1)
            return (whole if tile.layout == "NZ" else whole.T)[:rows, :cols]
        return _rows(self._memory(tile), 0, (rows, cols), (tile.cols, 1), f"`{tile.buffer.name}`")

    def _write(self, tile: Tile, data: Any, corner: tuple[int, int] | None = None) -> None:
        if tile.layout in ("ND", "DN"):
            self._read(tile)[...] = data
            return
        (top, left), (rows, cols) = corner or (0, 0), data.shape if corner else map(self._value, tile.valid)
        whole = np.array(self._read(tile, (tile.rows, tile.cols)))
        whole[top : top + rows, left : left + cols] = data
        blocks = self._fractals(tile)
        blocks[...] = (whole if tile.layout == "NZ" else whole.T).reshape(blocks.shape)

    def _global(self, region: Region, shape: tuple[int, int]) -> Array:
        memory = self._tensors[region.tensor]
        elements = memory[: len(memory) - len(memory) % region.dtype.get_byte()].view(region.dtype.numpy)
        name = f"`{self._kernel.tensors[region.tensor].name}`"
        return _rows(elements, self._value(region.offset), shape, (self._value(region.pitch), 1), name)

    def _extent(self, tile: Tile) -> tuple[int, int]:
        return self._value(tile.valid[0]), self._value(tile.valid[1])

    def _compute(self, instruction: Any, *sources: m.Operand) -> None:
        args = [self._read(item) if isinstance(item, Tile) else self._value(item) for item in sources]  # type: ignore[arg-type]
        if instruction.scratch:
            self._read(instruction.scratch).view(np.uint8)[...] = _POISON
        try:
            self._write(instruction.target, MEANINGS[instruction.name](instruction, *args))
        except IndexError:
            raise _outside("the tile that it gathers from") from None

    def _move(self, instruction: Any, source: Tile) -> None:
        """The chip moves whole blocks."""
        rows, cols = self._extent(source)
        valid = rows, round_up(cols, per_block(source.dtype))
        self._read(instruction.target, valid)[...] = self._read(source, valid)

    def _load(self, instruction: Any, region: Region) -> None:
        if min(shape := self._extent(instruction.target)) > 0:
            self._write(instruction.target, self._global(region, shape))

    def _load_into(self, instruction: Any, region: Region, *numbers: Expr) -> None:
        row, col, rows, cols = map(self._value, numbers)
        if min(rows, cols) > 0:
            self._write(instruction.target, self._global(region, (rows, cols)), (row, col))

    def _store(self, instruction: Any, tile: Tile) -> None:
        if min(shape := self._extent(tile)) > 0:
            place = self._global(instruction.target, shape)
            data = self._read(tile).astype(place.dtype)
            place[...] = place + data if instruction.mode else data

    def _extract(self, instruction: Any, source: Tile, row: Expr, col: Expr) -> None:
        (rows, cols), top, left = self._extent(instruction.target), self._value(row), self._value(col)
        if (
            min(top, left) < 0
            or top % FRACTAL
            or left % FRACTAL
            or top + rows > source.rows
            or left + cols > source.cols
        ):
            raise _outside(f"`{source.buffer.name}`")
        self._write(instruction.target, self._read(source)[top : top + rows, left : left + cols])

    def _insert(self, instruction: Any, source: Tile, row: Expr, col: Expr) -> None:
        self._write(instruction.target, self._read(source), (self._value(row), self._value(col)))

    def _elements(self, tile: Tile, shape: tuple[int, int], first: Expr, *steps: Expr) -> Array:
        strides = tuple(map(self._value, steps or (1, 1)))
        return _rows(self._memory(tile), self._value(first), shape, strides, f"`{tile.buffer.name}`")

    def _copy_elements(self, instruction: Any, source: Tile, rows: Expr, cols: Expr, *steps: Expr) -> None:
        shape = self._value(rows), self._value(cols)
        self._elements(instruction.target, shape, *steps[:3])[...] = self._elements(source, shape, *steps[3:])

    def _get(self, instruction: Any, source: Any, at: Expr = 0) -> None:
        cell = self._elements(source, (1, 1), at) if isinstance(source, Tile) else self._global(source, (1, 1))
        self._values[instruction.target] = number_of(cell[0, 0], source.dtype)

    def _set(self, instruction: Any, *args: Expr) -> None:
        target = instruction.target
        cell = self._elements(target, (1, 1), args[0]) if isinstance(target, Tile) else self._global(target, (1, 1))
        cell[...] = element(self._value(args[-1]), target.dtype)

    def _require(self, instruction: Instruction, condition: Expr) -> None:
        if not self._value(condition):
            raise RunError(instruction.mode, code="out-of-bounds" if "out of bounds" in instruction.mode else "")


def _rows(memory: Array, first: int, shape: tuple[int, int], strides: tuple[int, ...], name: str) -> Array:
    if first < 0 or first + sum((n - 1) * step for n, step in zip(shape, strides, strict=True)) >= len(memory):
        raise _outside(name)
    size = memory.itemsize
    return np.ndarray(shape, memory.dtype, memory.view(np.uint8), first * size, [step * size for step in strides])


_SPECIAL: dict[str, Callable[..., None]] = {
    "TMOV": _Core._move,
    "TLOAD": _Core._load,
    "load_into": _Core._load_into,
    "TSTORE": _Core._store,
    "TEXTRACT": _Core._extract,
    "TINSERT": _Core._insert,
    "copy_elements": _Core._copy_elements,
    "get": _Core._get,
    "read": _Core._get,
    "set": _Core._set,
    "write": _Core._set,
    "require": _Core._require,
}
