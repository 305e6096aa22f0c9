"""Runs the common suite's random programs through the device's headers, and compares with `sim` and with NumPy.

It draws programs until `--count` of them have been compared. `--help` lists the options.
"""

import argparse
import itertools
import random
import sys
import warnings
from collections import Counter
from pathlib import Path

import batch
import numpy as np

import pypto
import pypto.language as pl
from pypto.host import lowering
from pypto.host.config import resolve
from pypto_core import RunOptions
from pypto_machine.attribute import kernels_of

sys.path.append(str(Path(__file__).parents[4]))
from tests.random_programs import generator, oracle
from tests.random_programs.test_random_programs import TABLE, arguments, is_fair_refusal, main_of, on_one_tensor

RUNTIMES = ("tensormap", "host-build-graph")
BATCH = 50


class RandomProgram:
    """The program of one seed, lowered for `sim` and for the chip."""

    def __init__(self, seed, runtime, platform):
        self.seed, writer = seed, generator.Writer(random.Random(seed))
        self.text, self._dtype, self._starts = writer.program(), writer.dtype, writer.pick(*generator.STARTS)
        main = main_of(on_one_tensor(self.text, self._starts), pl)
        program = lowering.runnable(main.parse(self._arguments()[0], TABLE))
        settings = resolve("ascend", runtime, platform)
        self.for_chip, self._on_sim = lowering.lower(program, settings), batch.on_sim(program, settings)

    def _arguments(self):
        return arguments(self._dtype, self._starts)

    def problem(self, on_chip):
        """What is wrong with the chip's result, or ""."""
        if isinstance(on_chip, pypto.Error):
            return on_chip.cause
        expected, views = self._arguments()
        main_of(self.text, oracle)(*map(oracle.Tensor, views))
        for name, executable in (("sim", self._on_sim), ("the chip", on_chip)):
            memory = self._arguments()[0]
            try:
                executable([memory, TABLE], RunOptions())
            except pypto.Error as error:
                return f"{name} fails: {error}"
            if wrong := np.count_nonzero(memory != expected):
                return f"{name} gets {wrong} elements wrong"
        return ""


def drawn(seeds, count, runtime, platform, outcomes):
    """The next `count` programs that the chip takes and that have a kernel. The others are only counted."""
    programs = []
    while len(programs) < count:
        try:
            program = RandomProgram(seed := next(seeds), runtime, platform)
        except pypto.Error as error:
            if is_fair_refusal(error, "ascend", runtime):
                outcomes["lacks an instruction" if error.code == "no-instruction" else "invalid"] += 1
            else:
                print(f"seed {seed}, {runtime}: {error}", flush=True)
                outcomes["wrong"] += 1
            continue
        if kernels_of(program.for_chip):
            programs.append(program)
        else:
            outcomes["no kernel"] += 1
    return programs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", default="a2a3sim", help="on a5sim, kernels only compile, and run as `planned`")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    options = parser.parse_args()
    warnings.simplefilter("ignore", pypto.PyptoWarning)
    seeds, outcomes, kernel_count = itertools.count(options.seed), Counter(), 0
    for done, runtime in zip(range(0, options.count, BATCH), itertools.cycle(RUNTIMES)):
        programs = drawn(seeds, min(BATCH, options.count - done), runtime, options.platform, outcomes)
        target = resolve("ascend", runtime, options.platform).target
        built = batch.executables([program.for_chip for program in programs], target)
        for program, on_chip in zip(programs, built, strict=True):
            if problem := program.problem(on_chip):
                print(f"seed {program.seed}, {runtime}: {problem}")
            outcomes["wrong" if problem else "agrees"] += 1
            kernel_count += len(kernels_of(program.for_chip))
        print(f"to seed {programs[-1].seed}: {dict(outcomes)}, with {kernel_count} kernels", flush=True)
    return 1 if outcomes["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
