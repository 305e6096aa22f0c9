"""Orchestration's own reads and writes, against tasks. The other runtime refuses them all."""

import numpy as np
import pytest

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


pytestmark = pytest.mark.parametrize("runtime", ["tensormap"])


def counts():
    return np.ones(16, np.int32)


def test_it_reads_what_a_manual_task_writes(faulty, judged):
    mode = pl.ScopeMode.MANUAL if faulty else pl.ScopeMode.AUTO

    @pl.jit(auto_scope=False)
    def entry(count, y):
        with pl.scope(mode=mode), pl.at(level=CORE):
            pl.write(count, [0], 3)  # <- here
        pl.write(y, [0], pl.read(count, [0]))  # <- here

    judged(entry, [counts(), counts()], "race", "`count`[0:1]", "orchestration reads")


def test_it_overwrites_what_a_task_reads(faulty, judged):
    @pl.jit
    def entry(given, y):
        # The runtime knows the readers of a tensor that it has created, and not those of the caller's.
        config = given if faulty else pl.create_tensor([16], pl.INT32)
        for n in pl.range(2):
            pl.write(config, [0], 5)  # <- here
            with pl.at(level=CORE):
                pl.write(y, [n], pl.read(config, [0]))  # <- here

    judged(entry, [counts(), counts()], "race", "orchestration writes")


def test_a_write_waits_for_the_readers_of_a_known_writer(run_checked):
    @pl.jit
    def entry(config, y):
        with pl.at(level=CORE):
            pl.write(config, [0], 3)
        with pl.at(level=CORE):
            pl.write(y, [0], pl.read(config, [0]))
        pl.write(config, [0], 5)

    assert run_checked(entry, counts(), counts()).check_warnings == ()


def test_a_task_that_it_has_waited_for_precedes_all_later_ones(faulty, judged):
    @pl.jit
    def entry(state, count, y):
        with pl.at(level=CORE):
            pl.write(count, [0], pl.read(state, [0]))  # <- here
        if not faulty:
            pl.write(y, [0], pl.read(count, [0]))
        with pl.at(level=CORE):
            pl.write(state, [0], 7)  # <- here

    judged(entry, [counts(), counts(), counts()], "race", "`state`")
