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


# One token through a stack of feed-forward layers, with about the weights and the tasks of a model of 100M parameters.
LAYERS, WIDTH, INNER, BAND, STEP = 60, 576, 1536, 32, 192


@pl.jit.inline
def project(x: pl.Tensor, weights: pl.Tensor, y: pl.Tensor):
    """`y = x @ weights.T`."""
    for block in pl.spmd(pl.tensor.dim(weights, 0) // BAND):
        first = block * BAND
        total = pl.matmul(x[:, 0:STEP], weights[first : first + BAND, 0:STEP], b_trans=True, out_dtype=pl.FP32)
        for k in pl.range(STEP, pl.tensor.dim(weights, 1), STEP):
            total = pl.matmul_acc(total, x[:, k : k + STEP], weights[first : first + BAND, k : k + STEP], b_trans=True)
        y[:, first : first + BAND] = pl.cast(total, y.dtype)
    return y


@pl.jit.inline
def feed_forward(h: pl.Tensor, up: pl.Tensor, down: pl.Tensor, update: pl.Tensor):
    x = pl.create_tensor([1, WIDTH], dtype=pl.BF16)
    with pl.at(level=CORE):
        x[:] = pl.cast(pl.row_expand_mul(h, pl.rsqrt(pl.row_sum(pl.mul(h, h)))), pl.BF16, mode="rint")
    inner = pl.create_tensor([1, pl.tensor.dim(up, 0)], dtype=pl.BF16)
    return project(project(x, up, inner), down, update)


@pl.jit
def step(h: pl.InOut[pl.Tensor], up: pl.Tensor, down: pl.Tensor):
    for layer in pl.range(LAYERS):
        update = feed_forward(h, up[layer], down[layer], pl.create_tensor([1, WIDTH], dtype=pl.FP32))
        with pl.at(level=CORE):
            h[:] = pl.add(h, update)


@pl.jit
def share_of_step(h: pl.InOut[pl.Tensor], up: pl.Tensor, down: pl.Tensor, update: Window, signal: Window):
    for layer in pl.range(LAYERS):
        feed_forward(h, up[layer], down[layer], update)
        with pl.at(level=CORE):
            pld.tensor.allreduce(update, signal)
        with pl.at(level=CORE):
            h[:] = pl.add(h, update)


@pl.jit.host
def step_on_two_ranks(h: pl.InOut[pl.Tensor], up: pl.Tensor, down: pl.Tensor):
    update = pld.window(pld.alloc_window_buffer([1, WIDTH], dtype=pl.FP32), [1, WIDTH], dtype=pl.FP32)
    signal = pld.window(pld.alloc_window_buffer([2, 1], dtype=pl.INT32), [2, 1], dtype=pl.INT32)
    for r in pl.range(2):
        share_of_step(h[r], up[r], down[r], update, signal, device=r)
