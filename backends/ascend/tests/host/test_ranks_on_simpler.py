"""Several ranks on the vendor's level-3 worker. Without its simulator, only the first test runs."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
import pypto.language.distributed as pld
from pypto import ir
from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig
from pypto_backend_ascend.vendor import tools

needs_vendor = pytest.mark.skipif(bool(tools.missing_tools("a2a3sim")), reason="needs simpler and PTO-ISA")
N, W = 2, 16
DEVICES = DistributedConfig(device_ids=[3, 5])


@pytest.fixture
def compiled():
    """Each rank adds a row of x to a peer's window. Its `plan` holds that row and peer, and the count to wait for."""

    @pl.program
    class Tally:
        @pl.function(type=pl.FunctionType.Orchestration)
        def chip(
            self,
            x: pl.Tensor[[2, W], pl.FP32],
            plan: pl.Tensor[[3], pl.INT32],
            y: pl.Out[pl.Tensor[[1, W], pl.FP32]],
            total: pld.DistributedTensor[[1, W], pl.FP32],
            came: pld.DistributedTensor[[1, 1], pl.INT32],
        ):
            row, peer = pl.read(plan, [0]), pl.read(plan, [1])
            with pl.at(level=pl.Level.CORE_GROUP):
                pld.remote_store(pl.load(x, [row, 0], [1, W]), total, peer, [0, 0], atomic=pld.AtomicType.Add)
                pld.system.notify(came, peer, [0, 0], 1, op=pld.NotifyOp.AtomicAdd)
                pld.system.wait(came, [0, 0], pl.read(plan, [2]), cmp=pld.WaitCmp.Ge)
                pl.store(pl.load(total, [0, 0], [1, W]), [0, 0], y)
            return y

        @pl.function(level=pl.Level.HOST, role=pl.Role.SubWorker)
        def look(y: pl.Tensor[[N, 1, W], pl.FP32]): ...

        @pl.function(level=pl.Level.HOST, role=pl.Role.Orchestrator)
        def host(
            self,
            x: pl.Tensor[[N, 2, W], pl.FP32],
            plan: pl.Tensor[[N, 3], pl.INT32],
            y: pl.Out[pl.Tensor[[N, 1, W], pl.FP32]],
        ):
            totals = pld.alloc_window_buffer([1, W], dtype=pl.FP32)
            counts = pld.alloc_window_buffer(4)
            for r in pl.range(N):
                total, came = pld.window(totals, [1, W], dtype=pl.FP32), pld.window(counts, [1, 1], dtype=pl.INT32)
                self.chip(x[r], plan[r], y[r], total, came, device=r)
            self.look(y)

    return ir.compile(Tally, backend="ascend", distributed_config=DEVICES)


def arguments(count=1, last_peer=0):
    x = np.arange(N * 2 * W, dtype=np.float32).reshape(N, 2, W)
    return x, np.array([[1, 1, count], [1, last_peer, count]], np.int32), np.zeros((N, 1, W), np.float32)


def descendants(pid):
    listed = (file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children"))
    children = [int(child) for text in listed for child in text.split()]
    return [*children, *(later for child in children for later in descendants(child))]


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def assert_all_end(pids):
    assert len(pids) > N
    deadline = time.monotonic() + 20
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_without_the_vendors_tools_the_sources_are_still_written(compiled, monkeypatch):
    monkeypatch.delenv("PTO_ISA_ROOT", raising=False)
    (kernel,) = compiled.output_dir.glob("next_levels/chip/kernels/aiv/*.cpp")
    assert "TNOTIFY" in kernel.read_text("utf-8")
    assert "PTO2OrchestrationConfig{7}" in (kernel.parents[2] / "orchestration/main.cpp").read_text("utf-8")
    with pytest.raises(pypto.Error, match="PTO_ISA_ROOT"):
        compiled.prepare(callbacks={"look": len})


@needs_vendor
def test_residents_kept_windows_and_sub_workers(compiled):
    seen = []
    callbacks = {"look": lambda args: seen.append((os.getpid(), args[0].copy()))}
    with compiled.prepare(callbacks=callbacks, persistent=True, reset_persistent_windows=False) as worker:
        x, plan, y = arguments()
        resident = worker.alloc_stacked_tensor(x)
        worker(resident, plan, y)
        patch = np.full(W, 100, np.float32)
        worker.copy_to(resident.shards[0].data_ptr + patch.nbytes, patch.ctypes.data, patch.nbytes)
        worker(resident, arguments(count=2)[1], y)
        back = np.zeros_like(x)
        worker.copy_stacked_from(resident, back)
        processes = descendants(os.getpid())
    assert_array_equal(y[:, 0], [2 * x[1, 1], x[0, 1] + 100])
    assert_array_equal(back, [[x[0, 0], patch], x[1]])
    assert [pid for pid, _ in seen] == [os.getpid()] * 2
    assert_array_equal(seen[0][1][:, 0], x[::-1, 1])
    assert_all_end(processes)


@needs_vendor
def test_one_ranks_fault_stops_the_other_and_the_worker_goes_on(compiled):
    with compiled.prepare(callbacks={"look": len}) as worker:
        resident = worker.alloc_stacked_tensor(arguments()[0])
        processes = descendants(os.getpid())
        with pytest.raises(pypto.Error, match=r"(?s)on rank 1: this peer is out of bounds.*pld.remote_store"):
            worker(*arguments(last_peer=2))
        assert_all_end(processes)
        x, plan, y = arguments()
        for _ in range(2):
            worker(x, plan, y)
            assert_array_equal(y[:, 0], x[::-1, 1])
        with pytest.raises(pypto.Error, match="lost when an earlier call failed"):
            worker(resident, plan, y)


@needs_vendor
def test_an_interrupt_ends_ranks_that_wait_for_ever(compiled):
    shared_before = set(Path("/dev/shm").glob("simpler_*"))
    with compiled.prepare(callbacks={"look": len}) as worker:
        worker(*arguments())
        processes = descendants(os.getpid())
        handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.alarm(2)
        with pytest.raises(KeyboardInterrupt):
            worker(*arguments(count=2))
        signal.signal(signal.SIGALRM, handler)
    assert_all_end(processes)
    assert set(Path("/dev/shm").glob("simpler_*")) <= shared_before


@needs_vendor
def test_ranks_that_add_to_the_same_elements_lose_nothing():
    rounds = 4000

    @pl.jit
    def chip(y: pl.Out[pl.Tensor], total: pld.DistributedTensor, signal: pld.DistributedTensor):
        with pl.at(level=pl.Level.CORE_GROUP):
            ones = pl.full([16, 64], pl.FP32, 1.0)
            pld.tensor.barrier(signal)
            for _ in pl.range(rounds):
                pld.remote_store(ones, total, 0, [0, 0], atomic=pld.AtomicType.Add)
            pld.tensor.barrier(signal)
            pld.tensor.get(y, 0, total)

    @pl.jit.host
    def host(y: pl.Out[pl.Tensor]):
        totals, cells = pld.alloc_window_buffer([16, 64], dtype=pl.FP32), pld.alloc_window_buffer(4 * N)
        for r in pl.range(N):
            chip(y[r], pld.window(totals, [16, 64], dtype=pl.FP32), pld.window(cells, [N, 1], dtype=pl.INT32), device=r)

    y = np.zeros((N, 16, 64), np.float32)
    host(y, config=RunConfig(backend="ascend", distributed_config=DEVICES))
    assert_array_equal(y, N * rounds)
