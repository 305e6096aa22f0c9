"""Each collective against NumPy, in a kernel and on the host, with sizes on both sides of a piece."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
import pypto.language.distributed as pld

CORE = pl.Level.CORE_GROUP
REDUCTIONS = {pld.ReduceOp.Sum: np.sum, pld.ReduceOp.Max: np.max, pld.ReduceOp.Min: np.min, pld.ReduceOp.Prod: np.prod}


def small_numbers(*shape, dtype=np.float32):
    """Sums and products of a few are exact in any order, in FP16 too."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def on_every_rank(value, ranks):
    return np.stack([value] * ranks)


@pl.jit
def publish(x: pl.Tensor, data: pl.InOut[pld.DistributedTensor]):
    with pl.at(level=CORE):
        pld.tensor.put(data, pld.rank(pld.get_comm_ctx(data)), x)


@pl.jit
def collect(data: pld.DistributedTensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        pld.tensor.get(y, pld.rank(pld.get_comm_ctx(data)), data)


@pl.jit
def reduce_twice(
    x: pl.Tensor,
    y: pl.Out[pl.Tensor],
    left_over: pl.Out[pl.Tensor],
    data: pl.InOut[pld.DistributedTensor],
    signal: pl.InOut[pld.DistributedTensor],
    op: pl.constexpr,
    mode: pl.constexpr,
):
    with pl.at(level=CORE):
        me = pld.rank(pld.get_comm_ctx(data))
        for _ in pl.range(2):
            pld.tensor.put(data, me, x)
            pld.tensor.allreduce(data, signal, op=op, mode=mode)
        pld.tensor.get(y, me, data)
        pld.tensor.get(left_over, me, signal)


def all_reduce(op, mode):
    @pl.jit.host
    def host(x: pl.Tensor, y: pl.Out[pl.Tensor], left_over: pl.Out[pl.Tensor]):
        data = pld.window(pld.alloc_window_buffer(x.shape[1:], dtype=x.dtype), x.shape[1:], dtype=x.dtype)
        signal_memory = pld.alloc_window_buffer(left_over.shape[1:], dtype=pl.INT32)
        signal = pld.window(signal_memory, left_over.shape[1:], dtype=pl.INT32)
        for r in pl.range(pld.world_size()):
            reduce_twice(x[r], y[r], left_over[r], data, signal, op, mode, device=r)

    return host


@pytest.mark.parametrize("mode", ["mesh", "ring"])
@pytest.mark.parametrize(
    ("ranks", "shape", "op", "dtype"),
    [
        (1, (1, 8), pld.ReduceOp.Sum, np.float32),
        (2, (1, 1), pld.ReduceOp.Max, np.float32),
        (3, (1, 9001), pld.ReduceOp.Sum, np.float16),
        (3, (2, 37, 40), pld.ReduceOp.Min, np.float32),
        (5, (700,), pld.ReduceOp.Prod, np.float32),
    ],
)
def test_an_all_reduce_of_any_shape_leaves_its_signal_at_zero(config_of, ranks, shape, op, dtype, mode):
    x = small_numbers(ranks, *shape, dtype=dtype)
    signal_shape = (ranks, 1) if mode == "mesh" else (max(1, 2 * (ranks - 1)), ranks)
    y, left_over = np.zeros_like(x), np.ones((ranks, *signal_shape), np.int32)
    all_reduce(op, mode)(x, y, left_over, config=config_of(ranks))
    assert_array_equal(y, on_every_rank(REDUCTIONS[op](x, axis=0), ranks))
    assert not left_over.any()


@pytest.mark.parametrize("mode", ["mesh", "ring"])
def test_all_ranks_get_the_same_bits(config_of, rand, mode):
    x = rand(3, 4, 500) * 10.0 ** rand(3, 4, 500)
    y, left_over = np.zeros_like(x), np.zeros((3, 4, 3), np.int32)
    all_reduce(pld.ReduceOp.Sum, mode)(x, y, left_over, config=config_of(3))
    assert_array_equal(y, on_every_rank(y[0], 3))
    assert (abs(y[0] - x.sum(0, np.float64)) <= 2**-22 * abs(x).sum(0)).all()


N, S = 3, 40


@pl.jit.host
def on_the_host(x: pl.Tensor, y: pl.Out[pl.Tensor], which: pl.constexpr):
    source = pld.window(pld.alloc_window_buffer([N, S], dtype=pl.FP32), [N, S], dtype=pl.FP32)
    result = pld.window(pld.alloc_window_buffer([N, S], dtype=pl.FP32), [N, S], dtype=pl.FP32)
    signal = pld.window(pld.alloc_window_buffer(4 * pld.world_size()), [pld.world_size()], dtype=pl.INT32)
    for r in pl.range(N):
        publish(x[r], source, device=r)
    pld.tensor.barrier(signal)
    if which == "allreduce":
        result = pld.tensor.allreduce(source)
    elif which == "broadcast":
        result = pld.tensor.broadcast(source, signal, root=1)
    elif which == "reduce_scatter":
        result = pld.tensor.reduce_scatter(source, signal)
    elif which == "allgather":
        result = pld.tensor.allgather(source[2:3], result, signal)
    else:
        result = pld.tensor.all_to_all(source, result, signal)
    for r in pl.range(N):
        collect(result, y[r], device=r)


def scattered(x):
    expected = x.copy()
    expected[range(N), range(N)] = x.sum(0)
    return expected


ON_THE_HOST = {
    "allreduce": lambda x: on_every_rank(x.sum(0), N),
    "broadcast": lambda x: on_every_rank(x[1], N),
    "reduce_scatter": scattered,
    "allgather": lambda x: on_every_rank(x[:, 2], N),
    "all_to_all": lambda x: x.transpose(1, 0, 2),
}


@pytest.mark.parametrize("which", ON_THE_HOST)
def test_the_host_calls_a_collective_for_all_ranks(config_of, which):
    x = small_numbers(N, N, S)
    y = np.zeros_like(x)
    on_the_host(x, y, which, config=config_of(N))
    assert_array_equal(y, ON_THE_HOST[which](x))


def test_counts_travel_with_their_blocks_and_are_brought_into_range(launch):
    rows = 2

    @pl.jit
    def chip(
        x: pl.Tensor,
        counts: pl.Tensor,
        y: pl.Out[pl.Tensor],
        got: pl.Out[pl.Tensor],
        inbox: pl.InOut[pld.DistributedTensor],
        came: pl.InOut[pld.DistributedTensor],
        signal: pl.InOut[pld.DistributedTensor],
    ):
        with pl.at(level=CORE):
            pld.tensor.all_to_all_v(x, inbox, signal, counts, came)
            y[:, :] = inbox[:, :]
            got[:, :] = came[:, :]

    @pl.jit.host
    def host(x: pl.Tensor, counts: pl.Tensor, y: pl.Out[pl.Tensor], got: pl.Out[pl.Tensor]):
        inbox = pld.window(pld.alloc_window_buffer(N * rows * S * 4), [N * rows, S], dtype=pl.FP32)
        came = pld.window(pld.alloc_window_buffer(64), [N, 1], dtype=pl.INT32)
        signal = pld.window(pld.alloc_window_buffer(64), [N, 1], dtype=pl.INT32)
        for r in pl.range(N):
            chip(x[r], counts[r], y[r], got[r], inbox, came, signal, device=r)

    x, counts = small_numbers(N, N * rows, S), np.int32([[0, 1, 2], [9, -4, 1], [2, 2, 0]])[..., None]
    y, got = np.zeros_like(x), np.full_like(counts, -1)
    launch(host, x, counts, y, got, ranks=N)
    assert_array_equal(y.reshape(N, N, rows, S), x.reshape(N, N, rows, S).transpose(1, 0, 2, 3))
    assert_array_equal(got, counts.clip(0, rows).transpose(1, 0, 2))


def test_a_signal_with_too_few_rows(launch_once, rejected):
    @pl.jit
    def chip(signal: pl.InOut[pld.DistributedTensor]):
        with pl.at(level=CORE):
            pld.tensor.barrier(signal)  # <- here

    @pl.jit.host
    def host(x: pl.Tensor):
        signal = pld.window(pld.alloc_window_buffer(64), [2, 1], dtype=pl.INT32)
        for r in pl.range(pld.world_size()):
            chip(signal, device=r)

    with rejected("`signal`", "one row for each rank"):
        launch_once(host, np.zeros(1, np.float32), ranks=3)
