"""What lets pipes and cores work at the same time: addresses, stores that need no order, and skewed loops."""

import random

import attrs
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto.ops.chips import CHIPS
from pypto_backend_ascend.kernels.planned import Runner
from pypto_core import Launch, Task
from pypto_machine import verifier
from pypto_machine.code import Flag, Loop, MachineCodeError, PipeBarrier, Signal, walk

CORE = pl.Level.CORE_GROUP


def statements(code, kind):
    return [statement for statement in walk(code) if isinstance(statement, kind)]


def test_a_load_does_not_wait_for_bytes_while_others_are_free(machine_code, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[0:2, :] = pl.exp(x[0:2, :])
            y[2:4, :] = pl.neg(x[2:4, :])
        return y

    kernel = machine_code(entry, whole(4, 64), whole(4, 64))
    assert {flag.target for flag in statements(kernel.vector, Flag)} == {"V", "MTE3"}


def test_the_pipes_do_not_drain_between_the_runs_of_an_inner_loop(on_chip, machine_code, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            for i in pl.range(3):
                for j in pl.pipeline(0, 64, 16, stage=2):
                    y[i : i + 1, j : j + 16] = pl.neg(x[i : i + 1, j : j + 16])
        return y

    x, y = whole(3, 64), whole(3, 64)
    on_chip(entry, x, y)
    assert_array_equal(y, -x)
    outer, _ = statements(machine_code(entry, x, y).vector, Loop)
    assert not any(isinstance(statement, Flag | PipeBarrier) for statement in outer.body)


def storing(steps, second):
    """Two stores of 2 by 8 in each of 3 by 2 iterations. `steps` says how each loop moves them along each axis."""
    (down, right), (inner_down, inner_right) = steps
    lower, further = second

    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            for i in pl.range(3):
                for j in pl.range(2):
                    row, col = 24 + i * down + j * inner_down, 64 + i * right + j * inner_right
                    y[row : row + 2, col : col + 8] = pl.add(x[:, :], pl.cast(i * 2 + j, pl.FP32))
                    y[row + lower : row + lower + 2, col + further : col + further + 8] = x[:, :]
        return y

    return entry


def test_stores_are_left_unordered_only_if_none_overlap(machine_code, whole):
    draw, outcomes = random.Random(2), set()
    for _ in range(40):
        moves = [(0, 0), (1, 0), (2, 0), (-2, 0), (4, 0), (-6, 0), (0, 4), (0, 8), (0, -16), (0, 24), (2, 8)]
        *steps, second = draw.choices(moves, k=3)
        hits = np.zeros((48, 256), int)
        for i, j, n in np.ndindex(3, 2, 2):
            row, col = np.array([24, 64]) + np.dot([i, j, n], [*steps, second])
            hits[row : row + 2, col : col + 8] += 1
        kernel = machine_code(storing(steps, second), whole(2, 8), whole(48, 256))
        is_unordered = kernel.tensors[1].is_written_once
        assert hits.max() == 1 or not is_unordered
        assert not is_unordered or "MTE3" not in [barrier.pipe for barrier in statements(kernel.vector, PipeBarrier)]
        outcomes.add(is_unordered)
    assert outcomes == {False, True}


def test_a_false_claim_that_stores_are_disjoint_is_found(machine_code, chip, whole):
    x, y = whole(2, 8), whole(48, 256)
    kernel = machine_code(storing([(4, 0), (1, 0)], (0, 8)), x, y)

    def claiming(n):
        tensors = [attrs.evolve(tensor, is_written_once=m == n) for m, tensor in enumerate(kernel.tensors)]
        return attrs.evolve(kernel, tensors=tuple(tensors))

    with pytest.raises(MachineCodeError, match="TLOAD uses memory that is said to be written once"):
        verifier.verify(claiming(0), CHIPS[chip])
    with pytest.raises(MachineCodeError, match="two stores into `y` overlap"):
        Runner(claiming(1), CHIPS[chip]).run(Task(Launch(kernel.name, None, (), ()), None, [x, y], [], 1))


@pl.jit
def attending(q: pl.Tensor, k: pl.Tensor, count: pl.Scalar[pl.INDEX], y: pl.Out[pl.Tensor]):
    """The shape of an online softmax, in whole numbers."""
    with pl.at(level=CORE):
        top = pl.reshape(pl.full([1, 16], pl.FP32, 0.0), [16, 1])
        total = pl.full([16, 16], pl.FP32, 0.0)
        for j in pl.range(count):
            keys = k[j * 32 : j * 32 + 32, :]
            scores = pl.matmul(q[:, :], keys, b_trans=True)
            new_top = pl.maximum(top, pl.row_max(scores))
            weights = pl.row_expand_sub(scores, new_top)
            total = pl.add(
                pl.row_expand_add(total, pl.sub(top, new_top)), pl.matmul(weights, k[j * 32 : j * 32 + 32, :])
            )
            top = new_top
        y[:, :] = total
    return y


def signals_of_a_loop(code):
    loop = next(loop for loop in statements(code, Loop) if statements(loop.body, Signal))
    return ["send" if s.pipe else "receive" for s in statements(loop.body, Signal) if s.about == "ready"]


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_the_cube_starts_an_iteration_before_the_last_has_come_back(on_chip, machine_code, whole, count):
    q, k, y = whole(16, 16), whole(160, 16), whole(16, 16)
    on_chip(attending, q, k, count, y)
    top, total = np.zeros((16, 1)), np.zeros((16, 16))
    for keys in k.reshape(5, 32, 16)[:count]:
        new_top = np.maximum(top, (q @ keys.T).max(axis=1, keepdims=True))
        top, total = new_top, total + (top - new_top) + (q @ keys.T - new_top) @ keys
    assert_array_equal(y, total)
    kernel = machine_code(attending, q, k, pl.RUNTIME, y)
    assert signals_of_a_loop(kernel.cube) == ["send", "send", "receive", "send", "receive", "send"]
    assert signals_of_a_loop(kernel.vector) == ["receive", "send", "receive", "send", "receive", "receive"]


@pytest.mark.parametrize("through_memory", [False, True])
def test_iterations_that_need_each_others_results_keep_their_order(on_chip, machine_code, whole, through_memory):
    @pl.jit
    def entry(w: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            state = pl.neg(y[:, :])
            for _ in pl.range(4):
                if through_memory:
                    state = pl.neg(y[:, :])
                state = pl.minimum(pl.abs(pl.matmul(state, w[:, :])), 9.0)
                y[:, :] = state
        return y

    w, y = whole(16, 16, top=1), whole(16, 16, top=1)
    expected = y
    for _ in range(4):
        expected = np.minimum(abs(expected @ w), 9)
    on_chip(entry, w, y)
    assert_array_equal(y, expected)
    assert signals_of_a_loop(machine_code(entry, w, y).cube) == ["receive", "send"]
