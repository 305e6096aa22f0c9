"""SplitCores: one run of machine code becomes what the cube and the vector lanes each run."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, get_args

import attrs

from pypto.ops.chips import Chip
from pypto_core import UnsupportedError, warn
from pypto_machine.code import (
    SLOTS,
    Assign,
    Begin,
    BlockBarrier,
    Code,
    Core,
    GlobalRef,
    If,
    Instruction,
    Kernel,
    Loop,
    PipeBarrier,
    Signal,
    Statement,
    While,
    bodies,
    inputs,
    instructions,
    walk,
    with_bodies,
)
from pypto_machine.isa.ranks import NOTIFY, WAIT
from pypto_machine.scalars import Var, mul

from . import lanes
from .transfers import handshake

CORES: tuple[Core, ...] = get_args(Core)
_CORE_OF_PIPE = {"V": "aiv", "M": "aic"}


class _Access(NamedTuple):
    """A core's use of global memory."""

    core: Core | Literal["spare"]
    memory: int
    writes: bool


def run(kernel: Kernel, chip: Chip) -> Kernel:
    code, kernel = kernel.body, attrs.evolve(kernel, body=())
    used = {instruction.core for instruction in instructions(code)}
    # A tile may be sent for a use that turns out to be dead. The other core still has to answer its signals.
    has_signals = any(isinstance(statement, Signal) for statement in walk(code))
    if "aic" not in used and not has_signals:
        return attrs.evolve(kernel, vector=_part(kernel, code, "aiv", 1))
    if "aiv" not in used and not has_signals:
        return attrs.evolve(kernel, cube=_part(kernel, code, "aic", 1))
    hints = set(filter(_is_hint, walk(code)))
    code = _with_handshakes(kernel, code)
    senders = sorted({statement.sender for statement in walk(code) if isinstance(statement, Signal)})
    # The receiver starts by freeing every slot, and the sender ends by taking them back, so no signal is left over.
    opening = (handshake(sender).free for sender in senders for _ in range(SLOTS))
    closing = (handshake(sender).await_free for sender in senders for _ in range(SLOTS))
    code = (*opening, *code, *closing)
    by_lane = lanes.shared(kernel, code)
    working_cores = 3 if by_lane else 2
    cube = _part(kernel, code, "aic", working_cores)
    if _reads_vec(cube):
        cube = _part(kernel, _without(code, hints), "aic", working_cores)
        if not _reads_vec(cube):
            cause = f"the fences and pipe barriers of `{kernel.name}` have no effect on the cube"
            warn(f"{cause}: a number from a tile in the vector unit steers one of them", kernel.span)
    _check_steering((*cube, *_spare(code)))
    if by_lane:
        vector, spare = (_part(kernel, own, "aiv", working_cores) for own in by_lane)
    else:
        vector, spare = _part(kernel, code, "aiv", working_cores), _spare(code)
    return attrs.evolve(kernel, cube=cube, vector=vector, spare=spare)


def _spare(code: Code) -> Code:
    """What the second vector lane runs if it has no work: the cube waits for its signals too."""
    return _sliced(code, lambda statement: isinstance(statement, Signal) and statement.core == "aiv")


def _with_handshakes(kernel: Kernel, code: Code) -> Code:
    """The spare lane reads the numbers that steer its signals. Those reads may need signals, which more may steer."""
    steering: set[Instruction] = set()
    while True:
        ordered = _Handshakes(kernel, steering).block(code, set())
        found = set(instructions(_spare(ordered)))
        if found <= steering:
            return ordered
        steering |= found


def _is_hint(statement: Statement) -> bool:
    """Whether it is one of the program's fences or pipe barriers, which change no value."""
    if isinstance(statement, Instruction):
        return statement.opcode.on_both_cores and statement.target is None
    return isinstance(statement, PipeBarrier)


def _without(code: Code, dropped: set[Statement]) -> Code:
    return tuple(with_bodies(s, lambda body: _without(body, dropped)) for s in code if s not in dropped)


def _reads_vec(code: Code) -> bool:
    return any(instruction.core == "aiv" for instruction in instructions(code))


def _check_steering(without_vec: Code) -> None:
    """Each core computes the scalars that it needs for itself, and not every core can reach every number."""
    for instruction in instructions(without_vec):
        if instruction.core == "aiv":
            cause = "this number comes from a tile in the vector unit, and it steers a matrix product"
            raise UnsupportedError(cause, instruction.span, fix="write it to a tensor in an earlier kernel")


def _cores_of(instruction: Instruction) -> tuple[Core, ...]:
    """Those that may run it in a mixed kernel."""
    return CORES if instruction.opcode.on_both_cores else (instruction.core or "aiv",)


def _part(kernel: Kernel, code: Code, core: Core, working_cores: int) -> Code:
    def is_own(statement: Statement) -> bool:
        if isinstance(statement, Instruction):
            return working_cores == 1 or core in _cores_of(statement)
        if isinstance(statement, PipeBarrier):
            return _CORE_OF_PIPE.get(statement.pipe, core) == core
        return isinstance(statement, BlockBarrier) or (isinstance(statement, Signal) and statement.core == core)

    def counted(block: Code) -> Iterable[Statement]:
        for statement in block:
            if isinstance(statement, BlockBarrier):
                yield BlockBarrier(statement.tensor, mul(kernel.blocks, working_cores))
            else:
                yield with_bodies(statement, counted)

    return _sliced(tuple(counted(code)), is_own)


def _sliced(code: Code, is_own: Callable[[Statement], bool]) -> Code:
    """The statements asked for, with the control flow and the scalars that they depend on."""
    needed: set[Var] = set()

    def kept(block: Code) -> Code:
        statements = []
        for statement in reversed(block):
            if isinstance(statement, If | Loop | While):
                statement = with_bodies(statement, kept)
                is_kept = any(bodies(statement))
            elif isinstance(statement, Assign | Instruction) and isinstance(statement.target, Var):
                is_kept = statement.target in needed
            else:
                is_kept = not isinstance(statement, Begin) and is_own(statement)
            if is_kept:
                needed.update(inputs(statement))
                statements.append(statement)
        return tuple(reversed(statements))

    while True:  # until no more scalars are needed
        count = len(needed)
        result = kept(code)
        if len(needed) == count:
            return result


def _senders(first: _Access, second: _Access) -> tuple[Core, ...]:
    """Whose signals order two accesses, in turn. The lanes reach each other only by way of the cube."""
    if first.core == second.core or first.memory != second.memory or not (first.writes or second.writes):
        return ()
    if "aic" not in (first.core, second.core):
        return "aiv", "aic"
    return ("aic",) if first.core == "aic" else ("aiv",)


class _Handshakes:
    """Where one core touches a tensor after the other, and either writes, the later waits for the earlier."""

    def __init__(self, kernel: Kernel, read_by_spare: set[Instruction]) -> None:
        self._kernel, self._read_by_spare = kernel, read_by_spare

    def _accesses(self, code: Code) -> set[_Access]:
        found: set[_Access] = set()
        for instruction in itertools.filterfalse(_is_hint, instructions(code)):
            if instruction.name in (NOTIFY, WAIT):  # each stands for what other ranks then do, to any tensor
                memories = (tensor.memory for tensor in self._kernel.tensors)
                found.update(_Access("aiv", memory, writes=True) for memory in memories if memory is not None)
            for item in (instruction.target, *instruction.sources):
                if isinstance(item, GlobalRef) and (memory := self._kernel.tensors[item.tensor].memory) is not None:
                    writes = item is instruction.target
                    found.update(_Access(core, memory, writes) for core in _cores_of(instruction))
                    if instruction in self._read_by_spare:
                        found.add(_Access("spare", memory, writes))
        return found

    def _is_settled(self, access: _Access) -> bool:
        """Whether one handshake is all that it can need. A write of the vector lane must reach the spare one too."""
        reads = (item for instruction in self._read_by_spare for item in instruction.sources)
        steering = {self._kernel.tensors[item.tensor].memory for item in reads if isinstance(item, GlobalRef)}
        return not (access.core == "aiv" and access.writes and access.memory in steering)

    def block(self, code: Code, pending: set[_Access]) -> Code:
        """`pending` is what the other core may not have seen the end of. It is kept up to date."""
        fenced: list[Statement] = []
        for statement in code:
            own = self._accesses((statement,))
            needed = {_senders(first, second) for first in pending for second in own}
            by_the_cube = ("aiv", "aic") in needed
            for sender in CORES[::-1] if by_the_cube else [core for core in CORES if (core,) in needed]:
                await_free, *rest = handshake(sender)
                fenced += [await_free, PipeBarrier("ALL"), *rest]
                pending -= {access for access in pending if access.core == sender and self._is_settled(access)}
            if by_the_cube:
                pending.clear()
            repeated = own if isinstance(statement, Loop | While) else set()
            fenced.append(with_bodies(statement, lambda body: self.block(body, set(repeated))))  # noqa: B023
            pending |= own
            if isinstance(statement, BlockBarrier):  # the spare lane takes no part in it
                pending -= {access for access in pending if access.core != "spare" and self._is_settled(access)}
        return tuple(fenced)
