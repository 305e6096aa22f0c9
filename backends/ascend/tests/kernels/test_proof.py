"""The proof accepts what the backend makes, and rejects each way of breaking it."""

import attrs
import numpy as np
import pytest

import pypto.language as pl
from pypto.ops.chips import CHIPS
from pypto_machine import code, hazards
from pypto_machine.code import Flag, Instruction, Loop, MachineCodeError, PipeBarrier, Signal

CORE = pl.Level.CORE_GROUP


@pl.jit
def streaming(x: pl.Tensor, w: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        for i in pl.pipeline(0, 64, 8, stage=2):
            y[i : i + 8, :] = pl.add(pl.exp(x[i : i + 8, :]), w[i : i + 8, :])
    return y


@pl.jit
def branching(x: pl.Tensor, w: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        total = x[0:8, :]
        for i in pl.range(8, 64, 8):
            if pl.read(total, [0, 0]) > 0.0:
                total = pl.add(total, w[i : i + 8, :])
            else:
                y[i : i + 8, :] = total
        y[0:8, :] = total
    return y


@pl.jit
def mixed(x: pl.Tensor, w: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        for i in pl.range(0, 64, 16):
            acc = pl.matmul(pl.relu(x[i : i + 16, 0:16]), w[0:16, :])
            for k in pl.pipeline(16, 64, 16, stage=2):
                acc = pl.matmul_acc(acc, x[i : i + 16, k : k + 16], w[k : k + 16, :])
            y[i : i + 16, :] = pl.exp(acc)
    return y


ARGS = [np.zeros((64, 64), np.float32) for _ in range(3)]
PROGRAMS = pytest.mark.parametrize("program", [streaming, branching, mixed], ids=["streaming", "branching", "mixed"])


def statements(kernel, kind):
    return [s for s in code.walk((*kernel.cube, *kernel.vector)) if isinstance(s, kind)]


def edited(kernel, changes):
    """`changes` maps a statement to the statements that replace it."""

    def block(body):
        return tuple(new for s in body for new in (changes[s] if s in changes else [code.with_bodies(s, block)]))

    return attrs.evolve(kernel, cube=block(kernel.cube), vector=block(kernel.vector))


@PROGRAMS
def test_no_flag_can_be_deleted(machine_code, chip, program):
    kernel = machine_code(program, *ARGS)
    flags = statements(kernel, Flag)
    assert len(flags) >= 10
    for flag in flags:
        with pytest.raises(MachineCodeError):
            hazards.check(edited(kernel, {flag: []}), CHIPS[chip])


@PROGRAMS
def test_flags_that_still_pair_up_must_order_the_hazards(machine_code, chip, program):
    kernel = machine_code(program, *ARGS)
    forward = {("MTE2", "V"), ("V", "MTE3"), ("MTE2", "MTE1"), ("MTE1", "M"), ("M", "FIX"), ("V", "S")}
    routes = {(flag.source, flag.target) for flag in statements(kernel, Flag)} & forward
    assert len(routes) >= 2
    for route in routes:
        without = {flag: [] for flag in statements(kernel, Flag) if (flag.source, flag.target) == route}
        with pytest.raises(MachineCodeError, match="may start before"):
            hazards.check(edited(kernel, without), CHIPS[chip])


def test_a_hazard_between_iterations_is_found(machine_code, chip):
    kernel = machine_code(streaming, *ARGS)
    backward = {flag: [] for flag in statements(kernel, Flag) if flag.target == "MTE2"}
    with pytest.raises(MachineCodeError, match="TLOAD on MTE2 may start before"):
        hazards.check(edited(kernel, backward), CHIPS[chip])


def test_only_a2a3_needs_barriers_within_the_vector_pipe(machine_code, chip):
    @pl.jit
    def entry(x: pl.Tensor, w: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.sqrt(pl.exp(x[:, :]))
        return y

    kernel = machine_code(entry, *ARGS)
    barriers = statements(kernel, PipeBarrier)
    assert [barrier.pipe for barrier in barriers] == (["V"] if chip == "a2a3" else [])
    with pytest.raises(MachineCodeError, match="TSQRT on V may start before TEXP"):
        hazards.check(edited(kernel, dict.fromkeys(barriers, ())), CHIPS["a2a3"])


def test_a_slot_is_used_only_after_its_signal(machine_code, chip):
    kernel = machine_code(mixed, *ARGS)
    waits = [s for loop in statements(kernel, Loop) for s in loop.body if isinstance(s, Signal) and not s.pipe]
    assert len(waits) == 8  # two iterations are interleaved
    for wait in waits:
        with pytest.raises(MachineCodeError, match="the other core may own"):
            hazards.check(edited(kernel, {wait: []}), CHIPS[chip])


def test_a_pipelined_load_waits_only_for_its_own_buffer(machine_code):
    (loop,) = statements(machine_code(streaming, *ARGS), Loop)
    loads = [n for n, s in enumerate(loop.body) if isinstance(s, Instruction) and s.name == "TLOAD"]
    assert len({loop.body[n].target.buffer.address for n in loads}) == len(loads) == 4
    # Every flag that a load waits for was set in the round before, so it is not held up by this round's work.
    set_so_far = set()
    for flag in (s for s in loop.body if isinstance(s, Flag) and s.target == "MTE2"):
        if flag.action == "set":
            set_so_far.add((flag.source, flag.event))
        else:
            assert (flag.source, flag.event) not in set_so_far
    assert set_so_far


def test_more_open_hazards_than_event_ids(on_chip, machine_code, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            for i in pl.pipeline(24, stage=12):
                y[i : i + 1, :] = pl.neg(x[i : i + 1, :])
        return y

    x, y = whole(24, 16), whole(24, 16)
    assert {flag.event for flag in statements(machine_code(entry, x, y), Flag)} == set(range(8))
    on_chip(entry, x, y)
    np.testing.assert_array_equal(y, -x)
