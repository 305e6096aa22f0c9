"""Tests that run in process 0 of an MPI job on this machine. test_jobs.py starts it, as the script of `pypto run`."""

import concurrent.futures
import gc
import os
import shutil
import socket
import struct
import sys
import time
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
import pypto.language.distributed as pld
from pypto import ir
from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.ops.kinds import Data
from pypto.runtime import RunConfig
from pypto.testing import assert_conforms
from pypto_core import Pass, Stage, Value, composite

CORE = pl.Level.CORE_GROUP
ADD, GE = pld.NotifyOp.AtomicAdd, pld.WaitCmp.Ge
MIB = 1 << 20
Window = pl.InOut[pld.DistributedTensor]
Rows = pl.Tensor[[4, 16], pl.FP32]


@pytest.fixture
def config(backend):
    def on_ranks(count=2, **more):
        return RunConfig(backend=backend, distributed_config=DistributedConfig(range(count)), **more)

    return on_ranks


def zeros(*shape):
    return np.zeros(shape, np.float32)


def test_it_conforms(backend):
    assert_conforms(backend=backend, fabric="mpi")


@pl.jit
def double_on_chip(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        pl.store(pl.mul(pl.load(x, [0, 0], [4, 16]), 2.0), [0, 0], y)


@pl.jit.host
def double(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    for r in pl.range(pld.world_size()):
        double_on_chip(x[r], y[r], device=r)


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_many_plain_calls_on_any_number_of_ranks(config, rand, ranks):
    for _ in range(20):
        x, y = rand(ranks, 4, 16), zeros(ranks, 4, 16)
        double(x, y, config=config(ranks))
        assert_array_equal(y, 2 * x)


def test_the_report_has_the_tasks_of_every_rank(config):
    x = zeros(2, 4, 16)
    report = double.compile(x, x.copy(), config=config()).run(x, x.copy())
    assert [(rank, len(each.tasks)) for _, rank, each in report.dispatches] == [(0, 1), (1, 1)]


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_what_a_rank_leaves_unwritten_is_kept(config, dtype):
    x, y = np.ones((2, 4, 16), dtype), np.full((2, 4096, 64), 7, dtype)
    x.flags.writeable = False
    double(x, y, config=config())
    expected = np.full(y.shape, 7.0)
    expected[:, :4, :16] = 2
    assert_array_equal(y.astype(np.float32), expected)


def test_views_overlap_and_stride_there_as_they_do_here(config, rand):
    @pl.jit
    def chip(a: pl.Out[pl.Tensor], b: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            a[:] = pl.full([4, 16], pl.FP32, 3.0)
        with pl.at(level=CORE):
            y[:] = pl.add(b, 1.0)

    @pl.jit.host
    def host(memory: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
        chip(memory[0:4, :], memory[2:6, :], y[:, 8:24], device=1)

    memory, y, expected = zeros(6, 16), zeros(4, 32), zeros(4, 32)
    host(memory, y, config=config())
    expected[:, 8:24] = [[4], [4], [1], [1]]
    assert_array_equal(y, expected)
    assert_array_equal(memory[:, 0], [3, 3, 3, 3, 0, 0])


def test_ranks_that_must_run_at_once_each_write_their_part_of_one_output(config):
    @pl.jit
    def chip(y: pl.Out[pl.Tensor], signal: Window, me: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            pld.tensor.barrier(signal)
            pl.store(pl.full([1, 16], pl.FP32, 1.0), [me, 0], y)

    @pl.jit.host
    def host(y: pl.Out[pl.Tensor]):
        memory = pld.alloc_window_buffer([4, 1], dtype=pl.INT32)
        for r in pl.range(4):
            chip(y, pld.window(memory, [4, 1], dtype=pl.INT32), r, device=r)

    y = zeros(5, 16)
    host(y, config=config(4))
    assert_array_equal(y[:, 0], [1, 1, 1, 1, 0])


@pl.jit
def exchange_on_chip(x: pl.Tensor, y: pl.Out[pl.Tensor], inbox: Window, signal: Window, due: pl.Scalar[pl.INT32]):
    with pl.at(level=CORE):
        other = 1 - pld.rank(pld.get_comm_ctx(signal))
        pld.tensor.put(inbox, other, x)
        pld.system.notify(signal, other, [0, 0], 1, op=ADD)
        pld.system.wait(signal, [0, 0], due, cmp=GE)
        pl.store(pl.load(inbox, [4095, 0], [1, 256]), [0, 0], y)


@pl.jit.host
def exchange(x: pl.Tensor, y: pl.Out[pl.Tensor], due: pl.Scalar[pl.INT32]):
    inbox_memory = pld.alloc_window_buffer([4096, 256], dtype=pl.FP32)
    signal_memory = pld.alloc_window_buffer(4)
    for r in pl.range(2):
        inbox = pld.window(inbox_memory, [4096, 256], dtype=pl.FP32)
        exchange_on_chip(x[r], y[r], inbox, pld.window(signal_memory, [1, 1], dtype=pl.INT32), due, device=r)


def test_a_deadlock_reads_as_on_the_local_fabric(config):
    texts = []
    for fabric in ("local", "mpi"):
        with pytest.raises(pypto.Error, match="deadlock: ranks 0 and 1 wait here") as caught:
            exchange(zeros(2, 4096, 256), zeros(2, 1, 256), 2, config=config(fabric=fabric))
        texts.append(str(caught.value))
    assert texts[0] == texts[1]


def tcp_bytes_received():
    """By this process's own sockets: `tcpi_bytes_received`, of Linux's `struct tcp_info`."""
    total = 0
    for name in os.listdir("/proc/self/fd"):
        try:
            if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                with socket.socket(fileno=os.dup(int(name))) as own:
                    total += struct.unpack_from("Q", own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136), 128)[0]
        except OSError:  # another kind of socket, or the listing's own descriptor
            pass
    return total


@pytest.mark.parametrize("shares", [True, False])
def test_a_put_travels_over_tcp_just_if_the_job_is_made_to_use_it(config, rand, shares):
    x, y = rand(2, 4096, 256), zeros(2, 1, 256)
    with exchange.compile(x, y, 1, config=config(mpi_shared_memory=shares)).prepare() as worker:
        resident, before = worker.alloc_stacked_tensor(x), tcp_bytes_received()
        worker(resident, y, 1)
        received = tcp_bytes_received() - before
    assert_array_equal(y, x[::-1, -1:])
    if os.environ.get("FI_PROVIDER") == "tcp":
        assert x[1].nbytes <= received < 1.1 * x[1].nbytes
    else:
        assert received < x[1].nbytes / 100


def test_prints_and_warnings_reach_the_script(config, capsys):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.Out[pl.Tensor], row: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            pl.print("row", row)
            pl.store(pl.load(x, [row, 0], [4, 16]), [0, 0], y)

    @pl.jit.host
    def host(x: pl.Tensor, y: pl.Out[pl.Tensor], row: pl.Scalar[pl.INT32]):
        chip(x, y, row, device=1)

    for _ in range(2):
        with pytest.warns(pypto.PyptoWarning, match="runs over the edge") as caught:
            host(zeros(4, 16), zeros(4, 16), 2, config=config())
        assert "pl.load(x, [row, 0]" in Path(caught[0].filename).read_text().splitlines()[caught[0].lineno - 1]
        assert capsys.readouterr().out == "row: 2\n"
    with warnings.catch_warnings(), pytest.raises(pypto.PyptoWarning):
        warnings.simplefilter("error")
        host(zeros(4, 16), zeros(4, 16), 2, config=config())


def test_an_error_stops_a_rank_that_would_go_on_for_hours(config):
    @pl.jit
    def chip(x: pl.InOut[pl.Tensor], row: pl.Scalar[pl.INT32]):
        for _ in pl.range(1 << 40):
            with pl.at(level=CORE):
                pl.write(x, [row, 0], pl.read(x, [row, 0]) + 1.0)

    @pl.jit.host
    def host(x: pl.InOut[pl.Tensor], first: pl.Scalar[pl.INT32], second: pl.Scalar[pl.INT32]):
        chip(x[0], first, device=0)
        chip(x[1], second, device=1)

    for faulty, rows in enumerate([(9, 0), (0, 9)]):
        with pytest.raises(pypto.Error, match=rf"inside_a_job.py:\d+: on rank {faulty}: "):
            host(zeros(2, 4, 16), *rows, config=config(runtime="tensormap"))


@pl.program
class BesideASubWorker:
    @pl.function(type=pl.FunctionType.Orchestration)
    def add_one(self, x: pl.InOut[Rows]):
        with pl.at(level=CORE):
            x[:] = pl.add(x, 1.0)

    @pl.function(level=pl.Level.HOST, role=pl.Role.SubWorker)
    def meanwhile(other: Rows): ...

    @pl.function(level=pl.Level.HOST, role=pl.Role.Orchestrator)
    def main(self, x: pl.InOut[Rows], other: Rows):
        self.meanwhile(other)
        for _ in pl.range(3):
            self.add_one(x, device=1)


def beside(backend, callback):
    compiled = ir.compile(BesideASubWorker, backend=backend, distributed_config=DistributedConfig([0, 1]))
    return compiled.prepare(callbacks={"meanwhile": callback})


def test_other_ranks_get_their_dispatches_while_process_0_is_busy(backend):
    def await_all_three(args):
        deadline = time.monotonic() + 30
        while x[-1, -1] != 3:
            assert time.monotonic() < deadline
            time.sleep(0.001)

    x = zeros(4, 16)
    with beside(backend, await_all_three) as worker:
        worker(x, zeros(4, 16))
    assert_array_equal(x, 3)


def test_a_sub_worker_may_fail_and_may_call_another_program(backend, config):
    def callback(args):
        double(x, y, config=config())
        if args[0].any():
            raise KeyError("the user's own")

    x, y, counter = zeros(2, 4, 16) + 1, zeros(2, 4, 16), zeros(4, 16)
    with beside(backend, callback) as worker:
        with pytest.raises(KeyError, match="the user's own"):
            worker(zeros(4, 16), x[0])
        worker(counter, zeros(4, 16))
    assert_array_equal(y, 2)
    assert_array_equal(counter, 3)


def test_several_workers_at_once_from_several_threads(config, rand):
    def use(x):
        y = zeros(2, 1, 256)
        with compiled.prepare() as worker:
            resident = worker.alloc_stacked_tensor(x)
            for _ in range(5):
                worker(resident, y, 1)
        return y

    inputs = [rand(2, 4096, 256) for _ in range(3)]
    compiled = exchange.compile(inputs[0], zeros(2, 1, 256), 1, config=config())
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for x, y in zip(inputs, pool.map(use, inputs), strict=True):
            assert_array_equal(y, x[::-1, -1:])


def peak_growth(pids):
    """A function that gives the MiB by which each process's peak memory has passed what it holds now."""

    def mib(pid, field):
        return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024

    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # the peak starts anew
    before = [mib(pid, "VmRSS") for pid in pids]
    return lambda: [mib(pid, "VmHWM") - start for pid, start in zip(pids, before, strict=True)]


def test_a_resident_tensor_costs_its_size_in_its_own_process_alone(config):
    from mpi4py import MPI

    if MPI.COMM_WORLD.size != 2:
        pytest.skip("it looks for the one other process")
    launcher = os.getppid()
    (server,) = {*map(int, Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split())} - {os.getpid()}
    shard, x = np.arange(25 * MIB, dtype=np.int32), zeros(2, 4, 16)
    compiled = double.compile(x, x.copy(), config=config())
    compiled(x, x.copy())  # which frees what earlier tests have dropped
    growth = peak_growth([os.getpid(), server])
    for _ in range(2):  # a worker that is dropped unclosed lets go of its tensors too
        worker = compiled.prepare()
        tensor = worker.alloc_tensor(shard.shape, np.int32, init=shard, worker_id=1)
        last = np.zeros(MIB + 5, np.int32)
        worker.copy_from(last.ctypes.data, tensor.data_ptr + shard.nbytes - last.nbytes, last.nbytes, worker_id=1)
        assert np.array_equal(last, shard[-last.size :])
        del worker, tensor, last
        gc.collect()
    here, there = growth()
    assert here < 30
    assert 90 < there < 120


def test_a_rank_that_cannot_hold_a_tensor_says_so(config):
    x = zeros(2, 4, 16)
    with double.compile(x, x.copy(), config=config()).prepare() as worker:
        with pytest.raises(pypto.Error, match=r"in process \d \(on .*cannot hold"):
            worker.malloc(1 << 59, worker_id=1)
        worker(x, x.copy())


def test_an_op_or_a_pass_of_the_script_cannot_reach_another_process(config):
    @composite
    def doubled(x: Data) -> Value:
        return pl.mul(x, 2.0)

    @pl.jit
    def chip(x: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            x[:] = doubled(pl.neg(x))

    @pl.jit.host
    def host(x: pl.InOut[pl.Tensor]):
        chip(x, device=1)

    with pytest.raises(pypto.Error, match=r"the op `op\.doubled`, which no plugin has"):
        host(zeros(4, 16), config=config())
    mine = Pass("Mine", lambda program, target: program, Stage.OPTIMIZE)
    with pytest.raises(pypto.Error, match="the pass Mine, which no plugin has"):
        double(zeros(2, 4, 16), zeros(2, 4, 16), config=config(passes=[mine]))


def test_windows_that_shared_memory_cannot_hold_are_refused(backend, config):
    @pl.jit
    def chip(signal: Window):
        with pl.at(level=CORE):
            pld.tensor.barrier(signal)

    @pl.jit.host
    def host(size: pl.Scalar[pl.INT64]):
        memory = pld.alloc_window_buffer(size)
        for r in pl.range(2):
            chip(pld.window(memory, [2, 1], dtype=pl.INT32), device=r)

    if backend != "cpu":
        pytest.skip("it shares no windows")
    with host.compile(8, config=config()).prepare() as worker:
        with pytest.raises(pypto.Error, match=r"(?s)/dev/shm has less room.*PYPTO_MPI_SHARED_MEMORY=0"):
            worker(shutil.disk_usage("/dev/shm").total)
        worker(8)


if __name__ == "__main__":
    sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", __file__, *sys.argv[1:]]))
