"""The blocks of a kernel's tasks, each with its time. Blocks that run the same statements are timed once."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from pypto.ops.chips import Rates
from pypto.ops.meanings import number_of
from pypto_core import Array, Span, Task
from pypto_machine.code import GlobalRef, Instruction, Kernel, instructions
from pypto_machine.isa.state import bytes_of
from pypto_machine.scalars import Var

from .observing import Log
from .pipes import BlockTime, Prices, Steps, block_time
from .tracing import ScalarReader, Trace, Tracer

Traces = tuple[Trace, ...]
"""What one block runs: a trace for each of its cores."""


class KernelModel:
    """`log` must hold what a task has read at the `observed_lines`, when that task is traced.

    `name` is what the estimate calls the kernel.
    """

    def __init__(self, name: str, kernel: Kernel, rates: Rates) -> None:
        self.name, self.kernel, self.rates = name, kernel, rates
        parts = {"cube": kernel.cube, "vector": kernel.vector}
        if any(instruction.tiles for instruction in instructions(kernel.spare)):
            parts["second vector"] = kernel.spare
        self._tracers = {core: Tracer(code, kernel.inputs) for core, code in parts.items() if code}
        self._prices = {core: Prices(tracer, rates) for core, tracer in self._tracers.items()}
        self.kind = "mixed" if len(self._tracers) > 1 else next(iter(self._tracers), "vector")
        self.log: Log = collections.defaultdict(list)
        written = kernel.written_memories()
        self._is_settled = [tensor.memory is not None and tensor.memory not in written for tensor in kernel.tensors]
        reads = [read for tracer in self._tracers.values() for read in tracer.reads]
        self.observed_lines = {read.span for read in reads if not self._reads_settled_memory(read)}
        self._reads_values = bool(reads)
        self._by_inputs: dict[tuple[Any, ...], Traces] = {}
        self._unique: dict[Traces, Traces] = {}
        self._times: dict[tuple[int, float], BlockTime] = {}

    def _reads_settled_memory(self, read: Instruction) -> bool:
        return any(isinstance(item, GlobalRef) and self._is_settled[item.tensor] for item in read.sources)

    def traces(self, task: Task) -> list[Traces]:
        """Of each block. Equal ones are the same object."""
        values: dict[Var, Any] = collections.defaultdict(lambda: 1, {self.kernel.blocks: task.blocks})
        values.update(zip((scalar.variable for scalar in self.kernel.scalars), task.scalars, strict=False))
        for param, tensor in zip(self.kernel.tensors, task.tensors, strict=False):
            values.update(zip(param.extents, tensor.shape, strict=False))
            values.update(zip(param.strides, (step // tensor.itemsize for step in tensor.strides), strict=False))
        memories = list(map(bytes_of, task.tensors)) if self._reads_values else []
        found = []
        for block in range(task.blocks):
            values[self.kernel.block] = block
            inputs = tuple([tuple([values[v] for v in tracer.inputs]) for tracer in self._tracers.values()])
            if self._reads_values or inputs not in self._by_inputs:
                pairs = zip(self._tracers.values(), inputs, strict=True)
                traces = tuple([tracer(given, self._reader(block, memories)) for tracer, given in pairs])
                self._by_inputs[inputs] = self._unique.setdefault(traces, traces)
            found.append(self._by_inputs[inputs])
        self.log.clear()
        return found

    def _reader(self, block: int, memories: list[Array]) -> ScalarReader:
        """A number that only the chip's own code reads, and no line of the program, counts as 0."""
        replays: dict[Span | None, Iterator[Any]] = {}

        def read(instruction: Instruction, offset: int | None) -> Any:
            if offset is None or not self._reads_settled_memory(instruction):
                if instruction.span not in replays:
                    replays[instruction.span] = iter(self.log.get((block, instruction.span), ()))
                return next(replays[instruction.span], 0)
            (place,) = instruction.sources
            assert isinstance(place, GlobalRef)
            size = place.dtype.get_byte()
            held = memories[place.tensor][offset * size : (offset + 1) * size]
            return number_of(np.frombuffer(held, place.dtype.numpy)[0], place.dtype) if len(held) == size else 0

        return read

    def time(self, traces: Traces, *, waste: float = 1) -> BlockTime:
        """Of one block that `traces` has given. `waste` is as for `block_time`."""
        if (id(traces), waste) not in self._times:
            cores = [(core, trace, self._prices[core]) for core, trace in zip(self._tracers, traces, strict=True)]
            self._times[id(traces), waste] = block_time(cores, waste=waste)
        return self._times[id(traces), waste]

    def steps(self, traces: Traces) -> dict[str, Steps]:
        """What each core of such a block does when."""
        steps: dict[str, Steps] = {core: [] for core in self._tracers}
        cores = [(core, trace, self._prices[core]) for core, trace in zip(self._tracers, traces, strict=True)]
        block_time(cores, steps=steps)
        return steps
