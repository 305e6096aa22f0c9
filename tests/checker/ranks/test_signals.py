"""Signals that are reused, reset, set or compared for equality."""

import pytest

import pypto
import pypto.language as pl
import pypto.language.distributed as pld
from pypto.runtime import RunConfig

from .hosts import ADD, CORE, EQ, GE, SET, N, Rows, Window, arguments, hear, on_ranks, ranks, tell


def test_a_threshold_that_does_not_grow(warned, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            for turn in pl.range(2):
                pld.system.notify(signal, (me + 1) % N, [0, 0], 1, op=ADD)  # <- here
                pld.system.wait(signal, [0, 0], 1 if faulty else turn + 1, cmp=GE)  # <- here

    warned(on_ranks(chip), arguments(), "stale-signal", "without a reset", "`signal`[0, 0]", **ranks())


def test_two_tasks_may_wait_for_the_same_notify(run_checked):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE) as first:
            tell(signal, (me + 1) % N, 0)
            hear(signal, 0, 1)
        with pl.at(level=CORE, deps=[first]):
            hear(signal, 0, 1)
            tell(signal, (me + 1) % N, 0)
            hear(signal, 0, 2)

    assert run_checked(on_ranks(chip), *arguments(), **ranks()).check_warnings == ()


def test_a_count_that_an_earlier_call_has_left(faulty, rejected):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            tell(signal, (me + 1) % N, 0)
            pld.system.wait(signal, [0, 0], 1, cmp=GE)  # <- here
            if not faulty:
                pl.write(signal, [0, 0], pl.cast(0, pl.INT32))

    args = arguments()
    compiled = on_ranks(chip).compile(*args, config=RunConfig(check=True, **ranks()))
    with compiled.prepare(persistent=True, reset_persistent_windows=False) as worker:
        worker(*args)
        if not faulty:
            worker(*args)
            return
        with pytest.warns(pypto.PyptoWarning) as caught:
            worker(*args)
    with rejected("stale-signal", "an earlier call has left", "at 1"):
        raise pypto.Error(str(caught[0].message))


def test_a_clear_that_a_notify_can_overtake(judged, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            for _ in pl.range(2):
                pld.system.notify(signal, (me + 1) % N, [0, 0], 1, op=ADD)  # <- here
            hear(signal, 0, 1 if faulty else 2)
            pl.write(signal, [0, 0], pl.cast(0, pl.INT32))  # <- here

    judged(on_ranks(chip), arguments(), "race", "notifies", "clear a signal only after", **ranks())


def test_a_set_and_an_add_to_one_cell(judged, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            if me == 1:
                pld.system.notify(signal, 0, [0, 0], 5, op=SET if faulty else ADD)  # <- here
            if me == 2:
                pld.system.notify(signal, 0, [0, 0], 1, op=ADD)  # <- here

    judged(on_ranks(chip), arguments(), "race", "`signal`[0, 0] of rank 0", "sets it to 5", "adds 1", **ranks())


def test_sets_of_two_ranks_in_one_cache_line(warned, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            pld.system.notify(signal, 0, [0, me] if faulty else [me, 0], 1, op=SET)  # <- here

    warned(on_ranks(chip), arguments(), "cache-line", "64-byte", "on rank 0", "on rank 1", **ranks())


def test_a_value_that_a_fast_peer_can_skip(judged, faulty):
    """In this run the wait sees its value, since the sender has to wait for a third rank."""

    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            if me == 0:
                tell(signal, 1, 0)
                hear(signal, 1, 1)
                pld.system.notify(signal, 1, [0, 0], 1, op=ADD)  # <- here
            elif me == 1:
                pld.system.wait(signal, [0, 0], 1, cmp=EQ if faulty else GE)  # <- here
            else:
                tell(signal, 0, 1)

    judged(on_ranks(chip), arguments(), "deadlock", "can miss its value", "WaitCmp.Ge", **ranks())


def test_a_reset_that_can_come_before_another_tasks_wait(judged, faulty):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            tell(signal, (me + 1) % N, 0)
        with pl.manual_scope():
            with pl.at(level=CORE) as other:
                pld.system.wait(signal, [0, 0], 1, cmp=GE)  # <- here
            with pl.at(level=CORE, deps=[] if faulty else [other]):
                hear(signal, 0, 1)
                pld.system.notify(signal, me, [0, 0], -1, op=ADD)  # <- here

    judged(on_ranks(chip), arguments(), "deadlock", "reset the signal only after", **ranks())


def test_a_deadlock_comes_with_the_findings_before_it(run_checked, rejected):
    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.at(level=CORE):
            pld.tensor.put(data, 0, x)  # <- here
            pld.system.wait(signal, [0, 0], 1, cmp=GE)  # <- here

    with rejected("ranks 0 to 2 wait here", "is 0, and must reach 1") as caught:
        run_checked(on_ranks(chip), *arguments(), check_ignore=["deadlock"], **ranks())
    assert [finding.kind for finding in caught.value.findings] == ["race", "deadlock"]


@pytest.mark.parametrize("senders", ["the same blocks", "another task"])
def test_more_waiting_blocks_than_cores(warned, faulty, senders):
    """A2/A3 has 48 vector cores."""
    blocks = {"the same blocks": 48, "another task": 47}[senders] + (1 if faulty else 0)

    @pl.jit
    def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
        with pl.manual_scope():
            if senders == "another task":
                with pl.at(level=CORE):
                    tell(signal, (me + 1) % N, 0)
            for _ in pl.spmd(blocks):
                if senders == "the same blocks":
                    tell(signal, (me + 1) % N, 0)
                pld.system.wait(signal, [0, 0], blocks if senders == "the same blocks" else 1, cmp=GE)  # <- here

    warned(on_ranks(chip), arguments(), "runtime-limit", f"{blocks} blocks can wait", "48 vector cores", **ranks())
