"""Native runs under threads, fork and Ctrl-C."""

import os
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pypto.language as pl
from pypto.runtime import RunConfig


@pl.jit
def accumulate(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
    for _step in pl.range(20):
        doubled = pl.create_tensor([256, 256], dtype=pl.FP32)
        for i in pl.spmd(16):
            doubled[i * 16 : i * 16 + 16, :] = pl.mul(x[i * 16 : i * 16 + 16, :], 2.0)
        for j in pl.parallel(0, 256, 32):
            with pl.at(level=pl.Level.CORE_GROUP):
                y[:, j : j + 32] = pl.add(y[:, j : j + 32], doubled[:, j : j + 32])
    return y


@pl.jit
def spin_in_kernels(flag: pl.Tensor, started: pl.Out[pl.Tensor]):
    for i in pl.spmd(4):
        pl.write(started, [i], 1)
        turns = 0
        while pl.read(flag, [0]) == 0:
            turns = turns + 1
        pl.write(started, [i], 2)
    return started


@pl.jit
def spin_in_orchestration(flag: pl.Tensor, started: pl.Out[pl.Tensor]):
    pl.write(started, [0], 1)
    turns = 0
    while pl.read(flag, [0]) == 0:
        turns = turns + 1
    pl.write(started, [0], 2)
    return started


@pytest.fixture
def config(runtime):
    return RunConfig(backend="cpu", runtime=runtime)


def is_right(config, number):
    x, y = np.full((256, 256), number, np.float32), np.ones((256, 256), np.float32)
    accumulate(x, y, config=config)
    return bool((y == 1 + 40 * number).all())


def test_calls_from_many_threads(config):
    assert is_right(config, 0)
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda number: is_right(config, number), range(60)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_call_after_fork(config):
    assert is_right(config, 1)
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            os._exit(0 if is_right(config, 2) else 1)
        finally:
            os._exit(2)
    assert is_right(config, 3)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("program", [spin_in_kernels, spin_in_orchestration])
def test_ctrl_c_stops_a_run_and_the_next_one_works(config, program):
    flag, started = np.zeros(1, np.int32), np.zeros(4, np.int32)
    compiled = program.compile(flag, started, config=config)

    def press_once_it_runs():  # it could never see that if the run held the GIL
        while not started.any():
            os.sched_yield()
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press_once_it_runs, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        compiled(flag, started, config=config)
    assert started.max() == 1
    compiled(np.ones(1, np.int32), started, config=config)
    assert started[0] == 2


def test_calls_keep_nothing(config):
    flag, started = np.ones(1, np.int32), np.zeros(4, np.int32)
    compiled = spin_in_kernels.compile(flag, started, config=config)
    compiled.run(flag, started, config=config)
    references = sys.getrefcount(started)
    tracemalloc.start()
    for _ in range(2000):
        compiled.run(flag, started, config=config)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 2000 * 16
    assert sys.getrefcount(started) == references
