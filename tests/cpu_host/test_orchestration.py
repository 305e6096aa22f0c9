"""Compiled orchestration: its values and its faults, which must read as they do on `sim`."""

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.ops import primitives
from pypto_core import Pass, Rewriter, Stage


def test_a_loop_follows_a_value_that_tasks_produce(run):
    @pl.jit
    def collatz(n: pl.InOut[pl.Tensor], steps: pl.Out[pl.Tensor]):
        count = 0
        while pl.read(n, [0]) != 1:
            with pl.at(level=pl.Level.CORE_GROUP):
                value = pl.read(n, [0])
                if value % 2 == 0:
                    pl.write(n, [0], value // 2)
                else:
                    pl.write(n, [0], 3 * value + 1)
            count = count + 1
        pl.write(steps, [0], count)
        return steps

    steps = np.zeros(1, np.int64)
    run(collatz, np.array([27], np.int64), steps, runtime="tensormap")
    assert steps[0] == 111
    with pytest.raises(pypto.Error, match="no task runs until orchestration has ended"):
        run(collatz, np.array([27], np.int64), steps, runtime="host-build-graph")


def test_each_task_sees_the_table_that_orchestration_filled_for_it(run):
    @pl.jit
    def tables(y: pl.Out[pl.Tensor]):
        for i in pl.range(300):
            table = pl.create_tensor([8192], dtype=pl.INT32)
            pl.write(table, [i % 2], i)
            with pl.at(level=pl.Level.CORE_GROUP):
                pl.write(y, [i], pl.read(table, [0]) - pl.read(table, [1]))
        return y

    y = np.zeros(300, np.int32)
    run(tables, y)
    assert y.tolist() == [-i if i % 2 else i for i in range(300)]


def test_a_new_tensor_holds_its_init_value_every_time(run):
    @pl.jit
    def initial(y: pl.Out[pl.Tensor]):
        for i in pl.range(200):
            filled = pl.create_tensor([64, 100], dtype=pl.FP16, init_value=-1.5)
            with pl.at(level=pl.Level.CORE_GROUP):
                pl.write(y, [i], pl.read(filled, [0, 0]) + pl.read(filled, [63, 99]))
                pl.write(filled, [63, 99], 7.0)
        return y

    y = np.zeros(200, np.float32)
    run(initial, y)
    assert (y == -3).all()


def test_an_array_is_a_value(run):
    @pl.jit
    def squares(y: pl.Out[pl.Tensor]):
        first = pl.array.create(8, pl.INT32)
        first[0] = 5
        later = first
        for i in pl.range(1, 8):
            later[i] = later[i - 1] + i
        for i in pl.range(8):
            pl.write(y, [i], later[i])
        return y

    y = np.zeros(8, np.int32)
    run(squares, y)
    assert y.tolist() == [5 + i * (i + 1) // 2 for i in range(8)]


def test_deps_may_mix_arrays_and_single_ids(run):
    @pl.jit
    def fan_in(y: pl.Out[pl.Tensor]):
        with pl.manual_scope():
            ids = pl.array.create(4, pl.TASK_ID)
            for i in pl.range(3):
                with pl.at(level=pl.Level.CORE_GROUP) as each:
                    pl.write(y, [i], 1.0)
                ids[i] = each
            with pl.at(level=pl.Level.CORE_GROUP) as single:
                pl.write(y, [3], 1.0)
            joined = pl.system.task_dummy(deps=[ids])
            with pl.at(level=pl.Level.CORE_GROUP, deps=[single, ids]):
                pl.write(y, [4], 1.0)
            with pl.at(level=pl.Level.CORE_GROUP, deps=[joined]):
                pl.write(y, [5], 1.0)
        return y

    report = run(fan_in, np.zeros(8, np.float32))
    assert [task.deps for task in report.tasks][4:] == [(0, 1, 2, 3), (0, 1, 2)]


@pl.jit
def faulty(y: pl.InOut[pl.Tensor], numbers: pl.Tensor):
    scratch = pl.create_tensor([pl.read(numbers, [0]), 8], dtype=pl.FP32)
    flat = pl.reshape(scratch, [pl.read(numbers, [1])])
    for i in pl.range(0, 8 // pl.read(numbers, [2]), pl.read(numbers, [3])):
        with pl.at(level=pl.Level.CORE_GROUP):
            pl.write(y, [i + pl.read(numbers, [4])], pl.read(flat, [0]))
    return y


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        ([-1, 8, 1, 1, 0], "`scratch` has a negative extent"),
        ([1 << 62, 8, 1, 1, 0], "which this machine cannot give"),
        ([1, 9, 1, 1, 0], "has no view of shape [9]"),
        ([1, 8, 0, 1, 0], "division by zero"),
        ([1, 8, 1, 0, 0], "step"),
        ([1, 8, 1, 1, 1], "position [8] is out of bounds for `y`"),
    ],
)
def test_a_fault_reads_as_on_sim(run, numbers, words):
    def message(**config):
        with pytest.raises(pypto.Error) as caught:
            run(faulty, np.zeros(8, np.float32), np.array(numbers, np.int64), **config)
        return str(caught.value)

    assert words in message()
    assert "test_orchestration.py:" in message()
    assert message() == message(backend="sim")


def test_blocks_meet_though_they_outnumber_the_cores(run):
    @pl.jit
    def rotate(x: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
        for i in pl.spmd(100):
            pl.write(x, [i], i * i)
            pl.system.syncall()
            pl.write(y, [i], pl.read(x, [(i + 1) % 100]))
        return y

    y = np.zeros(100, np.int32)
    run(rotate, np.zeros(100, np.int32), y)
    assert y.tolist() == [((i + 1) % 100) ** 2 for i in range(100)]


def test_a_barrier_that_one_block_skips_is_a_deadlock(run):
    @pl.jit
    def skipping(y: pl.Out[pl.Tensor]):
        for i in pl.spmd(4):
            if i != 2:
                pl.system.syncall()
            pl.write(y, [i], 1.0)
        return y

    with pytest.raises(pypto.Error, match=r"(?s)test_orchestration.py.*block 2") as caught:
        run(skipping, np.zeros(4, np.float32))
    assert caught.value.code == "deadlock"


def test_output_comes_in_program_order(run, capsys):
    @pl.jit
    def chatty(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        for i in pl.spmd(3):
            pl.print("before", i)
            pl.system.syncall()
            pl.print("row", x[i : i + 1, 0:2])
        pl.print("host", pl.read(x, [0, 1]))
        return y

    run(chatty, np.arange(24, dtype=np.float32).reshape(3, 8), np.zeros(1, np.float32), runtime="tensormap")
    rows = "".join(f"row:\n{np.array([[8 * i, 8 * i + 1]], np.float32)}\n" for i in range(3))
    assert capsys.readouterr().out == f"before: 0\nbefore: 1\nbefore: 2\n{rows}host: 1.0\n"


def test_a_clipped_box_warns_at_its_line(run):
    @pl.jit
    def overhang(x: pl.Tensor, y: pl.Out[pl.Tensor], start: pl.Tensor):
        for i in pl.spmd(8):
            y[i : i + 1, :] = pl.load(x, [i, pl.read(start, [0])], [1, 8])
        return y

    y = np.ones((8, 8), np.float32)
    with pytest.warns(pypto.PyptoWarning, match=r"runs over the edge of `x`, whose shape is \[8, 8\]") as caught:
        run(overhang, np.ones((8, 8), np.float32), y, np.array([6]))
    assert len({(warning.filename, warning.lineno) for warning in caught}) == 1
    assert caught[0].filename == __file__
    assert y.tolist() == [[1, 1, 0, 0, 0, 0, 0, 0]] * 8


def test_a_long_function_gives_the_same_values(run):
    steps = "".join(
        f"""
        total = total * 0.5 + pl.read(x, [{n}])
        part_{n} = pl.slice(y, [2], [{2 * n}])
        self.keep(part_{n}, total)"""
        for n in range(20)
    )
    program = pl.parse(f"""
@pl.program
class Long:
    @pl.function(type=pl.FunctionType.InCore)
    def keep(self, part: pl.Out[pl.Tensor[[2], pl.FP32]], value: pl.Scalar[pl.FP32]):
        pl.write(part, [1], value)

    @pl.function(type=pl.FunctionType.Orchestration)
    def main(self, x: pl.Tensor[[20], pl.FP32], y: pl.Out[pl.Tensor[[40], pl.FP32]]):
        total = 0.0{steps}
""")
    y = np.zeros(40, np.float32)
    run(program, np.ones(20, np.float32), y)
    assert y.reshape(20, 2).tolist() == [[0, 2 - 0.5**n] for n in range(20)]


def test_an_old_version_of_an_array_stays_as_it_was(run):
    @pl.jit
    def versions(y: pl.Out[pl.Tensor]):
        squares = pl.array.create(4, pl.INT32)
        for i in pl.range(4):
            squares[i] = i * i
        before = pl.op.move(squares)
        squares[3] = -1
        for i in pl.range(4):
            pl.write(y, [0, i], before[i])
            pl.write(y, [1, i], squares[i])
        return y

    y = np.full((2, 4), 7, np.int32)
    run(versions, y)
    assert y.tolist() == [[0, 1, 4, 9], [0, 1, 4, -1]]


def test_a_late_pass_may_copy_an_array_and_take_a_part_of_it(run):
    class ReadOneFurther(Rewriter):
        def rewrite(self, op):
            if op.definition is not primitives.get:
                return self.keep(op)
            tail = primitives.window(primitives.move(op["source"]), (1,), (4,))
            return [primitives.get(tail, op["indices"])]

    @pl.jit
    def shifted(y: pl.Out[pl.Tensor]):
        squares = pl.array.create(4, pl.INT32)
        for i in pl.range(4):
            squares[i] = i * i
        for i in pl.range(4):
            pl.write(y, [i], squares[i])
        return y

    y = np.full(4, 7, np.int32)
    run(shifted, y, passes=[Pass("Further", lambda program, target: ReadOneFurther().program(program), Stage.TARGET)])
    assert y.tolist() == [1, 4, 9, 0]


def test_a_requirement_stops_orchestration(run, rejected):
    @pl.jit
    def guarded(n: pl.Tensor, y: pl.Out[pl.Tensor]):
        pl.op.require(pl.read(n, [0]) < 5, "n is too large")  # <- here
        pl.write(y, [0], 1)
        return y

    y = np.zeros(1, np.int32)
    run(guarded, np.int32([4]), y)
    assert y[0] == 1
    with rejected("n is too large"):
        run(guarded, np.int32([5]), y)
