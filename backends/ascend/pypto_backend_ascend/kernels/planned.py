"""Runs machine code on its planned addresses, in NumPy. Tiles that wrongly overlap give wrong numbers here too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pypto.ops.chips import Chip
from pypto_core import Error, RunError, Task
from pypto_machine import code as m
from pypto_machine.code import Code, Instruction, Kernel
from pypto_machine.isa import ranks
from pypto_machine.isa.state import CoreState
from pypto_tasks.windows import Wait, running_rank

from ..orchestration.limits import DEFERRED_WAITS, too_many_deferred_waits

_CUBE = -1

Ready = Callable[[], bool] | Wait
"""What a core waits for: a test of whether it may go on, or a signal of another rank."""


def _may_go_on(awaited: Ready) -> bool:
    return awaited.passes() if isinstance(awaited, Wait) else awaited()


class Runner:
    """Runs the tasks of one kernel. Each core of a block is a generator, which yields where it has to wait."""

    def __init__(self, kernel: Kernel, chip: Chip) -> None:
        self._kernel, self._chip = kernel, chip
        parts = {_CUBE: kernel.cube, 0: kernel.vector, 1: kernel.spare}
        self._parts = {lane: code for lane, code in parts.items() if code}
        has_barrier = any(isinstance(statement, m.BlockBarrier) for statement in m.walk(kernel.code))
        self._blocks_wait = has_barrier or kernel.uses(ranks.WAIT, ranks.DEFERRED_WAIT)

    def run(self, task: Task) -> None:
        blocks = range(task.blocks)
        with np.errstate(all="ignore"):
            for together in [blocks] if self._blocks_wait else [[block] for block in blocks]:
                self._run_together(task, list(together))

    def _run_together(self, task: Task, blocks: list[int]) -> None:
        signals: dict[int, Counter[Any]] = {block: Counter() for block in blocks}
        waiting: dict[Iterator[Ready], Ready] = {
            _Core(CoreState(self._kernel, self._chip, task, block), lane, signals[block]).whole(code): lambda: True
            for block in blocks
            for lane, code in self._parts.items()
        }
        deferred = 0
        while waiting:
            strand = next((strand for strand, awaited in waiting.items() if _may_go_on(awaited)), None)
            if strand is None:
                self._await_other_ranks([awaited for awaited in waiting.values() if isinstance(awaited, Wait)])
                continue
            del waiting[strand]
            if condition := next(strand, None):
                waiting[strand] = condition
            if isinstance(condition, Wait) and condition.deferred:
                deferred += 1
                if deferred > DEFERRED_WAITS:
                    raise too_many_deferred_waits().at(condition.span)
        if any(+counts for counts in signals.values()):
            raise RunError(f"`{self._kernel.name}` ends with a signal that nobody took", self._kernel.span)

    def _await_other_ranks(self, waits: list[Wait]) -> None:
        if not waits:
            cause = f"deadlock in `{self._kernel.name}`"
            raise RunError(cause, self._kernel.span, fix="let every block reach each barrier", code="deadlock")
        running_rank(waits[0].signal, waits[0].span).wait(waits)


class _Core:
    """Follows one core's control flow. The instruction table says what each instruction does."""

    def __init__(self, state: CoreState, lane: int, signals: Counter[Any]) -> None:
        self._state, self._signals = state, signals
        self._lanes = (0, 1) if lane == _CUBE else (lane,)

    def whole(self, code: Code) -> Iterator[Ready]:
        """`run`, for all of the core's code."""
        yield from self.run(code)
        self._state.check_stores()

    def run(self, code: Code) -> Iterator[Ready]:
        """Yields what it waits for."""
        state = self._state
        for s in code:
            if isinstance(s, Instruction):
                try:
                    s.opcode.meaning(state, s, *s.sources)
                    if s.name in (ranks.WAIT, ranks.DEFERRED_WAIT):  # no memory is touched after a deferred one
                        yield ranks.wait_of(state, s)
                except Error as error:
                    error.at(s.span)
                    raise
            elif isinstance(s, m.Assign):
                state.variables[s.target] = state.value(s.value)
            elif isinstance(s, m.If):
                yield from self.run(s.then if state.value(s.condition) else s.otherwise)
            elif isinstance(s, m.Loop):
                for index in range(*map(state.value, (s.start, s.stop, s.step))):
                    state.variables[s.index] = index
                    yield from self.run(s.body)
            elif isinstance(s, m.While):
                yield from self.run(s.test)
                while state.value(s.condition):
                    yield from self.run((*s.body, *s.test))
            elif isinstance(s, m.Signal):
                yield from self._signal(s)
            elif isinstance(s, m.BlockBarrier):
                yield from self._barrier(s)

    def _signal(self, signal: m.Signal) -> Iterator[Ready]:
        keys = [(signal.sender, signal.about, lane) for lane in self._lanes]
        if signal.pipe:
            self._signals.update(keys)
        else:
            yield lambda: all(self._signals[key] for key in keys)
            self._signals.subtract(keys)

    def _barrier(self, barrier: m.BlockBarrier) -> Iterator[Ready]:
        arrivals, cores = self._state.tensors[barrier.tensor].view(np.int32), self._state.value(barrier.cores)
        goal = (arrivals[0] // cores + 1) * cores
        arrivals[0] += 1
        yield lambda: bool(arrivals[0] >= goal)
