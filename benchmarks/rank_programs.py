"""The programs that `ranks.py` times."""

import pypto.language as pl
import pypto.language.distributed as pld

CORE = pl.Level.CORE_GROUP
Window = pl.InOut[pld.DistributedTensor]


def repeated_sum(count, ranks):
    """A host function that sums `count` FP32 values over all ranks, so many times within one kernel."""

    @pl.jit
    def chip(x: pl.Tensor, y: pl.Out[pl.Tensor], data: Window, signal: Window, rounds: pl.INDEX):
        with pl.at(level=CORE):
            pl.write(data, [0, count - 1], pl.read(x, [0]))
            for _round in pl.range(rounds):
                pld.tensor.allreduce(data, signal)
            pl.write(y, [0], pl.read(data, [0, count - 1]))

    @pl.jit.host
    def host(x: pl.Tensor, y: pl.Out[pl.Tensor], rounds: pl.INDEX):
        data = pld.window(pld.alloc_window_buffer([1, count], dtype=pl.FP32), [1, count], dtype=pl.FP32)
        signal = pld.window(pld.alloc_window_buffer([ranks, 1], dtype=pl.INT32), [ranks, 1], dtype=pl.INT32)
        for r in pl.range(ranks):
            chip(x[r], y[r], data, signal, rounds, device=r)

    return host
