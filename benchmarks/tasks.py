"""What a task and a call cost on the cpu backend. Each figure is the best of several runs.

The tasks write one element each. "Shared" turns off the shortcut for light tasks, so that every task is ordered by
its footprint and handed to the thread pool, as heavier ones are.
"""

import resource

import numpy as np
from timing import best

import pypto.language as pl
from pypto.runtime import RunConfig
from pypto_backend_cpu.executable import NativeProgram

WIDTH = 64


@pl.jit
def built(y: pl.InOut[pl.Tensor], rounds: pl.Tensor):
    for _round in pl.range(pl.tensor.dim(rounds, 0)):
        for i in pl.range(WIDTH):
            with pl.at(level=pl.Level.CORE_GROUP):
                pl.write(y, [i * 16], 1.0)
    return y


@pl.jit.graph
def layer(y: pl.InOut[pl.Tensor]):
    for i in pl.range(WIDTH):
        with pl.at(level=pl.Level.CORE_GROUP):
            pl.write(y, [i * 16], 1.0)
    return y


@pl.jit
def replayed(y: pl.InOut[pl.Tensor], rounds: pl.Tensor):
    for _round in pl.range(pl.tensor.dim(rounds, 0)):
        y = layer(y)
    return y


@pl.jit
def chained(y: pl.InOut[pl.Tensor], rounds: pl.Tensor):
    for _round in pl.range(pl.tensor.dim(rounds, 0) * WIDTH):
        for i in pl.spmd(8):
            pl.write(y, [i * 16], 1.0)
    return y


@pl.jit
def small(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = pl.add(x, 1.0)
    return y


def nanoseconds_per_task(program, runtime, tasks, *, shared):
    NativeProgram.always_share = shared
    # The window differs only so that the two settings do not share a prepared call.
    config = RunConfig(backend="cpu", runtime=runtime, ring_task_window=1 << 30 + shared)
    args = np.zeros(WIDTH * 16, np.float32), np.zeros(tasks // WIDTH, np.int8)
    compiled = program.compile(*args, config=config)
    return best(lambda: compiled(*args, config=config), 12) / tasks * 1e9


def main():
    print(f"{'ns per task':44}{'alone':>8}{'shared':>8}{'peak RSS, MiB':>15}")
    for label, program, runtime, tasks in [
        ("tensormap, 64,000 tasks", built, "tensormap", 64_000),
        ("tensormap, 640,000 tasks", built, "tensormap", 640_000),
        ("tensormap, a chain of 8-block tasks", chained, "tensormap", 64_000),
        ("host-build-graph, replayed", replayed, "host-build-graph", 64_000),
        ("host-build-graph, built", built, "host-build-graph", 64_000),
    ]:
        shared, alone = (nanoseconds_per_task(program, runtime, tasks, shared=shared) for shared in (True, False))
        print(f"{label:44}{alone:8.0f}{shared:8.0f}{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10:15}")

    x, y, config = np.ones((16, 32), np.float32), np.zeros((16, 32), np.float32), RunConfig(backend="cpu")
    calls = best(lambda: [small(x, y, config=config) for _ in range(1000)], 10)
    print(f"a warm call of a small kernel: {calls * 1000:.1f} us")


if __name__ == "__main__":
    main()
