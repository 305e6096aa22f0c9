"""What instructions act on when they run in NumPy: one core's variables and on-chip memory, and its task's tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pypto.ops.chips import BLOCK_BYTES, FRACTAL, Chip
from pypto_core import Array, RunError, Task
from pypto_tasks.regions import address_of, view_at
from pypto_tasks.windows import running_rank

from ..code import GlobalRef, Kernel, MachineCodeError, TileRef
from ..scalars import Calc, Expr, Var, evaluate
from ..units import per_block

POISON = 0xFF
"""NaN in every float format, and -1 in the signed integers."""

Pair = tuple[int, int]


def outside(what: str) -> RunError:
    return RunError(
        f"this access is out of bounds for {what}",
        fix="check the offset, or guard the access with an `if`",
        code="out-of-bounds",
    )


def bytes_of(tensor: Array) -> Array:
    """All the bytes from a view's first element to its last."""
    if tensor.size == 0:
        return np.zeros(0, np.uint8)
    span = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.strides, strict=True)) + tensor.itemsize
    first = tensor[(slice(1),) * tensor.ndim].reshape(1).view(np.uint8)
    return as_strided(first, (span,), (1,))


def _strided(memory: Array, first: int, shape: Pair, strides: Sequence[int], name: str) -> Array:
    last = first + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    if first < 0 or last >= len(memory):
        raise outside(f"`{name}`")
    size = memory.itemsize
    return np.ndarray(shape, memory.dtype, memory.view(np.uint8), first * size, [step * size for step in strides])


def _at_peer(own: Array, distance: int, name: str) -> Array:
    windows = running_rank(name, None).windows
    start = windows.start_of(own, name)
    _, copies = windows.copies_at(start)
    for copy in copies:
        if copy is not None and address_of(copy) == start + distance:
            return view_at(address_of(own) + distance, own.shape, own.strides, own.dtype, owner=copy)
    raise MachineCodeError(f"`{name}` is reached through the context of another domain", None)


class CoreState:
    """One core of one block. Tiles lie on their planned addresses, so those that wrongly overlap give wrong numbers."""

    def __init__(self, kernel: Kernel, chip: Chip, task: Task, block: int) -> None:
        self._kernel, self._chip, self._task = kernel, chip, task
        self._spaces: dict[str, Array] = {}
        self._stored_rows: dict[int, list[Array]] = {}
        """For the tensors that are written once: the byte at which each row starts, and that after its last."""
        self.tensors = list(map(bytes_of, task.tensors))
        """As bytes."""
        self.variables: dict[Var, Any] = {kernel.block: block, kernel.blocks: task.blocks}
        self.variables.update(zip((scalar.variable for scalar in kernel.scalars), task.scalars, strict=True))
        for param, tensor in zip(kernel.tensors, task.tensors, strict=True):
            strides = (step // tensor.itemsize for step in tensor.strides)
            self.variables.update(zip(param.extents, tensor.shape, strict=False))
            self.variables.update(zip(param.strides, strides, strict=False))

    def value(self, expr: Expr) -> Any:
        if type(expr) is Calc:
            return evaluate(expr.fn, tuple([self.value(arg) for arg in expr.args]))
        return self.variables[expr] if type(expr) is Var else expr

    def extent(self, tile: TileRef) -> Pair:
        """Its valid rows and columns."""
        return self.value(tile.valid[0]), self.value(tile.valid[1])

    def read(self, tile: TileRef, extent: Pair | None = None) -> Array:
        """Its valid part, or its first `extent`. Unless the tile is in fractals, this is a view."""
        rows, cols = extent or self.extent(tile)
        if tile.layout in ("NZ", "ZN"):
            blocks = self._fractals(tile)
            whole = blocks.reshape(len(blocks), -1)
            return (whole if tile.layout == "NZ" else whole.T)[:rows, :cols]
        return _strided(self._memory(tile), 0, (rows, cols), (tile.cols, 1), tile.buffer.name)

    def write(self, tile: TileRef, data: Any, corner: Pair | None = None) -> None:
        """Fill its valid part, or put `data` at a `corner` of a tile in fractals."""
        if tile.layout in ("ND", "DN"):
            self.read(tile)[...] = data
            return
        top, left = corner or (0, 0)
        rows, cols = data.shape if corner else self.extent(tile)
        whole = np.array(self.read(tile, (tile.rows, tile.cols)))
        whole[top : top + rows, left : left + cols] = data
        blocks = self._fractals(tile)
        blocks[...] = (whole if tile.layout == "NZ" else whole.T).reshape(blocks.shape)

    def elements(self, tile: TileRef, shape: Pair, first: Expr, strides: Sequence[Expr] = (1, 1)) -> Array:
        """A view of its buffer, as the scalar unit indexes it."""
        steps = [self.value(step) for step in strides]
        return _strided(self._memory(tile), self.value(first), shape, steps, tile.buffer.name)

    def rows(self, place: GlobalRef, shape: Pair) -> Array:
        """A view of global memory."""
        memory = self.tensors[place.tensor]
        elements = memory[: len(memory) - len(memory) % place.dtype.get_byte()].view(place.dtype.numpy)
        name = self._kernel.tensors[place.tensor].name
        own = _strided(elements, self.value(place.offset), shape, (self.value(place.pitch), 1), name)
        return _at_peer(own, distance, name) if (distance := self.value(place.distance)) else own

    def note_store(self, place: GlobalRef, shape: Pair) -> None:
        if self._kernel.tensors[place.tensor].is_written_once:
            starts = self.value(place.offset) + self.value(place.pitch) * np.arange(shape[0])
            rows = np.stack([starts, starts + shape[1]], axis=1) * place.dtype.get_byte()
            self._stored_rows.setdefault(place.tensor, []).append(rows)

    def check_stores(self) -> None:
        """No flag orders the stores into a tensor that is written once, so none of them may overlap."""
        for tensor, stores in self._stored_rows.items():
            starts, ends = np.sort(np.concatenate(stores), axis=0).T
            if (starts[1:] < ends[:-1]).any():
                cause = f"two stores into `{self._kernel.tensors[tensor].name}` overlap, and nothing orders them"
                raise MachineCodeError(cause, self._kernel.span)

    def tensor_of(self, place: GlobalRef) -> tuple[str, Array]:
        """The name of the parameter that a place lies in, and what the task was given for it."""
        return self._kernel.tensors[place.tensor].name, self._task.tensors[place.tensor]

    def _memory(self, tile: TileRef) -> Array:
        """The elements from the tile's first to the end of its buffer."""
        buffer, offset = tile.buffer, self.value(tile.offset)
        if buffer.space not in self._spaces:
            self._spaces[buffer.space] = np.full(self._chip.capacity[buffer.space], POISON, np.uint8)
        if not 0 <= offset < buffer.size or offset % BLOCK_BYTES:
            raise outside(f"`{buffer.name}`")
        held = self._spaces[buffer.space][buffer.address + offset : buffer.address + buffer.size]
        return held.view(tile.dtype.numpy)

    def _fractals(self, tile: TileRef) -> Array:
        """As (row, block of columns, column), of the tile or, if it is ZN, of its transpose."""
        rows, cols = (tile.rows, tile.cols) if tile.layout == "NZ" else (tile.cols, tile.rows)
        width = FRACTAL if tile.buffer.space == "Acc" else per_block(tile.dtype)
        return self._memory(tile)[: rows * cols].reshape(cols // width, rows, width).transpose(1, 0, 2)
