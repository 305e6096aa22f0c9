"""What concerns a whole call: collectives, the host's tensors, the count of ranks, and the checker's options."""

import json

import numpy as np
import pytest

import pypto
import pypto.language as pl
import pypto.language.distributed as pld

from .hosts import CORE, ROWS, N, Rows, W, Window, arguments, hear, on_ranks, ranks, tell

SUM, MAX = pld.ReduceOp.Sum, pld.ReduceOp.Max


@pytest.mark.parametrize(
    ("what", "words"),
    [("op", "op=Max"), ("root", "root=1"), ("mode", "mode=ring"), ("dtype", "INT32"), ("size", "with 64 elements")],
)
def test_ranks_that_disagree_on_a_collective(run_checked, reported, faulty, what, words):
    @pl.jit
    def chip(data: Window, other: Window, signal: Window, is_odd: pl.INDEX):
        with pl.at(level=CORE):
            if what == "root":
                if is_odd == 1:
                    pld.tensor.broadcast(data, signal, root=1)
                else:
                    pld.tensor.broadcast(data, signal, root=0)
            elif is_odd == 1:
                pld.tensor.allreduce(other, signal, op=MAX if what == "op" else SUM, mode=mode)
            else:
                pld.tensor.allreduce(data, signal)

    mode = "ring" if what == "mode" else "mesh"
    shape, dtype = [2 if what == "size" else ROWS, W], pl.INT32 if what == "dtype" else pl.FP32

    @pl.jit.host
    def host(x: pl.Tensor):
        memory = pld.alloc_window_buffer([ROWS, W], dtype=pl.FP32)
        data, other = pld.window(memory, [ROWS, W], dtype=pl.FP32), pld.window(memory, shape, dtype=dtype)
        signal = pld.window(pld.alloc_window_buffer([4, N], dtype=pl.INT32), [4, N], dtype=pl.INT32)
        for r in pl.range(N):
            chip(data, other, signal, r % 2 if faulty else 1, device=r)

    if not faulty:
        assert run_checked(host, np.zeros(8, np.float32), **ranks()).check_warnings == ()
        return
    with reported("collective", "ranks 0 and 1 disagree", "test_calls.py", words):
        run_checked(host, np.zeros(8, np.float32), **ranks())


def test_a_second_allgather_can_overwrite_what_a_slow_rank_reads(judged, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            for _ in pl.range(2):
                pld.tensor.allgather(x, data, signal)  # <- here
                y[:] = data[:]  # <- here
                if not faulty:
                    pld.tensor.barrier(signal)

    judged(on_ranks(chip), arguments(), "race", "`data`", **ranks())


@pl.jit
def copy(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        y[:] = x[:]


def test_ranks_that_each_take_one_whole_output(run_checked, reported, faulty):
    @pl.jit
    def own_row(x: pl.Tensor, y: pl.Out[pl.Tensor], row: pl.INDEX):
        with pl.at(level=CORE):
            y[row : row + 1, :] = x[0:1, :]

    @pl.jit.host
    def host(x: pl.Tensor, y: Rows):
        for r in pl.range(N):
            own_row(x, y if faulty else y[r : r + 1], r if faulty else 0, device=r)  # <- here

    args = np.ones((1, W), np.float32), np.zeros((N, W), np.float32)
    if not faulty:
        assert run_checked(host, *args, **ranks()).check_warnings == ()
        return
    with reported("race", "ranks 0 and 1 both take it as an output", "the last one wins"):
        run_checked(host, *args, **ranks())


def test_an_output_that_only_a_root_writes_is_a_warning_and_one_that_none_does_an_error(run_checked, reported):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.Out[pl.Tensor], is_root: pl.INDEX):
        with pl.at(level=CORE):
            if is_root == 1:
                y[:] = x[:]

    @pl.jit.host
    def host(x: pl.Tensor, y: Rows, root: pl.INDEX):
        for r in pl.range(N):
            chip(x[r], y[r], 1 if r == root else 0, device=r)

    with pytest.warns(pypto.PyptoWarning, match="on rank 0: the output `y` was never written"):
        run_checked(host, *arguments(), 2, **ranks())
    with reported("unwritten-output", "on rank 0: the output `y` was never written"):
        run_checked(host, *arguments(), N, **ranks())


def test_a_dispatch_that_overwrites_what_another_rank_reads(judged, faulty):
    @pl.jit.host
    def host(x: pl.Tensor, y: Rows):
        copy(y[0], y[1], device=0)  # <- here
        copy(x[0] if faulty else y[1], y[0], device=1)  # <- here

    judged(host, arguments(), "race", "the host's tensor", "on rank 0", "on rank 1", **ranks(2))


def test_a_signal_from_the_reader_lets_a_dispatch_overwrite_its_input(judged, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            y[:] = x[:]
            if me == 0:
                tell(signal, 1, 0)
            elif not faulty:
                hear(signal, 0, 1)

    @pl.jit.host
    def host(x: pl.Tensor, y: Rows):
        data = pld.window(pld.alloc_window_buffer(64), [16], dtype=pl.FP32)
        signal = pld.window(pld.alloc_window_buffer(64), [1, 16], dtype=pl.INT32)
        chip(y[0], y[1], data, signal, 0, device=0)  # <- here
        chip(x[0], y[0], data, signal, 1, device=1)  # <- here

    judged(host, arguments(), "race", "earlier reads", **ranks(2))


@pytest.mark.parametrize("runtime", ["tensormap"])
def test_a_domain_of_more_ranks_than_the_chip_allows(warned, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            y[:] = data[:]

    count = 65 if faulty else 64
    warned(on_ranks(chip), arguments(count), "runtime-limit", "65 ranks", "allows 64", **ranks(count))


@pl.jit
def all_put_to_one(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
    with pl.at(level=CORE):
        pld.tensor.put(data, 0, x)


@pytest.mark.parametrize(("rule", "is_silenced"), [("race", True), ("race:data", True), ("race:signal", False)])
def test_a_race_across_ranks_can_be_silenced(run_checked, reported, rule, is_silenced):
    def run():
        return run_checked(on_ranks(all_put_to_one), *arguments(), check_ignore=[rule], **ranks())

    if is_silenced:
        assert len(run().tasks) == N
    else:
        with reported("race", "`data`"):
            run()


def test_each_rank_gets_a_trace_with_the_findings_of_all(run_checked, tmp_path):
    with pytest.raises(pypto.CheckError):
        run_checked(on_ranks(all_put_to_one), *arguments(), trace_dir=str(tmp_path), **ranks())
    for rank in range(N):
        assert "a race on the window" in (tmp_path / f"all_put_to_one_rank{rank}.html").read_text("utf-8")
        events = json.loads((tmp_path / f"all_put_to_one_rank{rank}.trace.json").read_text())["traceEvents"]
        assert [event["ph"] for event in events] == ["M", "X"]
