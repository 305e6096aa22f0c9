"""Runs each instruction over dtypes, sizes, pitches and valid shapes, and compares the chip's result with `sim`'s.

There are too many cases to run them all, so each group of ops gets a seeded sample. A whole sweep also fails if some
form of an instruction was in no case that passed. `--help` lists the options.
"""

import argparse
import contextlib
import random
import re
import sys
import warnings
from collections import Counter

import batch
import ml_dtypes
import numpy as np
from sweep_cases import Case, forms_in, forms_in_table
from sweep_ops import GROUPS

import pypto
from pypto.host import lowering
from pypto.host.config import resolve
from pypto.ops.chips import CHIPS
from pypto_backend_ascend.device_headers.kernels import MODELLED_INSTRUCTION_SET
from pypto_core import RunOptions
from pypto_machine.code import MachineCodeError

REFUSALS = ("no-instruction", "capacity")
BATCH = 200


class Sweep:
    """Counts the outcomes: "agrees" or only "compiles", "wrong", "refused" by the chip, and "invalid" anywhere."""

    def __init__(self, platform):
        self._on_chip = resolve("ascend", None, platform)
        self.chip = CHIPS[self._on_chip.target.chip]
        self.outcomes, self.reasons, self.covered = Counter(), Counter(), set()

    def run_group(self, ops, count, random):
        """At least `count` cases, and one for each op and dtype. Those that do not compile at all get no second."""
        pairs = [(op, dtype) for op in ops for dtype in op.dtypes]
        cases = []
        while pairs and len(cases) < count:
            random.shuffle(pairs)
            for op, dtype in list(pairs):
                case = Case.drawn(op, dtype, random)
                try:
                    cases.append(self._lowered(case))
                except pypto.Error as error:
                    if self._is_hopeless(case, error):
                        pairs.remove((op, dtype))
        for first in range(0, len(cases), BATCH):
            self._run(cases[first : first + BATCH])

    def run_missed_forms(self, ops):
        """Plain cases, for the forms of instructions that the samples happened not to reach."""
        for op in ops:
            if missed := forms_in_table(self.chip) - self.covered:
                with contextlib.suppress(pypto.Error):
                    lowered = self._lowered(Case.plain(op, op.dtypes[0]))
                    if missed & forms_in(lowered[-1]):
                        self._run([lowered])

    def _lowered(self, case):
        program = lowering.runnable(case.entry().parse(*case.runs()[0]))
        return case, program, lowering.lower(program, self._on_chip)

    def _is_hopeless(self, case, error):
        """Counts the error. Returns whether the op fails on a plain case of this dtype too."""
        if isinstance(error, MachineCodeError):
            self._wrong(case, error.cause)
        else:
            outcome = "refused" if error.code in REFUSALS else "invalid"
            self.outcomes[outcome] += 1
            self.reasons[f"{outcome}: {kind_of(error)}"] += 1
        try:
            self._lowered(Case.plain(case.op, case.dtype))
        except pypto.Error:
            return True
        return False

    def _run(self, cases):
        built = batch.executables([for_chip for *_, for_chip in cases], self._on_chip.target)
        has_model = self.chip.instruction_set == MODELLED_INSTRUCTION_SET
        for (case, program, for_chip), on_chip in zip(cases, built, strict=True):
            if isinstance(on_chip, pypto.Error):
                self._wrong(case, on_chip.cause)
            elif has_model and (problem := difference(case, batch.on_sim(program, self._on_chip), on_chip)):
                self._wrong(case, problem)
            else:
                self.outcomes["agrees" if has_model else "compiles"] += 1
                self.covered |= forms_in(for_chip)

    def _wrong(self, case, problem):
        print(f"  {case}: {problem}", flush=True)
        self.outcomes["wrong"] += 1


def kind_of(error):
    """Its cause, without the numbers, dtypes and instructions that it names."""
    return re.sub(r"\b(T[A-Z_]{2,}|(U?INT|FP|BF)\d\w*|\d[\d,.]*)", "…", error.cause.splitlines()[0])


def difference(case, on_sim, on_chip):
    """What is wrong with the chip's results, or ""."""
    for *inputs, blank in case.runs():
        expected, got = blank.copy(), blank.copy()
        try:
            on_sim([*inputs, expected], RunOptions())
        except pypto.Error:
            continue  # these valid sizes make no sense for the op, as in a reshape
        try:
            on_chip([*inputs, got], RunOptions())
        except pypto.Error as error:
            return f"{error.cause}, with sizes {inputs[-1]}"
        if got.dtype.kind in "iub":
            wrong = got != expected
        else:
            tolerance = 0 if case.op.is_exact else 4 * float(ml_dtypes.finfo(got.dtype).eps)
            wrong = ~np.isclose(got.astype(float), expected.astype(float), tolerance, tolerance, equal_nan=True)
        if wrong.any():
            first = tuple(np.argwhere(wrong)[0].tolist())
            return (
                f"{wrong.sum()} elements differ with sizes {inputs[-1]}: {got[first]} for {expected[first]} at {first}"
            )
    return ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", default="a2a3sim", help="on a5sim, kernels only compile")
    parser.add_argument("--match", default="", help="only the groups whose name has this regular expression")
    parser.add_argument("--count", type=int, default=100, help="the least number of cases for each group")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pypto.PyptoWarning)
    sweep = Sweep(options.platform)
    for name, ops in GROUPS.items():
        if re.search(options.match, name):
            before = sweep.outcomes.copy()
            sweep.run_group(ops, options.count, random.Random(f"{options.seed} {name}"))
            print(f"{name}: {dict(sweep.outcomes - before)}", flush=True)
    if not options.match:
        sweep.run_missed_forms(op for ops in GROUPS.values() for op in ops)
    for reason, count in sorted(sweep.reasons.items()):
        print(f"{count:5} {reason}")
    missed = set() if options.match else forms_in_table(sweep.chip) - sweep.covered
    for form in sorted(missed):
        print("not covered:", *form)
    print(f"all: {dict(sweep.outcomes)}, with {len(sweep.covered)} forms of instructions")
    return 1 if sweep.outcomes["wrong"] or missed or not sweep.covered else 0


if __name__ == "__main__":
    sys.exit(main())
