"""How the cost of compiling grows with a program: in kernels, in ops per kernel, and in depth of inlining.

Each shape is compiled at two sizes. A figure of 1 means that the cost per op has stayed the same.
"""

import argparse
import resource
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np

from pypto import CacheConfig, ir

HEAD = "import pypto.language as pl\n"
ENTRY = "@pl.jit\ndef entry(x, y):\n"
AT = "with pl.at(level=pl.Level.CORE_GROUP):\n"


def one_kernel(lines):
    return f"{HEAD}{ENTRY}    {AT}" + "".join(f"        {line}\n" for line in lines)


def kernels(size):
    body = "    t{n} = pl.create_tensor([16, 64], pl.FP32)\n    {at}        t{n}[:] = pl.exp(t{m} * {n}.5) + x\n"
    steps = "".join(body.format(n=n + 1, m=n, at=AT) for n in range(size))
    return f"{HEAD}{ENTRY}    t0 = x\n{steps}    {AT}        y[:] = t{size}[:]\n"


def chained_ops(size):
    steps = [f"t = pl.row_expand_div(t * {n}.5, pl.row_sum(t))" for n in range(size)]
    return one_kernel(["t = x[:]", *steps, "y[:] = t"])


def loads_and_stores(size):
    return one_kernel(f"y[{n % 16}:{n % 16 + 1}, :] = x[0:1, :] * {n}.5" for n in range(size))


def live_tiles(size):
    loads = [f"t{n} = x[{n % 16}:{n % 16 + 1}, :] * {n}.5" for n in range(size)]
    return one_kernel([*loads, *(f"y[{n % 16}:{n % 16 + 1}, :] = t{n} + pl.row_sum(t{n})" for n in range(size))])


def loops_and_branches(size):
    step = ("for i{n} in pl.range(4):", "    if i{n} > 1:", "        t{m} = t{m} * {n}.5", "t{n} = t{m} + 1.0")
    steps = [line.format(n=n + 1, m=n) for n in range(size) for line in step]
    return one_kernel(["t0 = x[:]", *steps, f"y[:] = t{size}"])


def inlining(size):
    """Calls nest 32 deep at most, so each level has a sixteenth of the size in depth, and 16 lines."""
    depth, lines = size // 16, "".join(f"    t = pl.exp(t * {n}.5)\n" for n in range(16))
    helpers = [f"@pl.jit.inline\ndef level{n + 1}(t):\n{lines}    return level{n}(t)\n" for n in range(depth)]
    start = "@pl.jit.inline\ndef level0(t):\n    return t\n"
    return f"{HEAD}{start}{''.join(helpers)}{ENTRY}    {AT}        y[:] = level{depth}(x[:])\n"


SHAPES = [kernels, chained_ops, loads_and_stores, live_tiles, loops_and_branches, inlining]


def compilers_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def costs(text, folder):
    """CPU seconds of parsing, of the rest of Python's work, and of the C compiler."""
    (file := Path(tempfile.mkdtemp(dir=folder), "program.py")).write_text(text)
    entry, args = runpy.run_path(str(file))["entry"], np.ones((2, 16, 64), np.float32)
    start, before = time.process_time(), compilers_time()
    program = entry.parse(*args)
    parsed = time.process_time()
    ir.compile(program, backend="cpu", cache_config=CacheConfig(enabled=True, root=file.parent)).load()
    return np.array([parsed - start, time.process_time() - parsed, compilers_time() - before])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs=2, type=int, default=[48, 480], metavar=("SMALL", "LARGE"))
    parser.add_argument("--match", default="", help="only the shapes whose names hold this")
    options = parser.parse_args()
    small, large = options.sizes
    with tempfile.TemporaryDirectory() as folder:
        costs(chained_ops(1), folder)  # imports the compiler, and builds the runtime
        print(f"{'':20}{'parsing':>18}{'passes and C text':>18}{'C compiler':>18}")
        for shape in (shape for shape in SHAPES if options.match in shape.__name__):
            few, many = costs(shape(small), folder), costs(shape(large), folder)
            cells = (
                f"{seconds:.2f} s, {growth:4.2f}"
                for seconds, growth in zip(many, many / few * small / large, strict=True)
            )
            print(f"{shape.__name__:20}{''.join(f'{cell:>18}' for cell in cells)}", flush=True)


if __name__ == "__main__":
    main()
