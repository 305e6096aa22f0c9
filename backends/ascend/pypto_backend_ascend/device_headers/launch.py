"""Hands a task to the model, and turns what that finds into an error at the user's line. See `model/task.h`."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pypto_core import Array, Error, RunError, Task
from pypto_machine import code as m
from pypto_machine.isa.meanings import failed_requirement
from pypto_machine.isa.state import bytes_of, outside

CUBE = -1
_SPACES = ("Vec", "Mat", "Left", "Right", "Acc")
_MAX_BUFFERS = 6
_MAX_RANK = 5
_ONE_RUN_AT_A_TIME = threading.Lock()

_DESCRIPTOR = np.dtype([("address", "u8"), ("start", "u8"), ("shape", "u4", _MAX_RANK), ("strides", "u4", _MAX_RANK)])


class DeviceFault(RunError):
    """The model saw a kernel do what goes wrong on a chip."""

    code = "device-headers"


class _Task(ctypes.Structure):
    _fields_ = (
        ("parts", ctypes.c_void_p),
        ("part_count", ctypes.c_int64),
        ("tensors", ctypes.c_void_p),
        ("tensor_count", ctypes.c_int64),
        ("instructions", ctypes.c_void_p),
    )


class _Fault(ctypes.Structure):
    _fields_ = (("text", ctypes.c_char * 400), ("instruction", ctypes.c_int32), ("earlier", ctypes.c_int32))


class Entry(NamedTuple):
    """The address of a compiled `kernel_entry`, and the core of a block that runs it: a vector lane, or `CUBE`."""

    address: int
    lane: int


def operand_table(instructions: Sequence[m.Instruction]) -> Array:
    """For each instruction, the space, start and end of its buffers."""
    table = np.zeros((len(instructions), _MAX_BUFFERS, 3), np.uint64)
    for buffers, instruction in zip(table, instructions, strict=True):
        for n, tile in enumerate(instruction.tiles):
            buffer = tile.buffer
            buffers[n] = _SPACES.index(buffer.space), buffer.address, buffer.address + buffer.size
    return table


def _descriptors(tensors: Sequence[Array]) -> Array:
    descriptors = np.zeros(len(tensors), _DESCRIPTOR)
    for descriptor, tensor in zip(descriptors, tensors, strict=True):
        descriptor["address"] = tensor.ctypes.data
        descriptor["shape"][: tensor.ndim] = tensor.shape
        descriptor["strides"][: tensor.ndim] = [step // tensor.itemsize for step in tensor.strides]
    return descriptors


def _scalar_bits(param: m.ScalarParam, value: int | float) -> int:
    if param.dtype.is_float:
        return int.from_bytes(np.array(value).astype(param.dtype.numpy).tobytes(), "little")
    return int(value) % 2**64


class Launcher:
    """Runs the tasks of one kernel. `instructions` are all that the entries' marks refer to."""

    def __init__(
        self,
        model: ctypes.CDLL,
        kernel: m.Kernel,
        entries: Sequence[Entry],
        instructions: Sequence[m.Instruction],
        operands: Array,
    ) -> None:
        self._model, self._kernel, self._entries = model, kernel, entries
        self._instructions, self._operands = instructions, operands
        model.pypto_model_run.restype = ctypes.c_bool
        self._has_barrier = any(isinstance(statement, m.BlockBarrier) for statement in m.walk(kernel.code))

    def run(self, task: Task) -> None:
        descriptors = _descriptors(task.tensors)
        args = [descriptors.ctypes.data + n * _DESCRIPTOR.itemsize for n in range(len(descriptors))]
        args += map(_scalar_bits, self._kernel.scalars, task.scalars)
        spans = map(bytes_of, task.tensors)
        ranges = np.array([(span.ctypes.data, span.ctypes.data + span.size) for span in spans], np.uint64)
        for blocks in self._groups(task.blocks):
            cores = [(block, entry) for block in blocks for entry in self._entries]
            # `include/intrinsic.h` finds three numbers before the arguments.
            frames = [np.array([block, task.blocks, max(entry.lane, 0), *args], np.uint64) for block, entry in cores]
            rows = [
                (entry.address, frame.ctypes.data + 3 * frame.itemsize, block, entry.lane)
                for (block, entry), frame in zip(cores, frames, strict=True)
            ]
            self._run_together(np.array(rows, np.int64), ranges)

    def _groups(self, blocks: int) -> Iterator[Sequence[int]]:
        if self._has_barrier:
            yield range(blocks)
        else:
            yield from ([block] for block in range(blocks))

    def _run_together(self, parts: Array, ranges: Array) -> None:
        task = _Task(parts.ctypes.data, len(parts), ranges.ctypes.data, len(ranges), self._operands.ctypes.data)
        fault = _Fault()
        with _ONE_RUN_AT_A_TIME:
            is_sound = self._model.pypto_model_run(ctypes.byref(task), ctypes.byref(fault))
        if not is_sound:
            raise self._explained(fault)

    def _explained(self, fault: _Fault) -> Error:
        kernel, text = self._kernel, fault.text.decode(errors="replace")
        if text == "deadlock":
            cause = f"deadlock in `{kernel.name}`"
            return RunError(cause, kernel.span, fix="let every block reach each barrier", code="deadlock")
        if fault.instruction < 0:
            return DeviceFault(f"on the chip, `{kernel.name}` {text}", kernel.span)
        instruction = self._instructions[fault.instruction]
        error: Error
        if text == "trap" and instruction.name == "require":
            error = failed_requirement(instruction)
        elif text == "is out of bounds for its tensor":
            error = outside("its tensor")
        elif instruction.name == "TGATHER" and text.startswith("reads outside"):
            error = outside("the tile that it gathers from")
        else:
            earlier = [self._instructions[fault.earlier]] if fault.earlier >= 0 else []
            error = DeviceFault(
                f"on the chip, {instruction.name} {text}",
                related=[(other.span, f"that is {other.name}, from here") for other in earlier],
                fix="report this to the authors of the Ascend backend",
            )
        error.at(instruction.span or kernel.span)
        return error
