"""Each `fix:` of a race between ranks is applied: `way` is None for the racing program, or else the words followed."""

import pytest

import pypto
import pypto.language as pl
import pypto.language.distributed as pld

from .hosts import ADD, CORE, SET, Rows, W, Window, arguments, hear, on_ranks, ranks, tell


@pytest.fixture
def mended(run_checked):
    """`program(way)` must race without a way, with a fix that offers these, and be sound with each."""

    def check(program, *ways):
        with pytest.raises(pypto.CheckError) as caught:
            run_checked(program(None), *arguments(2), **ranks(2))
        (finding,) = caught.value.findings
        for way in ways:
            assert finding.kind == "race" and way in finding.fix
            assert run_checked(program(way), *arguments(2), **ranks(2)).check_warnings == ()

    return check


def test_a_window_without_a_signal(mended):
    def program(way):
        @pl.jit
        def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
            with pl.at(level=CORE):
                pld.tensor.put(data, 1 - me, x)
                if way:
                    tell(signal, 1 - me, 0)
                    hear(signal, 0, 1)
                y[:] = data[:]

        return on_ranks(chip)

    mended(program, "notify after the access that must come first, and before the other, wait")


def test_a_window_that_is_used_again(mended):
    def program(way):
        @pl.jit
        def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
            with pl.at(level=CORE):
                for turn in pl.range(2):
                    pld.tensor.put(data, 1 - me, x)
                    tell(signal, 1 - me, 0)
                    hear(signal, 0, turn + 1)
                    y[:] = data[:]
                    if way:
                        tell(signal, 1 - me, 1)
                        hear(signal, 1, turn + 1)

        return on_ranks(chip)

    mended(program, "to use a window again, its reader must notify the writer too")


def test_a_signal_that_is_cleared_early(mended):
    later, back = "clear a signal only after a wait that needs its last notify", "take the count back with a negative"

    def program(way):
        count, takes_back = 2 if way == later else 1, way == back

        @pl.jit
        def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
            with pl.at(level=CORE):
                for _ in pl.range(2):
                    tell(signal, 1 - me, 0)
                hear(signal, 0, count)
                if takes_back:
                    pld.system.notify(signal, me, [0, 0], -1, op=ADD)
                else:
                    pl.write(signal, [0, 0], pl.cast(0, pl.INT32))

        return on_ranks(chip)

    mended(program, later, back)


def test_two_changes_of_one_cell(mended):
    adds, apart = "use pld.NotifyOp.AtomicAdd for both", "give each sender its own cell"

    def program(way):
        change, step = ADD if way == adds else SET, 1 if way == apart else 0

        @pl.jit
        def chip(x: pl.Tensor, y: Rows, data: Window, signal: Window, me: pl.INDEX):
            with pl.at(level=CORE):
                pld.system.notify(signal, 0, [me * step, 0], me + 1, op=change)

        return on_ranks(chip)

    mended(program, adds, apart)


@pl.jit
def copy(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        y[:] = x[:]


def test_one_output_for_two_ranks(mended):
    def program(way):
        @pl.jit.host
        def host(x: pl.Tensor, y: Rows):
            for r in pl.range(2):
                copy(x[r], y[r] if way else y[0], device=r)

        return host

    mended(program, "give each rank its own slice, as in y[r]")


def test_an_input_that_another_rank_overwrites(mended):
    elsewhere, waits = "write to another tensor", "let the writer wait for a signal from the reader"

    def program(way):
        is_elsewhere, is_waiting = way == elsewhere, way == waits

        @pl.jit
        def chip(x: pl.Tensor, y: Rows, signal: Window, me: pl.INDEX):
            with pl.at(level=CORE):
                if is_waiting and me == 1:
                    hear(signal, 0, 1)
                y[:] = x[:]
                if is_waiting and me == 0:
                    tell(signal, 1, 0)

        @pl.jit.host
        def host(x: Rows, y: Rows):
            signal = pld.window(pld.alloc_window_buffer(4 * W), [1, W], dtype=pl.INT32)
            chip(y[0], y[1], signal, 0, device=0)
            chip(x[0], x[1] if is_elsewhere else y[0], signal, 1, device=1)

        return host

    mended(program, elsewhere, waits)
