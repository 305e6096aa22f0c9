"""Runs a script on `sim`, and a sample of each kernel's tasks through the device's headers too, on the same inputs.

    python compare.py model.py --its-own-option

A sampled task runs all its blocks both ways, and the tensors that it writes are compared. The program then goes on
with `sim`'s result, so one kernel's rounding never reaches the next. `--help` lists the options.
"""

import argparse
import dataclasses
import json
import os
import runpy
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

import pypto
from pypto.host import lowering
from pypto.host.interception import Interceptor, intercepted
from pypto.ops import primitives
from pypto.ops.chips import CHIPS
from pypto_backend_ascend.device_headers.kernels import runners
from pypto_backend_ascend.planned import interpreter
from pypto_backend_sim.machine import Kernel, KernelSemantics
from pypto_core import summarize
from pypto_machine.attribute import kernels_of

# Sums may be taken in another order, and `exp` may differ in its last place.
TOLERANCE = 1e-4
# If the kernel then rounds to a narrow type, a few elements move by one step of that, and so does what follows.
TOLERANCE_AFTER_ROUNDING = 2**-6


@dataclasses.dataclass
class Verdict:
    """What is known of one kernel."""

    program: str
    kernel: str
    tasks: int = 0
    compared_tasks: int = 0
    compared_blocks: int = 0
    written: int = 0
    """Elements that `sim` changed in the compared tasks."""
    inexact: int = 0
    """Elements that are not `sim`'s, bit for bit."""
    worst: float = 0
    """The greatest error, where 1 is the tolerance."""
    problem: str = ""

    def __str__(self):
        if not self.tasks:
            return f"{self.kernel}: compiles, and is never launched"
        outcome = self.problem or (f"agrees, within {self.worst:.2g} of the tolerance" if self.inexact else "is equal")
        return f"{self.kernel}: {self.compared_tasks} of {self.tasks} tasks, {self.written} elements: {outcome}"


def differing(a, b):
    bits = f"u{a.itemsize}"
    return a.view(bits) != b.view(bits)


def tolerance_of(kernel):
    casts = (op for op in kernel.body.walk() if op.definition is primitives.convert)
    return TOLERANCE_AFTER_ROUNDING if any(op.result.dtype.bits < 32 for op in casts) else TOLERANCE


def errors(got, expected, written, tolerance):
    """Each element's error over the tolerance. A float's counts against its size plus the median of those `written`."""
    dtype = expected.dtype
    got, expected, written = (array.astype(np.float64) for array in (got, expected, written))
    if dtype.kind in "iub":
        return abs(got - expected) / (1 if dtype == np.int8 else 0.5)
    finite = abs(written[np.isfinite(written)])
    typical = np.median(finite[finite > 0]) if finite.any() else 0
    allowed = max(tolerance, 2 * float(ml_dtypes.finfo(dtype).eps)) * (abs(expected) + typical)
    are_same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    return np.where(are_same, 0, np.nan_to_num(abs(got - expected) / allowed, nan=np.inf))


class ComparedKernel:
    """Runs each task on `sim`, and the sampled ones on the model first."""

    def __init__(self, on_sim, on_model, verdict):
        self._on_sim, self._on_model, self.verdict = on_sim, on_model, verdict
        self._tasks = self._started = 0
        self._sample = set()

    def count(self, task):
        self._tasks += 1
        self._on_sim.run(task)

    def choose_sample(self, size):
        """The first and the last of the tasks that were counted, and others spread evenly between them."""
        self._sample = set(np.linspace(0, self._tasks - 1, min(size, self._tasks)).round().astype(int))
        self._tasks = self._started = 0

    def run(self, task):
        verdict = self.verdict
        # A task that a predicate skips shows nothing, so all are compared until one has written something.
        if (self._started in self._sample or not verdict.written) and not verdict.problem:
            self._compare(task)
            verdict.compared_tasks += 1
            verdict.compared_blocks += task.blocks
            if not verdict.written and self._started in self._sample:
                self._compare_on_ones(task)
        else:
            self._on_sim.run(task)
        self._started += 1
        verdict.tasks += 1

    def _outputs(self, task):
        """The name of each tensor that the task writes, the tensor, and a copy. The chip's workspace is none."""
        params = [param for param in self._on_sim.function.params if param.is_tensor]
        tensors = zip(params, task.tensors, task.launch.writes, strict=False)
        return [(param.name, tensor, tensor.copy()) for param, tensor, is_written in tensors if is_written]

    def _compare(self, task):
        verdict, outputs = self.verdict, self._outputs(task)
        try:
            self._on_model(task)
        except pypto.Error as error:
            verdict.problem = f"{error.span}: {error.cause}"
        results = [tensor.copy() for _, tensor, _ in outputs]
        for _, tensor, before in outputs:
            tensor[...] = before
        self._on_sim.run(task)
        for (name, expected, before), got in zip(outputs, results, strict=True):
            self._judge(name, got, expected, before)

    def _compare_on_ones(self, task):
        """A kernel that clears a new tensor changes nothing, unless that holds something else."""
        outputs = self._outputs(task)
        for _, tensor, _ in outputs:
            tensor[...] = 1
        self._compare(task)
        for _, tensor, before in outputs:
            tensor[...] = before

    def _judge(self, name, got, expected, before):
        verdict, is_written, is_inexact = self.verdict, differing(expected, before), differing(expected, got)
        verdict.written += int(np.count_nonzero(is_written))
        if verdict.problem or not is_inexact.any():
            return
        got, wanted = got[is_inexact], expected[is_inexact]
        with np.errstate(all="ignore"):
            error = errors(got, wanted, expected[is_written], tolerance_of(self._on_sim.function))
        verdict.inexact += error.size
        verdict.worst = max(verdict.worst, float(error.max()))
        if verdict.worst > 1:
            n = error.argmax()
            place = np.argwhere(is_inexact)[n].tolist()
            verdict.problem = (
                f"DIFFERS in {np.count_nonzero(error > 1)} elements of task {self._started}: "
                f"{name}{place} is {got[n]}, and {wanted[n]} on sim"
            )


class ComparedProgram:
    """An executable that runs a program twice: on copies, to count each kernel's tasks, and then to compare them."""

    def __init__(self, program, settings, sample_size):
        for_chip = settings._replace(backend="ascend")
        lowered, on_sim = lowering.lower(program, for_chip), lowering.lower(program, settings._replace(backend="sim"))
        self.kernels = {
            name: ComparedKernel(Kernel(on_sim.functions[name], KernelSemantics()), run, Verdict(program.name, name))
            for name, run in runners(kernels_of(lowered), CHIPS[for_chip.target.chip]).items()
        }
        self._count = interpreter(lambda name: self.kernels[name].count, lowered, for_chip.target, Path())
        self._compare = interpreter(lambda name: self.kernels[name].run, lowered, for_chip.target, Path())
        params = lowered.entry.params
        self._written = summarize(lowered.entry.body, params).writes
        self._sample_size = sample_size

    def __call__(self, args, options):
        self._count([arg.copy() if n in self._written else arg for n, arg in enumerate(args)], options)
        for kernel in self.kernels.values():
            kernel.choose_sample(self._sample_size)
        return self._compare(args, options)


class Comparison(Interceptor):
    """Puts a `ComparedProgram` behind each program that is compiled."""

    def __init__(self, sample_size):
        self._sample_size = sample_size
        self._programs = {}

    def compiled(self, compiled):
        key = compiled.program.as_python(), compiled.settings
        if key not in self._programs:
            self._programs[key] = ComparedProgram(compiled.program, compiled.settings, self._sample_size)
        compiled._executable = self._programs[key]

    @property
    def verdicts(self):
        return [kernel.verdict for program in self._programs.values() for kernel in program.kernels.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", type=int, default=8, help="how many of a kernel's tasks to compare in each run")
    parser.add_argument("--json", type=Path, help="a file for the verdicts")
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    os.environ["PYPTO_BACKEND"] = "sim"
    sys.argv = [str(options.script), *options.arguments]
    sys.path.insert(0, str(options.script.resolve().parent))
    comparison, status = Comparison(options.tasks), 0
    with intercepted(comparison):
        try:
            runpy.run_path(str(options.script), run_name="__main__")
        except SystemExit as ending:
            status = ending.code
    print(*comparison.verdicts, sep="\n")
    if options.json:
        options.json.write_text(json.dumps([dataclasses.asdict(verdict) for verdict in comparison.verdicts]), "utf-8")
    return 1 if any(verdict.problem for verdict in comparison.verdicts) else status


if __name__ == "__main__":
    sys.exit(main())
