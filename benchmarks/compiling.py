"""How long it takes to get a first result: start-up, and any program that you name. See edits.py and growth.py too."""

import argparse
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


def start_up():
    def run(script):
        subprocess.run([sys.executable, script], check=True, stdout=subprocess.DEVNULL)

    print(f"quickstart, the first run on a machine: {best(lambda: run(QUICKSTART), 1):.2f} s")
    print(f"quickstart, from the disk cache: {best(lambda: run(QUICKSTART), 15):.2f} s")


def program_of(file, builder):
    build, times = runpy.run_path(file)[builder], [time.perf_counter()]
    program = build()
    times.append(time.perf_counter())
    lowering.lower(lowering.runnable(program), settings_of(RunConfig()))
    times.append(time.perf_counter())
    ir.compile(program).load()
    times.append(time.perf_counter())
    parsing, passes, compiling = np.diff(times)
    print(f"{builder}: {parsing + passes:.2f} s to lowered IR, {parsing + compiling:.2f} s to native code")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", nargs=2, metavar=("FILE", "NAME"), help="a function that returns a @pl.program")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(PYPTO_CACHE_DIR=scratch, PYPTO_PROG_BUILD_DIR=scratch, PYPTO_BACKEND="cpu")
        start_up()
        if options.program:
            program_of(*options.program)


if __name__ == "__main__":
    main()
