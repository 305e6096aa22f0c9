# mypy: ignore-errors
"""Cases of orchestration, where a backend and a runtime meet."""

import numpy as np

import pypto.language as pl
from pypto_core import RunError, installed

from .case import case, expect, stops, unwritten, whole_numbers

CORE = pl.Level.CORE_GROUP
ROWS = pl.dynamic("ROWS")


@case(concerns_runtimes=True)
def tasks_give_the_program_order_result(run):
    @pl.jit
    def program(x: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            x[:] = pl.mul(x, 2.0)
        with pl.at(level=CORE):
            y[0:16, :] = pl.add(x, 1.0)
        with pl.at(level=CORE):  # the chip would not hold this write back behind that read
            x[:] = pl.full([16, 32], pl.FP32, 5.0)
        with pl.at(level=CORE):
            y[16:32, :] = pl.neg(x)
        with pl.at(level=CORE):
            y[24:32, :] = pl.full([8, 32], pl.FP32, 9.0)

    x, y = whole_numbers(16, 32), unwritten(32, 32)
    expected = np.vstack([2 * x + 1, np.full((8, 32), -5), np.full((8, 32), 9)])
    run(program, x, y)
    expect(y, expected)


@case(concerns_runtimes=True)
def overlapping_arguments_order_tasks(run):
    @pl.jit
    def program(a: pl.Out[pl.Tensor], b: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            a[:] = pl.full([16, 32], pl.FP32, 3.0)
        with pl.at(level=CORE):
            y[:] = pl.add(b, 1.0)

    memory, y = np.zeros((24, 32), np.float32), unwritten(16, 32)
    run(program, memory[:16], memory[8:], y)
    expect(y[:, 0], [4] * 8 + [1] * 8)


@case(concerns_runtimes=True)
def the_report_holds_the_chips_edges(run):
    @pl.jit
    def program(x: pl.Tensor, a: pl.Out[pl.Tensor], b: pl.Out[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE, name_hint="declared") as first:
            a[:] = pl.add(x, 1.0)
        for i in pl.spmd(2, name_hint="inferred"):
            b[i * 8 : i * 8 + 8, :] = pl.add(x[i * 8 : i * 8 + 8, :], 2.0)
        joined = pl.system.task_dummy(deps=[first])
        with pl.at(level=CORE, name_hint="last", deps=[joined]):
            y[:] = pl.mul(b, 4.0)

    x, a, b, y = whole_numbers(16, 32), unwritten(16, 32), unwritten(16, 32), unwritten(16, 32)
    tasks = [(task.name, task.blocks, sorted(task.deps)) for task in run(program, x, a, b, y).tasks]
    if tasks != (expected := [("declared", 1, []), ("inferred", 2, []), ("last", 1, [0, 1])]):
        raise AssertionError(f"the report lists {tasks}, and not {expected}")
    expect(y, (x + 2) * 4)


@case(concerns_runtimes=True)
def each_block_runs_once(run):
    @pl.jit
    def program(count: pl.Tensor, total: pl.InOut[pl.Tensor]):
        for n in pl.range(3):
            for i in pl.spmd(pl.read(count, [n])):
                weight = pl.add(pl.full([1, 8], pl.FP32, 0.0), i + 100 * pl.get_block_num())
                pl.store(weight, [n, 0], total, atomic=pl.AtomicType.Add)

    total = np.zeros((3, 8), np.float32)
    run(program, np.array([5, 0, 1], np.int32), total)
    expect(total[:, 0], [10 + 5 * 500, 0, 100])


@case(concerns_runtimes=True)
def memory_lives_until_its_tasks_end(run):
    @pl.jit
    def program(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        for row in pl.range(0, 64, 8):
            filled = pl.create_tensor([8, 32], dtype=pl.FP32, init_value=0.5)
            scratch = pl.create_tensor([16, 32], dtype=pl.FP32)
            with pl.at(level=CORE):  # a new tensor holds zeros on a CPU
                scratch[0:8, :] = pl.add(scratch[0:8, :], x[row : row + 8, :])
            with pl.at(level=CORE):
                y[row : row + 8, :] = pl.add(scratch[0:8, :], filled)

    x, y = whole_numbers(64, 32), unwritten(64, 32)
    report = run(program, x, y)
    expect(y, x + 0.5)
    if report.heap_peak_bytes < 24 * 32 * 4:
        raise AssertionError(f"the report has a heap peak of {report.heap_peak_bytes} bytes, less than one step takes")


@case(concerns_runtimes=True)
def views_and_dynamic_extents(run):
    @pl.jit
    def program(x: pl.Tensor[[ROWS, 32], pl.FP32], y: pl.Out[pl.Tensor[[ROWS, 32], pl.FP32]], shift: pl.Tensor):
        flat = pl.reshape(y, [pl.dim(y, 0) * 2, 16])
        for row in pl.range(0, pl.dim(x, 0), 8):
            band = pl.transpose(pl.slice(x, [8, 16], [row, 16]), 0, 1)
            amount = pl.read(shift, [0])
            with pl.at(level=CORE):
                turned = pl.transpose(band[:], 0, 1)
                flat[2 * row : 2 * row + 16, :] = pl.reshape(pl.concat(turned, pl.add(turned, amount)), [16, 16])

    for count in (8, 24):
        x, y = whole_numbers(count, 32), unwritten(count, 32)
        run(program, x, y, np.array([0.25], np.float32))
        expect(y, np.hstack([x[:, 16:], x[:, 16:] + 0.25]))


@case()
def a_variable_holds_views_of_different_shapes(run):
    @pl.jit
    def program(x: pl.Tensor, choice: pl.Tensor, y: pl.Out[pl.Tensor]):
        if pl.read(choice, [0]) > 0:
            source = pl.slice(x, [8, 32], [8, 0])
            bits = pl.reinterpret_view(x, pl.INT32)
        else:
            source = pl.slice(x, [16, 32], [0, 0])
        with pl.at(level=CORE):
            y[0:8, :] = source[0:8, :]
        if pl.read(choice, [0]) > 0:
            with pl.at(level=CORE):
                y[8:16, :] = pl.cast(pl.shr(bits[0:8, :], 23), pl.FP32)

    x, y = whole_numbers(16, 32), unwritten(16, 32)
    run(program, x, np.array([0], np.int32), y)
    expect(y, np.vstack([x[:8], unwritten(8, 32)]))
    run(program, x, np.array([1], np.int32), y)
    expect(y, np.vstack([x[8:], x[:8].view(np.int32) >> 23]))


@case(concerns_runtimes=True, may_refuse=(RunError,))
def orchestration_reads_what_a_task_wrote(run):
    @pl.jit
    def program(cell: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            pl.write(cell, [0], 42)
        pl.write(y, [0], pl.read(cell, [0]))

    y = unwritten(1, dtype=np.int32)
    run(program, unwritten(1, dtype=np.int32), y)
    expect(y, 42)


@case(concerns_runtimes=True, may_refuse=(RunError,))
def orchestration_writes_what_a_task_read(run):
    @pl.jit
    def program(cell: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            pl.write(y, [0], pl.read(cell, [0]))
        pl.write(cell, [0], 0)

    y = unwritten(1, dtype=np.int32)
    run(program, np.array([42], np.int32), y)
    expect(y, 42)


@case(concerns_runtimes=True)
def a_graph_follows_each_calls_arguments(run):
    @pl.jit.graph
    def layer(w: pl.Tensor, h: pl.InOut[pl.Tensor], n: pl.Scalar[pl.INDEX]):
        scaled = pl.create_tensor([8, 32], dtype=pl.FP32)
        with pl.at(level=CORE):
            scaled[:] = pl.mul(w[n * 8 : n * 8 + 8, :], n + 1)
        with pl.at(level=CORE):
            h[:] = pl.add(pl.mul(h, 2.0), scaled)

    @pl.jit
    def program(w: pl.Tensor, h: pl.InOut[pl.Tensor]):
        for n in pl.range(4):
            layer(w, pl.slice(h, [8, 32], [n % 2 * 8, 0]), n)

    w, h = whole_numbers(32, 32), np.zeros((16, 32), np.float32)
    report = run(program, w, h)
    first, second, third, fourth = np.split(w, 4)
    expect(h, np.vstack([2 * first + 3 * third, 4 * second + 4 * fourth]))
    if not installed().runtimes[run.runtime].records_graphs:
        expect([report.graphs_recorded, report.graphs_replayed], 0)


@case(concerns_runtimes=True)
def a_failing_task_stops_the_run_and_the_next_run_works(run):
    @pl.jit
    def program(x: pl.Tensor, start: pl.Tensor, y: pl.Out[pl.Tensor]):
        row = pl.read(start, [0])
        with pl.at(level=CORE):
            band = x[row : row + 8, :]  # stops here
            y[:] = band

    x, y = whole_numbers(16, 32), unwritten(8, 32)
    with stops("out-of-bounds"):
        run(program, x, np.array([16], np.int32), y)
    run(program, x, np.array([8], np.int32), y)
    expect(y, x[8:])
