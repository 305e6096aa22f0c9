"""The host function that most of these tests share."""

import numpy as np

import pypto.language as pl
import pypto.language.distributed as pld
from pypto.ir.distributed_compiled_program import DistributedConfig

CORE = pl.Level.CORE_GROUP
ADD, SET, GE, EQ = pld.NotifyOp.AtomicAdd, pld.NotifyOp.Set, pld.WaitCmp.Ge, pld.WaitCmp.Eq
N, ROWS, W = 3, 8, 32
Window, Rows = pl.InOut[pld.DistributedTensor], pl.InOut[pl.Tensor]


def ranks(count=N):
    return {"distributed_config": DistributedConfig(device_ids=list(range(count)))}


def on_ranks(chip):
    """Gives `chip` its part of x and y, a window like them, a signal with a cache line in each row, and its rank."""

    @pl.jit.host
    def host(x: pl.Tensor, y: Rows):
        data = pld.window(pld.alloc_window_buffer([ROWS, W], dtype=pl.FP32), [ROWS, W], dtype=pl.FP32)
        signal = pld.window(pld.alloc_window_buffer([4, 16], dtype=pl.INT32), [4, 16], dtype=pl.INT32)
        for r in pl.range(pld.world_size()):
            chip(x[r], y[r], data, signal, r, device=r)

    return host


def arguments(count=N):
    return np.ones((count, ROWS, W), np.float32), np.zeros((count, ROWS, W), np.float32)


@pl.jit.inline
def tell(signal, peer, row):
    pld.system.notify(signal, peer, [row, 0], 1, op=ADD)


@pl.jit.inline
def hear(signal, row, count):
    pld.system.wait(signal, [row, 0], count, cmp=GE)
