"""How long it takes to get a first result: start-up, ten times the source, and any program that you name."""

import argparse
import itertools
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import best

from pypto import ir
from pypto.host import lowering
from pypto.host.config import settings_of
from pypto.runtime import RunConfig

QUICKSTART = Path(__file__).parents[1] / "examples" / "quickstart.py"
KERNEL = """
    with pl.at(level=pl.Level.CORE_GROUP):
        t = pl.mul(y[:, :], {n}.5)
        y[:] = pl.row_expand_div(pl.exp(t), pl.row_sum(pl.add(t, x)))
"""


def start_up(folder):
    def run(script):
        subprocess.run([sys.executable, script], check=True, stdout=subprocess.DEVNULL)

    copies = (folder / f"copy{n}.py" for n in itertools.count())

    def run_a_copy():  # a program's file name is in its cache key
        (copy := next(copies)).write_bytes(QUICKSTART.read_bytes())
        run(copy)

    print(f"quickstart, the first run on a machine: {best(lambda: run(QUICKSTART), 1):.2f} s")
    print(f"quickstart, a new kernel: {best(run_a_copy, 7):.2f} s")
    print(f"quickstart, from the disk cache: {best(lambda: run(QUICKSTART), 15):.2f} s")


def growth(folder):
    for count in (20, 200):
        file = folder / f"kernels{count}.py"
        body = "".join(KERNEL.format(n=n) for n in range(count))
        file.write_text(f"import pypto.language as pl\n@pl.jit\ndef entry(x, y):{body}")
        entry, args = runpy.run_path(str(file))["entry"], np.ones((2, 16, 64), np.float32)
        print(f"{count} kernels, to native code: {best(lambda: entry.compile(*args), 1):.2f} s")


def program_of(file, builder):
    build, times = runpy.run_path(file)[builder], [time.perf_counter()]
    program = build()
    times.append(time.perf_counter())
    lowering.lower(lowering.runnable(program), settings_of(RunConfig()))
    times.append(time.perf_counter())
    ir.compile(program)
    times.append(time.perf_counter())
    parsing, passes, compiling = np.diff(times)
    print(f"{builder}: {parsing + passes:.2f} s to lowered IR, {parsing + compiling:.2f} s to native code")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", nargs=2, metavar=("FILE", "NAME"), help="a function that returns a @pl.program")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(PYPTO_CACHE_DIR=scratch, PYPTO_PROG_BUILD_DIR=scratch, PYPTO_BACKEND="cpu")
        start_up(Path(scratch))
        growth(Path(scratch))
        if options.program:
            program_of(*options.program)


if __name__ == "__main__":
    main()
