"""`DistributedWorker`: resident tensors, several programs, and windows between calls."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
import pypto.language.distributed as pld
from pypto.runtime import DistributedWorker, StackedDeviceTensor

CORE = pl.Level.CORE_GROUP
N = 3
Stack = pl.Tensor[[N, 2, 16], pl.FP32]


@pl.jit
def add_into(state: pl.InOut[pl.Tensor], x: pl.Tensor):
    with pl.at(level=CORE):
        state[:, :] = state[:, :] + x[:, :]


@pl.jit.host
def accumulate(state: pl.InOut[Stack], x: Stack):
    for r in pl.range(N):
        add_into(state[r], x[r], device=r)


@pl.jit.host
def report(y: pl.InOut[Stack], state: Stack):
    for r in pl.range(N):
        add_into(y[r], state[r], device=r)


def test_two_programs_share_a_resident_tensor(config_of, rand):
    first, second = accumulate.compile(config=config_of(N)), report.compile(config=config_of(N))
    start, x, y = rand(N, 2, 16), rand(N, 2, 16), np.zeros((N, 2, 16), np.float32)
    with DistributedWorker([first, second]) as worker:
        state = worker.alloc_stacked_tensor(start)
        worker.run(first, state, x)
        worker.submit(first, state, x).result()
        worker.register(second)(y, state)
        strided = np.zeros((N, 2, 32), np.float32)[..., ::2]
        worker.copy_stacked_from(state, strided)
        with pytest.raises(TypeError, match="several programs"):
            worker(state, x)
    assert_array_equal(y, start + x + x)
    assert_array_equal(strided, y)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.int8])
def test_bytes_go_to_a_rank_and_come_back(on_sim, dtype):
    data, part = np.arange(24).astype(dtype).reshape(4, 6), np.zeros(6, dtype)
    with accumulate.compile(config=on_sim(N)).prepare() as worker:
        tensor = worker.alloc_tensor((4, 6), dtype, init=data, worker_id=2)
        assert (tensor.shape, tensor.nbytes, worker.committed_device_memory(2)) == ((4, 6), data.nbytes, data.nbytes)
        worker.copy_to(tensor.data_ptr + part.nbytes, data[3].ctypes.data, part.nbytes // 2, worker_id=2)
        worker.copy_from(part.ctypes.data, tensor.data_ptr + part.nbytes, part.nbytes, worker_id=2)
        assert part.tolist() == [18, 19, 20, 9, 10, 11]
        for address, size, rank in [(tensor.data_ptr, data.nbytes + 1, 2), (tensor.data_ptr, 4, 1), (64, 4, 2)]:
            with pytest.raises(pypto.Error, match="lie in nothing"):
                worker.copy_from(data.ctypes.data, address, size, worker_id=rank)
        worker.free_tensor(tensor)
        assert worker.committed_device_memory(2) == 0


def test_a_resident_tensor_serves_only_its_rank_and_its_worker(on_sim, rand):
    compiled, x = accumulate.compile(config=on_sim(N)), rand(N, 2, 16)
    with compiled.prepare() as worker, compiled.prepare() as other:
        with pytest.raises(pypto.Error, match="resident on rank 1, and this dispatch runs on rank 0"):
            worker(worker.alloc_stacked_tensor(x, worker_ids=[1, 0, 2]), x)
        state = worker.alloc_stacked_tensor(x)
        with pytest.raises(pypto.Error, match="another worker's"):
            other(state, x)
        with pytest.raises(TypeError, match="plain call"):
            compiled(state, x)
        with pytest.raises(pypto.Error, match=r"got the shape \[3, 2, 8\]"):
            worker(worker.alloc_stacked_tensor(x[..., :8]), x)
        with pytest.raises(pypto.Error, match="lie on the ranks"):
            StackedDeviceTensor(state.shards, x.shape, [0, 0, 0])
        worker.free_stacked_tensor(state)
        with pytest.raises(pypto.Error, match="has been freed"):
            worker(state, x)
    with pytest.raises(RuntimeError, match="after close"):
        worker(x, x)


@pl.jit
def count_calls(y: pl.Out[pl.Tensor], calls: pl.InOut[pld.DistributedTensor]):
    with pl.at(level=CORE):
        calls[0] = calls[0] + 1
        y[0] = calls[0]


@pl.jit.host
def counting(y: pl.Out[pl.Tensor[[2, 1], pl.INT32]]):
    calls = pld.window(pld.alloc_window_buffer(4), [1], dtype=pl.INT32)
    for r in pl.range(2):
        count_calls(y[r], calls, device=r)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 1), ({"persistent": True}, 1), ({"persistent": True, "reset_persistent_windows": False}, 3)],
)
def test_windows_are_zeroed_unless_they_are_kept(config_of, options, expected):
    y = np.zeros((2, 1), np.int32)
    with counting.compile(config=config_of(2)).prepare(**options) as worker:
        for _ in range(3):
            worker(y)
    assert_array_equal(y, [[expected]] * 2)


def test_the_programs_of_a_worker_must_agree(on_sim):
    with pytest.raises(ValueError, match="differ in their devices"):
        counting.compile(config=on_sim(2)).prepare(extra_compiled=[accumulate.compile(config=on_sim(N))])
    with counting.compile(config=on_sim(2)).prepare() as worker, pytest.raises(ValueError, match="not registered"):
        worker.run(accumulate.compile(config=on_sim(N)))


def test_each_call_works_on_its_own_arrays(config_of, rand):
    with accumulate.compile(config=config_of(N)).prepare() as worker:
        calls = [(rand(N, 2, 16), rand(N, 2, 16)) for _ in range(3)]
        expected = [state + x for state, x in calls]
        for state, x in calls:
            worker(state, x)
    assert_array_equal([state for state, _ in calls], expected)


def test_a_later_call_whose_arguments_overlap_gets_its_own_edges(on_sim):
    with accumulate.compile(config=on_sim(N)).prepare() as worker:
        worker(np.ones((N, 2, 16), np.float32), np.ones((N, 2, 16), np.float32))
        chain = np.ones((N + 1, 2, 16), np.float32)
        worker(chain[1:], chain[:-1])
    assert chain[:, 0, 0].tolist() == [1, 2, 3, 4]


def test_each_call_gets_its_own_scalars_and_created_tensors(config_of):
    @pl.jit.host
    def repeat(y: pl.InOut[Stack], x: Stack, times: pl.Scalar[pl.INDEX]):
        total = pl.create_tensor([2, 16], dtype=pl.FP32, init_value=0)
        for r in pl.range(times):
            add_into(total, x[r], device=r)
        add_into(y[0], total, device=0)

    x = np.ones((N, 2, 16), np.float32)
    with repeat.compile(x, x, pl.RUNTIME, config=config_of(N)).prepare() as worker:
        for times in (2, 2, 3, 0, 0):
            y = np.zeros_like(x)
            worker(y, x, times)
            assert_array_equal(y[0], times)


def test_a_worker_keeps_no_argument_alive(config_of, rand):
    with accumulate.compile(config=config_of(N)).prepare() as worker:
        state = rand(N, 2, 16).copy()
        worker(state, rand(N, 2, 16))
        remains = weakref.ref(state)
        del state
        gc.collect()
        assert remains() is None
