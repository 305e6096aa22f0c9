"""Accesses to windows, and what orders them: needed notifies, edges, barriers and the order of dispatches."""

import numpy as np
import pytest

import pypto
import pypto.language as pl
import pypto.language.distributed as pld

from .hosts import CORE, ROWS, N, Rows, W, Window, arguments, hear, on_ranks, ranks, tell


def test_a_window_that_is_written_again_before_it_has_been_read(judged, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            for turn in pl.range(2):
                pld.tensor.put(data, (me + 1) % N, x)  # <- here
                tell(signal, (me + 1) % N, 0)
                hear(signal, 0, turn + 1)
                y[:] = data[:]  # <- here
                if not faulty:
                    tell(signal, (me + N - 1) % N, 1)
                    hear(signal, 1, turn + 1)

    judged(on_ranks(chip), arguments(), "race", "window `data`[0:8, 0:32] of rank", "on rank 2", **ranks())


@pytest.mark.parametrize("reader", range(N))
def test_a_wait_that_either_of_two_ranks_can_pass(judged, faulty, reader):
    """Ranks run in turn, so the other notify comes before the wait for one reader, and after it for another."""

    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            if me == reader:
                hear(signal, 0, 1 if faulty else 2)
                y[:] = data[:]  # <- here
                tell(signal, (reader + 2) % N, 2)
            elif me == (reader + 1) % N:
                pld.tensor.put(data, reader, x)  # <- here
                tell(signal, reader, 0)
            else:
                tell(signal, reader, 0)

    judged(on_ranks(chip), arguments(), "race", f"of rank {reader}", **ranks())


def test_a_notify_speaks_for_its_own_block_alone(judged, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        for block in pl.spmd(ROWS):
            pld.remote_store(x[block : block + 1, :], data, (me + 1) % N, [block, 0])  # <- here
            tell(signal, (me + 1) % N, 0)
        with pl.at(level=CORE):
            hear(signal, 0, ROWS - 1 if faulty else ROWS)
            y[:] = data[:]  # <- here

    judged(on_ranks(chip), arguments(), "race", "block", **ranks())


def test_a_barrier_lets_one_block_speak_for_all(judged, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        for block in pl.spmd(ROWS):
            pld.remote_store(x[block : block + 1, :], data, (me + 1) % N, [block, 0])  # <- here
            if not faulty:
                pl.system.syncall(core_type="aiv_only")
            if block == ROWS - 1:
                tell(signal, (me + 1) % N, 0)
        with pl.at(level=CORE):
            hear(signal, 0, 1)
            y[:] = data[:]  # <- here

    judged(on_ranks(chip), arguments(), "race", **ranks())


def test_a_notify_speaks_for_its_own_lane_alone(judged, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            for lane in pl.split_aiv(2, mode=pl.SplitMode.NONE):
                pld.remote_store(x[lane : lane + 1, :], data, (me + 1) % N, [lane, 0])  # <- here
                tell(signal, (me + 1) % N, 0)
        with pl.at(level=CORE):
            hear(signal, 0, 1 if faulty else 2)
            y[:] = data[:]  # <- here

    judged(on_ranks(chip), arguments(), "race", "lane", **ranks())


@pytest.mark.parametrize("side", ["sender", "receiver"])
def test_edges_carry_the_order_to_and_from_tasks_without_signals(judged, faulty, side):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.manual_scope():
            with pl.at(level=CORE) as sent:
                pld.tensor.put(data, (me + 1) % N, x)  # <- here
            joined = pl.system.task_dummy(deps=[] if faulty and side == "sender" else [sent])
            with pl.at(level=CORE, deps=[joined]):
                tell(signal, (me + 1) % N, 0)
            with pl.at(level=CORE) as came:
                hear(signal, 0, 1)
            with pl.at(level=CORE, deps=[] if faulty and side == "receiver" else [came]) as between:
                y[0:1, :] = x[0:1, :]
            with pl.at(level=CORE, deps=[between]):
                y[:] = data[:]  # <- here

    judged(on_ranks(chip), arguments(), "race", **ranks())


def test_a_signal_orders_a_ranks_own_tasks_too(judged, faulty):
    """The reader is submitted first, so the two take turns."""

    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        scratch = pl.create_tensor([ROWS, W], dtype=pl.FP32)
        with pl.manual_scope():
            with pl.at(level=CORE):
                hear(signal, 0, 1)
                y[:] = scratch[:]  # <- here
            with pl.at(level=CORE):
                if faulty:
                    tell(signal, me, 0)
                scratch[:] = x[:]  # <- here
                if not faulty:
                    tell(signal, me, 0)

    judged(on_ranks(chip), arguments(), "race", "on rank 0: a race on `scratch`", **ranks())


def test_dispatches_hand_on_what_they_know(judged, faulty):
    """A rank's own order, and then a host tensor, lead from the write to the read."""

    @pl.jit
    def send(x: pl.Tensor, data: Window):
        with pl.at(level=CORE):
            pld.tensor.put(data, 1, x)  # <- here

    @pl.jit
    def copy(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:] = x[:]

    @pl.jit
    def receive(x: pl.Tensor, y: pl.Out[pl.Tensor], data: Window):
        with pl.at(level=CORE):
            y[:] = x[:] + data[:]  # <- here

    @pl.jit.host
    def host(x: pl.Tensor, y: Rows):
        data = pld.window(pld.alloc_window_buffer([ROWS, W], dtype=pl.FP32), [ROWS, W], dtype=pl.FP32)
        send(x[0], data, device=0)
        copy(x[0], y[0], device=0)
        receive(x[1] if faulty else y[0], y[1], data, device=1)

    judged(host, arguments(), "race", "on rank 0", "on rank 1", **ranks(2))


@pytest.mark.parametrize("runtime", ["tensormap"])
def test_orchestration_reads_a_window(judged, faulty):
    """It waits for the task that has waited only if that task writes the window."""

    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            pld.remote_store(x[0:1, :], data, (me + 1) % N, [0, 0])  # <- here
            tell(signal, (me + 1) % N, 0)
            if not faulty:
                hear(signal, 0, 1)
        factor = pl.read(data, [0, 0])  # <- here
        with pl.at(level=CORE):
            y[0:1, :] = data[1:2, :] + factor

    judged(on_ranks(chip), arguments(), "race", "orchestration reads", **ranks())


@pytest.mark.parametrize("runtime", ["tensormap"])
def test_what_orchestration_has_waited_for_comes_before_later_tasks(judged, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            pld.tensor.put(data, (me + 1) % N, x)  # <- here
            tell(signal, (me + 1) % N, 0)
        flag = pl.create_tensor([1, W], dtype=pl.FP32)
        with pl.at(level=CORE):
            hear(signal, 0, 1)
            flag[:] = x[0:1, :]
        factor = pl.read(x if faulty else flag, [0, 0])
        with pl.at(level=CORE):
            y[:] = data[:] * factor  # <- here

    judged(on_ranks(chip), arguments(), "race", **ranks())


def test_garbage_keeps_its_origin_through_a_window(judged, faulty):
    """The rows that nobody puts are sound zeros."""

    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        scratch = pl.create_tensor([1, W], dtype=pl.FP32)  # <- here
        with pl.at(level=CORE):
            if me == 0:
                pld.remote_store(scratch[:] if faulty else x[0:1, :], data, 1, [2, 0])
                tell(signal, 1, 0)
            if me == 1:
                hear(signal, 0, 1)
                y[:] = data[:]  # <- here

    judged(on_ranks(chip), arguments(), "uninitialized", "on rank 1", "`scratch`", "`y`[2:3, 0:32]", **ranks())


def test_a_remote_box_that_runs_over_the_edge(judged, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            if me == 2:
                pld.remote_store(x[0:4, :], data, 0, [me + (3 if faulty else 2), 0])  # <- here

    judged(on_ranks(chip), arguments(), "out-of-bounds", "on rank 2", "`data`[5:9, 0:32]", **ranks())


def test_a_window_on_one_chip_is_refused_as_without_the_checker(run_checked, rejected):
    @pl.jit
    def alone(signal: Rows):
        with pl.at(level=CORE):
            pld.system.notify(signal, 0, [0], 1, op=pld.NotifyOp.Set)  # <- here

    with rejected("no window") as caught:
        run_checked(alone, np.zeros(16, np.int32))
    assert not isinstance(caught.value, pypto.CheckError)
