"""The proof that a kernel has the fences which other ranks rely on. No simulator can show that one is missing.

The cores' caches are not coherent, and a notify or a wait acts only on its own cell. This follows every path of each
core, and shares no reasoning with the code that places fences.
"""

from __future__ import annotations

from typing import NamedTuple

from pypto.ops.chips import Chip

from .code import (
    BlockBarrier,
    Code,
    GlobalRef,
    If,
    Instruction,
    Kernel,
    Loop,
    MachineCodeError,
    PipeBarrier,
    Signal,
    Statement,
    While,
    instructions,
)
from .isa.ranks import DEFERRED_WAIT, NOTIFY, WAIT

_SIGNALS = (NOTIFY, WAIT, DEFERRED_WAIT)


class _Duty(NamedTuple):
    """What a core still has to do about an earlier instruction, in this order."""

    instruction: Instruction
    steps: tuple[str, ...]


_Duties = frozenset[_Duty]
_AFTER_READ = ("pipe_barrier",)
_AFTER_WRITE = ("pipe_barrier", "invalidate", "fence")
_AFTER_WAIT = ("invalidate",)


def _step_of(statement: Statement) -> str:
    if isinstance(statement, BlockBarrier) or (isinstance(statement, PipeBarrier) and statement.pipe == "ALL"):
        return "pipe_barrier"
    if isinstance(statement, Instruction) and statement.name in ("invalidate", "fence") and not statement.sources:
        return statement.name
    return ""


def _after(step: str, duties: _Duties) -> _Duties:
    left = (duty._replace(steps=duty.steps[1:]) if duty.steps[0] == step else duty for duty in duties)
    return frozenset(duty for duty in left if duty.steps)


def _writes(duty: _Duty) -> bool:
    return isinstance(duty.instruction.target, GlobalRef)


class _Proof:
    """The proof for the code of one core."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._notifies = kernel, kernel.uses(NOTIFY)

    def run(self, code: Code) -> None:
        for duty in self._through(code, frozenset()):
            target = duty.instruction.target
            if isinstance(target, GlobalRef) and self._kernel.tensors[target.tensor].may_be_window:
                raise self._missing(duty, f"`{self._kernel.name}` ends", None)

    def _missing(self, duty: _Duty, what: str, at: Instruction | None) -> MachineCodeError:
        cause = f"{what} with no {duty.steps[0]} after {duty.instruction.name}, which other ranks rely on"
        return MachineCodeError(cause, at.span if at else self._kernel.span, duty.instruction.span)

    def _through(self, code: Code, duties: _Duties) -> _Duties:
        for statement in code:
            if isinstance(statement, If):
                duties = self._through(statement.then, duties) | self._through(statement.otherwise, duties)
            elif isinstance(statement, Loop | While):
                test = statement.test if isinstance(statement, While) else ()
                while True:  # until another iteration adds nothing
                    wider = duties | self._through((*test, *statement.body), duties)
                    if wider == duties:
                        break
                    duties = wider
                duties = self._through(test, duties)
            else:
                self._check(statement, duties)
                duties = _after(step, duties) if (step := _step_of(statement)) else duties | self._new(statement)
        return duties

    def _places(self, statement: Statement) -> list[GlobalRef]:
        """Where it moves data from or to the task's own tensors."""
        if not isinstance(statement, Instruction) or statement.name in (*_SIGNALS, "invalidate"):
            return []
        places = (item for item in (statement.target, *statement.sources) if isinstance(item, GlobalRef))
        return [place for place in places if self._kernel.tensors[place.tensor].memory is not None]

    def _new(self, statement: Statement) -> set[_Duty]:
        if not isinstance(statement, Instruction):
            return set()
        if statement.name == WAIT:
            return {_Duty(statement, _AFTER_WAIT)}
        places = self._places(statement)
        return {_Duty(statement, _AFTER_WRITE if place is statement.target else _AFTER_READ) for place in places}

    def _check(self, statement: Statement, duties: _Duties) -> None:
        if isinstance(statement, Instruction):
            for duty in duties if statement.name == NOTIFY or self._places(statement) else ():
                if (duty.instruction.name == WAIT) != (statement.name == NOTIFY):
                    raise self._missing(duty, f"{statement.name} starts", statement)
        # After these another core may notify, and so vouch for this one's writes.
        is_cubes_word = isinstance(statement, Signal) and statement.core == "aic" and statement.pipe == "FIX"
        hands_over = isinstance(statement, BlockBarrier) or is_cubes_word
        for duty in filter(_writes, duties) if hands_over and self._notifies else ():
            raise self._missing(duty, "another core is told to go on", None)


def check(kernel: Kernel, chip: Chip) -> None:
    """Raise unless one core runs all of the kernel's signals, and each core has its fences."""
    if not kernel.uses(*_SIGNALS) and not any(tensor.may_be_window for tensor in kernel.tensors):
        return
    for instruction in instructions((*kernel.spare, *(kernel.cube if kernel.vector else ()))):
        if instruction.name in _SIGNALS:
            raise MachineCodeError(f"{instruction.name} is not on the first vector lane alone", instruction.span)
    for code in (kernel.cube, kernel.vector):
        _Proof(kernel).run(code)
