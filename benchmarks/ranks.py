"""Several ranks on the cpu backend. Each time is the best of several runs.

sums: a sum over 2 ranks on 2 threads, within a running program, beside `MPI_Allreduce` called from C on 2 processes.
It needs `mpicc`, `mpiexec` and mpi4py. On `local`, the time includes the call from Python, spread over its rounds.
On `mpi`, in 2 processes, the time of a call with no rounds is taken off, and shown beside it.
many: one sum of 64 values over 256 ranks, with compiling, if the cache is empty.
`llm_ranks.py` times a model's step.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rank_programs
from timing import best

from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig

SIZES = (8, 256, 4 << 10, 64 << 10, 1 << 20, 16 << 20)
REPEATS = 20


def on_ranks(count, **options):
    return RunConfig(backend="cpu", distributed_config=DistributedConfig(device_ids=list(range(count))), **options)


def rounds_for(size):
    """Enough for some milliseconds."""
    return max(3, min(10_000, (32 << 20) // size))


def call_seconds(size, round_counts, **options):
    """Of a call with each of these numbers of rounds."""
    config = on_ranks(2, **options)
    x, y = np.float32([[1], [2]]), np.zeros((2, 1), np.float32)
    compiled = rank_programs.repeated_sum(size // 4, 2).compile(x, y, 3, config=config)
    with compiled.prepare(config, persistent=True, reset_persistent_windows=False) as worker:
        worker(x, y, 3, config=config)
        assert y.tolist() == [[12], [12]]
        return [best(lambda: worker(x, y, rounds, config=config), REPEATS) for rounds in round_counts]


def local_sum_seconds(size):
    return call_seconds(size, [rounds_for(size)], threads=2)[0] / rounds_for(size)


def fabric_seconds(size):
    """On the mpi fabric: of one sum, and of a call without any."""
    command = ["mpiexec", "-n", "2", sys.executable, "-m", "pypto", "run", "--fabric", "mpi", __file__]
    output = subprocess.run([*command, "--", "--in-job", str(size)], capture_output=True, check=True).stdout
    empty, full = map(float, output.split())
    return (full - empty) / rounds_for(size), empty


def mpi_sum_seconds(program, size):
    command = ["mpiexec", "-n", "2", program, *map(str, (size // 4, rounds_for(size), REPEATS))]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def sums():
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "mpi_allreduce")
        subprocess.run(["mpicc", "-O2", Path(__file__).with_name("mpi_allreduce.c"), "-o", program], check=True)
        headings = ("bytes", "MPI, us", "local, us", "ratio", "mpi, us", "ratio", "its call, us")
        print("".join(f"{heading:>14}" for heading in headings))
        for size in SIZES:
            theirs, local = mpi_sum_seconds(program, size), local_sum_seconds(size)
            fabric, call = fabric_seconds(size)
            figures = theirs * 1e6, local * 1e6, local / theirs, fabric * 1e6, fabric / theirs, call * 1e6
            print(f"{size:14,}" + "".join(f"{figure:14.2f}" for figure in figures))


def many(ranks=256):
    x, y, config = np.ones((ranks, 1), np.float32), np.zeros((ranks, 1), np.float32), on_ranks(ranks)
    start = time.perf_counter()
    compiled = rank_programs.repeated_sum(64, ranks).compile(x, y, 1, config=config)
    compiled(x, y, 1, config=config)
    first = time.perf_counter() - start
    assert (y == ranks).all()
    again, peak = best(lambda: compiled(x, y, 1, config=config), 3), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{ranks} ranks: the first call {first:.2f} s, a later one {again:.3f} s, the process's peak {peak >> 10} MiB"
    )


PARTS = {"many": many, "sums": sums}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=PARTS, help="only this one")
    parser.add_argument("--in-job", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.in_job:
        print(*call_seconds(given.in_job, [0, rounds_for(given.in_job)]))
    else:
        for part in [PARTS[given.part]] if given.part else PARTS.values():
            part()
