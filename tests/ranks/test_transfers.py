"""Remote accesses and signals, and the order in which a rank's tasks may run."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
import pypto.language.distributed as pld

CORE = pl.Level.CORE_GROUP
N, ROWS, W = 3, 8, 64
Window = pl.InOut[pld.DistributedTensor]


def on_three_ranks(chip, shape=(ROWS, W)):
    """Gives `chip` its part of x and y, a window, a signal of 16 cells, and its two neighbours."""

    @pl.jit.host
    def host(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        data = pld.window(pld.alloc_window_buffer(shape, dtype=x.dtype), shape, dtype=x.dtype)
        signal = pld.window(pld.alloc_window_buffer(64), [16], dtype=pl.INT32)
        for r in pl.range(N):
            chip(x[r], y[r], data, signal, (r + N - 1) % N, (r + 1) % N, device=r)

    return host


def test_boxes_of_run_time_size_are_put_and_got(launch, rand):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, left: pl.INDEX, right: pl.INDEX):
        with pl.at(level=CORE):
            pld.tensor.put(data, right, x, [1, 3], [2, 0], [5 + right, 4500], chunk_rows=1)
            pld.tensor.barrier(signal)
            pld.tensor.get(y, left, data, [0, 7], [1, 3], [5 + left, 4500], chunk_rows=1)

    x, y = rand(N, 10, 4600), np.zeros((N, 10, 4600), np.float32)
    launch(on_three_ranks(chip, (10, 4600)), x, y, ranks=N)
    expected = np.zeros_like(y)
    for r in range(N):
        rows = 5 + (r - 1) % N
        expected[r, :rows, 7:4507] = x[r - 2, 2 : 2 + rows, :4500]
    assert_array_equal(y, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.int8])
def test_the_atomic_adds_of_all_ranks_and_blocks_count(launch_once, dtype):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, left: pl.INDEX, right: pl.INDEX):
        for block in pl.spmd(ROWS):
            pld.remote_store(x[block : block + 1, :], data, 0, [0, 0], atomic=pld.AtomicType.Add)
            for peer in pl.range(N):
                pld.system.notify(signal, peer, [0], 1, op=pld.NotifyOp.AtomicAdd)
        with pl.at(level=CORE):
            pld.system.wait(signal, [0], N * ROWS, cmp=pld.WaitCmp.Eq)
            y[0:1, :] = pld.remote_load(data, 0, [0, 0], [1, W])

    x = np.random.default_rng(1).integers(-4, 5, (N, ROWS, W)).astype(dtype)
    y = np.zeros_like(x)
    launch_once(on_three_ranks(chip), x, y, ranks=N)
    assert_array_equal(y[:, 0], [x.sum((0, 1))] * N)


def test_only_the_valid_part_moves(launch, rand):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, left: pl.INDEX, right: pl.INDEX):
        with pl.at(level=CORE):
            pld.remote_store(pl.load(x, [0, 0], [ROWS, W], valid_shape=[3, 20]), data, right, [1, 8])
            pld.tensor.barrier(signal)
            pl.store(pld.remote_load(data, right, [0, 0], [ROWS, W], valid_shape=[3, 40]), [0, 0], y)

    x, y = rand(N, ROWS, W), np.ones((N, ROWS, W), np.float32)
    launch(on_three_ranks(chip), x, y, ranks=N)
    expected = np.ones_like(y)
    expected[:, :3, :40] = 0
    expected[:, 1:3, 8:28] = x[:, :2, :20]
    assert_array_equal(y, expected)


def test_a_block_may_wait_for_what_a_later_block_of_its_peer_sends(launch, rand):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, left: pl.INDEX, right: pl.INDEX):
        for block in pl.spmd(2):
            if block == 0:
                pld.system.wait(signal, [0], -5, cmp=pld.WaitCmp.Eq)
                y[:, :] = data[:, :]
            else:
                pld.tensor.put(data, right, x)
                pld.system.notify(signal, right, [0], -5, op=pld.NotifyOp.Set)

    x, y = rand(N, ROWS, W), np.zeros((N, ROWS, W), np.float32)
    launch(on_three_ranks(chip), x, y, ranks=N)
    assert_array_equal(y, np.roll(x, 1, axis=0))


def test_both_lanes_notify_before_either_waits(launch_once, rand):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, left: pl.INDEX, right: pl.INDEX):
        with pl.at(level=CORE):
            for lane in pl.split_aiv(2, mode=pl.SplitMode.NONE):
                for turn in pl.range(ROWS // 2):
                    row = 2 * turn + lane
                    pld.remote_store(x[row : row + 1, :], data, right, [row, 0])
                    pld.system.notify(signal, right, [turn], 1, op=pld.NotifyOp.AtomicAdd)
                    pld.system.wait(signal, [turn], 2, cmp=pld.WaitCmp.Ge)
                    y[row : row + 1, :] = data[row : row + 1, :]

    x, y = rand(N, ROWS, W), np.zeros((N, ROWS, W), np.float32)
    launch_once(on_three_ranks(chip), x, y, ranks=N)
    assert_array_equal(y, np.roll(x, 1, axis=0))


def test_a_send_overtakes_a_wait_and_all_that_depends_on_it(launch, rand):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, left: pl.INDEX, right: pl.INDEX):
        with pl.manual_scope():
            with pl.at(level=CORE) as came:
                pld.system.wait(signal, [0], 1, cmp=pld.WaitCmp.Ge)
            joined = pl.system.task_dummy(deps=[came])
            with pl.at(level=CORE, deps=[joined]) as copied:
                y[:, :] = data[:, :]
            with pl.at(level=CORE, deps=[copied]):
                y[:, :] = y[:, :] + x[:, :]
            with pl.at(level=CORE):
                pld.tensor.put(data, right, x)
                pld.system.notify(signal, right, [0], 1, op=pld.NotifyOp.AtomicAdd)

    x, y = rand(N, ROWS, W), np.zeros((N, ROWS, W), np.float32)
    launch(on_three_ranks(chip), x, y, ranks=N)
    assert_array_equal(y, np.roll(x, 1, axis=0) + x)


def test_orchestration_reads_what_a_waiting_task_writes(launch_once):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, left: pl.INDEX, right: pl.INDEX):
        count = pl.create_tensor([1], pl.INT32)
        with pl.at(level=CORE):
            pld.system.notify(signal, right, [0], right + 1, op=pld.NotifyOp.AtomicAdd)
        with pl.at(level=CORE):
            pld.system.wait(signal, [0], 1, cmp=pld.WaitCmp.Ge)
            count[0] = signal[0]
        for row in pl.range(count[0]):
            with pl.at(level=CORE):
                y[row : row + 1, :] = x[row : row + 1, :]

    x, y = np.ones((N, ROWS, W), np.float32), np.zeros((N, ROWS, W), np.float32)
    launch_once(on_three_ranks(chip), x, y, ranks=N)
    assert_array_equal(y.sum((1, 2)), [W, 2 * W, 3 * W])


def test_a_send_that_an_edge_puts_after_the_wait_is_a_deadlock(launch, rand, rejected):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, left: pl.INDEX, right: pl.INDEX):
        with pl.manual_scope():
            if right != 0:
                with pl.at(level=CORE) as came:
                    pld.system.wait(signal, [3], 2, cmp=pld.WaitCmp.Ge)  # <- here
                with pl.at(level=CORE, deps=[came]):
                    pld.system.notify(signal, 1 - left % 2, [3], 2, op=pld.NotifyOp.AtomicAdd)
            else:
                with pl.at(level=CORE):
                    pld.system.notify(signal, 0, [3], 1, op=pld.NotifyOp.AtomicAdd)

    words = ("ranks 0 and 1 wait", "rank 0: the signal `signal`[3] is 1, and must reach 2", "is 0", "rank 2 has ended")
    with rejected("[deadlock]", *words):
        launch(on_three_ranks(chip), rand(N, ROWS, W), rand(N, ROWS, W), ranks=N)


def test_a_fault_names_its_rank_and_the_program_runs_again(config_of, rand, rejected):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, left: pl.INDEX, right: pl.INDEX):
        with pl.at(level=CORE):
            pld.tensor.put(data, pl.cast(x[0, 0], pl.INDEX), x)  # <- here
            pld.tensor.barrier(signal)
            y[:, :] = data[:, :]

    host, x, y = on_three_ranks(chip), np.zeros((N, ROWS, W), np.int32), np.zeros((N, ROWS, W), np.int32)
    x[:, 0, 0] = 1, -1, 0
    with rejected("on rank 1", "peer -1 is out of bounds", "0 to 2"):
        host(x, y, config=config_of(N))
    x[:, 0, 0] = 1, 2, 0
    host(x, y, config=config_of(N))
    assert y[:, 0, 0].tolist() == [0, 1, 2]


def test_the_remote_side_must_be_a_window(launch_once, rand, rejected):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, left: pl.INDEX, right: pl.INDEX):
        with pl.at(level=CORE):
            pld.tensor.put(y, right, x)  # <- here

    with rejected("`y` is no window"):
        launch_once(on_three_ranks(chip), rand(N, ROWS, W), rand(N, ROWS, W), ranks=N)


def test_nothing_may_touch_memory_after_a_deferred_wait(on_sim, rand, rejected):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, left: pl.INDEX, right: pl.INDEX):
        with pl.at(level=CORE):
            pld.system.defer_wait(signal, [0], 1, cmp=pld.WaitCmp.Ge)  # <- here
            y[:, :] = data[:, :]  # <- here

    with rejected("after a deferred wait", "deps="):
        on_three_ranks(chip).compile(rand(N, ROWS, W), rand(N, ROWS, W), config=on_sim(N))
