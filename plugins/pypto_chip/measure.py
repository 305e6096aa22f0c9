"""MeasureMemory: for the checker, how much of each buffer a kernel needs, and which instructions the chip lacks."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import attrs

from pypto.ops import primitives as prim
from pypto.ops.chips import CHIPS, Chip
from pypto.ops.function_attributes import REFUSALS
from pypto.ops.marks import MARKS
from pypto_core import Error, Function, Op, Operand, Program, ProgramError, PyptoWarning, Rewriter, Target, warn
from pypto_machine import verifier
from pypto_machine.code import instructions

from . import fitting, parameters
from .sharing import Usage

ATTRIBUTE = "memory"


def _stands_in(op: Op) -> bool:
    """Whether it is the heart of what a CPU runs for a sort or an `mgather`, for which the chip has instructions."""
    is_lookup = op.definition is prim.take and op["source"].is_tensor and op["indices"].dtype.bits == 64
    return is_lookup or op.definition is prim.argsort


class _ForTheChip(Rewriter):
    """Drops what only a CPU runs: the checker's marks, and the many ops that stand in for one instruction."""

    def __init__(self, kernel: Function) -> None:
        super().__init__()
        self._stand_ins = {op.span for op in kernel.body.walk() if _stands_in(op)}

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition in MARKS:
            return ()
        if op.span in self._stand_ins and not op.regions and len(op.results) == 1 and op.result.is_tile:
            return [prim.empty(op.result.shape, op.result.dtype)]
        return self.keep(op)


def _plain(usage: Usage) -> tuple[Any, ...]:
    steps = ((span.line if span else 0, size) for span, size in usage.timeline)
    timeline = tuple(
        (line, max(size for _, size in run)) for line, run in itertools.groupby(steps, lambda step: step[0])
    )
    tiles = tuple((tile.name, tile.size, *(tile.span[:2] if tile.span else ("", 0))) for tile in usage.at_peak)
    return usage.space, usage.capacity, usage.peak, timeline, tiles


def _with_refusals(kernel: Function, errors: Sequence[Error]) -> Function:
    lacking = [error for error in errors if error.code == "no-instruction"]
    if not lacking:
        return kernel
    refusals = tuple(dict.fromkeys((error.cause, error.fix, tuple(error.span or ())) for error in lacking))
    return attrs.evolve(kernel, attributes={**kernel.attributes, REFUSALS: refusals})


def _measured(kernel: Function, known: Sequence[parameters.Knowledge], chip: Chip) -> Function:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PyptoWarning)  # about the chip, where this run is not
            best = fitting.best_attempt(_ForTheChip(kernel).function(kernel), known, chip, substitutes=False)
    except Error as error:
        return _with_refusals(kernel, [error])
    except Exception as failure:  # the checker's other findings do not depend on this lowering
        warn(f"the on-chip memory of `{kernel.name}` could not be measured ({failure!r}); report this", kernel.span)
        return kernel
    code = instructions(best.lowered.kernel.body)
    kernel = _with_refusals(kernel, [error for instruction in code for error in verifier.refusals(instruction, chip)])
    # Under pl.split, upstream's compiler gives each lane half of each tile. So the kernel may be right on a chip,
    # though this lowering, which plans whole tiles, has no room for it.
    if kernel.attributes.get("split") and 1 < fitting.fullness(best) <= 2:
        return kernel
    return attrs.evolve(kernel, attributes={**kernel.attributes, ATTRIBUTE: tuple(map(_plain, best.usage))})


def run(program: Program, target: Target) -> Program:
    known, chip = parameters.known(program), CHIPS[target.chip]
    functions = [_measured(f, known[f.name], chip) if f.name in known else f for f in program.functions.values()]
    return program.with_functions(functions)


def verify(program: Program, target: Target) -> None:
    for function in program.functions.values():
        for space, _, peak, _, tiles in function.attributes.get(ATTRIBUTE, ()):
            if sum(size for _, size, *_ in tiles) != peak:
                raise ProgramError(
                    f"the tiles of `{function.name}` in {space} do not add up to its peak", function.span
                )
