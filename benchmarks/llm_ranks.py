"""The decoder of examples/llm on two ranks against one: the time of a step, and each MPI process's peak memory.

It needs what the example needs, Linux, and for the memory the extra [mpi].
"""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from timing import side_by_side

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "llm"))

from checkpoint import DEFAULT_MODEL, Checkpoint
from decoder import ROWS, Decoder
from sharded_decoder import ShardedDecoder

from pypto.cli import main as pypto_command
from pypto.runtime import RunConfig

CONTEXT, CAPACITY = 64, 256
CONFIG = RunConfig(backend="cpu")


def step_times(checkpoint):
    sizes = {"sequences": ROWS, "capacity": CAPACITY, "config": CONFIG}
    weights = checkpoint.weights()
    decoders = Decoder(checkpoint.shape, weights, **sizes), ShardedDecoder(checkpoint.shape, weights, 2, **sizes)
    tokens = checkpoint.tokenizer.encode(__doc__ * 2).ids[:CONTEXT]
    one, two = (
        np.concatenate(
            [d.step(tokens[n : n + ROWS], [0] * ROWS, range(n, n + ROWS))[1] for n in range(0, CONTEXT, ROWS)]
        )
        for d in decoders
    )
    print(f"both choose the same token at {(one == two).sum()} of {CONTEXT} positions")
    for batch in (1, ROWS):
        step = ([tokens[0]] * batch, range(batch), [CONTEXT] * batch)
        one, two = side_by_side(*(lambda d=d, step=step: d.step(*step) for d in decoders), rounds=8)
        print(f"batch {batch:2}: one rank {one * 1e3:.1f} ms, two {two * 1e3:.1f} ms: {two / one:.2f} times as long")


class WithoutWeights(ShardedDecoder):
    """Its tensors are never written, so they take no memory."""

    def _upload(self, resident):
        return super()._upload(resident._replace(pieces=lambda rank: []))


def load_and_step(checkpoint, ranks, kind):
    decoder = kind(checkpoint.shape, checkpoint.weights(), ranks, capacity=CAPACITY, config=CONFIG)
    decoder.step([1], [0], [0])


def peaks(model, ranks, *more):
    """The peak of each process in MiB, with one rank in each."""
    command = ["mpiexec", "-n", str(ranks), sys.executable, __file__, "--model", model, "--process", str(ranks), *more]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return np.array([int(kib) / 1024 for _, kib in sorted(re.findall(r"process (\d+) peak (\d+)", output))])


def as_process(options):
    from mpi4py import MPI

    number = MPI.COMM_WORLD.rank
    arguments = ["--model", options.model, "--load", str(options.process), *(["--empty"] if options.empty else [])]
    try:
        return pypto_command(["run", "--fabric", "mpi", __file__, "--", *arguments])
    finally:
        kib = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
        sys.stdout.write(f"process {number} peak {kib}\n")


def memory(model):
    """What the weights add: the peak of a run, less that of the same run with no weights uploaded."""
    added = {}
    for ranks in (1, 2):
        peaks(model, ranks, "--empty")  # so that no run below compiles
        added[ranks] = peaks(model, ranks) - peaks(model, ranks, "--empty")
    (whole,) = added[1]
    print(f"the weights in one process: {whole:.0f} MiB")
    print("in each of two:", ", ".join(f"{part:.0f} MiB ({part / whole:.0%})" for part in added[2]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--only", choices=("time", "memory"))
    parser.add_argument("--process", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--load", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--empty", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.process:
        sys.exit(as_process(options))
    checkpoint = Checkpoint(options.model)
    if options.load:
        load_and_step(checkpoint, options.load, WithoutWeights if options.empty else ShardedDecoder)
        return
    if options.only != "memory":
        step_times(checkpoint)
    if options.only != "time":
        if not shutil.which("mpiexec"):
            sys.exit("the memory is not measured: there is no mpiexec")
        memory(str(checkpoint.folder))


if __name__ == "__main__":
    main()
