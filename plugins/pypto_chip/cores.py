"""SplitCores: one run of machine code becomes what the cube and the vector lanes each run."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple, get_args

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
from pypto_machine.scalars import Var, mul

from .transfers import handshake

CORES: tuple[Core, ...] = get_args(Core)
_CORE_OF_PIPE = {"V": "aiv", "M": "aic"}


class _Access(NamedTuple):
    """A core's use of global memory."""

    core: Core
    memory: int
    writes: bool


def run(kernel: Kernel, chip: Chip) -> Kernel:
    code, kernel = kernel.body, attrs.evolve(kernel, body=())
    used = {instruction.core for instruction in instructions(code)}
    if "aic" not in used:
        return attrs.evolve(kernel, vector=_part(kernel, code, "aiv", 1))
    if "aiv" not in used and not any(isinstance(statement, Signal) for statement in walk(code)):
        return attrs.evolve(kernel, cube=_part(kernel, code, "aic", 1))
    hints = set(filter(_is_hint, walk(code)))
    code = _Handshakes(kernel).block(code, set())
    senders = sorted({statement.sender for statement in walk(code) if isinstance(statement, Signal)})
    # The receiver starts by freeing every slot, and the sender ends by taking them back, so no signal is left over.
    opening = (handshake(sender).free for sender in senders for _ in range(SLOTS))
    closing = (handshake(sender).await_free for sender in senders for _ in range(SLOTS))
    code = (*opening, *code, *closing)
    spare = _sliced(code, lambda statement: isinstance(statement, Signal) and statement.core == "aiv")
    cube = _part(kernel, code, "aic", 2)
    if _reads_vec(cube):
        cube = _part(kernel, _without(code, hints), "aic", 2)
        if not _reads_vec(cube):
            cause = f"the fences and pipe barriers of `{kernel.name}` have no effect on the cube"
            warn(f"{cause}: a number from a tile in the vector unit steers one of them", kernel.span)
    kernel = attrs.evolve(kernel, cube=cube, vector=_part(kernel, code, "aiv", 2), spare=spare)
    _check_steering(kernel)
    return kernel


def _is_hint(statement: Statement) -> bool:
    """Whether it is one of the program's fences or pipe barriers, which change no value."""
    if isinstance(statement, Instruction):
        return statement.opcode.on_both_cores and statement.target is None
    return isinstance(statement, PipeBarrier)


def _without(code: Code, dropped: set[Statement]) -> Code:
    return tuple(with_bodies(s, lambda body: _without(body, dropped)) for s in code if s not in dropped)


def _reads_vec(code: Code) -> bool:
    return any(instruction.core == "aiv" for instruction in instructions(code))


def _check_steering(kernel: Kernel) -> None:
    """Each core computes the scalars that it needs for itself, and not every core can reach every number."""
    for instruction in instructions((*kernel.cube, *kernel.spare)):
        if instruction.core == "aiv":
            cause = "this number comes from a tile in the vector unit, and it steers a matrix product"
            raise UnsupportedError(cause, instruction.span, fix="write it to a tensor in an earlier kernel")
    written = kernel.written_memories()
    for instruction in instructions(kernel.spare):
        (source,) = instruction.sources
        if isinstance(source, GlobalRef) and kernel.tensors[source.tensor].memory in written:
            cause = (
                "this number steers the traffic between the cube and the vector unit, and the kernel writes its tensor"
            )
            raise UnsupportedError(cause, instruction.span, fix="read it from a tensor that the kernel leaves alone")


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


def _is_hazard(first: _Access, second: _Access) -> bool:
    return first.core != second.core and first.memory == second.memory and (first.writes or second.writes)


class _Handshakes:
    """Where one core touches a tensor after the other, and either writes, the later waits for the earlier."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def _accesses(self, code: Code) -> set[_Access]:
        found: set[_Access] = set()
        for instruction in itertools.filterfalse(_is_hint, instructions(code)):
            for item in (instruction.target, *instruction.sources):
                if isinstance(item, GlobalRef) and (memory := self._kernel.tensors[item.tensor].memory) is not None:
                    writes = item is instruction.target
                    found.update(_Access(core, memory, writes) for core in _cores_of(instruction))
        return found

    def block(self, code: Code, pending: set[_Access]) -> Code:
        """`pending` is what the other core may not have seen the end of. It is kept up to date."""
        fenced: list[Statement] = []
        for statement in code:
            own = self._accesses((statement,))
            for sender in CORES:
                earlier = {access for access in pending if access.core == sender}
                if any(_is_hazard(first, second) for first in earlier for second in own):
                    await_free, *rest = handshake(sender)
                    fenced += [await_free, PipeBarrier("ALL"), *rest]
                    pending -= earlier
            repeated = own if isinstance(statement, Loop | While) else set()
            fenced.append(with_bodies(statement, lambda body: self.block(body, set(repeated))))  # noqa: B023
            pending |= own
            if isinstance(statement, BlockBarrier):
                pending.clear()
        return tuple(fenced)
