# mypy: ignore-errors
"""Cases of several ranks, where a backend and a fabric meet. Four ranks tell left from right, and near from far."""

import numpy as np

import pypto.language as pl
import pypto.language.distributed as pld
from pypto_core import UnsupportedError

from .case import case, expect, stops, unwritten, whole_numbers

CORE = pl.Level.CORE_GROUP
RANKS, ROWS, WIDTH = 4, 8, 64
ADD, SET = pld.NotifyOp.AtomicAdd, pld.NotifyOp.Set
EQ, GE = pld.WaitCmp.Eq, pld.WaitCmp.Ge
Window = pl.InOut[pld.DistributedTensor]

of_ranks = case(concerns_fabrics=True, may_refuse=(UnsupportedError,))


def on_every_rank(chip):
    """A program that gives each rank its part of x and y, a window like those, and a signal with a cell per rank."""

    @pl.jit.host
    def host(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        data_memory = pld.alloc_window_buffer([ROWS, WIDTH], dtype=pl.FP32)
        signal_memory = pld.alloc_window_buffer([RANKS, 1], dtype=pl.INT32)
        for r in pl.range(pld.world_size()):
            data = pld.window(data_memory, [ROWS, WIDTH], dtype=pl.FP32)
            signal = pld.window(signal_memory, [RANKS, 1], dtype=pl.INT32)
            chip(x[r], y[r], data, signal, r, device=r)

    return host


def tensors():
    return whole_numbers(RANKS, ROWS, WIDTH), unwritten(RANKS, ROWS, WIDTH)


@of_ranks
def ranks_store_to_and_load_from_their_neighbours(run):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.Out[pl.Tensor], data: Window, signal: Window, place: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            me, count = pld.rank(pld.get_comm_ctx(data)), pld.nranks(pld.get_comm_ctx(data))
            left, right = (me + count - 1) % count, (me + 1) % count
            pl.store(pl.load(x, [0, 0], [ROWS, 32]), [0, 0], data)
            pld.tile.remote_store(pl.load(x, [0, 32], [ROWS, 32]), data, right, [0, 32])
            pld.system.notify(signal, right, [0, 0], -5, op=SET)
            pld.system.wait(signal, [0, 0], -5, cmp=EQ)
            pl.store(pld.tile.remote_load(data, left, [0, 0], [ROWS, 32]), [0, 32], y)
            pl.store(pl.load(data, [0, 32], [ROWS, 32]), [0, 0], y)

    x, y = tensors()
    run.on_ranks(RANKS, on_every_rank(chip), x, y)(x, y)
    expect(y, np.roll(x, (1, 32), axis=(0, 2)))


@of_ranks
def ranks_add_to_one_window_at_once(run):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.Out[pl.Tensor], data: Window, signal: Window, me: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            for _ in pl.range(20):
                pld.tensor.put(data, 1, x, atomic=pld.AtomicType.Add)
            for peer in pl.range(RANKS):
                pld.system.notify(signal, peer, [0, 0], 1, op=ADD)
            pld.system.wait(signal, [0, 0], RANKS, cmp=GE)
            pld.tensor.get(y, 1, data)

    x, y = tensors()
    run.on_ranks(RANKS, on_every_rank(chip), x, y)(x, y)
    expect(y, [20 * x.sum(0)] * RANKS)


@of_ranks
def ranks_reduce_together_and_each_call_starts_from_zeros(run):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.Out[pl.Tensor], data: Window, signal: Window, me: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            pl.store(pl.add(pl.load(data, [0, 0], [ROWS, WIDTH]), pl.load(x, [0, 0], [ROWS, WIDTH])), [0, 0], data)
            pld.tensor.allreduce(data, signal)
            pl.store(pl.load(data, [0, 0], [ROWS, WIDTH]), [0, 0], y)

    x, y = tensors()
    with run.on_ranks(RANKS, on_every_rank(chip), x, y).prepare() as worker:
        for factor in (1, 2):
            worker(factor * x, y)
            expect(y, [factor * x.sum(0)] * RANKS)


@of_ranks
def ranks_count_within_their_domain(run):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.Out[pl.Tensor], data: Window, signal: Window):
        with pl.at(level=CORE):
            right = (pld.rank(pld.get_comm_ctx(data)) + 1) % pld.nranks(pld.get_comm_ctx(data))
            pld.tensor.put(data, right, x)
            pld.system.notify(signal, right, [0, 0], 1, op=ADD)
            pld.system.wait(signal, [0, 0], 1, cmp=GE)
            pl.store(pl.load(data, [0, 0], [ROWS, WIDTH]), [0, 0], y)

    @pl.jit.host
    def host(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        data_memory = pld.alloc_window_buffer([ROWS, WIDTH], dtype=pl.FP32)
        signal_memory = pld.alloc_window_buffer([1, 1], dtype=pl.INT32)
        for r in pl.range(1, RANKS):
            data = pld.window(data_memory, [ROWS, WIDTH], dtype=pl.FP32)
            chip(x[r], y[r], data, pld.window(signal_memory, [1, 1], dtype=pl.INT32), device=r)

    x, y = tensors()
    run.on_ranks(RANKS, host, x, y)(x, y)
    expect(y, [unwritten(ROWS, WIDTH), x[3], x[1], x[2]])


@of_ranks
def ranks_hand_on_a_tensor_of_the_host(run):
    @pl.jit
    def chip(x: pl.Tensor, total: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            total[:] = pl.add(pl.mul(total, 2.0), x)

    @pl.jit.host
    def host(x: pl.Tensor, total: pl.InOut[pl.Tensor]):
        for r in pl.range(RANKS):
            chip(x[r], total, device=r)

    x, total = whole_numbers(RANKS, ROWS, WIDTH), np.zeros((ROWS, WIDTH), np.float32)
    run.on_ranks(RANKS, host, x, total)(x, total)
    expect(total, 8 * x[0] + 4 * x[1] + 2 * x[2] + x[3])


@of_ranks
def ranks_keep_resident_tensors_and_windows_between_calls(run):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.Out[pl.Tensor], data: Window, signal: Window, me: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            pld.tensor.put(data, (me + 1) % RANKS, x, atomic=pld.AtomicType.Add)
            pld.tensor.barrier(signal)
            pl.store(pl.load(data, [0, 0], [ROWS, WIDTH]), [0, 0], y)

    x, y = tensors()
    compiled = run.on_ranks(RANKS, on_every_rank(chip), x, y)
    with compiled.prepare(persistent=True, reset_persistent_windows=False) as worker:
        resident_x, resident_y = worker.alloc_stacked_tensor(x), worker.alloc_stacked_tensor(y)
        for _ in range(3):
            worker(resident_x, resident_y)
        worker.copy_stacked_from(resident_y, y)
    expect(y, 3 * np.roll(x, 1, axis=0))


@of_ranks
def ranks_may_submit_a_wait_before_the_send(run):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.Out[pl.Tensor], data: Window, signal: Window, me: pl.Scalar[pl.INT32]):
        with pl.manual_scope():
            with pl.at(level=CORE) as arrived:
                pld.system.defer_wait(signal, [0, 0], 1, cmp=GE)
            with pl.at(level=CORE, deps=[arrived]):
                pl.store(pl.load(data, [0, 0], [ROWS, WIDTH]), [0, 0], y)
            with pl.at(level=CORE):
                pld.tensor.put(data, (me + 1) % RANKS, x)
                pld.system.notify(signal, (me + 1) % RANKS, [0, 0], 1, op=ADD)

    x, y = tensors()
    run.on_ranks(RANKS, on_every_rank(chip), x, y)(x, y)
    expect(y, np.roll(x, 1, axis=0))


@of_ranks
def ranks_that_wait_for_ever_are_a_deadlock(run):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.Out[pl.Tensor], data: Window, signal: Window, me: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            pld.system.notify(signal, (me + 2) % RANKS, [0, 0], 1, op=ADD)
            pld.system.wait(signal, [0, 0], 1 + me % 2, cmp=GE)  # stops here
            pl.store(pl.load(x, [0, 0], [ROWS, WIDTH]), [0, 0], y)

    x, y = tensors()
    with stops("deadlock", "ranks 1 and 3 wait here", "is 1, and must reach 2", "ranks 0 and 2 have ended"):
        run.on_ranks(RANKS, on_every_rank(chip), x, y)(x, y)


@of_ranks
def ranks_all_stop_at_an_error_and_can_run_again(run):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.Out[pl.Tensor], data: Window, signal: Window, me: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            pld.tensor.put(data, pl.cast(pl.read(x, [0, 0]), pl.INT32), x)  # stops here
            pld.tensor.barrier(signal)
            pl.store(pl.load(data, [0, 0], [ROWS, WIDTH]), [0, 0], y)

    x, y = tensors()
    with run.on_ranks(RANKS, on_every_rank(chip), x, y).prepare() as worker:
        for faulty in (0, RANKS - 1):
            x[:, 0, 0] = [3, 2, 1, 0]
            x[faulty, 0, 0] = RANKS
            with stops("out-of-bounds", f"on rank {faulty}"):
                worker(x, y)
        x[:, 0, 0] = [3, 2, 1, 0]
        worker(x, y)
    expect(y, x[::-1])
