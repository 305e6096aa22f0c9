"""One PyPTO program that runs any small program: each thread reads its steps from a tensor."""

import warnings

import numpy as np

import pypto
import pypto.language as pl
import pypto.language.distributed as pld
from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig

from .steps import ADD, CELLS, GET, LAST_THREAD, PUT, SET, SLOTS, THREADS, WAIT_EQ, WAIT_GE, WRITE

MOST_STEPS = 32
LINE = 16  # elements; each slot and each cell has a cache line to itself
WORLD = pl.dynamic("WORLD")


@pl.jit.inline
def run_thread(steps, thread, seen, data, cells):
    for n in pl.range(MOST_STEPS):
        kind = pl.read(steps, [thread, n, 0])
        if kind == 0:
            break
        peer = pl.read(steps, [thread, n, 1])
        place = pl.read(steps, [thread, n, 2])
        value = pl.read(steps, [thread, n, 3])
        if kind == PUT:
            pld.tile.remote_store(pl.tile.full([1, LINE], dtype=pl.FP32, value=1.0), data, peer, [place, 0])
        elif kind == GET:
            pl.store(pld.tile.remote_load(data, peer, [place, 0], [1, LINE]), [thread, 0], seen)
        elif kind == ADD:
            pld.system.notify(cells, peer, [place, 0], value, op=pld.NotifyOp.AtomicAdd)
        elif kind == SET:
            pld.system.notify(cells, peer, [place, 0], value, op=pld.NotifyOp.Set)
        elif kind == WRITE:
            pl.write(cells, [place, 0], value)
        elif kind == WAIT_GE:
            pld.system.wait(cells, [place, 0], value, cmp=pld.WaitCmp.Ge)
        elif kind == WAIT_EQ:
            pld.system.wait(cells, [place, 0], value, cmp=pld.WaitCmp.Eq)


@pl.jit
def chip(
    steps: pl.Tensor,
    seen: pl.InOut[pl.Tensor],
    data: pl.InOut[pld.DistributedTensor],
    cells: pl.InOut[pld.DistributedTensor],
):
    with pl.spmd(2) as blocks:
        run_thread(steps, pl.tile.get_block_idx(), seen, data, cells)
    with pl.at(level=pl.Level.CORE_GROUP, deps=[blocks]):
        run_thread(steps, LAST_THREAD, seen, data, cells)


@pl.jit.host
def host(
    steps: pl.Tensor[[WORLD, THREADS, MOST_STEPS, 4], pl.INT32],
    seen: pl.InOut[pl.Tensor[[WORLD, THREADS, LINE], pl.FP32]],
):
    data_memory = pld.alloc_window_buffer([SLOTS, LINE], dtype=pl.FP32)
    cells_memory = pld.alloc_window_buffer([CELLS, LINE], dtype=pl.INT32)
    for r in pl.range(pld.world_size()):
        data = pld.window(data_memory, [SLOTS, LINE], dtype=pl.FP32)
        cells = pld.window(cells_memory, [CELLS, LINE], dtype=pl.INT32)
        chip(steps[r], seen[r], data, cells, device=r)


def findings_of(program):
    """All that the checker finds in one run, warnings too."""
    ranks = len(program) // THREADS
    steps = np.zeros((ranks, THREADS, MOST_STEPS, 4), np.int32)
    for (rank, thread), listed in program.items():
        steps[rank, thread, : len(listed)] = np.reshape(listed, (-1, 4))
    args = steps, np.zeros((ranks, THREADS, LINE), np.float32)
    config = RunConfig(check=True, distributed_config=DistributedConfig(device_ids=list(range(ranks))))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pypto.PyptoWarning)
        try:
            return list(host.compile(*args, config=config).run(*args, config=config).check_warnings)
        except pypto.CheckError as error:
            return [*error.findings, *error.warnings]
