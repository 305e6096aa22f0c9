"""The proof that a kernel's flags order every hazard between its pipes. It shares no reasoning with PlaceFlags.

It follows every path, and keeps for each pipe the instructions that this pipe cannot know to have ended. An
instruction may start only when none of those touches what it writes, or writes what it touches.
"""

from __future__ import annotations

from collections import defaultdict

import attrs

from pypto.ops.chips import Chip

from .code import (
    PIPES,
    BlockBarrier,
    Code,
    Flag,
    GlobalRef,
    If,
    Instruction,
    Kernel,
    Loop,
    MachineCodeError,
    PipeBarrier,
    Signal,
    Statement,
    TileRef,
    While,
    instructions,
)

_Range = tuple[str, int, int]
_Event = tuple[str, str, int]


@attrs.define
class _State:
    """What is known at one point of the code."""

    running: dict[str | _Event, int]
    """Sets of instructions, as bits: those that a pipe must reckon with, or that a set flag does not vouch for."""
    slot: str = ""
    """"sending" or "receiving" while this core owns a slot of the workspace."""
    slot_pipe: str = ""

    def copy(self) -> _State:
        return attrs.evolve(self, running=dict(self.running))


class _Proof:
    """The proof for the code of one core."""

    def __init__(self, kernel: Kernel, code: Code, chip: Chip) -> None:
        self._kernel, self._chip, self._span = kernel, chip, kernel.span
        self._instructions = instructions(code)
        self._bit = {instruction: 1 << n for n, instruction in enumerate(self._instructions)}
        self._on_pipe: defaultdict[str, int] = defaultdict(int)
        users: defaultdict[_Range, int] = defaultdict(int)
        writers: defaultdict[_Range, int] = defaultdict(int)
        for instruction, bit in self._bit.items():
            self._on_pipe[instruction.pipe] |= bit
            for place, writes in self._ranges(instruction):
                users[place] |= bit
                if writes:
                    writers[place] |= bit
        interference: defaultdict[tuple[_Range, bool], int] = defaultdict(int)
        for a in users:
            for b in (b for b in users if a[0] == b[0] and a[1] < b[2] and b[1] < a[2]):
                interference[a, True] |= users[b]
                interference[a, False] |= writers[b]
        self._interference: defaultdict[Instruction, int] = defaultdict(int)
        for instruction in self._instructions:
            for access in self._ranges(instruction):
                self._interference[instruction] |= interference[access]

    def _ranges(self, instruction: Instruction) -> list[tuple[_Range, bool]]:
        """What it touches, each with whether it writes there."""
        found = []
        accesses = [(instruction.target, True), (instruction.scratch, True), *((s, False) for s in instruction.sources)]
        for item, writes in accesses:
            if isinstance(item, TileRef):
                buffer = item.buffer
                found.append(((buffer.space, buffer.address, buffer.address + buffer.size), writes))
            elif isinstance(item, GlobalRef):
                tensor = self._kernel.tensors[item.tensor]
                if tensor.memory is not None and not tensor.is_written_once:
                    found.append((("global", tensor.memory, tensor.memory + 1), writes))
        return found

    def run(self, code: Code) -> None:
        for event in self._through(code, _State(dict.fromkeys(PIPES, 0))).running.keys() - {*PIPES}:
            raise MachineCodeError(f"`{self._kernel.name}` ends with the flag {event} set", self._kernel.span)

    def _through(self, code: Code, state: _State) -> _State:
        for statement in code:
            if isinstance(statement, If):
                state = self._joined(
                    self._through(statement.then, state.copy()), self._through(statement.otherwise, state)
                )
            elif isinstance(statement, Loop | While):
                test = statement.test if isinstance(statement, While) else ()
                while True:  # until another iteration adds nothing
                    wider = self._joined(state, self._through((*test, *statement.body), state.copy()))
                    if wider == state:
                        break
                    state = wider
                state = self._through(test, state)
            else:
                self._step(statement, state)
        return state

    def _joined(self, a: _State, b: _State) -> _State:
        if a.running.keys() != b.running.keys():
            raise MachineCodeError(
                f"the flag {min(map(str, a.running.keys() ^ b.running.keys()))} is set on only some paths", self._span
            )
        running = {key: bits | b.running[key] for key, bits in a.running.items()}
        return _State(running, a.slot if a.slot == b.slot else "", a.slot_pipe or b.slot_pipe)

    def _step(self, statement: Statement, state: _State) -> None:
        running = state.running
        if isinstance(statement, Instruction):
            self._start(statement, state)
        elif isinstance(statement, Flag):
            event = statement.source, statement.target, statement.event
            if not 0 <= statement.event < self._chip.event_ids or (event in running) == (statement.action == "set"):
                problem = "is set again before its wait" if event in running else "is awaited, and nothing sets it"
                raise MachineCodeError(f"the flag {event} {problem}", self._span)
            if statement.action == "set":
                running[event] = running[statement.source] & ~self._on_pipe[statement.source]
            else:
                running[statement.target] &= running.pop(event)
        elif isinstance(statement, PipeBarrier) and statement.pipe != "ALL":
            running[statement.pipe] &= ~self._on_pipe[statement.pipe]
        elif isinstance(statement, PipeBarrier | BlockBarrier):
            running.update(dict.fromkeys(PIPES, 0))
        elif isinstance(statement, Signal):
            if statement.pipe and state.slot_pipe not in ("", statement.pipe):
                raise MachineCodeError(
                    f"{statement.pipe} hands over a slot that {state.slot_pipe} is using", self._span
                )
            if statement.pipe:
                state.slot = ""
            else:
                state.slot = "sending" if statement.about == "free" else "receiving"
            state.slot_pipe = ""

    def _start(self, instruction: Instruction, state: _State) -> None:
        pipe, self._span = instruction.pipe, instruction.span
        unordered = state.running[pipe] & self._interference[instruction]
        if pipe in self._chip.in_order_pipes:
            unordered &= ~self._on_pipe[pipe]
        if unordered:
            other = self._instructions[unordered.bit_length() - 1]
            cause = (
                f"{instruction.name} on {pipe} may start before {other.name} on {other.pipe} is done with its memory"
            )
            raise MachineCodeError(cause, instruction.span, other.span)
        for key in state.running:
            state.running[key] |= self._bit[instruction]
        for item in (instruction.target, *instruction.sources):
            if isinstance(item, GlobalRef) and self._kernel.tensors[item.tensor].memory is None:
                if state.slot != ("sending" if item is instruction.target else "receiving"):
                    raise MachineCodeError(
                        f"{instruction.name} uses a slot that the other core may own", instruction.span
                    )
                state.slot_pipe = pipe


def check(kernel: Kernel, chip: Chip) -> None:
    """Raise unless the flags of each core pair up and order its pipes."""
    for code in (kernel.cube, kernel.vector, kernel.spare):
        _Proof(kernel, code, chip).run(code)
