"""The passes that change only machine code, and the checks of what they provide, as functions of a program."""

from __future__ import annotations

from collections.abc import Callable

from pypto.ops.chips import CHIPS, Chip
from pypto_core import Program, Target
from pypto_machine import hazards, verifier, visibility
from pypto_machine.attribute import kernels_of, with_machine_code
from pypto_machine.code import Kernel

from . import addresses, cores, fences, flags


def _pass(change: Callable[[Kernel, Chip], Kernel]) -> Callable[[Program, Target], Program]:
    def run(program: Program, target: Target) -> Program:
        functions = dict(program.functions)
        for name, kernel in kernels_of(program).items():
            functions[name] = with_machine_code(functions[name], change(kernel, CHIPS[target.chip]))
        return program.with_functions(list(functions.values()))

    return run


def _verifier(*checks: Callable[[Kernel, Chip], None]) -> Callable[[Program, Target], None]:
    def verify(program: Program, target: Target) -> None:
        for kernel in kernels_of(program).values():
            for check in checks:
                check(kernel, CHIPS[target.chip])

    return verify


plan_memory = _pass(addresses.run)
split_cores = _pass(lambda kernel, chip: fences.placed(cores.run(kernel, chip)))
place_flags = _pass(flags.run)

verify_kernels = _verifier(verifier.verify)
verify_addresses = _verifier(verifier.verify_addresses)
verify_cores = _verifier(verifier.verify_cores)
# The code that leaves the pipeline is verified whole.
verify_flags = _verifier(verifier.verify, verifier.verify_addresses, hazards.check, visibility.check)
