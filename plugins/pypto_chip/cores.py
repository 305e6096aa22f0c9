"""The split of one run of code into what the cube and the vector lanes each run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import get_args

import attrs

from pypto_core import UnsupportedError
from pypto_machine.code import (
    SLOTS,
    Assign,
    Begin,
    Code,
    Core,
    Drain,
    If,
    Instruction,
    Kernel,
    Loop,
    Meet,
    Region,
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
_Access = tuple[Core, int, bool]
"""A core, the memory that it touches, and whether it writes."""


def split(kernel: Kernel, code: Code) -> Kernel:
    used = {instruction.core for instruction in instructions(code)}
    if "aic" not in used:
        return attrs.evolve(kernel, vector=_part(kernel, code, "aiv", 1))
    if "aiv" not in used and not any(isinstance(statement, Signal) for statement in walk(code)):
        return attrs.evolve(kernel, cube=_part(kernel, code, "aic", 1))
    code = _Fences(kernel).block(code, set())
    senders = sorted({statement.sender for statement in walk(code) if isinstance(statement, Signal)})
    # The receiver starts by freeing every slot, and the sender ends by taking them back, so no signal is left over.
    opening = (handshake(sender)[-1] for sender in senders for _ in range(SLOTS))
    closing = (handshake(sender)[0] for sender in senders for _ in range(SLOTS))
    code = (*opening, *code, *closing)
    spare = _sliced(code, lambda statement: isinstance(statement, Signal) and statement.core == "aiv")
    kernel = attrs.evolve(kernel, cube=_part(kernel, code, "aic", 2), vector=_part(kernel, code, "aiv", 2), spare=spare)
    written = {kernel.tensors[i.target.tensor].memory for i in instructions(code) if isinstance(i.target, Region)}
    for instruction in instructions((*kernel.cube, *spare)):
        if instruction.name == "get":
            cause = "this number comes from a tile in the vector unit, and it steers a matrix product"
            raise UnsupportedError(cause, instruction.span, fix="write it to a tensor in an earlier kernel")
    for instruction in instructions(spare):
        (source,) = instruction.sources
        if isinstance(source, Region) and kernel.tensors[source.tensor].memory in written:
            cause = (
                "this number steers the traffic between the cube and the vector unit, and the kernel writes its tensor"
            )
            raise UnsupportedError(cause, instruction.span, fix="read it from a tensor that the kernel leaves alone")
    return kernel


def _part(kernel: Kernel, code: Code, core: Core, working_cores: int) -> Code:
    def is_own(statement: Statement) -> bool:
        if isinstance(statement, Instruction) and not isinstance(statement.target, Var):
            return statement.core == core or (statement.core is None and (core == "aiv" or working_cores == 1))
        return isinstance(statement, Meet | Drain) or (isinstance(statement, Signal) and statement.core == core)

    def counted(block: Code) -> Iterable[Statement]:
        for statement in block:
            if isinstance(statement, Meet):
                yield Meet(statement.tensor, mul(kernel.blocks, working_cores))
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

    while True:
        count, result = len(needed), kept(code)
        if len(needed) == count:
            return result


class _Fences:
    """Where one core touches a tensor after the other, and either writes, the later waits for the earlier."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def _accesses(self, code: Code) -> set[_Access]:
        found: set[_Access] = set()
        for instruction in instructions(code):
            for item in (instruction.target, *instruction.sources):
                if isinstance(item, Region) and (memory := self._kernel.tensors[item.tensor].memory) is not None:
                    cores = CORES if instruction.name == "read" else (instruction.core or "aiv",)
                    found.update((core, memory, item is instruction.target) for core in cores)
        return found

    def block(self, code: Code, pending: set[_Access]) -> Code:
        """`pending` is what the other core may not have seen the end of. It is kept up to date."""
        fenced: list[Statement] = []
        for statement in code:
            own = self._accesses((statement,))
            for sender in CORES:
                earlier = {(memory, writes) for core, memory, writes in pending if core == sender}
                if any(c != sender and ((m, True) in earlier or (w and (m, False) in earlier)) for c, m, w in own):
                    first, *rest = handshake(sender)
                    fenced += [first, Drain("ALL"), *rest]
                    pending -= {access for access in pending if access[0] == sender}
            repeated = own if isinstance(statement, Loop | While) else set()
            fenced.append(with_bodies(statement, lambda body: self.block(body, set(repeated))))  # noqa: B023
            pending |= own
            if isinstance(statement, Meet):
                pending.clear()
        return tuple(fenced)
